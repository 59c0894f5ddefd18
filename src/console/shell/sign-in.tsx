import type { TargetedSubmitEvent } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { encodeBasicAuthorization, storeAuthorization } from '../api/credentials.ts';
import { STREAMS } from '../api/names.ts';
import { hasStatus, requestText } from '../api/request.ts';
import { useAction } from '../ui/action.ts';
import { ErrorMessage } from '../ui/status.tsx';
import { getFormText, TextField } from '../ui/text-field.tsx';

async function signIn(form: FormData): Promise<void> {
  const authorization = encodeBasicAuthorization(getFormText(form, 'user'), getFormText(form, 'password'));
  await requestText(STREAMS, { query: { count: 1 }, authorization }).catch((error) => {
    if (hasStatus(error, 401)) throw new Error('Invalid user or password.');
    // A 403 means valid credentials without permission to list streams.
    if (!hasStatus(error, 403)) throw error;
  });
  storeAuthorization(authorization);
}

export function SignIn() {
  const { isBusy, error, runAction } = useAction();
  const form = useRef<HTMLFormElement>(null);
  useEffect(() => {
    document.title = 'Sign in · millrace';
    form.current?.querySelector<HTMLElement>('[type=password]')?.focus();
  }, []);

  function handleSubmit(event: TargetedSubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    void runAction(() => signIn(new FormData(event.currentTarget)));
  }

  return (
    <main class="sign-in">
      <form ref={form} class="card" onSubmit={handleSubmit}>
        <img src="icon.svg" alt="" width="40" height="40" />
        <h1>Sign in to millrace</h1>
        <TextField label="User" name="user" autocomplete="username" hint="Leave empty for the default user." />
        <TextField label="Password" name="password" type="password" autocomplete="current-password" />
        <ErrorMessage error={error} />
        <button type="submit" class="primary" aria-disabled={isBusy}>
          Sign in
        </button>
      </form>
    </main>
  );
}
