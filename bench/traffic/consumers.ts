/** Consumer workloads: connections that read from a group as the consumers `c0`, `c1` and so on. */

import { formatCommand } from '../../src/client/encoder.ts';
import type { ClientWorkload } from '../load.ts';
import { ID_DEPTH, IdFrames, ReplyScanner } from '../scanner.ts';
import { type Argument, type Batch, createArray, createBatch } from './encoding.ts';

/** Returns the commands that acknowledge a read, without their trailing IDs. Each replies 1 per entry. */
export type AckCommandFactory = (key: string, group: string, ids: number) => Argument[][];

export const ACK_COMMANDS = {
  XACK: (key, group) => [['XACK', key, group]],
  'XACK, XDEL': (key, group) => [
    ['XACK', key, group],
    ['XDEL', key],
  ],
  XACKDEL: (key, group, ids) => [['XACKDEL', key, group, 'IDS', ids]],
} satisfies Record<string, AckCommandFactory>;

export interface GroupShape {
  readonly clients: number;
  /** Entries per read. */
  readonly count: number;
  /** If set, reads block for this long, and an empty read is retried. */
  readonly blockMs?: number;
  readonly createAckCommands?: AckCommandFactory;
  readonly isResp3?: boolean;
}

function createGroupRead(key: string, group: string, consumer: number, { count, blockMs }: GroupShape): Batch {
  const block = blockMs === undefined ? [] : ['BLOCK', blockMs];
  return createBatch([
    formatCommand(['XREADGROUP', 'GROUP', group, `c${consumer}`, 'COUNT', count, ...block, 'STREAMS', key, '>']),
  ]);
}

/** Creates consumers that read indefinitely and never acknowledge. */
export function createNonAckingConsumers(key: string, group: string, shape: GroupShape): ClientWorkload[] {
  return createArray(shape.clients, (index) => {
    const read = createGroupRead(key, group, index, shape);
    return { scanner: new ReplyScanner(ID_DEPTH.XREAD), next: () => read };
  });
}

/** Creates consumers that pipeline each XACK with the next read, until the stream is drained. */
export function createConsumers(key: string, group: string, shape: GroupShape): ClientWorkload[] {
  const { clients, count, blockMs, createAckCommands = ACK_COMMANDS.XACK, isResp3 } = shape;
  const headsByIds = createArray(count + 1, (ids) =>
    createAckCommands(key, group, ids).map((head) => Buffer.from(formatCommand(head, ids))),
  );
  return createArray(clients, (index) => {
    const read = createGroupRead(key, group, index, shape);
    const frames = new IdFrames(count);
    const scanner = new ReplyScanner(isResp3 ? ID_DEPTH.XREAD_RESP3 : ID_DEPTH.XREAD, frames);
    // `out` can be reused: the previous batch was fully sent before its replies arrived.
    const out = Buffer.concat([...headsByIds[count].flatMap((head) => [head, frames.bytes]), read.bytes]);
    let acknowledged = 0;
    // Consecutive batches usually have the same length, and reuse the same view of `out`.
    let batch = read;
    return {
      scanner,
      next() {
        if (scanner.replies === 0) return read;
        const delivered = scanner.ids - acknowledged;
        if (delivered === 0) return blockMs === undefined ? undefined : read;
        if (delivered > count) throw new Error(`a read of ${count} delivered ${delivered} entries`);
        const heads = headsByIds[delivered];
        let length = 0;
        for (const head of heads) {
          out.set(head, length);
          length = frames.copyTo(out, length + head.length);
        }
        out.set(read.bytes, length);
        length += read.bytes.length;
        acknowledged += delivered;
        frames.length = 0;
        if (length !== batch.bytes.length) batch = { bytes: out.subarray(0, length), commands: heads.length + 1 };
        return batch;
      },
    };
  });
}
