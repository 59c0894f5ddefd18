// The I/O policy of the log writer. No choice made here affects durability, only latency and throughput.
//
//   batch     write                         sync, under `always`
//   small     on the event loop             in the same call: a thread wake-up would cost more than it saves
//   medium    on the thread pool            in the same call, while the next batch fills
//   large     on the thread pool, at once   on the thread pool, as soon as the previous sync ends
//
// On a slow disk, every call runs on the thread pool. Under `everysec` and `no`, a medium batch is written like a small
// batch.
import { KIB } from '../base/limits.ts';

export const SMALL_BATCH_BYTES = 16 * KIB;

/** An inline call blocks the event loop. A write-through also syncs its own bytes. */
export type WriteMode = 'inline-write-through' | 'async-write-through' | 'inline-write' | 'async-write';

export interface WriteConditions {
  /** The policy is `always`, all earlier bytes are synced, and the batch does not end its segment. */
  readonly canWriteThrough: boolean;
  /** The batch has at least `limits.largeBatchBytes`. */
  readonly isLarge: boolean;
  /** The size of the write, including frame headers. */
  readonly stagedBytes: number;
  readonly isSyncing: boolean;
  readonly isWriteFast: boolean;
  readonly isSyncFast: boolean;
}

export function chooseWriteMode(conditions: WriteConditions): WriteMode {
  if (conditions.isLarge || conditions.isSyncing) return 'async-write';
  if (!conditions.canWriteThrough) return conditions.isWriteFast ? 'inline-write' : 'async-write';
  const isInline = conditions.isSyncFast && conditions.stagedBytes < SMALL_BATCH_BYTES;
  return isInline ? 'inline-write-through' : 'async-write-through';
}
