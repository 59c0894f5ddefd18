import type { StreamId } from '../index/stream-id.ts';
import type { Consumer, Group } from '../types/stream/group.ts';
import { releaseRows } from './row-policy.ts';
import { DISK_FULL_RETRY_MS, ENTRIES_PER_STEP, hasDiskSpaceFor, type TaskContext } from './task.ts';

/** The minimum interval between two scans of a group's consumers. */
const MIN_INTERVAL_MS = 50;
/** Each removal commits a `removeConsumer` effect and a `count` effect. */
const EFFECTS_PER_REMOVAL = 2;

/** Enforces CONSUMERTTL. Reading, claiming, acknowledging and being blocked all count as activity. */
export class IdleConsumers {
  private readonly context: TaskContext;
  private readonly group: Group;
  private readonly ttlMs: number;
  /** No consumer expires before this time. Idle time before startup does not count. */
  private nextAtMs: number;

  constructor(context: TaskContext, group: Group, ttlMs: number) {
    this.context = context;
    this.group = group;
    this.ttlMs = ttlMs;
    this.nextAtMs = context.clock.nowMs() + ttlMs;
    this.clampTimes();
  }

  onClockStep(stepMs: number): void {
    this.nextAtMs += stepMs;
    this.clampTimes();
  }

  onAcknowledge(id: StreamId): void {
    const owner = this.group.pending.find(id) ? this.group.currentOwner : undefined;
    if (owner) owner.lastContactMs = this.context.store.nowMs;
  }

  runStep(): number {
    const { nowMs } = this.context.store;
    if (nowMs < this.nextAtMs) return this.nextAtMs;
    let lastSeenMs = nowMs;
    let remainingWork = ENTRIES_PER_STEP;
    for (const consumer of this.group.consumers.values()) {
      const seenMs = consumer.blockedReads > 0 ? nowMs : Math.max(consumer.seenAtMs, consumer.lastContactMs);
      if (seenMs + this.ttlMs > nowMs) lastSeenMs = Math.min(lastSeenMs, seenMs);
      else if (hasDiskSpaceFor(this.context, Math.min(remainingWork, consumer.pendingIds.size) + EFFECTS_PER_REMOVAL))
        remainingWork -= this.removeConsumer(consumer, remainingWork);
      else return nowMs + DISK_FULL_RETRY_MS;
      if (remainingWork <= 0) return nowMs;
    }
    this.nextAtMs = Math.max(lastSeenMs + this.ttlMs, nowMs + MIN_INTERVAL_MS);
    return this.group.consumers.size > 0 ? this.nextAtMs : Infinity;
  }

  /** Clamps consumer timestamps to the current time, so that a backward clock step does not delay expiry. */
  private clampTimes(): void {
    const nowMs = this.context.clock.nowMs();
    this.nextAtMs = Math.min(this.nextAtMs, nowMs + this.ttlMs);
    for (const consumer of this.group.consumers.values()) {
      consumer.seenAtMs = Math.min(consumer.seenAtMs, nowMs);
      consumer.lastContactMs = Math.min(consumer.lastContactMs, nowMs);
    }
  }

  /**
   * Releases up to `maxRows` pending rows of `consumer`, and removes `consumer` if no row remains. Returns the number
   * of released rows, plus 1 if `consumer` was removed.
   */
  private removeConsumer(consumer: Consumer, maxRows: number): number {
    const { group } = this;
    const { stream } = group;
    const { store } = this.context;
    const rowCount = releaseRows(store, consumer, maxRows);
    if (consumer.pendingIds.size > 0) return rowCount;
    store.commit({ kind: 'removeConsumer', stream, group, consumer });
    store.commit({ kind: 'count', stream, group, counter: 'consumers-removed', amount: 1 });
    return rowCount + 1;
  }
}
