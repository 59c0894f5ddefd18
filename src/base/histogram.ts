/** With this many buckets, the highest upper bound is 2^24 µs, about 17 seconds. */
const BUCKET_COUNT = 25;

/** Counts durations in buckets with upper bounds of 1 µs, 2 µs, 4 µs and so on. */
export class Histogram {
  static readonly BOUNDS_MICROSECONDS = Array.from({ length: BUCKET_COUNT }, (_, power) => 2 ** power);

  /** The non-cumulative count of each bucket. The last element counts durations above the highest bound. */
  readonly counts = new Float64Array(BUCKET_COUNT + 1);
  totalMicroseconds = 0;

  record(microseconds: number, sampleCount = 1): void {
    const bucket = microseconds <= 1 ? 0 : 32 - Math.clz32(Math.ceil(Math.min(microseconds, 2 ** BUCKET_COUNT)) - 1);
    this.counts[bucket] += sampleCount;
    this.totalMicroseconds += microseconds * sampleCount;
  }
}
