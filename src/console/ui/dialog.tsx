import type { ComponentChildren, TargetedSubmitEvent } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { useAction } from './action.ts';
import { ErrorMessage } from './status.tsx';
import { showToast } from './toast.tsx';

export interface Confirmation {
  title: string;
  action: string;
  children: ComponentChildren;
}

interface DialogProps {
  title: string;
  action: string;
  isDestructive?: boolean;
  /** Returns a confirmation to show before a destructive submit. The form stays open if the user cancels. */
  getConfirmation?(form: FormData): Promise<Confirmation | undefined>;
  /** Resolves to the toast message. On rejection, the dialog stays open and shows the error. */
  onSubmit(form: FormData): Promise<string>;
  children: ComponentChildren;
}

export function Dialog(props: DialogProps & { onClose(): void }) {
  const { title, action, isDestructive, getConfirmation, onSubmit, onClose, children } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const { isBusy, error, runAction } = useAction();
  const [pendingConfirmation, setPendingConfirmation] = useState<{ confirmation: Confirmation; form: FormData }>();
  const isConfirmed = useRef(false);
  useLayoutEffect(() => dialog.current?.showModal(), []);

  function handleSubmit(event: TargetedSubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    void runAction(async () => {
      const confirmation = await getConfirmation?.(form);
      if (confirmation) return setPendingConfirmation({ confirmation, form });
      showToast(await onSubmit(form));
      dialog.current?.close();
    });
  }

  async function handleConfirm(form: FormData) {
    const message = await onSubmit(form);
    isConfirmed.current = true;
    return message;
  }

  // Closes the form dialog only after the confirmation dialog, so that the focus returns to the button that opened the
  // form.
  function closeConfirmation() {
    setPendingConfirmation(undefined);
    if (isConfirmed.current) dialog.current?.close();
  }

  // The Cancel button comes first, so that it receives the focus in a dialog without inputs.
  return (
    <>
      <dialog ref={dialog} role={isDestructive ? 'alertdialog' : undefined} aria-labelledby={titleId} onClose={onClose}>
        <form onSubmit={handleSubmit}>
          <h2 id={titleId}>{title}</h2>
          {children}
          <ErrorMessage error={error} />
          <footer>
            <button type="button" onClick={() => dialog.current?.close()}>
              Cancel
            </button>
            <button type="submit" class={isDestructive ? 'destructive' : 'primary'} aria-disabled={isBusy}>
              {action}
            </button>
          </footer>
        </form>
      </dialog>
      {pendingConfirmation && (
        <Dialog
          {...pendingConfirmation.confirmation}
          isDestructive
          onSubmit={() => handleConfirm(pendingConfirmation.form)}
          onClose={closeConfirmation}
        />
      )}
    </>
  );
}

interface ButtonProps {
  label: string;
  variant?: 'primary' | 'danger';
  disabled?: boolean;
}

export function DialogButton({ label, variant, disabled, ...dialog }: ButtonProps & DialogProps) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button type="button" class={variant} disabled={disabled} aria-haspopup="dialog" onClick={() => setOpen(true)}>
        {label}
      </button>
      {isOpen && <Dialog {...dialog} onClose={() => setOpen(false)} />}
    </>
  );
}
