import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { compareStreamIds, isBefore } from '../../src/client/stream-id.ts';

test('IDs compare as numbers', async () => {
  const part = fc.oneof(fc.bigInt(0n, 12n), fc.bigInt(0n, 2n ** 64n - 1n));
  await fc.assert(
    fc.property(part, part, part, part, (a, b, c, d) => {
      expect(Math.sign(compareStreamIds(`${a}-${b}`, `${c}-${d}`))).toBe(Math.sign(Number(a - c || b - d)));
    }),
  );
});

test('isBefore orders IDs over all 64 bits of each part', () => {
  const ids = [
    '0-0',
    '0-9',
    '0-10',
    '9-100',
    '10-2',
    '11-1',
    '18446744073709551614-18446744073709551615',
    '18446744073709551615-0',
  ];
  for (const [i, a] of ids.entries()) for (const [j, b] of ids.entries()) expect(isBefore(a, b)).toBe(i < j);
});
