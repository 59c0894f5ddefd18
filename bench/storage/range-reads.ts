/** Timed XRANGE reads of a backlog. Every reply's entries are counted, and a sample is compared field by field. */
import { expectCount, expectEqual } from '../checks.ts';
import type { ControlClient } from '../control-client.ts';
import { type ClientWorkload, type LoadResult, runLoad } from '../load.ts';
import type { Endpoint } from '../load-connection.ts';
import { ID_DEPTH } from '../scanner.ts';
import { type Argument, createArray } from '../traffic/encoding.ts';
import type { Backlog } from '../traffic/fillers.ts';
import { hashToRange } from '../traffic/random.ts';
import { createReaders } from '../traffic/readers.ts';
import { COMPARED_ENTRIES, getRangeStart } from '../workloads/range.ts';

const MIN_COMPARED_READS = 10;

export interface ReadShape {
  readonly clients: number;
  /** The number of entries per read. It is reduced to the stream length if the backlog's streams are shorter. */
  readonly count: number;
  readonly pipeline?: number;
  /** Reads each stream from start to end, one stream after another, instead of at random offsets. */
  readonly isSequential?: boolean;
}

export class RangeReads {
  private readonly backlog: Backlog;
  private readonly shape: ReadShape;
  private clientWorkloads: readonly ClientWorkload[] | undefined;
  private comparedReadCount = 0;

  constructor(backlog: Backlog, shape: ReadShape) {
    this.backlog = backlog;
    this.shape = { ...shape, count: Math.min(shape.count, backlog.entries) };
  }

  /** Runs reads for `seconds`. Each call resumes the read sequence, so it does not repeat the reads already cached. */
  async measureReads(endpoint: Endpoint, client: ControlClient, seconds: number): Promise<LoadResult> {
    const { clients, count, pipeline } = this.shape;
    this.clientWorkloads ??= createReaders(clients, ID_DEPTH.XRANGE, (number) => this.getCommand(number), pipeline);
    const load = await runLoad(endpoint, this.clientWorkloads, seconds);
    expectCount('entries returned by XRANGE', load.ids, load.replies * count);
    await this.compareSample(client);
    return load;
  }

  async compareSample(client: ControlClient): Promise<void> {
    const { count } = this.shape;
    for (let index = 0; index < Math.max(MIN_COMPARED_READS, COMPARED_ENTRIES / count); index++) {
      const number = this.comparedReadCount++;
      const { stream, firstOrdinal } = this.locateRead(number);
      const expected = createArray(count, (offset) => this.backlog.getEntry(stream, firstOrdinal + offset));
      const command = this.getCommand(number);
      expectEqual(command.join(' '), await client.call(...command), expected);
    }
  }

  private getCommand(number: number): Argument[] {
    const { backlog, shape } = this;
    const { stream, firstOrdinal } = this.locateRead(number);
    return ['XRANGE', backlog.keys[stream], backlog.getTimestamp(stream, firstOrdinal), '+', 'COUNT', shape.count];
  }

  private locateRead(number: number): { stream: number; firstOrdinal: number } {
    const { keys, entries } = this.backlog;
    const { count, isSequential } = this.shape;
    if (!isSequential)
      return { stream: hashToRange(~number, keys.length), firstOrdinal: getRangeStart({ entries, count }, number) };
    const readsPerStream = Math.floor(entries / count);
    return {
      stream: Math.floor(number / readsPerStream) % keys.length,
      firstOrdinal: 1 + (number % readsPerStream) * count,
    };
  }
}
