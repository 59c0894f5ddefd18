/** Workloads that add indefinitely. Each cycles through its own pool of encoded batches. */

import { formatCommand } from '../../src/client/encoder.ts';
import type { ClientWorkload } from '../load.ts';
import { ID_DEPTH, ReplyScanner } from '../scanner.ts';
import { type Argument, createArray, createBatch } from './encoding.ts';
import { createReadingFactory, type FieldsFactory } from './entries.ts';
import { BatchTemplate, FIRST_SERIAL } from './serial-placeholders.ts';

/** The target number of distinct pre-encoded XADDs, large enough that no server benefits from repeated entries. */
const POOL_ADDS = 16_384;
const POOL_BYTES = 8 << 20;

/** Commands per batch of `createBulkProducers`. */
export const BULK_PIPELINE = 100;

export interface AddShape {
  readonly clients: number;
  readonly pipeline: number;
  readonly createFields: FieldsFactory;
  /** The number of streams. The pool of pre-encoded commands has at least one XADD per stream. */
  readonly streams?: number;
  /** Puts each batch between MULTI and EXEC. */
  readonly inTransaction?: boolean;
  /** The number of IDs from `OLDEST_SERIAL` to `SERIAL`, inclusive. */
  readonly retainedCount?: number;
}

/** Returns the arguments of XADD `number` of the pool, from the key up to and including the ID. */
export type PrefixFactory = (number: number, client: number) => readonly Argument[];

/** Returns the number of distinct XADDs across all connections. */
export function getPoolSize({ clients, pipeline, createFields, streams = 1 }: AddShape): number {
  const targetSize = Math.max(streams, Math.min(POOL_ADDS, POOL_BYTES / createFields(0).join('').length));
  return Math.ceil(targetSize / (clients * pipeline)) * clients * pipeline;
}

export function createProducers(shape: AddShape, getPrefix: PrefixFactory): ClientWorkload[] {
  const { clients, pipeline, createFields, inTransaction, retainedCount = 0 } = shape;
  const batchesEach = getPoolSize(shape) / (clients * pipeline);
  const encodeBatch = (client: number, index: number) => {
    const first = (index * clients + client) * pipeline;
    const adds = createArray(pipeline, (position) =>
      formatCommand(['XADD', ...getPrefix(first + position, client), ...createFields(first + position)]),
    );
    return createBatch(inTransaction ? [formatCommand(['MULTI']), ...adds, formatCommand(['EXEC'])] : adds);
  };
  return createArray(clients, (client) => {
    const pool = createArray(batchesEach, (index) => new BatchTemplate(encodeBatch(client, index)));
    let sent = 0;
    return {
      scanner: new ReplyScanner(inTransaction ? ID_DEPTH.EXEC : ID_DEPTH.XADD),
      next: () => pool[sent % batchesEach].writeSerials(FIRST_SERIAL + pipeline * sent++, retainedCount),
    };
  });
}

export interface BulkShape {
  readonly clients: number;
  readonly payloadBytes: number;
  /** XADD's trimming arguments. */
  readonly trim?: readonly Argument[];
  /** A stream that receives one entry per batch and is never trimmed. */
  readonly slowKey?: string;
}

/** Creates producers that add to stream `key` in batches of `BULK_PIPELINE` commands. */
export function createBulkProducers(
  key: string,
  { clients, payloadBytes, trim = [], slowKey }: BulkShape,
): ClientWorkload[] {
  return createProducers(
    { clients, pipeline: BULK_PIPELINE, createFields: createReadingFactory(payloadBytes) },
    (number) => (slowKey && number % BULK_PIPELINE === 0 ? [slowKey, '*'] : [key, ...trim, '*']),
  );
}
