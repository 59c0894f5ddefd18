/** XRANGE and XREVRANGE workloads at random offsets in a backlog. */
import { expectCount, expectEqual, expectStored } from '../checks.ts';
import { runLoad } from '../load.ts';
import { ID_DEPTH } from '../scanner.ts';
import { createArray } from '../traffic/encoding.ts';
import { type FieldsFactory, getStreamKey } from '../traffic/entries.ts';
import { Backlog } from '../traffic/fillers.ts';
import { hashToRange } from '../traffic/random.ts';
import { createReaders } from '../traffic/readers.ts';
import { fillBacklog } from './setup.ts';
import type { BenchmarkFunction } from './workload.ts';

/** Timed replies are only counted. About this many entries are then reread and compared field by field. */
export const COMPARED_ENTRIES = 1000;

export interface RangeOptions {
  readonly clients: number;
  /** Entries per read. */
  readonly count: number;
  /** Entries in each stream. */
  readonly entries: number;
  readonly streams?: number;
  /** The number of streams that are read. */
  readonly streamsRead?: number;
  readonly createFields?: FieldsFactory;
  readonly isReversed?: boolean;
}

/** Returns the lowest ID in the range of the read with index `number`. */
export function getRangeStart({ entries, count }: Pick<RangeOptions, 'entries' | 'count'>, number: number): number {
  return 1 + hashToRange(number, entries - count + 1);
}

export function createRangeBenchmark(options: RangeOptions): BenchmarkFunction {
  const { clients, count, entries, streams = 1, streamsRead = 1, createFields, isReversed } = options;
  const backlog = new Backlog(createArray(streams, getStreamKey), entries, createFields);
  const commandName = isReversed ? 'XREVRANGE' : 'XRANGE';
  const getStreamIndex = (number: number) => hashToRange(~number, streamsRead);
  const getLowestId = (number: number) => getRangeStart(options, number);
  const getArgs = (number: number) => {
    const bounds = isReversed ? [getLowestId(number) + count - 1, '-'] : [getLowestId(number), '+'];
    return [getStreamKey(getStreamIndex(number)), ...bounds, 'COUNT', count];
  };

  return async (benchmarkRun) => {
    await fillBacklog(benchmarkRun, backlog);
    const clientWorkloads = createReaders(clients, ID_DEPTH.XRANGE, (number) => [commandName, ...getArgs(number)]);
    const load = await runLoad(benchmarkRun.endpoint, clientWorkloads, benchmarkRun.seconds);
    expectCount(`entries returned by ${commandName}`, load.ids, load.replies * count);
    for (let number = 0; number * count < COMPARED_ENTRIES; number++) {
      const expected = createArray(count, (index) =>
        backlog.getEntry(getStreamIndex(number), getLowestId(number) + index),
      );
      const args = getArgs(number);
      const actual = await benchmarkRun.client.call(commandName, ...args);
      expectEqual(`${commandName} ${args.join(' ')}`, actual, isReversed ? expected.reverse() : expected);
    }
    await expectStored(benchmarkRun.client, backlog.keys, streams * entries);
    return { ...load, entries: load.ids };
  };
}
