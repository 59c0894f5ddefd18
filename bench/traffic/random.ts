/** Deterministic pseudo-random choices. */

/** Hashes `seed` to an integer below `upperBound`. */
export function hashToRange(seed: number, upperBound: number): number {
  let bits = Math.imul(seed + 1, 0x9e3779b1);
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return ((bits ^ (bits >>> 16)) >>> 0) % upperBound;
}

export function toShuffled<T>(items: readonly T[]): T[] {
  const result = [...items];
  for (let last = result.length - 1; last > 0; last--) {
    const other = hashToRange(last, last + 1);
    [result[last], result[other]] = [result[other], result[last]];
  }
  return result;
}
