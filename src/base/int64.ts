/** A signed 64-bit integer. Safe integers are numbers, which avoids BigInt allocation. */
export type Int64 = number | bigint;

export const MAX_INT64 = 2n ** 63n - 1n;

export function toInt64(value: bigint): Int64 {
  const rounded = Number(value);
  return Number.isSafeInteger(rounded) ? rounded : value;
}

/** Returns `value + delta`, wrapping on 64-bit overflow as Redis's counters do. */
export function addInt64(value: Int64, delta: number): Int64 {
  if (typeof value === 'number' && Number.isSafeInteger(value + delta)) return value + delta;
  return toInt64(BigInt.asIntN(64, BigInt(value) + BigInt(delta)));
}

export function incrementSaturating(value: Int64): Int64 {
  return value === MAX_INT64 ? value : addInt64(value, 1);
}

/** Returns the upper 32 bits of `value` as a signed integer. */
export function getHighWord(value: Int64): number {
  return typeof value === 'number' ? Math.floor(value / 2 ** 32) | 0 : Number(BigInt.asIntN(32, value >> 32n));
}

/** Returns the lower 32 bits of `value` as a signed integer. */
export function getLowWord(value: Int64): number {
  return typeof value === 'number' ? value | 0 : Number(BigInt.asIntN(32, value));
}

export function joinWords(high: number, low: number): Int64 {
  const value = high * 2 ** 32 + (low >>> 0);
  return Number.isSafeInteger(value) ? value : (BigInt(high) << 32n) + BigInt(low >>> 0);
}
