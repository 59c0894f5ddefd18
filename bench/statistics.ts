export function computeSum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function computeMedian(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

export interface Spread {
  readonly median: number;
  readonly lowest: number;
  readonly highest: number;
}

export function computeSpread(values: readonly number[]): Spread {
  return { median: computeMedian(values), lowest: Math.min(...values), highest: Math.max(...values) };
}

export function computeGeometricMean(values: readonly number[]): number {
  return Math.exp(computeSum(values.map(Math.log)) / values.length);
}

/**
 * Returns, for each round, the first server's speed divided by the highest speed of the other servers. Dividing within
 * a round cancels drift in the machine's speed, which a ratio of medians would keep.
 */
export function computePairedRatios(rounds: readonly (readonly number[])[]): number[] {
  return rounds.map(([own, ...peers]) => own / Math.max(...peers));
}

/** Each bucket is 1% wider than the previous one, so 2,400 buckets span 1 µs to several hours. */
const LOG_BUCKET_GROWTH = Math.log(1.01);
const BUCKETS = 2400;

/** Latencies in constant memory, accurate to half a percent. */
export class Histogram {
  private readonly counts = new Float64Array(BUCKETS);
  private total = 0;

  record(micros: number): void {
    const bucket = Math.round(Math.log(Math.max(micros, 1)) / LOG_BUCKET_GROWTH);
    this.counts[Math.min(bucket, BUCKETS - 1)]++;
    this.total++;
  }

  /** Returns the latency at percentile `percent` in microseconds, or NaN without samples. */
  getPercentile(percent: number): number {
    const rank = Math.max(1, Math.ceil((this.total * percent) / 100));
    let seen = 0;
    for (let bucket = 0; bucket < BUCKETS; bucket++) {
      seen += this.counts[bucket];
      if (seen >= rank) return Math.exp(bucket * LOG_BUCKET_GROWTH);
    }
    return Number.NaN;
  }
}
