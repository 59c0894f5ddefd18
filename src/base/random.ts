export interface SeededRandom {
  /** Returns a number in [0, 1). */
  next(): number;
  nextInt(limit: number): number;
  isOneIn(odds: number): boolean;
  pickOne<T>(choices: readonly T[]): T;
  nextBytes(count: number): Buffer;
}

/** A small seeded generator (xorshift), so that a failing run can be replayed from its seed. */
export function createSeededRandom(seed: number): SeededRandom {
  let state = Math.imul(seed + 1, 0x9e3779b1) || 1;
  const next = (): number => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
  const nextInt = (limit: number): number => Math.floor(next() * limit);
  return {
    next,
    nextInt,
    isOneIn: (odds) => nextInt(odds) === 0,
    pickOne: (choices) => choices[nextInt(choices.length)],
    nextBytes: (count) => Buffer.from(Array.from({ length: count }, () => nextInt(256))),
  };
}
