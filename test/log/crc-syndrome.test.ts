import { crc32 } from 'node:zlib';
import { expect, test } from 'vitest';
import { createSeededRandom } from '../../src/base/random.ts';
import { locateBitError, locateByteErrors } from '../../src/log/crc-syndrome.ts';

const BODY_BYTES = 4092;
const LAYOUT = { checksumOffset: 0, start: 4, end: 4 + BODY_BYTES };

function createRecord() {
  const record = createSeededRandom(1).nextBytes(LAYOUT.end);
  record.writeUInt32LE(crc32(record.subarray(4)));
  return record;
}

const computeSyndrome = (record: Buffer) => record.readUInt32LE(0) ^ crc32(record.subarray(4));

test('a flipped bit is located, in the checksum or in the bytes that it covers', () => {
  const record = createRecord();
  for (let bit = 0; bit < 8 * record.length; bit += bit < 64 || bit > 8 * record.length - 64 ? 1 : 37) {
    const error = { offset: bit >> 3, mask: 1 << (bit & 7) };
    record[error.offset] ^= error.mask;
    expect(locateBitError(computeSyndrome(record), LAYOUT)).toEqual(error);
    record[error.offset] ^= error.mask;
  }
  expect(locateBitError(computeSyndrome(record), LAYOUT)).toBeUndefined();
});

test('two flipped bits in a page are never mistaken for one', () => {
  const random = createSeededRandom(2);
  for (let iteration = 0; iteration < 500; iteration++) {
    const record = createRecord();
    const firstBit = random.nextInt(8 * record.length - 1);
    for (const bit of [firstBit, firstBit + 1 + random.nextInt(8 * record.length - firstBit - 1)])
      record[bit >> 3] ^= 1 << (bit & 7);
    expect(locateBitError(computeSyndrome(record), LAYOUT)).toBeUndefined();
  }
});

test('a changed byte is among the located errors', () => {
  const record = createRecord();
  record[104] ^= 0x5a;
  expect(locateByteErrors(computeSyndrome(record), BODY_BYTES)).toContainEqual({ offset: 100, mask: 0x5a });
});
