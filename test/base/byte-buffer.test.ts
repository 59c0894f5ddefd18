import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { DOLLAR, STAR } from '../../src/base/ascii.ts';
import { ByteBuffer } from '../../src/base/byte-buffer.ts';
import { createSeededRandom } from '../../src/base/random.ts';

const toText = (buffer: ByteBuffer) => Buffer.from(buffer.slice()).toString('latin1');
const source = new ByteBuffer(0);
source.appendBytes(createSeededRandom(1).nextBytes(700));
const SOURCE_TEXT = toText(source);

test('a buffer preserves appended bytes through growing, shifting and shrinking', async () => {
  const kinds = fc.constantFrom('append', 'bytes', 'zeros', 'text', 'string', 'shift', 'shrink', 'clear');
  const steps = fc.array(fc.tuple(kinds, fc.nat(9), fc.oneof(fc.nat(40), fc.nat(600))), { maxLength: 30 });
  const property = fc.property(fc.nat(64), steps, (initialBytes, steps) => {
    const buffer = new ByteBuffer(initialBytes);
    let expected = '';
    for (const [kind, start, count] of steps) {
      const text = SOURCE_TEXT.slice(start, start + count);
      const actions: Record<typeof kind, [() => void, string]> = {
        append: [() => buffer.append(source, start, start + count), expected + text],
        bytes: [() => buffer.appendBytes(source.slice(start, start + count)), expected + text],
        zeros: [() => buffer.appendZeros(count), expected + '\0'.repeat(count)],
        text: [() => buffer.appendText(text), expected + text],
        string: [() => buffer.appendBulkString(DOLLAR, text), `${expected}$${count}\r\n${text}\r\n`],
        shift: [() => buffer.shift(Math.min(count, buffer.length)), expected.slice(count)],
        shrink: [() => buffer.shrink(count), expected],
        clear: [() => buffer.clear(count), ''],
      };
      actions[kind][0]();
      expected = actions[kind][1];
      expect(toText(buffer)).toBe(expected);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('copyFrom overwrites only its target range, at every length', () => {
  for (let count = 0; count < 300; count++) {
    const buffer = new ByteBuffer(0);
    buffer.appendText('.'.repeat(count + 10));
    buffer.copyFrom(5, source, 3, 3 + count);
    expect(toText(buffer)).toBe(`.....${SOURCE_TEXT.slice(3, 3 + count)}.....`);
  }
});

test.each([0, 9, 10, 99, 100, 999_999_999, 1_000_000_000, 2 ** 31 - 1])('a length line encodes %i', (length) => {
  const buffer = new ByteBuffer(0);
  buffer.appendLengthLine(STAR, length);
  expect(toText(buffer)).toBe(`*${length}\r\n`);
});

test('clear frees memory only if the capacity exceeds maxRetainedBytes', () => {
  const buffer = new ByteBuffer(16);
  buffer.appendZeros(1000);
  buffer.clear(1000);
  expect(buffer.capacity).toBe(1000);
  buffer.clear(999);
  expect(buffer.capacity).toBe(16);
});
