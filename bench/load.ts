/**
 * A closed-loop load generator: each connection sends a batch of commands, waits for all their replies and
 * sends the next. A latency is the round trip of one batch.
 */
import { type Endpoint, LoadConnection } from './load-connection.ts';
import type { ReplyScanner } from './scanner.ts';
import { measureTiming, type Timing } from './timing.ts';
import type { Batch } from './traffic/encoding.ts';

export const STALL_MS = 20_000;

/** The workload of one connection. */
export interface ClientWorkload {
  readonly scanner: ReplyScanner;
  /** Returns the next batch, or undefined at the end. Called once all replies to the previous batch have arrived. */
  next(): Batch | undefined;
}

export interface ReplyTotals {
  readonly replies: number;
  /** The number of entry IDs in the replies, which is the number of entries added or read. */
  readonly ids: number;
  /** The sum of the integers in the replies, which is the number of entries acknowledged. */
  readonly integerSum: number;
}

export type LoadResult = Timing & ReplyTotals;

const ZERO_TOTALS: ReplyTotals = { replies: 0, ids: 0, integerSum: 0 };

/** Sums the reply counters of `clientWorkloads`, and subtracts the totals in `earlier`. */
export function sumReplies(clientWorkloads: readonly ClientWorkload[], earlier = ZERO_TOTALS): ReplyTotals {
  const sumCounter = (count: keyof ReplyTotals) =>
    clientWorkloads.reduce((sum, { scanner }) => sum + scanner[count], -earlier[count]);
  return { replies: sumCounter('replies'), ids: sumCounter('ids'), integerSum: sumCounter('integerSum') };
}

/** Runs one connection per workload until `seconds` have passed or all workloads end. Connecting is not timed. */
export async function runLoad(
  endpoint: Endpoint,
  clientWorkloads: readonly ClientWorkload[],
  seconds: number,
): Promise<LoadResult> {
  const atStart = sumReplies(clientWorkloads);
  const connections = clientWorkloads.map(() => new LoadConnection(endpoint));
  const closed = Promise.race(connections.map((connection) => connection.rejectOnClose()));
  const runOnAllConnections = (step: (connection: LoadConnection, index: number) => Promise<void>) =>
    Promise.race([closed, Promise.all(connections.map(step))]);

  let repliesAtLastCheck = atStart.replies;
  const watchdog = setInterval(() => {
    const { replies } = sumReplies(clientWorkloads);
    if (replies === repliesAtLastCheck) connections[0].close(new Error(`no reply in ${STALL_MS / 1000} s`));
    repliesAtLastCheck = replies;
  }, STALL_MS);

  try {
    await runOnAllConnections((connection) => connection.open());
    const timing = await measureTiming(endpoint.pid, (latency) => {
      const deadlineMs = performance.now() + seconds * 1000;
      return runOnAllConnections((connection, index) => connection.run(clientWorkloads[index], deadlineMs, latency));
    });
    return { ...timing, ...sumReplies(clientWorkloads, atStart) };
  } finally {
    clearInterval(watchdog);
    for (const connection of connections) connection.close();
  }
}
