/** XPENDING and XAUTOCLAIM workloads on random pages of a large pending list. */

import { expectCount, expectEqual, expectPending } from '../checks.ts';
import type { ControlClient } from '../control-client.ts';
import { runLoad } from '../load.ts';
import { ID_DEPTH } from '../scanner.ts';
import { computeSum } from '../statistics.ts';
import { createNonAckingConsumers } from '../traffic/consumers.ts';
import { createArray } from '../traffic/encoding.ts';
import { Backlog } from '../traffic/fillers.ts';
import { limitWorkloads } from '../traffic/limit-workloads.ts';
import { hashToRange } from '../traffic/random.ts';
import { createReaders } from '../traffic/readers.ts';
import { fillBacklog, GROUP, KEY, preloadEntries } from './setup.ts';
import type { BenchmarkFunction, BenchmarkRun } from './workload.ts';

const NON_ACKING_CONSUMERS = { clients: 4, count: 1000 };
const AUDIT_PAGE = 10_000;
/** The scanner counts two strings per XPENDING row: the entry ID and the consumer name. */
const STRINGS_PER_LISTED_ENTRY = 2;

export interface PageOptions {
  readonly clients: number;
  /** Entries in each page. */
  readonly count: number;
  readonly pending: number;
}

type PendingRow = [id: string, consumer: string, idleMs: number, deliveries: number];

function getStartId(number: number, { pending, count }: PageOptions): number {
  return 1 + hashToRange(number, pending - count + 1);
}

async function createPendingEntries(benchmarkRun: BenchmarkRun, pending: number): Promise<Backlog> {
  const backlog = new Backlog([KEY], pending);
  await fillBacklog(benchmarkRun, backlog);
  await benchmarkRun.client.call('XGROUP', 'CREATE', KEY, GROUP, '0');
  await preloadEntries(
    benchmarkRun,
    limitWorkloads(createNonAckingConsumers(KEY, GROUP, NON_ACKING_CONSUMERS), pending / NON_ACKING_CONSUMERS.count),
  );
  await expectPending(benchmarkRun.client, KEY, GROUP, pending);
  return backlog;
}

/** Checks the ID of every pending entry, and returns the sum of their delivery counts. */
async function countDeliveries(client: ControlClient, pending: number): Promise<number> {
  let deliveries = 0;
  for (let first = 1; first <= pending; first += AUDIT_PAGE) {
    const page = await client.call<PendingRow[]>('XPENDING', KEY, GROUP, first, '+', AUDIT_PAGE);
    const actual = page.map(([id]) => id);
    const expected = createArray(Math.min(AUDIT_PAGE, pending - first + 1), (index) => `${first + index}-0`);
    expectEqual('IDs listed by XPENDING', actual, expected);
    deliveries += computeSum(page.map((listed) => listed[3]));
  }
  return deliveries;
}

export function createListPendingBenchmark(options: PageOptions): BenchmarkFunction {
  const { clients, count, pending } = options;
  const createCommand = (number: number) => ['XPENDING', KEY, GROUP, getStartId(number, options), '+', count];
  return async (benchmarkRun) => {
    await createPendingEntries(benchmarkRun, pending);
    const load = await runLoad(
      benchmarkRun.endpoint,
      createReaders(clients, ID_DEPTH.XPENDING, createCommand),
      benchmarkRun.seconds,
    );
    const entries = load.ids / STRINGS_PER_LISTED_ENTRY;
    expectCount('entries listed by XPENDING', entries, load.replies * count);
    expectCount('deliveries (XPENDING)', await countDeliveries(benchmarkRun.client, pending), pending);
    return { ...load, entries };
  };
}

export function createClaimPendingBenchmark(options: PageOptions): BenchmarkFunction {
  const { clients, count, pending } = options;
  const getArgs = (number: number) => [KEY, GROUP, `c${number % 8}`, 0, getStartId(number, options), 'COUNT', count];
  return async (benchmarkRun) => {
    const backlog = await createPendingEntries(benchmarkRun, pending);
    const clientWorkloads = createReaders(clients, ID_DEPTH.XAUTOCLAIM, (number) => ['XAUTOCLAIM', ...getArgs(number)]);
    const load = await runLoad(benchmarkRun.endpoint, clientWorkloads, benchmarkRun.seconds);
    expectCount('entries claimed', load.ids, load.replies * count);
    expectCount('deliveries (XPENDING)', await countDeliveries(benchmarkRun.client, pending), pending + load.ids);
    const [, claimed] = (await benchmarkRun.client.call('XAUTOCLAIM', ...getArgs(0))) as unknown[];
    const expected = createArray(count, (index) => backlog.getEntry(0, getStartId(0, options) + index));
    expectEqual('entries returned by XAUTOCLAIM', claimed, expected);
    return { ...load, entries: load.ids };
  };
}
