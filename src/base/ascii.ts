export const CR = 0x0d;
export const LF = 0x0a;
/** CR and LF as a little-endian 16-bit integer. */
export const CRLF = 0x0a0d;
export const PLUS = 0x2b;
export const DOLLAR = 0x24;
export const STAR = 0x2a;
export const MINUS = 0x2d;
export const ZERO = 0x30;
export const COLON = 0x3a;

/** The maximum number of decimal digits for which every integer is exactly representable as a double. */
const EXACT_DIGITS = 15;

/** Parses the bytes from `start` to `end` as 1 to 15 digits. Returns -1 for any other input. */
export function parseShortDecimal(bytes: Uint8Array, start: number, end: number): number {
  if (end <= start || end - start > EXACT_DIGITS) return -1;
  let value = 0;
  for (let offset = start; offset < end; offset++) {
    const digit = bytes[offset] - ZERO;
    if (digit < 0 || digit > 9) return -1;
    value = value * 10 + digit;
  }
  return value;
}

/** The maximum size of a RESP length line: a type marker, ten digits and CRLF. */
export const MAX_LENGTH_LINE_BYTES = 13;

export function countDecimalDigits(value: number): number {
  let digits = 1;
  for (let power = 10; power <= value; power *= 10) digits++;
  return digits;
}

/** Writes `value`, an integer below 2^31, zero-padded into the nonempty range from `start` to `end`. */
export function writeDigits(bytes: Uint8Array, start: number, end: number, value: number): void {
  let remaining = value | 0;
  for (let offset = end - 1; offset > start; offset--) {
    const tens = (remaining / 10) | 0;
    bytes[offset] = ZERO + remaining - tens * 10;
    remaining = tens;
  }
  bytes[start] = ZERO + remaining;
}

/** Writes `value`, an integer below 2^31, and CRLF at offset `start` of `bytes`. Returns the end offset. */
export function writeDecimalLine(bytes: Uint8Array, start: number, value: number): number {
  const end = start + countDecimalDigits(value);
  writeDigits(bytes, start, end, value);
  bytes[end] = CR;
  bytes[end + 1] = LF;
  return end + 2;
}
