import { waitUntil } from '../src/base/wait-until.ts';

/** Polls `isDone`, and throws an error that names `step` after `timeoutMs`. */
export async function waitForStep(step: string, isDone: () => Promise<boolean>, timeoutMs = 600_000): Promise<void> {
  if (!(await waitUntil(isDone, { timeoutMs, intervalMs: 20 })))
    throw new Error(`${step} did not finish within ${timeoutMs / 1000} s`);
}
