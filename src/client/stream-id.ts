// Stream IDs in the text form that servers send: `<ms>-<seq>`, two unsigned 64-bit integers without leading zeros.

const MAX_PART = 2n ** 64n - 1n;

export const ZERO_ID = '0-0';
export const MAX_ID = `${MAX_PART}-${MAX_PART}`;

export function isStreamId(text: string): boolean {
  return /^(0|[1-9]\d{0,19})-(0|[1-9]\d{0,19})$/.test(text);
}

export function parseStreamId(text: string): { ms: bigint; seq: bigint } {
  const [ms, seq] = text.split('-').map(BigInt);
  return { ms, seq };
}

export function formatStreamId(ms: bigint | number, seq: bigint | number): string {
  return `${ms}-${seq}`;
}

/** Compares `a` and `b` as text. IDs have no leading zeros, so the part with more digits is greater. */
export function compareStreamIds(a: string, b: string): number {
  const msDigits = a.indexOf('-');
  const byMsDigits = msDigits - b.indexOf('-');
  if (byMsDigits !== 0 || a === b) return byMsDigits;
  if (a.length !== b.length && a.startsWith(b.slice(0, msDigits))) return a.length - b.length;
  return a < b ? -1 : 1;
}

export const isBefore = (a: string, b: string) => compareStreamIds(a, b) < 0;
export const getMinId = (a: string, b: string) => (isBefore(b, a) ? b : a);
export const getMaxId = (a: string, b: string) => (isBefore(a, b) ? b : a);

/** Returns the greatest ID below `id`, or `ZERO_ID` if `id` is `ZERO_ID`. */
export function getPreviousId(id: string): string {
  const { ms, seq } = parseStreamId(id);
  if (seq > 0n) return formatStreamId(ms, seq - 1n);
  return ms > 0n ? formatStreamId(ms - 1n, MAX_PART) : ZERO_ID;
}
