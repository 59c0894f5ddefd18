import { isUtf8 } from 'node:buffer';
import { COLON } from '../../../base/ascii.ts';
import type { ByteBuffer } from '../../../base/byte-buffer.ts';
import { type EntryParts, type Format, hasRepeatedName, toBase64Entry } from './format.ts';
import { appendBase64Slice, type SliceEncoder } from './large-value.ts';
import type { StringScan } from './string-scan.ts';

const QUOTE = 0x22;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const CLOSING_BRACE = 0x7d;
const EACH_BYTE = 0x01010101;
const TOP_BITS = (0x80 * EACH_BYTE) | 0;
/** An upper bound on the JSON size of an entry without fields, excluding its ID. */
const FRAMING_BYTES = 32;
const ID_START = packText('{"id":"');
const FIELDS_START = packText('","fields":{');
const ENTRIES_PREFIX = Buffer.from('{"entries":[');

export const JSON_FORMAT: Format = {
  contentType: 'application/json; charset=utf-8',
  encodeValue: toJson,
  encodePrefix: () => ENTRIES_PREFIX,
  appendEntry(out, entry, isFirst) {
    if (!isFirst) out.reserve(1)[out.length++] = COMMA;
    appendJsonEntry(out, entry);
  },
  createSliceEncoder: (id, scan, isFirst) => createJsonEntryEncoder(id, scan, isFirst ? '' : ',', ''),
  encodeListItem: (value, isFirst) => (isFirst ? '' : ',') + toJson(value),
  encodeSuffix: (members) => Buffer.from(Object.keys(members).length > 0 ? `],${toJson(members).slice(1)}` : ']}'),
};

/** Like `JSON.stringify`, but also serializes `bigint`. */
function toJson(value: unknown): string {
  if (typeof value === 'bigint') return String(value);
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(toJson).join(',')}]`;
  const members = Object.entries(value).map(([name, member]) => `${JSON.stringify(name)}:${toJson(member)}`);
  return `{${members.join(',')}}`;
}

export function appendJsonEntry(out: ByteBuffer, entry: EntryParts): void {
  const { source, starts, ends, count } = entry;
  const start = out.length;
  out.reserve(entry.getLength(0) + FRAMING_BYTES);
  appendPackedText(out, ID_START);
  tryAppendUnescaped(out, source, starts[0], ends[0]);
  appendPackedText(out, FIELDS_START);
  let isRepresentable = !hasRepeatedName(entry);
  for (let index = 1; isRepresentable && index < count; index++) {
    isRepresentable = appendJsonString(out, source, starts[index], ends[index]);
    out.bytes[out.length++] = index % 2 === 1 ? COLON : index + 1 < count ? COMMA : CLOSING_BRACE;
  }
  if (count === 1) {
    out.length--;
    out.appendText('null');
  }
  out.bytes[out.length++] = CLOSING_BRACE;
  if (isRepresentable) return;
  out.length = start;
  out.appendText(JSON.stringify(toBase64Entry(entry)));
}

/** Returns an encoder that writes the large entry `id` as JSON, between `prefix` and `suffix`. */
export function createJsonEntryEncoder(id: string, scan: StringScan, prefix: string, suffix: string): SliceEncoder {
  const isBase64 = scan.hasRepeatedName || scan.binaryFlags.includes(1);
  const [beforeName, beforeValue] = isBase64 ? ['"],["', '","'] : ['","', '":"'];
  return {
    prefix: `${prefix}{"id":"${id}",${isBase64 ? '"base64":[["' : '"fields":{"'}`,
    suffix: `${isBase64 ? '"]]}' : '"}}'}${suffix}`,
    startString(out, index) {
      if (index > 0) out.appendText(index % 2 === 0 ? beforeName : beforeValue);
    },
    visitSlice: isBase64 ? appendBase64Slice : appendEscapedSlice,
  };
}

/** Appends part of a JSON string, without quotes. Only ASCII is escaped, so a slice may end inside a UTF-8 sequence. */
export function appendEscapedSlice(out: ByteBuffer, source: ByteBuffer, start: number, end: number): number {
  out.reserve(end - start);
  if (!tryAppendUnescaped(out, source, start, end)) {
    out.appendText(JSON.stringify(source.bytes.toString('latin1', start, end)).slice(1, -1));
  }
  return end;
}

/**
 * Appends bytes `start` to `end` of `source` as a quoted JSON string, and reserves two more bytes for delimiters.
 * Returns false and appends nothing if the bytes are not valid UTF-8.
 */
export function appendJsonString(out: ByteBuffer, source: ByteBuffer, start: number, end: number): boolean {
  const bytes = out.reserve(end - start + 4);
  bytes[out.length++] = QUOTE;
  if (tryAppendUnescaped(out, source, start, end)) {
    bytes[out.length++] = QUOTE;
    return true;
  }
  out.length--;
  if (!isUtf8(source.slice(start, end))) return false;
  // JSON.stringify escapes only ASCII characters here, so multi-byte UTF-8 sequences decoded as Latin-1 pass through
  // unchanged.
  out.appendText(JSON.stringify(source.bytes.toString('latin1', start, end)));
  out.reserve(2);
  return true;
}

/**
 * Appends bytes `start` to `end` to `out`, and validates them in the same pass. Returns false and appends nothing if a
 * byte is non-ASCII or needs a JSON escape.
 */
function tryAppendUnescaped(out: ByteBuffer, { view: from }: ByteBuffer, start: number, end: number): boolean {
  const { view: to } = out;
  const shift = out.length - start;
  let escapeBits = 0;
  if (end - start < 4) {
    for (let offset = start; offset < end; offset++) {
      const byte = from.getUint8(offset);
      to.setUint8(offset + shift, byte);
      escapeBits |= computeEscapeBits(Math.imul(byte, EACH_BYTE));
    }
  } else {
    let offset = start;
    for (; offset < end - 8; offset += 8)
      escapeBits |= copyWord(from, offset, to, shift) | copyWord(from, offset + 4, to, shift);
    if (offset < end - 4) escapeBits |= copyWord(from, offset, to, shift);
    // The last 4-byte word can overlap the previous word.
    escapeBits |= copyWord(from, end - 4, to, shift);
  }
  if (escapeBits & TOP_BITS) return false;
  out.length += end - start;
  return true;
}

function copyWord(from: DataView, offset: number, to: DataView, shift: number): number {
  const word = from.getInt32(offset, true);
  to.setInt32((offset + shift) | 0, word, true);
  return computeEscapeBits(word);
}

/** Packs constant `text` into 32-bit words, which are faster to copy than bytes. */
function packText(text: string) {
  const bytes = Buffer.from(text.padEnd(4 * Math.ceil(text.length / 4)));
  const words = Int32Array.from({ length: bytes.length / 4 }, (_, index) => bytes.readInt32LE(4 * index));
  return { words, length: text.length };
}

function appendPackedText(out: ByteBuffer, { words, length }: ReturnType<typeof packText>): void {
  for (let index = 0; index < words.length; index++) out.view.setInt32(out.length + 4 * index, words[index], true);
  out.length += length;
}

/** Sets a bit of `TOP_BITS` if any byte of `word` is non-ASCII, a control character, a quote or a backslash. */
function computeEscapeBits(word: number): number {
  const quotes = ((word ^ (QUOTE * EACH_BYTE)) - EACH_BYTE) | 0;
  const backslashes = ((word ^ (BACKSLASH * EACH_BYTE)) - EACH_BYTE) | 0;
  return word | (word - 0x20 * EACH_BYTE) | quotes | backslashes;
}
