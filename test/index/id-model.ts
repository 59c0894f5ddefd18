// The reference models represent IDs as 128-bit BigInts.
import * as fc from 'fast-check';
import type { SeededRandom } from '../../src/base/random.ts';
import { type IdWords, StreamId } from '../../src/index/stream-id.ts';

export const MAX_ID = 2n ** 128n - 1n;
const EDGE_WORDS = [0, 1, 2 ** 21 - 1, 2 ** 21, 2 ** 31 - 1, 2 ** 31, 2 ** 32 - 2, 2 ** 32 - 1];

const joinWords = (words: number[]) => words.reduce((sum, word) => (sum << 32n) | BigInt(word >>> 0), 0n);

export const toId = (value: bigint) => StreamId.of(value >> 64n, BigInt.asUintN(64, value));
export const toNumber = (id: IdWords) => joinWords([id.msHigh, id.msLow, id.seqHigh, id.seqLow]);
export const clampId = (value: bigint) => (value < 0n ? 0n : value > MAX_ID ? MAX_ID : value);
export const compareAscending = (a: bigint, b: bigint) => (a < b ? -1 : a > b ? 1 : 0);

const anyWord = fc.oneof(fc.constantFrom(...EDGE_WORDS), fc.integer({ min: 0, max: 2 ** 32 - 1 }));
export const anyId = fc.tuple(anyWord, anyWord, anyWord, anyWord).map(joinWords);

export function generateRandomId(random: SeededRandom): bigint {
  return joinWords([0, 1, 2, 3].map(() => (random.nextInt(3) ? random.pickOne(EDGE_WORDS) : random.nextInt(2 ** 32))));
}

/** Generates distinct sorted IDs, in runs that cross word boundaries and share prefixes of any length. */
export function generateSortedIds(random: SeededRandom, count: number, maxRunLength: number): bigint[] {
  const ids = new Set<bigint>(random.nextInt(2) ? [0n, MAX_ID] : []);
  const origin = generateRandomId(random);
  while (ids.size < count) {
    const length = 1 + random.nextInt(maxRunLength);
    const stride = random.pickOne([1n, 1n, 3n, 1n << 32n, 1n << 64n, 1n << 96n, 1n << BigInt(random.nextInt(120))]);
    const middle = random.nextInt(2) ? generateRandomId(random) : origin ^ (1n << BigInt(random.nextInt(128)));
    for (let i = 0; i < length; i++) ids.add(clampId(middle + BigInt(i - (length >> 1)) * stride));
  }
  return [...ids].sort(compareAscending);
}

/** Returns an element of `ids`, an ID adjacent to an element, or a random ID. */
export function pickNearbyId(random: SeededRandom, ids: readonly bigint[]): bigint {
  if (ids.length === 0 || random.nextInt(8) === 0) return generateRandomId(random);
  return clampId(random.pickOne(ids) + random.pickOne([-1n, 0n, 0n, 1n]));
}

/** Counts the sorted `ids` that are below `id`. */
export function getRank(ids: readonly bigint[], id: bigint): number {
  const rank = ids.findIndex((other) => other >= id);
  return rank < 0 ? ids.length : rank;
}

/** Runs `check` with `numRuns` seeds. A failure reports the seed. */
export function runWithSeeds(numRuns: number, check: (seed: number) => void): Promise<void> {
  return fc.assert(fc.property(fc.noBias(fc.nat()), check), { seed: 1, numRuns, endOnFailure: true });
}
