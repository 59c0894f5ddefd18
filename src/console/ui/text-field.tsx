import type { InputHTMLAttributes } from 'preact';
import { useId } from 'preact/hooks';

export function TextField({ label, hint, ...input }: { label: string; hint?: string } & InputHTMLAttributes) {
  const id = useId();
  return (
    <div class="text-field">
      <label for={id}>{label}</label>
      <input id={id} aria-describedby={hint && `${id}-hint`} autocomplete="off" spellcheck={false} {...input} />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function getFormText(form: FormData, name: string): string {
  return String(form.get(name) ?? '');
}
