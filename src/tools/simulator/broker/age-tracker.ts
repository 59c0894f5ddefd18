import type { SimulatedClock } from '../clock.ts';

/** Allows for the 1 ms resolution of an entry ID. */
const TOLERANCE_MS = 2;
/** The daemon detects and logs a clock step within this time. */
const STEP_DETECTION_MS = 300;

/** Tracks each payload's monotonic age and the forward steps of the wall clock, across restarts. */
export class AgeTracker {
  private readonly sentAtMs = new Map<number, number>();
  private wallOffsetMs = Infinity;
  private lastForwardStepMs = -Infinity;
  /**
   * Payloads sent up to this time may expire early, because a restart counts a forward clock step that was not logged
   * as downtime.
   */
  private earlyExpiryThroughMs = -Infinity;

  recordSend(payloadNumbers: readonly number[], elapsedMs: number): void {
    for (const number of payloadNumbers) if (!this.sentAtMs.has(number)) this.sentAtMs.set(number, elapsedMs);
  }

  /** Call after every change of `clock.wallOffsetMs`. */
  recordClock(clock: SimulatedClock): void {
    if (clock.wallOffsetMs > this.wallOffsetMs) this.lastForwardStepMs = clock.elapsedMs();
    this.wallOffsetMs = clock.wallOffsetMs;
  }

  /** `writeNumber` is the last recovered write. `canKeepSteps` is false if the daemon may have stored no clock step. */
  recordRestart(clock: SimulatedClock, writeNumber: number, canKeepSteps: boolean): void {
    this.recordClock(clock);
    const isLogged = this.lastForwardStepMs + STEP_DETECTION_MS < (this.sentAtMs.get(writeNumber) ?? -Infinity);
    if (!isLogged || !canKeepSteps) this.earlyExpiryThroughMs = this.lastForwardStepMs;
  }

  canHaveExpired(payloadNumber: number, maxAgeMs: number, elapsedMs: number): boolean {
    const sentAtMs = this.sentAtMs.get(payloadNumber) as number;
    const canExpireEarly = sentAtMs <= this.earlyExpiryThroughMs && Number.isFinite(maxAgeMs);
    return canExpireEarly || elapsedMs - sentAtMs + TOLERANCE_MS >= maxAgeMs;
  }

  hasSteppedForwardSince(elapsedMs: number): boolean {
    return this.lastForwardStepMs >= elapsedMs;
  }
}
