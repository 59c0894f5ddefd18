import { once } from 'node:events';
import { Worker } from 'node:worker_threads';

export interface PacerJob {
  readonly host: string;
  readonly port: number;
  readonly commands: readonly string[];
  readonly intervalMs: number;
}

/** Sends the first command at `startMs`, and resolves to the number of IDs returned. */
export type StartPacer = (startMs: number) => Promise<number>;

/** Unlike `performance.now()`, this clock has the same origin in every thread. */
export function getMonotonicMs(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

/** Runs `callback` after the pacer thread has connected, then terminates the thread. */
export async function withPacer<T>(job: PacerJob, callback: (startPacer: StartPacer) => Promise<T>): Promise<T> {
  const thread = new Worker(new URL('./pacer-thread.ts', import.meta.url), { workerData: job });
  try {
    await once(thread, 'message');
    const finished = once(thread, 'message');
    const startPacer: StartPacer = async (startMs) => {
      thread.postMessage(startMs);
      return (await finished)[0];
    };
    return (await Promise.all([callback(startPacer), finished]))[0];
  } finally {
    await thread.terminate();
  }
}
