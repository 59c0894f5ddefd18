import { compareIds, StreamId } from '../index/stream-id.ts';
import type { Effect } from '../types/effects.ts';
import {
  findUnreferencedRuns,
  getMinDeliveredId,
  getUnreferencedThroughId,
  isReferenced,
} from '../types/stream/references.ts';
import type { Retention } from '../types/stream/rules.ts';
import type { Stream } from '../types/stream/stream.ts';
import { AgeLimit } from './age-limit.ts';
import { dropExcessEntries } from './size-limits.ts';
import { DISK_FULL_RETRY_MS, ENTRIES_PER_STEP, hasDiskSpaceFor, NEVER, Task, type TaskContext } from './task.ts';

/** ACKED removes entries only if `stream` has a group whose last delivered ID is at most `stream.lastId`. */
function canRemoveAcked(stream: Stream): boolean {
  return !!stream.groups?.size && compareIds(getMinDeliveredId(stream), stream.lastId) <= 0;
}

/** Removes a stream's entries by size, age and acknowledgement. */
export class RetentionTask extends Task {
  private readonly stream: Stream;
  private readonly retention: Retention;
  private acknowledged: StreamId[] = [];
  /** Entries from this ID on may have become unreferenced without an `acknowledge` effect. */
  private sweepFrom: StreamId | undefined;
  private readonly ageLimit: AgeLimit | undefined;
  /** The result of `canRemoveAcked` at the last `runPostCommandHook`. */
  private wasRemovingAcked = true;
  private isNew = true;

  constructor(context: TaskContext, stream: Stream, retention: Retention) {
    super(context);
    this.stream = stream;
    this.retention = retention;
    this.sweepFrom = retention.removesAcked ? StreamId.MIN : undefined;
    this.ageLimit = retention.maxAgeMs === null ? undefined : new AgeLimit(context, this, stream, retention.maxAgeMs);
    context.requestPostCommandHook(this);
  }

  override onClockStep(): void {
    this.ageLimit?.onClockStep();
  }

  override onEffect(effect: Effect): void {
    this.ageLimit?.onEffect(effect);
    if (!this.retention.removesAcked) return;
    if (effect.kind === 'add') {
      if (!this.wasRemovingAcked && this.stream.groups?.size) this.context.requestPostCommandHook(this);
    } else if (effect.kind === 'setIds') {
      this.requestSweepFrom(effect.lastId);
    } else if (effect.kind === 'acknowledge') {
      if (this.acknowledged.push(effect.id) === 1) this.context.requestPostCommandHook(this);
    } else if (effect.kind === 'moveGroup' || (effect.kind === 'deliver' && effect.noAck)) {
      this.requestSweepFrom(effect.group.lastDeliveredId);
    } else if (effect.kind === 'destroyGroup') {
      this.requestSweepFrom(StreamId.MIN);
    } else if (effect.kind === 'createGroup') {
      if (this.stream.groups?.size) this.context.requestPostCommandHook(this);
      else this.requestSweepFrom(StreamId.MIN);
    }
  }

  override runPostCommandHook(): void {
    const { stream, acknowledged } = this;
    const { store } = this.context;
    this.acknowledged = [];
    const isRemovable = (id: StreamId) => !isReferenced(stream, id) && stream.entries.find(id);
    const isRemovingAcked = this.retention.removesAcked && canRemoveAcked(stream);
    if (isRemovingAcked && !this.wasRemovingAcked) this.requestSweepFrom(StreamId.MIN);
    this.wasRemovingAcked = isRemovingAcked;
    if (isRemovingAcked && (this.sweepFrom || acknowledged.some(isRemovable))) {
      const count = stream.entries.countThrough(getUnreferencedThroughId(stream));
      if (count > 0) store.commit({ kind: 'trim', stream, id: stream.entries.getIdAtRank(count - 1) });
      for (const id of acknowledged) {
        if (isRemovable(id)) store.commit({ kind: 'cut', stream, id, lastId: id });
      }
    }
    this.ageLimit?.runPostCommandHook();
    if (!this.isNew) return;
    this.isNew = false;
    dropExcessEntries(store, stream);
    this.ageLimit?.runStep();
  }

  runStep(): number {
    const { nowMs } = this.context.store;
    const expiryMs = this.ageLimit?.runStep() ?? NEVER;
    const isDiskFull = this.sweepFrom !== undefined && !hasDiskSpaceFor(this.context, ENTRIES_PER_STEP);
    if (!isDiskFull) this.sweepAcknowledgedEntries();
    if (dropExcessEntries(this.context.store, this.stream)) return nowMs;
    return Math.min(expiryMs, this.sweepFrom ? nowMs + (isDiskFull ? DISK_FULL_RETRY_MS : 0) : NEVER);
  }

  private requestSweepFrom(id: StreamId): void {
    if (!this.sweepFrom || compareIds(id, this.sweepFrom) < 0) this.sweepFrom = id;
    this.context.requestPostCommandHook(this);
    this.context.scheduler.scheduleNow(this);
  }

  private sweepAcknowledgedEntries(): void {
    const { stream, sweepFrom } = this;
    const { entries } = stream;
    this.sweepFrom = undefined;
    if (!sweepFrom || !canRemoveAcked(stream)) return;
    const endRank = entries.countBelow(sweepFrom) + ENTRIES_PER_STEP;
    const end = endRank < entries.countThrough(getMinDeliveredId(stream)) ? entries.getIdAtRank(endRank) : undefined;
    for (const [id, lastId] of findUnreferencedRuns(stream, NEVER, end, sweepFrom)) {
      this.context.store.commit({ kind: 'cut', stream, id, lastId });
    }
    this.sweepFrom = end;
  }
}
