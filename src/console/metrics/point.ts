import type { MetricsSample } from './sample.ts';

export type Measure =
  | 'added'
  | 'read'
  | 'commands'
  | 'syncMedianMs'
  | 'syncP99Ms'
  | 'diskUsed'
  | 'diskLive'
  | 'compactionBacklog'
  | 'archiveLagMs';

/** The chart values at time `atSeconds`. A missing measure is drawn as a gap in its line. */
export type Point = { readonly atSeconds: number } & Partial<Record<Measure, number>>;

/** Estimates `quantile` of the sync duration by linear interpolation within a histogram bucket, as Prometheus does. */
function computeQuantileMs(buckets: MetricsSample['syncBuckets'], quantile: number): number | undefined {
  const rank = quantile * (buckets.at(-1)?.count ?? 0);
  if (rank === 0) return undefined;
  const index = buckets.findIndex(({ count }) => count >= rank);
  const [lower, upper] = [buckets[index - 1] ?? { boundMs: 0, count: 0 }, buckets[index]];
  if (upper.boundMs === Number.POSITIVE_INFINITY) return lower.boundMs;
  return lower.boundMs + ((upper.boundMs - lower.boundMs) * (rank - lower.count)) / (upper.count - lower.count);
}

export function computePoint(current: MetricsSample, previous: MetricsSample | undefined): Point {
  const gauges = {
    atSeconds: current.atSeconds,
    diskUsed: current.diskUsedBytes,
    diskLive: current.diskLiveBytes,
    compactionBacklog: current.compactionBacklogBytes,
    archiveLagMs: current.archive?.lagMs,
  };
  // A daemon restart resets the counters, so rates need a `previous` sample from the same process.
  if (previous?.startedAtSeconds !== current.startedAtSeconds) return gauges;
  const seconds = current.atSeconds - previous.atSeconds;
  const syncs = current.syncBuckets.map(({ boundMs, count }, index) => ({
    boundMs,
    count: count - previous.syncBuckets[index].count,
  }));
  return {
    ...gauges,
    added: (current.entriesAdded - previous.entriesAdded) / seconds,
    read: (current.entriesRead - previous.entriesRead) / seconds,
    commands: (current.commands - previous.commands) / seconds,
    syncMedianMs: computeQuantileMs(syncs, 0.5),
    syncP99Ms: computeQuantileMs(syncs, 0.99),
  };
}
