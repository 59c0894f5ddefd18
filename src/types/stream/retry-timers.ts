// The due times of a group's pending entries, for redelivery or dead-lettering. They are derived from the pending list
// and the policy, and are not persisted.
//
// Most rows are first deliveries, whose IDs and times both increase. Such an *in-order* row needs no timer, because the
// lowest ID is due first. Every other row has a timer, keyed by due time and serial number.
import type { Int64 } from '../../base/int64.ts';
import { IdMap } from '../../index/id-map.ts';
import type { PendingList } from '../../index/pending-list.ts';
import { compareIds, StreamId } from '../../index/stream-id.ts';
import type { Policy } from './rules.ts';
import { TimerQueue } from './timer-queue.ts';

export type RetryAction = 'retry' | 'dead letter';

const NEVER = Number.POSITIVE_INFINITY;

export function getRetryAction({ maxDeliveries }: Policy, deliveries: Int64): RetryAction {
  return deliveries >= (maxDeliveries ?? NEVER) ? 'dead letter' : 'retry';
}

/** The BACKOFF delay that follows delivery number `deliveries`, or 0 without BACKOFF. */
export function getBackoffMs({ backoffMs }: Policy, deliveries: Int64): number {
  return backoffMs[Math.max(0, Math.min(Number(deliveries), backoffMs.length) - 1)] ?? 0;
}

export class RetryTimers {
  private readonly pending: PendingList;
  private readonly policy: Policy;
  private readonly timersByRow = new IdMap();
  private readonly retries = new TimerQueue();
  private readonly deadLetters = new TimerQueue();
  /** The timers of entries that could not be added to the DLQ. `resumePostponedRows` returns them to `deadLetters`. */
  private readonly postponed = new TimerQueue();
  private lastSerial = 0;
  /** The ID range that contains all in-order rows. */
  private firstInOrderId = StreamId.MIN;
  private lastInOrderId = StreamId.MIN;
  private lastInOrderMs = 1;
  /** `dueInOrderCount` in-order rows have IDs up to `lastCountedId`. All were due at `countedAtMs`. */
  private lastCountedId = StreamId.MIN;
  private countedAtMs = 0;
  private dueInOrderCount = 0;

  constructor(pending: PendingList, policy: Policy) {
    this.pending = pending;
    this.policy = policy;
    for (let hasRow = pending.seek(StreamId.MIN); hasRow; hasRow = pending.advance()) {
      this.set(pending.id, pending.deliveredAtMs, pending.deliveries);
    }
  }

  /** Starts tracking the new row `id`. A `deliveredAtMs` of 0 marks a released row, which is due immediately. */
  set(id: StreamId, deliveredAtMs: number, deliveries: Int64): void {
    if (deliveries === 1 && deliveredAtMs >= this.lastInOrderMs && compareIds(id, this.lastInOrderId) > 0) {
      this.lastInOrderMs = deliveredAtMs;
      this.lastInOrderId = id;
      return;
    }
    const dueMs = deliveredAtMs === 0 ? 0 : deliveredAtMs + this.getRetryDelayMs(deliveries);
    this.addTimer(id, this.getTimerQueue(getRetryAction(this.policy, deliveries)), dueMs);
  }

  /** Stops tracking row `id`, which must have been passed to `set`. */
  delete(id: StreamId): void {
    const { timersByRow } = this;
    if (timersByRow.size > 0 && timersByRow.find(id)) {
      const timer = timersByRow.value;
      timersByRow.remove();
      if (!this.retries.remove(timer) && !this.deadLetters.remove(timer)) this.postponed.remove(timer);
    } else if (this.dueInOrderCount > 0 && compareIds(id, this.lastCountedId) <= 0) {
      this.dueInOrderCount--;
    }
  }

  get hasPostponed(): boolean {
    return this.postponed.size > 0;
  }

  /** Excludes the due dead letter `id` from `getDueIds` and `getNextDueMs` until `resumePostponedRows`. */
  postpone(id: StreamId): void {
    this.delete(id);
    this.addTimer(id, this.postponed, 0);
  }

  resumePostponedRows(): void {
    for (const id of this.postponed.getDueIds(0, NEVER)) {
      this.delete(id);
      this.addTimer(id, this.deadLetters, 0);
    }
  }

  /** Returns the earliest time at which a row is due for `action`, or Infinity if no row will become due. */
  getNextDueMs(action: RetryAction): number {
    return Math.min(this.getTimerQueue(action).nextDueMs, this.getNextInOrderDueMs(action));
  }

  /** Returns the IDs of up to `count` rows due earliest by `nowMs`, sorted by ID. A row stays due until `delete`. */
  getDueIds(action: RetryAction, nowMs: number, count: number): StreamId[] {
    const timers = this.getTimerQueue(action);
    for (let remaining = count; remaining > 0; remaining--) {
      const dueMs = this.getNextInOrderDueMs(action);
      if (dueMs > nowMs) break;
      this.delete(this.firstInOrderId);
      this.addTimer(this.firstInOrderId, timers, dueMs);
    }
    return timers.getDueIds(nowMs, count).sort(compareIds);
  }

  /** Counts the rows due for `action` at `nowMs`, including postponed rows. Each call resumes the previous count. */
  countDue(action: RetryAction, nowMs: number): number {
    const inOrderCount = action === getRetryAction(this.policy, 1) ? this.countDueInOrder(nowMs) : 0;
    return inOrderCount + this.getTimerQueue(action).countDue(nowMs) + (action === 'retry' ? 0 : this.postponed.size);
  }

  private countDueInOrder(nowMs: number): number {
    const { pending, timersByRow } = this;
    const delayMs = this.getRetryDelayMs(1);
    if (delayMs === NEVER) return 0;
    if (nowMs < this.countedAtMs) [this.lastCountedId, this.dueInOrderCount] = [StreamId.MIN, 0];
    this.countedAtMs = nowMs;
    const startId = this.lastCountedId.next();
    for (let hasRow = startId && pending.seek(startId); hasRow; hasRow = pending.advance()) {
      const { id } = pending;
      if (compareIds(id, this.lastInOrderId) > 0) break;
      if (timersByRow.size === 0 || !timersByRow.find(id)) {
        if (pending.deliveredAtMs + delayMs > nowMs) break;
        this.dueInOrderCount++;
      }
      this.lastCountedId = id;
    }
    return this.dueInOrderCount;
  }

  private addTimer(id: StreamId, queue: TimerQueue, dueMs: number): void {
    if (dueMs === NEVER) return;
    const timer = StreamId.of(dueMs, ++this.lastSerial);
    this.timersByRow.put(id, timer);
    queue.add(timer, id);
  }

  /** Advances `firstInOrderId` to the next in-order row due for `action`, and returns its due time, or Infinity. */
  private getNextInOrderDueMs(action: RetryAction): number {
    const { pending, lastInOrderId } = this;
    const delayMs = this.getRetryDelayMs(1);
    if (delayMs === NEVER || action !== getRetryAction(this.policy, 1)) return NEVER;
    for (let hasRow = pending.seek(this.firstInOrderId); hasRow; hasRow = pending.advance()) {
      const { id } = pending;
      if (compareIds(id, lastInOrderId) > 0) break;
      this.firstInOrderId = id;
      if (!this.timersByRow.find(id)) return pending.deliveredAtMs + delayMs;
    }
    return NEVER;
  }

  /**
   * Returns the delay from a delivery until the row is due: ACKWAIT plus BACKOFF. If the row will be dead-lettered and
   * ACKWAIT is set, BACKOFF is omitted.
   */
  private getRetryDelayMs(deliveries: Int64): number {
    const { ackWaitMs, backoffMs } = this.policy;
    if (backoffMs.length === 0) return ackWaitMs ?? NEVER;
    if (ackWaitMs !== null && getRetryAction(this.policy, deliveries) === 'dead letter') return ackWaitMs;
    return (ackWaitMs ?? 0) + getBackoffMs(this.policy, deliveries);
  }

  private getTimerQueue(action: RetryAction): TimerQueue {
    return action === 'retry' ? this.retries : this.deadLetters;
  }
}
