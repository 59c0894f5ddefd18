import { setTimeout as sleep } from 'node:timers/promises';

/** Calls `takeSample` immediately and then every `pauseMs` until `work` ends. Rejects if either fails. */
export async function runWithSampling<T>(
  pauseMs: number,
  takeSample: () => unknown,
  work: () => Promise<T>,
): Promise<T> {
  const ended = new AbortController();
  const { signal } = ended;
  const runSamplingLoop = async () => {
    while (!signal.aborted) {
      await takeSample();
      await sleep(pauseMs, undefined, { signal }).catch(() => {});
    }
  };
  const [, result] = await Promise.all([runSamplingLoop(), work().finally(() => ended.abort())]);
  return result;
}
