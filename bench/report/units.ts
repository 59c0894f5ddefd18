export const MB = 1e6;
export const GB = 1e9;

export type Unit =
  'bytes' | 'ms' | 'µs' | 'entries/s' | 'bytes/s' | 'entries' | 'share' | 'ratio' | 'factor' | 'bytes/entry' | 'rounds';

export function formatCount(count: number): string {
  return Math.round(count).toLocaleString('en-US');
}

export function formatQuantity(value: number, unit: Unit): string {
  switch (unit) {
    case 'bytes':
      return `${formatCount(value / MB)} MB`;
    case 'ms':
      return value < 1000 ? `${value.toFixed(value < 10 ? 2 : 0)} ms` : `${(value / 1000).toFixed(2)} s`;
    case 'µs':
      return `${value.toFixed(1)} µs`;
    case 'entries/s':
      return `${formatCount(value)}/s`;
    case 'bytes/s':
      return `${formatQuantity(value, 'bytes')}/s`;
    case 'bytes/entry':
      return `${value.toFixed(1)} B`;
    case 'factor':
      return `${value.toFixed(3)}x`;
    case 'entries':
    case 'rounds':
      return formatCount(value);
    case 'ratio':
      return `${formatRatio(value)}x`;
    case 'share':
      return `${formatCount(value * 100)}%`;
  }
}

/**
 * Formats `ratio` rounded down, so that a ratio just below its target never prints as the target. The epsilon keeps
 * floating-point error from turning 1.15 into 1.14.
 */
export function formatRatio(ratio: number): string {
  return (Math.floor(ratio * 100 + 1e-9) / 100).toFixed(2);
}

/** Formats `value` to about three significant digits. */
export function formatMetric(value: number): string {
  if (value >= 100) return formatCount(value);
  return value.toFixed(value >= 10 ? 1 : 2);
}
