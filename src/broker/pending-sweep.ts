import { compareIds, StreamId } from '../index/stream-id.ts';
import type { Group } from '../types/stream/group.ts';
import { findPendingEntry } from '../types/stream/internal-keys.ts';
import { DISK_FULL_RETRY_MS, hasDiskSpaceFor, type TaskContext } from './task.ts';

export const ROWS_PER_STEP = 4000;

/**
 * Incrementally corrects the pending rows of a group with a policy. Drops rows whose entries have been removed, so that
 * they count towards neither MAXPENDING nor lag, and lowers future delivery times to the current time.
 */
export class PendingSweep {
  private readonly context: TaskContext;
  private readonly group: Group;
  /** A stack of inclusive ID ranges that remain to be checked. */
  private ranges: Array<{ firstId: StreamId; readonly lastId: StreamId }> = [];

  constructor(context: TaskContext, group: Group) {
    this.context = context;
    this.group = group;
    this.addAllRows();
  }

  addAllRows(): void {
    this.ranges = [{ firstId: StreamId.MIN, lastId: StreamId.MAX }];
  }

  addRange(firstId: StreamId, lastId: StreamId): void {
    this.ranges.push({ firstId, lastId });
  }

  /** Checks up to `ROWS_PER_STEP` rows. Returns the time of the next step, or Infinity if `ranges` is empty. */
  runStep(): number {
    const { ranges } = this;
    const { pending } = this.group;
    const { nowMs } = this.context.store;
    for (let rowCount = 0; ranges.length > 0; rowCount++) {
      if (rowCount === ROWS_PER_STEP) return nowMs;
      const range = ranges[ranges.length - 1];
      const id = pending.seek(range.firstId) && compareIds(pending.id, range.lastId) <= 0 ? pending.id : undefined;
      if (id && !this.correctRow(id)) return nowMs + DISK_FULL_RETRY_MS;
      const nextId = id?.next();
      if (nextId) range.firstId = nextId;
      else ranges.pop();
    }
    return Infinity;
  }

  /**
   * Acknowledges the current row, `id`, if its entry was removed, or else lowers a future delivery time to the current
   * time. Returns false if the disk has no space for that effect.
   */
  private correctRow(id: StreamId): boolean {
    const { group } = this;
    const { store } = this.context;
    const { stream, pending, currentOwner: consumer } = group;
    const isRemoved = !findPendingEntry(store.keyspace, group, id);
    if (!isRemoved && pending.deliveredAtMs <= store.nowMs) return true;
    if (!hasDiskSpaceFor(this.context, 1)) return false;
    if (isRemoved) store.commit({ kind: 'acknowledge', stream, group, id });
    else if (consumer)
      store.commit({ kind: 'assign', stream, group, consumer, id, atMs: store.nowMs, deliveries: pending.deliveries });
    return true;
  }
}
