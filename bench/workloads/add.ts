/** XADD workloads. */

import { expectCount, expectInRange, expectStored, getStreamInfo } from '../checks.ts';
import type { ControlClient } from '../control-client.ts';
import { type ClientWorkload, runLoad, sumReplies } from '../load.ts';
import { computeSum } from '../statistics.ts';
import { createArray } from '../traffic/encoding.ts';
import { createReadingFactory, type FieldsFactory, getStreamKey } from '../traffic/entries.ts';
import { limitWorkloads } from '../traffic/limit-workloads.ts';
import { type AddShape, createProducers, getPoolSize } from '../traffic/producers.ts';
import { toShuffled } from '../traffic/random.ts';
import { FIRST_SERIAL, OLDEST_SERIAL, SERIAL } from '../traffic/serial-placeholders.ts';
import { KEY, preloadEntries } from './setup.ts';
import type { BenchmarkFunction, BenchmarkRun, Outcome } from './workload.ts';

const SAMPLED_STREAMS = 20;
const SAMPLED_ENTRIES = 5;

export type AddOptions = Pick<AddShape, 'clients'> & Partial<AddShape>;

function createAddShape(options: AddOptions): AddShape {
  return { pipeline: 1, createFields: createReadingFactory(), ...options };
}

/** Checks that the oldest and newest entries of sampled `keys` equal `createFields(n)` for some n below `sent`. */
export async function expectIntact(
  client: ControlClient,
  keys: readonly string[],
  createFields: FieldsFactory,
  sent: number,
) {
  const known = new Set(createArray(sent, (number) => createFields(number).join(' ')));
  for (const key of keys.slice(0, SAMPLED_STREAMS)) {
    const oldest = await client.readRange(key, '-', '+', 'COUNT', SAMPLED_ENTRIES);
    const newest = await client.readNewestEntries(key, SAMPLED_ENTRIES);
    expectCount(`entries read back from ${key}`, newest.length, Math.min(SAMPLED_ENTRIES, await client.getLength(key)));
    const altered = [...oldest, ...newest].find(([, fields]) => !known.has(fields.join(' ')));
    if (altered) throw new Error(`entry ${altered[0]} of ${key} holds fields that were never sent`);
  }
}

async function measureAdds(
  benchmarkRun: BenchmarkRun,
  shape: AddShape,
  keys: string[],
  clientWorkloads: ClientWorkload[],
): Promise<Outcome> {
  const load = await runLoad(benchmarkRun.endpoint, clientWorkloads, benchmarkRun.seconds);
  const repliesPerBatch = shape.pipeline + (shape.inTransaction ? 2 : 0);
  expectCount('IDs returned by XADD', load.ids, (load.replies / repliesPerBatch) * shape.pipeline);
  await expectIntact(benchmarkRun.client, keys, shape.createFields, getPoolSize(shape));
  return { ...load, entries: load.ids };
}

/** Adds each entry to a random stream. With `createsStreamsFirst`, all streams exist before timing starts. */
export function createAddBenchmark(
  options: AddOptions & { readonly createsStreamsFirst?: boolean },
): BenchmarkFunction {
  const shape = createAddShape(options);
  return async (benchmarkRun) => {
    const keys = createArray(shape.streams ?? 1, getStreamKey);
    const order = toShuffled(createArray(getPoolSize(shape), (number) => keys[number % keys.length]));
    const clientWorkloads = createProducers(shape, (number) => [order[number], '*']);
    if (options.createsStreamsFirst)
      await preloadEntries(benchmarkRun, limitEachWorkload(clientWorkloads, order.length / shape.clients));
    const outcome = await measureAdds(benchmarkRun, shape, keys, clientWorkloads);
    await expectStored(benchmarkRun.client, keys, sumReplies(clientWorkloads).ids);
    return outcome;
  };
}

/** Creates an XADD benchmark in which each client is a producer that sends a new idempotency token with every XADD. */
export function createIdempotentAddBenchmark(options: AddOptions): BenchmarkFunction {
  const shape = createAddShape(options);
  return async (benchmarkRun) => {
    const clientWorkloads = createProducers(shape, (_, client) => [KEY, 'IDMP', `p${client}`, SERIAL, '*']);
    const outcome = await measureAdds(benchmarkRun, shape, [KEY], clientWorkloads);
    // Resending each producer's last token must add nothing.
    for (const [client, { scanner }] of clientWorkloads.entries()) {
      await benchmarkRun.client.call(
        'XADD',
        KEY,
        'IDMP',
        `p${client}`,
        FIRST_SERIAL + scanner.ids - 1,
        '*',
        'again',
        1,
      );
    }
    await expectStored(benchmarkRun.client, [KEY], outcome.entries);
    return outcome;
  };
}

export interface TrimOptions {
  readonly by: 'MAXLEN' | 'MINID';
  readonly operator: '=' | '~';
  readonly retainedCount: number;
}

/**
 * Adds to streams that are already at their limit, so each add trims one entry. With MAXLEN the clients share a stream.
 * With MINID each client has its own stream with explicit IDs, because the threshold must follow the IDs.
 */
export function createAddTrimBenchmark(
  options: AddOptions,
  { by, operator, retainedCount }: TrimOptions,
): BenchmarkFunction {
  const shape = createAddShape({ ...options, retainedCount });
  const keys = createArray(by === 'MAXLEN' ? 1 : shape.clients, getStreamKey);
  const limitAndId = by === 'MAXLEN' ? [retainedCount, '*'] : [OLDEST_SERIAL, SERIAL];
  const maxRetained = operator === '=' ? retainedCount : 2 * retainedCount;
  return async (benchmarkRun) => {
    const { client } = benchmarkRun;
    const clientWorkloads = createProducers(shape, (_, index) => [
      keys[index % keys.length],
      by,
      operator,
      ...limitAndId,
    ]);
    await preloadEntries(
      benchmarkRun,
      limitEachWorkload(clientWorkloads, (retainedCount * keys.length) / shape.clients),
    );
    const outcome = await measureAdds(benchmarkRun, shape, keys, clientWorkloads);
    const added = await Promise.all(keys.map((key) => getStreamInfo(client, key, 'entries-added')));
    expectCount('entries ever added (XINFO)', computeSum(added.map(Number)), sumReplies(clientWorkloads).ids);
    for (const key of keys)
      expectInRange(`entries kept in ${key} (XLEN)`, await client.getLength(key), retainedCount, maxRetained);
    return outcome;
  };
}

function limitEachWorkload(clientWorkloads: readonly ClientWorkload[], commands: number): ClientWorkload[] {
  return clientWorkloads.flatMap((clientWorkload) => limitWorkloads([clientWorkload], commands));
}
