import { fromBytes } from '../base/text.ts';
import type { Entry } from '../index/entry-record.ts';
import type { StreamId } from '../index/stream-id.ts';
import type { Effect } from '../types/effects.ts';
import type { Fields } from '../types/store.ts';
import type { Broker } from './broker.ts';
import { type LoadedEntry, loadEntries } from './load-entries.ts';
import type { Rejection } from './size-limits.ts';

export const NEVER = Infinity;
/** The maximum number of entries or rows per `runStep`, chosen so that a step takes about one time slice. */
export const ENTRIES_PER_STEP = 250;
/** The retry delay after a full destination has rejected an entry. */
const REJECTED_RETRY_MS = 250;
/** The retry delay for an entry that is unreadable, or too large for its destination. */
const POSTPONED_MS = 5000;

export const DISK_FULL_RETRY_MS = 250;
/** An upper bound of the size of an effect on one pending row or one run of entries. */
const ROW_EFFECT_BYTES = 64;

export function hasDiskSpaceFor({ capacity }: TaskContext, effectCount: number, textBytes = 0): boolean {
  return !capacity.findCapacityError('shrink', effectCount * ROW_EFFECT_BYTES + textBytes);
}

export interface EntryMover {
  /** Returns true if `id` is still due. Commands may have run while the entry was being read. */
  isDue(id: StreamId): boolean;
  /** Atomically adds `fields` to the destination and removes `id` from the source, or returns a `Rejection`. */
  deliverEntry(id: StreamId, fields: Fields): Rejection | undefined;
  /** Excludes `id` from the due entries until `resumeAtMs`. */
  postponeEntry(id: StreamId): void;
}

/** The members of `Broker` that a task may use. */
export type TaskContext = Omit<Broker, 'restart' | 'stop' | 'onEffect'>;

export abstract class Task {
  /** Set when the stream or group is removed, its rule is replaced, or the daemon stops. */
  isCancelled = false;
  /** The error of the last failed `moveEntries` call. */
  lastError: string | undefined = undefined;
  protected readonly context: TaskContext;
  /** The monotonic time until which `moveEntries` must not be called. Infinity while it reads from the log. */
  private pausedUntilMs = 0;
  /** The monotonic time at which postponed entries are retried. Infinity if no entry is postponed. */
  private postponedUntilMs = NEVER;
  private isRejected = false;
  private hasPostponed = false;

  constructor(context: TaskContext) {
    this.context = context;
  }

  /** Performs a bounded amount of due work, and returns the wall time of the next run. */
  abstract runStep(): number;

  /** Called before an effect on the task's stream or group is applied. */
  onEffect(_effect: Effect): void {}

  /** Called after the wall clock has stepped by `stepMs`, before the next `runStep`. Must not commit an effect. */
  onClockStep(_stepMs: number): void {}

  runPostCommandHook(): void {}

  cancel(): void {
    this.isCancelled = true;
    this.context.scheduler.cancel(this);
  }

  /** The earliest wall time at which `moveEntries` may be called. */
  protected get nextMoveAtMs(): number {
    return this.toWallMs(this.pausedUntilMs);
  }

  /** The time of the next attempt to move the postponed entries. */
  protected get resumeAtMs(): number {
    return this.toWallMs(this.postponedUntilMs);
  }

  /** If `resumeAtMs` has been reached, clears it and returns true. */
  protected consumeResumeTimer(): boolean {
    if (this.resumeAtMs > this.context.store.nowMs) return false;
    this.postponedUntilMs = NEVER;
    return true;
  }

  /** Reads a prefix of `entries`, and passes each entry that is still due to `mover`. */
  protected moveEntries(key: string, entries: readonly Entry[], mover: EntryMover): void {
    const { context } = this;
    this.pausedUntilMs = NEVER;
    void loadEntries(context.log, entries).then((loadedEntries) => {
      if (this.isCancelled) return;
      const rejection = context.runAsCommand(() => this.deliverEntries(loadedEntries, mover));
      if (rejection && !this.lastError) {
        const fields = { key: fromBytes(key), cause: fromBytes(rejection.reason) };
        context.logger.warn(fields, 'could not move due entries, and will retry');
      }
      this.isRejected = rejection?.isFull ?? false;
      this.hasPostponed ||= rejection?.isFull === false;
      this.lastError = rejection?.reason ?? (this.hasPostponed ? this.lastError : undefined);
      this.pausedUntilMs = this.isRejected ? context.clock.elapsedMs() + REJECTED_RETRY_MS : 0;
      if (!this.isCancelled) context.scheduler.scheduleNow(this);
    });
  }

  /** While the destination is full, each retry reads only one entry. */
  protected get entriesPerMove(): number {
    return this.isRejected ? 1 : ENTRIES_PER_STEP;
  }

  protected clearLastError(): void {
    this.lastError = undefined;
    this.isRejected = this.hasPostponed = false;
  }

  private toWallMs(elapsedMs: number): number {
    const { clock, store } = this.context;
    return store.nowMs + Math.ceil(elapsedMs - clock.elapsedMs());
  }

  /**
   * Passes each due entry to `mover` until the destination is full, and postpones unreadable or oversized entries.
   * Returns the last rejection, if any.
   */
  private deliverEntries(loadedEntries: readonly LoadedEntry[], mover: EntryMover): Rejection | undefined {
    let lastRejection: Rejection | undefined;
    for (const { id, fields, error } of loadedEntries) {
      if (this.isCancelled || !mover.isDue(id)) continue;
      const rejection = fields ? mover.deliverEntry(id, fields) : { isFull: false, reason: error?.message ?? '' };
      if (rejection?.isFull) return rejection;
      if (rejection) {
        mover.postponeEntry(id);
        this.postponedUntilMs = Math.min(this.postponedUntilMs, this.context.clock.elapsedMs() + POSTPONED_MS);
      }
      lastRejection = rejection ?? lastRejection;
    }
    return lastRejection;
  }
}
