import { setTimeout as sleep } from 'node:timers/promises';

/** Polls `condition` every `intervalMs`. Resolves to false if it is still false after `timeoutMs`. */
export async function waitUntil(
  condition: () => boolean | Promise<boolean>,
  { timeoutMs, intervalMs = 5, signal }: { timeoutMs: number; intervalMs?: number; signal?: AbortSignal },
): Promise<boolean> {
  const deadlineMs = performance.now() + timeoutMs;
  for (;;) {
    signal?.throwIfAborted();
    if (await condition()) return true;
    if (performance.now() >= deadlineMs) return false;
    await sleep(intervalMs);
  }
}
