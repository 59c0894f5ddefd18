import type { ComponentChildren } from 'preact';
import { hasStatus, UnreachableError } from '../api/request.ts';
import type { Resource } from '../state/resource.ts';

export function EmptyState({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <h3>{title}</h3>
      {children}
    </div>
  );
}

export function ErrorMessage({ error }: { error: unknown }) {
  if (!error) return null;
  return (
    <p class="error" role="alert">
      {hasStatus(error, 403) && <strong>Permission denied. </strong>}
      {error instanceof Error ? error.message : String(error)}
    </p>
  );
}

/** Shows a resource's loading state or error, except for an `UnreachableError`, which `Banners` displays. */
export function LoadStatus({ resource: { data, error } }: { resource: Resource<unknown> }) {
  if (error && !(error instanceof UnreachableError)) return <ErrorMessage error={error} />;
  return data ? null : <p class="loading">Loading…</p>;
}

type Props = { title: string; children: ComponentChildren };

/** Omits `role="alert"`, because a screen reader would repeat the warning whenever a count changes. */
export function Warning({ title, children, ...attributes }: Props & { class?: string; role?: 'alert' }) {
  return (
    <p class="error" {...attributes}>
      <strong>{title}</strong> {children}
    </p>
  );
}

export const Banner = (props: Props) => <Warning class="error banner" role="alert" {...props} />;
