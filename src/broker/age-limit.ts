import { compareIds, StreamId } from '../index/stream-id.ts';
import type { Effect } from '../types/effects.ts';
import type { Stream } from '../types/stream/stream.ts';
import { AddTimes } from './add-times.ts';
import { getMarkBeforeStep, saveClockState } from './clock-mark.ts';
import { dropEntries, getMaxDropCount } from './size-limits.ts';
import { DISK_FULL_RETRY_MS, hasDiskSpaceFor, NEVER, type Task, type TaskContext } from './task.ts';

/** The ID whose timestamp is in September 2001. MAXAGE treats a lower ID as a counter, not as a timestamp. */
export const FIRST_TIME_ID = StreamId.of(1e12, 0);
/** The minimum interval between two trims of a stream. */
const AGE_STEP_MS = 50;
/** A checkpoint writes two internal keys, the add times and the clock mark. Each may be created and is then set. */
const EFFECTS_PER_CHECKPOINT = 4;

/** Enforces MAXAGE. An entry's age is that of its ID, or of its `AddTimes` checkpoint if the ID is in the future. */
export class AgeLimit {
  private readonly context: TaskContext;
  private readonly task: Task;
  private readonly stream: Stream;
  private readonly maxAgeMs: number;
  private readonly addTimes: AddTimes;
  private nextExpiryMs = 0;
  /** The stored clock mark (see clock-mark.ts). An automatic add after this time must renew the mark. */
  private clockMarkMs = 0;
  private hasAutomaticAdd = true;
  private needsClamping = true;
  /** The lowest `stream.lastId` that XSETID has set since the last `runPostCommandHook`. */
  private resetId: StreamId | undefined = undefined;

  constructor(context: TaskContext, task: Task, stream: Stream, maxAgeMs: number) {
    this.context = context;
    this.task = task;
    this.stream = stream;
    this.maxAgeMs = maxAgeMs;
    this.addTimes = new AddTimes(context.store, stream, maxAgeMs);
    const markMs = getMarkBeforeStep(context.store, stream.database);
    const entryCount = markMs === undefined ? 0 : stream.entries.countBelow(StreamId.of(markMs + 1, 0));
    if (entryCount > 0) stream.lastAutomaticId ??= stream.entries.getIdAtRank(entryCount - 1);
  }

  onEffect(effect: Effect): void {
    if (effect.kind === 'add') {
      this.onAdd(effect.id);
    } else if (effect.kind === 'setIds') {
      if (!this.resetId || compareIds(effect.lastId, this.resetId) < 0) this.resetId = effect.lastId;
      this.context.requestPostCommandHook(this.task);
    }
  }

  onClockStep(): void {
    this.nextExpiryMs = this.clockMarkMs = 0;
    this.needsClamping = true;
    this.context.requestPostCommandHook(this.task);
  }

  /** Stores the add-time checkpoint and the clock mark in the same log batch as the add that requires them. */
  runPostCommandHook(): void {
    const { addTimes, stream, context } = this;
    const { store } = context;
    if (this.resetId) addTimes.removeAbove(this.resetId);
    this.resetId = undefined;
    if (!this.needsCheckpoint) return;
    const effectCount = EFFECTS_PER_CHECKPOINT + (this.needsClamping ? addTimes.checkpointCount : 0);
    if (!hasDiskSpaceFor(context, effectCount, context.clockSteps.encodedHistory.length)) {
      context.scheduler.scheduleByDeadline(this.task, store.nowMs + DISK_FULL_RETRY_MS);
      return;
    }
    if (this.needsClamping) addTimes.clampScores();
    const id = stream.lastAutomaticId;
    if (id && id.ms > store.nowMs) addTimes.addCheckpoint(id);
    const markMs = saveClockState(context, stream.database, Boolean(id));
    if (id) this.clockMarkMs = markMs;
    this.hasAutomaticAdd = this.needsClamping = false;
    this.scheduleExpiry(addTimes.oldestMs + this.maxAgeMs + 1);
  }

  /** Drops a batch of expired entries, and returns the time of the next expiry. */
  runStep(): number {
    const { nowMs } = this.context.store;
    this.runPostCommandHook();
    if (this.nextExpiryMs <= nowMs) this.nextExpiryMs = this.dropExpiredEntries();
    return Math.min(this.nextExpiryMs, this.needsCheckpoint ? nowMs + DISK_FULL_RETRY_MS : NEVER);
  }

  private get needsCheckpoint(): boolean {
    return this.hasAutomaticAdd || this.needsClamping;
  }

  private onAdd(id: StreamId): void {
    const { nowMs } = this.context.store;
    if (id === this.stream.lastAutomaticId && (nowMs > this.clockMarkMs || id.ms > nowMs)) {
      this.hasAutomaticAdd = true;
      this.context.requestPostCommandHook(this.task);
    }
    if (compareIds(id, FIRST_TIME_ID) < 0) return;
    this.scheduleExpiry(Math.max(Number(id.ms) + this.maxAgeMs + 1, nowMs + AGE_STEP_MS));
  }

  private scheduleExpiry(atMs: number): void {
    if (atMs >= this.nextExpiryMs) return;
    this.nextExpiryMs = atMs;
    this.context.scheduler.scheduleByDeadline(this.task, atMs);
  }

  private dropExpiredEntries(): number {
    const { stream, addTimes, maxAgeMs } = this;
    const { entries } = stream;
    const { store, clockSteps } = this.context;
    // Subtracting `skewMs` excludes forward clock steps from entry ages.
    const { skewMs, remainingMs } = clockSteps.getForwardSkew(store.nowMs, maxAgeMs);
    const cutoffMs = store.nowMs - skewMs - maxAgeMs;
    const firstRank = entries.countBelow(FIRST_TIME_ID);
    let endRank = entries.countBelow(StreamId.of(Math.max(0, cutoffMs), 0));
    for (const id of addTimes.getIdsBefore(cutoffMs)) {
      // If `id.ms` is in the past, the checkpoint is ignored: the clock may have been behind when it was stored.
      if (id.ms > store.nowMs - skewMs) endRank = Math.max(endRank, entries.countThrough(id));
    }
    const dropCount = Math.min(endRank - firstRank, endRank > firstRank ? getMaxDropCount(stream) : 0);
    if (dropCount > 0) dropEntries(store, stream, firstRank, dropCount);
    if (dropCount < endRank - firstRank) return store.nowMs;
    addTimes.removeBefore(cutoffMs);
    const oldestIdMs = firstRank < entries.length ? Number(entries.getIdAtRank(firstRank).ms) : NEVER;
    const expiryMs = Math.min(oldestIdMs, addTimes.oldestMs) + skewMs + maxAgeMs + 1;
    return Math.max(Math.min(expiryMs, store.nowMs + remainingMs), dropCount > 0 ? store.nowMs + AGE_STEP_MS : 0);
  }
}
