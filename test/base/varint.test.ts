import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  decodeZigzag,
  encodeZigzag,
  MAX_VARINT_BYTES,
  VarintReader,
  writeVarint,
  writeWord,
} from '../../src/base/varint.ts';

const RUNS = { seed: 1, numRuns: 500 };

function checkVarint(value: number) {
  const bytes = new Uint8Array(1 + MAX_VARINT_BYTES);
  const end = writeVarint(bytes, 1, value);
  const reader = new VarintReader(bytes);
  expect([reader.readVarint(), reader.readVarint(), reader.offset]).toEqual([0, value, end]);
  expect(end - 1).toBe(Math.ceil(value.toString(2).length / 7));
}

test('every value below 2^53 round-trips in the minimum number of bytes', async () => {
  for (let bits = 0; bits < 53; bits++) for (const value of [2 ** bits - 1, 2 ** bits]) checkVarint(value);
  checkVarint(Number.MAX_SAFE_INTEGER);
  const anySize = fc.tuple(fc.maxSafeNat(), fc.nat(52)).map(([value, shift]) => Math.floor(value / 2 ** shift));
  await fc.assert(fc.property(anySize, checkVarint), RUNS);
});

test('encodes the lowest seven bits first', () => {
  const bytes = new Uint8Array(2);
  writeVarint(bytes, 0, 300);
  expect([...bytes]).toEqual([0xac, 0x02]);
});

test('a signed word decodes as its unsigned value', async () => {
  const property = fc.property(fc.integer(), (word) => {
    const bytes = new Uint8Array(5);
    writeWord(bytes, 0, word);
    expect(new VarintReader(bytes).readVarint()).toBe(word >>> 0);
  });
  await fc.assert(property, RUNS);
});

test('zigzag encoding keeps small values small, and round-trips', async () => {
  expect([0, -1, 1, -2, 2].map(encodeZigzag)).toEqual([0, 1, 2, 3, 4]);
  const differences = fc.integer({ min: -(2 ** 52), max: 2 ** 52 - 1 });
  const property = fc.property(differences, (value) => decodeZigzag(encodeZigzag(value)) === value);
  await fc.assert(property, RUNS);
});
