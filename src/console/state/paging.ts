import { useState } from 'preact/hooks';
import { PAGE_ROWS } from '../limits.ts';
import { type Resource, useResource } from './resource.ts';

type PageData = { readonly next: string | null };

export type PageQuery = { readonly count: number; readonly after?: string };

export type Page<T extends PageData = PageData> = Resource<T> & ReturnType<typeof useCursors>;

/** Keeps a cursor stack, because the API only pages forward. A change of `dependencies` clears the stack. */
function useCursors(dependencies: readonly unknown[]) {
  const key = JSON.stringify(dependencies);
  const [state, setState] = useState({ key, cursors: [] as string[] });
  if (state.key !== key) setState({ key, cursors: [] });
  const cursors = state.key === key ? state.cursors : [];
  return {
    after: cursors.at(-1),
    pageNumber: cursors.length + 1,
    showNextPage: (next: string) => setState({ key, cursors: [...cursors, next] }),
    showPreviousPage: () => setState({ key, cursors: cursors.slice(0, -1) }),
  };
}

/** Like `useResource`, for the current page of a paginated endpoint. */
export function usePage<T extends PageData>(
  dependencies: readonly unknown[],
  loadPage: (query: PageQuery, signal: AbortSignal) => Promise<T>,
  refreshMs?: number,
): Page<T> {
  const cursors = useCursors(dependencies);
  const query = { after: cursors.after, count: PAGE_ROWS };
  return { ...cursors, ...useResource([dependencies, query], (signal) => loadPage(query, signal), refreshMs) };
}

/** Paginates `items` on the client. */
export function useSlice<T>(items: readonly T[]) {
  const cursors = useCursors([]);
  const start = Number(cursors.after ?? 0);
  const end = start + PAGE_ROWS;
  return { ...cursors, data: { rows: items.slice(start, end), next: end < items.length ? String(end) : null } };
}
