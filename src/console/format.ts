const LOCALE = 'en-US';
const INTEGER_FORMAT = new Intl.NumberFormat(LOCALE);
const ROUNDED_FORMAT = new Intl.NumberFormat(LOCALE, { maximumSignificantDigits: 3 });
const COMPACT_FORMAT = new Intl.NumberFormat(LOCALE, { maximumSignificantDigits: 3, notation: 'compact' });
/** The `sv-SE` locale formats dates as YYYY-MM-DD. */
const TIME_FORMAT = new Intl.DateTimeFormat('sv-SE', { dateStyle: 'short', timeStyle: 'medium' });
const PLAUSIBLE_TIMES_MS = { from: Date.UTC(2000, 0), to: Date.UTC(2200, 0) };

export type Units = ReadonlyArray<readonly [name: string, size: number]>;
export const BYTE_UNITS: Units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'].map((name, power) => [name, 1024 ** power]);
export const TIME_UNITS: Units = Object.entries({ µs: 0.001, ms: 1, s: 1e3, min: 60e3, h: 3600e3, d: 86_400e3 });

function formatWithUnit(value: number, units: Units): string {
  const [name, size] = units.findLast(([, size]) => value >= size) ?? units[0];
  return `${ROUNDED_FORMAT.format(value / size)} ${name}`;
}

export const formatCount = (count: number): string => INTEGER_FORMAT.format(count);
export const formatCompact = (count: number): string =>
  COMPACT_FORMAT.format(count < 10 ? Number(count.toFixed(1)) : count);
export const formatBytes = (bytes: number): string => formatWithUnit(bytes, BYTE_UNITS);
export const formatDuration = (ms: number): string => (ms === 0 ? '0 ms' : formatWithUnit(ms, TIME_UNITS));
export const formatTime = (ms: number): string => TIME_FORMAT.format(ms);

export function formatCountWithNoun(count: number, singular: string, plural = `${singular}s`): string {
  return `${formatCount(count)} ${count === 1 ? singular : plural}`;
}

export const formatEntryCount = (count: number): string => formatCountWithNoun(count, 'entry', 'entries');

/** Formats the timestamp part of the entry ID `id`. Returns undefined if that part is not a plausible timestamp. */
export function formatIdTime(id: string): string | undefined {
  const ms = Number.parseInt(id, 10);
  return ms >= PLAUSIBLE_TIMES_MS.from && ms < PLAUSIBLE_TIMES_MS.to ? formatTime(ms) : undefined;
}
