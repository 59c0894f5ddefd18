/** Workloads that add a known set of entries. They encode on demand, so use them for setup, not for timing. */

import { formatCommand } from '../../src/client/encoder.ts';
import type { ClientWorkload } from '../load.ts';
import { ID_DEPTH, ReplyScanner } from '../scanner.ts';
import { type Argument, type Batch, createArray, createBatch } from './encoding.ts';
import { createReadingFactory, type FieldsFactory, getStreamKey } from './entries.ts';

const FILL_PIPELINE = 512;

function createNumberedAdds(total: number, getArgs: (index: number) => Argument[]): ClientWorkload {
  let added = 0;
  let preparedBatch: Batch | undefined;
  const encodeBatch = () => {
    const count = Math.min(FILL_PIPELINE, total - added);
    return count > 0 ? createBatch(createArray(count, () => formatCommand(['XADD', ...getArgs(added++)]))) : undefined;
  };
  const prepareBatch = () => {
    preparedBatch ??= encodeBatch();
  };
  return {
    scanner: new ReplyScanner(ID_DEPTH.XADD),
    next() {
      const batch = preparedBatch ?? encodeBatch();
      preparedBatch = undefined;
      // The following batch is encoded while the server processes this one.
      setImmediate(prepareBatch);
      return batch;
    },
  };
}

/** Streams with the IDs 1-0 to `entries`-0, filled round-robin so that their entries interleave in the log. */
export class Backlog {
  readonly keys: readonly string[];
  readonly entries: number;
  private readonly createFields: FieldsFactory;

  constructor(keys: readonly string[], entries: number, createFields = createReadingFactory()) {
    this.keys = keys;
    this.entries = entries;
    this.createFields = createFields;
  }

  /** Returns the millisecond part of the ID of entry `ordinal` of `keys[stream]`. Ordinals start at 1. */
  getTimestamp(_stream: number, ordinal: number): number {
    return ordinal;
  }

  /** Returns entry `ordinal` of `keys[stream]`, in the form of an XRANGE item. */
  getEntry(stream: number, ordinal: number): [id: string, fields: string[]] {
    return [`${this.getTimestamp(stream, ordinal)}-0`, this.createFields(ordinal * this.keys.length + stream)];
  }

  createFiller(): ClientWorkload {
    const { keys } = this;
    return createNumberedAdds(keys.length * this.entries, (index) => {
      const stream = index % keys.length;
      const [id, fields] = this.getEntry(stream, 1 + Math.floor(index / keys.length));
      return [keys[stream], id, ...fields];
    });
  }
}

/** Creates a workload that adds the IDs 1-0 to `entries`-0 to stream `key`. */
export function createFiller(key: string, entries: number, payloadBytes: number): ClientWorkload {
  return new Backlog([key], entries, createReadingFactory(payloadBytes)).createFiller();
}

/** Creates a workload that fills the streams `s0`, `s1` and so on sequentially, with `entriesEach` entries each. */
export function createStreamsFiller(streams: number, entriesEach: number): ClientWorkload {
  const createFields = createReadingFactory();
  const getKey = (index: number) => getStreamKey(Math.floor(index / entriesEach));
  return createNumberedAdds(streams * entriesEach, (index) => [getKey(index), '*', ...createFields(index)]);
}
