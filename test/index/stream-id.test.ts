import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { ByteBuffer } from '../../src/base/byte-buffer.ts';
import { appendIdBulk } from '../../src/index/id-text.ts';
import { compareIds, StreamId } from '../../src/index/stream-id.ts';
import { anyId, clampId, compareAscending, MAX_ID, toId, toNumber } from './id-model.ts';

const RUNS = { seed: 1, numRuns: 1000 };
const formatIdText = (value: bigint) => `${value >> 64n}-${BigInt.asUintN(64, value)}`;
const formatIdHex = (value: bigint) => value.toString(16).padStart(32, '0');

test('next and previous carry across every word, and are undefined at the limits', async () => {
  const checkNeighbors = (value: bigint) => {
    expect(toId(value).next()).toEqual(value === MAX_ID ? undefined : toId(value + 1n));
    expect(toId(value).previous()).toEqual(value === 0n ? undefined : toId(value - 1n));
  };
  for (const bits of [32n, 64n, 96n, 128n]) for (const step of [-1n, 0n]) checkNeighbors(clampId((1n << bits) + step));
  checkNeighbors(0n);
  await fc.assert(fc.property(anyId, checkNeighbors), RUNS);
});

test('IDs compare, and share digits, as 128-bit numbers do', async () => {
  const property = fc.property(anyId, anyId, fc.nat(128), (a, noise, shift) => {
    const b = a ^ (noise >> BigInt(shift));
    expect(compareIds(toId(a), toId(b))).toBe(compareAscending(a, b));
    const differing = [...formatIdHex(a)].findIndex((digit, index) => digit !== formatIdHex(b)[index]);
    expect(toId(a).countSharedDigits(toId(b))).toBe(a === b ? 32 : differing);
  });
  await fc.assert(property, RUNS);
});

test('an ID keeps its exact value, digits and text', async () => {
  const property = fc.property(anyId, (value) => {
    const id = toId(value);
    expect(toNumber(id)).toBe(value);
    expect(StreamId.of(id.ms, id.seq)).toEqual(id);
    expect(id.toString()).toBe(formatIdText(value));
    expect(Array.from({ length: 32 }, (_, index) => id.getDigit(index).toString(16)).join('')).toBe(formatIdHex(value));
  });
  await fc.assert(property, RUNS);
});

test('the bulk string of an ID does not depend on the previous ID written', async () => {
  const property = fc.property(anyId, fc.array(fc.integer({ min: -120, max: 120 })), (start, steps) => {
    const values = steps.map((step) => clampId(start + BigInt(step)));
    const out = new ByteBuffer(0);
    for (const value of values) appendIdBulk(out, toId(value));
    const expected = values.map(formatIdText).map((text) => `$${text.length}\r\n${text}\r\n`);
    expect(out.bytes.toString('latin1', 0, out.length)).toBe(expected.join(''));
  });
  await fc.assert(property, RUNS);
});

test('consecutive IDs are each formatted correctly', () => {
  const out = new ByteBuffer(0);
  const sequences = [0, 0, 1, 8, 9, 10, 10, 11, 99, 100, 2 ** 31 - 1, 2 ** 31, 2 ** 31 + 1, 2 ** 32 - 1, 0, 2 ** 32, 5];
  const ids = [7, 7, 8].flatMap((ms) => sequences.map((seq) => StreamId.of(ms, seq)));
  for (const id of ids) appendIdBulk(out, id);
  expect(Buffer.from(out.slice()).toString()).toBe(ids.map((id) => `$${String(id).length}\r\n${id}\r\n`).join(''));
});
