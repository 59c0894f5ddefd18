// Parses scores like C's `strtod`, and formats them like Redis.
const DECIMAL = /^[+-]?(\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const HEXADECIMAL = /^([+-]?)0x(?=\.?[\da-f])([\da-f]*)(?:\.([\da-f]*))?(?:p([+-]?\d+))?$/i;
const INFINITE = /^([+-]?)inf(?:inity)?$/i;
/** This length fits the exact decimal expansion of any double, and bounds the parsing time. */
const MAX_SCORE_LENGTH = 2048;
/** Redis formats integers up to this magnitude without an exponent. */
const MAX_PLAIN_INTEGER = 2 ** 62;

/** Returns NaN if `text` is not a number. Overflow and underflow round to infinity and zero. */
export function parseRoundedScore(text: string): number {
  if (text.length > MAX_SCORE_LENGTH) return NaN;
  if (DECIMAL.test(text)) return Number(text);
  const [, sign, integerPart, fraction = '', exponent = '0'] = HEXADECIMAL.exec(text) ?? INFINITE.exec(text) ?? [];
  if (sign === undefined) return NaN;
  const digits = integerPart === undefined ? Infinity : Number(`0x${integerPart}${fraction}`);
  const magnitude = digits && digits * 2 ** (Number(exponent) - 4 * fraction.length);
  return sign === '-' ? -magnitude : magnitude;
}

/** Like `parseRoundedScore`, but returns NaN on overflow or underflow. */
export function parseExactScore(text: string): number {
  const score = parseRoundedScore(text);
  if (score === 0) return /^[+-]?(?:0x)?[0.]*[1-9]|^[+-]?0x[0.]*[a-f]/i.test(text) ? NaN : score;
  return Number.isFinite(score) || INFINITE.test(text) ? score : NaN;
}

export function formatScore(score: number): string {
  if (Object.is(score, -0)) return '-0';
  if (Number.isSafeInteger(score)) return String(score);
  if (!Number.isFinite(score)) return score > 0 ? 'inf' : '-inf';
  if (Number.isInteger(score) && Math.abs(score) <= MAX_PLAIN_INTEGER) return String(BigInt(score));
  const scientific = score.toExponential();
  const [mantissa, exponentText] = scientific.split('e');
  const digits = mantissa.replace(/\D/g, '');
  const exponent = Number(exponentText);
  /** The power of ten of the last digit. */
  const scale = exponent - digits.length + 1;
  if (scale >= 0) return scale < 8 ? mantissa.replace('.', '') + '0'.repeat(scale) : scientific;
  return scale > -7 || Math.abs(exponent) < 4 ? String(score) : scientific;
}
