// Decides which part of the commit log is old enough to compact, and whether the write load leaves CPU time for
// compaction.
import type { Clock } from '../../base/clock.ts';
import type { Limits } from '../../base/limits.ts';
import type { Log } from '../../log/log.ts';
import type { Store } from '../../types/store.ts';

/** Writes saturate the daemon while its event loop is idle for less than this fraction of the time. */
const MIN_IDLE_FRACTION = 0.4;
const IDLE_SAMPLE_MS = 1000;
/** While writes saturate the daemon, compaction pauses for this multiple of its own duration. */
const PAUSE_FACTOR = 24;

export class CompactionTiming {
  /**
   * The commit log below this page holds no entry younger than `compactionDelayMs`. `Infinity` if no entry was added
   * for that duration.
   */
  matureEndPage = 0;
  private readonly store: Store;
  private readonly log: Log;
  private readonly clock: Clock;
  private readonly limits: Limits;
  /** The time and first page of each observed segment roll, oldest first. */
  private readonly rolls: Array<{ readonly atMs: number; readonly firstPage: number }> = [];
  private maturePage = 0;
  private entriesAdded = 0;
  private lastAddAtMs: number;
  private sample = { atMs: 0, idleMs: 0 };
  private isSaturated = false;
  private pausedUntilMs = 0;

  constructor(store: Store, log: Log, clock: Clock, limits: Limits) {
    this.store = store;
    this.log = log;
    this.clock = clock;
    this.limits = limits;
    this.lastAddAtMs = clock.elapsedMs();
  }

  get isThrottled(): boolean {
    return this.isSaturated && !this.log.writer.isLowTraffic && this.clock.elapsedMs() < this.pausedUntilMs;
  }

  /** Updates `matureEndPage` and samples the event loop's idle time. Call at each step of the compaction job. */
  update(): void {
    const { clock, rolls, store, sample } = this;
    const nowMs = clock.elapsedMs();
    const matureAtMs = nowMs - this.limits.compactionDelayMs;
    const { firstPage } = this.log.writer.activeSegment;
    if (firstPage > (rolls.at(-1)?.firstPage ?? this.maturePage)) rolls.push({ atMs: nowMs, firstPage });
    for (; rolls.length > 0 && rolls[0].atMs <= matureAtMs; rolls.shift()) this.maturePage = rolls[0].firstPage;
    if (store.entriesAdded !== this.entriesAdded) [this.entriesAdded, this.lastAddAtMs] = [store.entriesAdded, nowMs];
    const isQuiescent = this.lastAddAtMs < matureAtMs;
    if (isQuiescent) this.maturePage = firstPage;
    this.matureEndPage = isQuiescent ? Infinity : this.maturePage;
    if (isQuiescent) rolls.length = 0;
    if (nowMs - sample.atMs < IDLE_SAMPLE_MS) return;
    this.sample = { atMs: nowMs, idleMs: clock.getIdleMs() };
    this.isSaturated = this.sample.idleMs - sample.idleMs < MIN_IDLE_FRACTION * (nowMs - sample.atMs);
  }

  /** Records a pass that compacted segments, from `startedMs` until now. */
  recordPass(startedMs: number): void {
    const nowMs = this.clock.elapsedMs();
    this.pausedUntilMs = nowMs + PAUSE_FACTOR * (nowMs - startedMs);
  }
}
