import { useEffect, useState } from 'preact/hooks';
import { hasStatus, requestText } from '../api/request.ts';
import { HISTORY_SECONDS, METRICS_INTERVAL_MS } from '../limits.ts';
import { startPolling } from '../state/resource.ts';
import { computePoint, type Point } from './point.ts';
import { type MetricsSample, parseMetrics } from './sample.ts';

export interface SummaryMetrics {
  readonly points: readonly Point[];
  readonly sample?: MetricsSample;
  readonly isRejectingWrites?: boolean;
  readonly isForbidden?: boolean;
}

function appendPoint(points: readonly Point[], point: Point): Point[] {
  return [...points.filter(({ atSeconds }) => atSeconds >= point.atSeconds - HISTORY_SECONDS), point];
}

async function pollMetrics(metrics: SummaryMetrics, signal: AbortSignal): Promise<SummaryMetrics> {
  try {
    if (metrics.isForbidden) {
      // Falls back to /healthz, which needs no permission and reports whether the daemon is up and rejects writes.
      const { status } = JSON.parse(await requestText('/healthz', { signal }));
      return { ...metrics, isRejectingWrites: status === 'full' };
    }
    const sample = parseMetrics(await requestText('/metrics', { query: { groups: 0 }, signal }));
    const points = appendPoint(metrics.points, computePoint(sample, metrics.sample));
    return { sample, points, isRejectingWrites: sample.isRejectingWrites };
  } catch (error) {
    if (hasStatus(error, 403)) return { points: [], isForbidden: true };
    return { ...metrics, points: appendPoint(metrics.points, { atSeconds: Date.now() / 1000 }) };
  }
}

export function useSummaryMetrics(): SummaryMetrics {
  const [metrics, setMetrics] = useState<SummaryMetrics>({ points: [] });
  useEffect(() => {
    let latest = metrics;
    return startPolling(async (signal) => {
      latest = await pollMetrics(latest, signal);
      setMetrics(latest);
    }, METRICS_INTERVAL_MS);
  }, []);
  return metrics;
}
