import { isUtf8 } from 'node:buffer';
import type { ByteBuffer } from '../../../base/byte-buffer.ts';
import { isAscii } from '../../../base/text.ts';
import { msgpack } from '../../../keyspace/msgpack.ts';
import { type EntryParts, type Format, getPart, toBase64Entry } from './format.ts';
import { appendBase64Slice, type SliceEncoder } from './large-value.ts';
import type { StringScan } from './string-scan.ts';

export const MSGPACK_TYPE = /\bapplication\/(?:x-|vnd\.)?msgpack\b/i;

/** The fixmap marker, to which the member count (below 16) is added. */
const FIXMAP = 0x80;
const ARRAY_32 = 0xdd;
const ARRAY_OF_TWO = '\x92';
const MAP_32 = 0xdf;
const STRING_32 = 0xdb;
const BINARY_32 = 0xc6;

export const MSGPACK_FORMAT: Format = {
  contentType: 'application/msgpack',
  encodeValue: (value) => msgpack.pack(value),
  encodePrefix(entryCount, otherMemberCount) {
    const arrayStart = Buffer.of(ARRAY_32, 0, 0, 0, 0);
    arrayStart.writeUInt32BE(entryCount, 1);
    return Buffer.concat([Buffer.of(FIXMAP + 1 + otherMemberCount), msgpack.pack('entries'), arrayStart]);
  },
  appendEntry: (out, entry) => out.appendBytes(msgpack.pack(toEntryObject(entry) ?? toBase64Entry(entry))),
  createSliceEncoder,
  encodeListItem: packAsBytes,
  encodeSuffix: (members) => Buffer.from(Object.entries(members).flat().map(packAsBytes).join(''), 'latin1'),
};

function packAsBytes(value: unknown): string {
  return msgpack.pack(value).toString('latin1');
}

function appendHeader(out: ByteBuffer, marker: number, length: number): void {
  out.reserve(5)[out.length] = marker;
  out.view.setUint32(out.length + 1, length);
  out.length += 5;
}

/** Writes the container and string headers directly, because msgpackr cannot pack a partial value. */
function createSliceEncoder(id: string, { binaryFlags, hasBinaryName, hasRepeatedName }: StringScan): SliceEncoder {
  const isBase64 = hasBinaryName || hasRepeatedName;
  return {
    prefix: String.fromCharCode(FIXMAP + 2) + ['id', id, isBase64 ? 'base64' : 'fields'].map(packAsBytes).join(''),
    suffix: '',
    startString(out, index, byteCount) {
      if (index === 0) appendHeader(out, isBase64 ? ARRAY_32 : MAP_32, binaryFlags.length / 2);
      if (isBase64 && index % 2 === 0) out.appendText(ARRAY_OF_TWO);
      if (isBase64) appendHeader(out, STRING_32, 4 * Math.ceil(byteCount / 3));
      else appendHeader(out, binaryFlags[index] ? BINARY_32 : STRING_32, byteCount);
    },
    visitSlice: isBase64 ? appendBase64Slice : appendRawSlice,
  };
}

function appendRawSlice(out: ByteBuffer, source: ByteBuffer, start: number, end: number): number {
  out.append(source, start, end);
  return end;
}

/**
 * Converts `entry` to `{ id, fields }`, with non-UTF-8 values as buffers. Returns undefined if a field name is repeated
 * or is not UTF-8.
 */
function toEntryObject(entry: EntryParts): object | undefined {
  const fields = new Map<string, string | Buffer>();
  for (let index = 1; index < entry.count; index += 2) {
    const name = decodeText(entry, index);
    if (name === undefined || fields.has(name)) return undefined;
    fields.set(name, decodeText(entry, index + 1) ?? getPart(entry, index + 1));
  }
  return { id: decodeText(entry, 0), fields: fields.size > 0 ? fields : null };
}

function decodeText(entry: EntryParts, index: number): string | undefined {
  const bytes = entry.getText(index);
  if (isAscii(bytes)) return bytes;
  const part = getPart(entry, index);
  return isUtf8(part) ? part.toString() : undefined;
}
