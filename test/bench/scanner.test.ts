import { expect, test } from 'vitest';
import { ID_DEPTH, IdFrames, ReplyScanner } from '../../bench/scanner.ts';

const encodeBulk = (text: string) => `$${text.length}\r\n${text}\r\n`;
const encodeArray = (...items: string[]) => `*${items.length}\r\n${items.join('')}`;
/** Encodes an entry whose values resemble RESP, to detect a scanner that searches for CRLF. */
const encodeEntry = (id: string) =>
  encodeArray(
    encodeBulk(id),
    encodeArray(encodeBulk('a'), encodeBulk('\r\n-ERR\r\n*2\r\n'), encodeBulk('b'), encodeBulk('')),
  );

/** Returns every two-way split of `text`, and its split into single bytes. */
function listSplits(text: string): string[][] {
  return [...Array.from(text, (_, splitOffset) => [text.slice(0, splitOffset), text.slice(splitOffset)]), [...text]];
}

function scanChunks(idDepth: number, chunks: readonly string[]) {
  const frames = new IdFrames(4);
  const scanner = new ReplyScanner(idDepth, frames);
  for (const chunk of chunks) scanner.scan(Buffer.from(`${chunk}\r\n:99 stale bytes\r\n`), chunk.length);
  const { replies, ids, integerSum } = scanner;
  return { replies, ids, integerSum, kept: frames.toString() };
}

test('counts the IDs of added entries, split at any byte', () => {
  const text = encodeBulk('1700000000000-0') + encodeBulk('1700000000000-1');
  for (const chunks of listSplits(text)) {
    expect(scanChunks(ID_DEPTH.XADD, chunks)).toEqual({ replies: 2, ids: 2, integerSum: 0, kept: text });
  }
});

test('counts the entries of ranges, split at any byte', () => {
  for (const chunks of listSplits(
    encodeArray(encodeEntry('1-0'), encodeEntry('2-0')) + encodeArray() + encodeArray(encodeEntry('3-0')),
  )) {
    expect(scanChunks(ID_DEPTH.XRANGE, chunks)).toMatchObject({ replies: 3, ids: 3 });
  }
});

test('keeps delivered IDs and sums acknowledgements, split at any byte', () => {
  const read = encodeArray(encodeArray(encodeBulk('key'), encodeArray(encodeEntry('9-0'), encodeEntry('10-0'))));
  for (const chunks of listSplits(`:100\r\n${read}:2\r\n*-1\r\n`)) {
    const kept = encodeBulk('9-0') + encodeBulk('10-0');
    expect(scanChunks(ID_DEPTH.XREAD, chunks)).toEqual({ replies: 4, ids: 2, integerSum: 102, kept });
  }
});

test('counts a deleted entry and an entry of many fields, split at any byte', () => {
  const deleted = encodeArray(encodeBulk('2-0'), '*-1\r\n');
  const wide = encodeArray(encodeBulk('3-0'), encodeArray(...Array.from({ length: 12 }, () => encodeBulk('x'))));
  for (const chunks of listSplits(encodeArray(encodeEntry('1-0'), deleted, wide, encodeEntry('4-0')))) {
    expect(scanChunks(ID_DEPTH.XRANGE, chunks)).toMatchObject({ replies: 1, ids: 4 });
  }
});

test('a status and a null are replies, but not IDs', () => {
  for (const chunks of listSplits('+OK\r\n$-1\r\n')) {
    expect(scanChunks(ID_DEPTH.XADD, chunks)).toMatchObject({ replies: 2, ids: 0 });
  }
});

test('a reply does not count before its last byte', () => {
  const text = encodeArray(encodeEntry('1-0'));
  for (let splitOffset = 0; splitOffset < text.length; splitOffset++)
    expect(scanChunks(ID_DEPTH.XRANGE, [text.slice(0, splitOffset)]).replies).toBe(0);
});

test('an error reply throws with its whole text, split at any byte', () => {
  for (const chunks of listSplits(`${encodeBulk('1-0')}-ERR no space\r\n`)) {
    expect(() => scanChunks(ID_DEPTH.XADD, chunks)).toThrow(/^error reply: ERR no space$/);
  }
});

test("keeps the IDs in RESP3's map, and counts its null as a reply, split at any byte", () => {
  for (const chunks of listSplits(
    `%1\r\n${encodeBulk('key')}${encodeArray(encodeEntry('1-0'), encodeEntry('2-0'))}_\r\n`,
  )) {
    expect(scanChunks(ID_DEPTH.XREAD_RESP3, chunks)).toMatchObject({
      replies: 2,
      ids: 2,
      kept: encodeBulk('1-0') + encodeBulk('2-0'),
    });
  }
});

test('sums the signed integers inside a reply, split at any byte', () => {
  for (const chunks of listSplits(encodeArray(':1\r\n', ':-1\r\n', ':1\r\n'))) {
    expect(scanChunks(ID_DEPTH.XREAD, chunks)).toMatchObject({ replies: 1, integerSum: 1 });
  }
});

test("an error inside a transaction's reply throws", () => {
  expect(() => scanChunks(ID_DEPTH.EXEC, [encodeArray(encodeBulk('1-0'), '-OOM full\r\n')])).toThrow(/OOM full/);
});
