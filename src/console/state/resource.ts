import { useEffect, useState } from 'preact/hooks';
import { revision } from '../api/request.ts';
import { useObservable } from './observable.ts';
export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Calls `runStep` now, then every `intervalMs` while the page is visible. Returns a function that stops polling. */
export function startPolling(runStep: (signal: AbortSignal) => Promise<void>, intervalMs?: number): () => void {
  const controller = new AbortController();
  void (async () => {
    await runStep(controller.signal);
    while (intervalMs !== undefined && !controller.signal.aborted) {
      await sleep(intervalMs);
      if (!document.hidden && !controller.signal.aborted) await runStep(controller.signal);
    }
  })();
  return () => controller.abort();
}

export interface Resource<T> {
  readonly data?: T;
  readonly error?: unknown;
}

/** Calls `loadData` when `dependencies` or `revision` change, and every `refreshMs`. An error preserves `data`. */
export function useResource<T>(
  dependencies: readonly unknown[],
  loadData: (signal: AbortSignal) => Promise<T>,
  refreshMs?: number,
): Resource<T> {
  const cacheKey = JSON.stringify(dependencies);
  const [state, setState] = useState<Resource<T> & { cacheKey?: string }>({});
  const refreshData = async (signal: AbortSignal) => {
    try {
      const data = await loadData(signal);
      if (!signal.aborted) setState({ cacheKey, data });
    } catch (error) {
      if (!signal.aborted)
        setState((old) => ({ cacheKey, error, data: old.cacheKey === cacheKey ? old.data : undefined }));
    }
  };
  useEffect(() => startPolling(refreshData, refreshMs), [cacheKey, useObservable(revision), refreshMs]);
  return state.cacheKey === cacheKey ? state : {};
}
