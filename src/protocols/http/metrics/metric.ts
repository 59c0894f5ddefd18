// Formats metrics in the Prometheus text format. The engine stores the counters, so no metric registry is needed.
import { Histogram } from '../../../base/histogram.ts';

export interface Sample {
  readonly value: number;
  readonly labels?: Record<string, string | number>;
  readonly suffix?: string;
}

type Samples = number | readonly Sample[];

function formatMetric(type: string, shortName: string, help: string, samples: Samples): string {
  const name = `millrace_${shortName}`;
  let text = `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
  for (const { value, labels = {}, suffix = '' } of typeof samples === 'number' ? [{ value: samples }] : samples) {
    const pairs = Object.entries(labels).map(([label, text]) => `${label}="${escapeLabel(String(text))}"`);
    text += `${name}${suffix}${pairs.length > 0 ? `{${pairs}}` : ''} ${value === Infinity ? '+Inf' : value}\n`;
  }
  return text;
}

function escapeLabel(text: string): string {
  return text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n');
}

export function formatGauge(name: string, help: string, samples: Samples): string {
  return formatMetric('gauge', name, help, samples);
}

export function formatCounter(name: string, help: string, samples: Samples): string {
  return formatMetric('counter', `${name}_total`, help, samples);
}

export function formatHistogram(name: string, help: string, { counts, totalMicroseconds }: Histogram): string {
  let count = 0;
  const buckets = Array.from(counts, (bucketCount, index) => {
    const bound = Histogram.BOUNDS_MICROSECONDS[index];
    count += bucketCount;
    return { suffix: '_bucket', value: count, labels: { le: bound ? bound / 1e6 : '+Inf' } };
  });
  return formatMetric('histogram', `${name}_duration_seconds`, help, [
    ...buckets,
    { suffix: '_sum', value: totalMicroseconds / 1e6 },
    { suffix: '_count', value: count },
  ]);
}
