import type { Clock } from '../base/clock.ts';

/** An exponential moving average of the duration of one kind of disk call. */
export class LatencyEstimator {
  private readonly clock: Clock;
  private readonly thresholdMs: number;
  private averageMs = 0;
  private startedMs = 0;

  constructor(clock: Clock, thresholdMs: number) {
    this.clock = clock;
    this.thresholdMs = thresholdMs;
  }

  get isFast(): boolean {
    return this.averageMs < this.thresholdMs;
  }

  startMeasurement(): void {
    this.startedMs = this.clock.elapsedMs();
  }

  endMeasurement(): void {
    this.averageMs += (this.clock.elapsedMs() - this.startedMs - this.averageMs) / 8;
  }
}
