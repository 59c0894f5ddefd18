// A clock read costs 5% of a pipelined XADD. One timestamp therefore ends a command and starts the next, and
// consecutive small calls of a fast command are timed as a group: they count in INFO but never enter SLOWLOG.
import type { Clock } from '../base/clock.ts';
import { Histogram } from '../base/histogram.ts';
import { KIB, type Limits } from '../base/limits.ts';
import type { TableEntry } from './command-table.ts';
import type { Request } from './request.ts';

const SMALL_REQUEST_BYTES = 8 * KIB;
/** If the SLOWLOG threshold is below this value, every command is timed individually. */
const MIN_THRESHOLD_MICROSECONDS = 1000;

export class CommandTimer {
  lastTimestampMs = 0;
  readonly durations = new Histogram();
  private readonly clock: Clock;
  private readonly limits: Limits;
  /** True if `lastTimestampMs` can serve as the next command's start time. */
  private isTimestampCurrent = false;
  private repeatableEntry: TableEntry | undefined = undefined;
  private repeatCount = 0;

  constructor(clock: Clock, limits: Limits) {
    this.clock = clock;
    this.limits = limits;
  }

  /** Returns true if the call is timed together with the previous call, and needs no `start` or `stop`. */
  tryCountRepeat(entry: TableEntry, request: Request): boolean {
    if (entry !== this.repeatableEntry || request.spanBytes > SMALL_REQUEST_BYTES) return false;
    this.repeatCount++;
    return true;
  }

  start(): number {
    if (this.repeatCount > 0 || !this.isTimestampCurrent) this.readClock();
    this.repeatableEntry = undefined;
    return this.lastTimestampMs;
  }

  stop(entry: TableEntry, startedMs: number): number {
    this.readClock();
    const microseconds = (this.lastTimestampMs - startedMs) * 1000;
    const threshold = this.limits.slowCommandMicroseconds;
    entry.microseconds += microseconds;
    this.durations.record(microseconds);
    this.repeatableEntry =
      entry.isFast && (threshold < 0 || threshold >= MIN_THRESHOLD_MICROSECONDS) ? entry : undefined;
    return microseconds;
  }

  /** Excludes the time until the next command from that command's duration. */
  pause(): void {
    if (this.repeatCount > 0) this.readClock();
    this.repeatableEntry = undefined;
    this.isTimestampCurrent = false;
  }

  private readClock(): void {
    const nowMs = this.clock.elapsedMs();
    if (this.repeatableEntry && this.repeatCount > 0) {
      const microseconds = (nowMs - this.lastTimestampMs) * 1000;
      this.repeatableEntry.microseconds += microseconds;
      this.durations.record(microseconds / this.repeatCount, this.repeatCount);
    }
    this.lastTimestampMs = nowMs;
    this.repeatCount = 0;
    this.isTimestampCurrent = true;
  }
}
