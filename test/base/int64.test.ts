import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { addInt64, getHighWord, getLowWord, joinWords, toInt64 } from '../../src/base/int64.ts';

const RUNS = { seed: 1, numRuns: 1000 };
const nearEdge = fc
  .tuple(fc.constantFrom(0n, 2n ** 31n, 2n ** 32n, 2n ** 53n, 2n ** 63n), fc.constantFrom(1n, -1n), fc.bigInt(-2n, 2n))
  .map(([edge, sign, offset]) => BigInt.asIntN(64, edge * sign + offset));
const anyValue = fc.oneof(nearEdge, fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n));

test('a value is a number exactly when that is safe', async () => {
  const property = fc.property(anyValue, (value) => {
    expect(toInt64(value)).toBe(value > -(2n ** 53n) && value < 2n ** 53n ? Number(value) : value);
  });
  await fc.assert(property, RUNS);
});

test('a value splits into two signed words, and joins again', async () => {
  const property = fc.property(anyValue, (exact) => {
    const value = toInt64(exact);
    expect([getHighWord(value), getLowWord(value)]).toEqual([Number(exact >> 32n), Number(BigInt.asIntN(32, exact))]);
    expect(joinWords(getHighWord(value), getLowWord(value))).toBe(value);
  });
  await fc.assert(property, RUNS);
});

test('adding is exact, and wraps around at 64 bits', async () => {
  const property = fc.property(anyValue, fc.oneof(fc.integer({ min: -3, max: 3 }), fc.integer()), (value, delta) => {
    expect(addInt64(toInt64(value), delta)).toBe(toInt64(BigInt.asIntN(64, value + BigInt(delta))));
  });
  await fc.assert(property, RUNS);
});
