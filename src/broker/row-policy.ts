// Applies a group's rules to pending rows. A function that takes a `group` uses the current row of `group.pending`.
import type { Int64 } from '../base/int64.ts';
import type { Entry } from '../index/entry-record.ts';
import { StreamId } from '../index/stream-id.ts';
import type { Store } from '../types/store.ts';
import type { Consumer, Group } from '../types/stream/group.ts';
import { findPendingEntry } from '../types/stream/internal-keys.ts';
import type { RetryAction } from '../types/stream/retry-timers.ts';
import { getBackoffMs, getRetryAction } from '../types/stream/retry-timers.ts';
import { ENTRIES_PER_STEP } from './task.ts';

/** Returns true if `deliveries` has reached the group's MAXDELIVER. */
export function isExhausted({ policy, pending }: Group, deliveries = pending.deliveries): boolean {
  return !!policy && getRetryAction(policy, deliveries) === 'dead letter';
}

/** Returns true if, at `nowMs`, the current row's ACKWAIT has expired and its BACKOFF has not. */
export function isInBackoff(group: Group, nowMs: number): boolean {
  const { policy, pending } = group;
  if (!policy?.ackWaitMs || !group.currentOwner || isExhausted(group)) return false;
  const startMs = pending.deliveredAtMs + policy.ackWaitMs;
  return startMs <= nowMs && nowMs < startMs + getBackoffMs(policy, pending.deliveries);
}

/** Releases the current row, which has reached MAXDELIVER, so that it is due for dead-lettering immediately. */
export function releaseExhaustedRow(store: Store, group: Group): void {
  const { stream, pending } = group;
  if (group.currentOwner)
    store.commit({ kind: 'release', stream, group, id: pending.id, deliveries: pending.deliveries });
}

/**
 * Starts the BACKOFF delay of the current row by setting its delivery time to `nowMs - ackWaitMs`. The row keeps its
 * consumer, because a released row has no delivery time. Returns false if no BACKOFF applies.
 */
export function startBackoff(store: Store, group: Group, deliveries: Int64): boolean {
  const { stream, policy, pending, currentOwner: consumer } = group;
  if (!policy || !consumer || isExhausted(group, deliveries) || getBackoffMs(policy, deliveries) === 0) return false;
  const atMs = Math.max(1, store.nowMs - (policy.ackWaitMs ?? 0));
  store.commit({ kind: 'assign', stream, group, consumer, id: pending.id, atMs, deliveries });
  return true;
}

/** Releases up to `maxRows` of the consumer's pending rows, keeping their delivery counts. Returns the row count. */
export function releaseRows(store: Store, consumer: Consumer, maxRows = Infinity): number {
  const { group, pendingIds } = consumer;
  const { stream, pending } = group;
  let rowCount = 0;
  for (; rowCount < maxRows && pendingIds.seek(StreamId.MIN); rowCount++) {
    const { id } = pendingIds;
    pending.find(id);
    store.commit({ kind: 'release', stream, group, id, deliveries: pending.deliveries });
  }
  return rowCount;
}

/** Returns the number of `release` effects that deleting the consumer commits: 0 without a policy or ACKED. */
export function countRowsToRelease({ group, pendingIds }: Consumer): number {
  return group.policy || group.stream.retention?.removesAcked ? pendingIds.size : 0;
}

/** Returns up to `count` entries that are due for `action`. Acknowledges due rows whose entries were deleted. */
export function collectDueEntries(store: Store, group: Group, action: RetryAction, count: number): Entry[] {
  for (let droppedCount = 0; ;) {
    const ids = group.timers.getDueIds(action, store.nowMs, count);
    const entries: Entry[] = [];
    for (const id of ids) {
      const entry = findPendingEntry(store.keyspace, group, id);
      if (entry) entries.push(entry);
      else store.commit({ kind: 'acknowledge', stream: group.stream, group, id });
    }
    droppedCount += ids.length - entries.length;
    if (entries.length === ids.length || droppedCount >= ENTRIES_PER_STEP) return entries;
  }
}
