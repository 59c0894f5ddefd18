// A dead letter consists of the original entry's fields, followed by `METADATA_FIELDS`.
import { DOLLAR, LF, parseShortDecimal } from '../base/ascii.ts';
import { ByteBuffer } from '../base/byte-buffer.ts';
import type { Fields } from '../types/store.ts';

const METADATA_FIELDS = ['mr.source', 'mr.group', 'mr.id', 'mr.deliveries'];
const METADATA_STRING_COUNT = 2 * METADATA_FIELDS.length;

interface DeadLetterOrigin {
  readonly source: string;
  readonly group: string;
  readonly id: string;
}

export function encodeDeadLetter(fields: Fields, { source, group, id }: DeadLetterOrigin, deliveries: string): Fields {
  const deadLetter = new ByteBuffer(fields.end - fields.start + 256);
  deadLetter.append(fields.source, fields.start, fields.end);
  for (const [index, value] of [source, group, id, deliveries].entries()) {
    deadLetter.appendBulkString(DOLLAR, METADATA_FIELDS[index]);
    deadLetter.appendBulkString(DOLLAR, value);
  }
  return { source: deadLetter, start: 0, end: deadLetter.length, count: fields.count + METADATA_STRING_COUNT };
}

/** Returns undefined if `deadLetter` does not end with the metadata fields. */
export function parseDeadLetter(deadLetter: Fields): { origin: DeadLetterOrigin; fields: Fields } | undefined {
  const { bytes } = deadLetter.source;
  const count = deadLetter.count - METADATA_STRING_COUNT;
  if (count <= 0) return undefined;
  const metadata: string[] = [];
  let end = deadLetter.start;
  for (let index = 0, offset = end; index < deadLetter.count; index++) {
    const start = bytes.indexOf(LF, offset) + 1;
    offset = start + parseShortDecimal(bytes, offset + 1, start - 2) + 2;
    if (index < count) end = offset;
    else metadata.push(bytes.toString('latin1', start, offset - 2));
  }
  if (METADATA_FIELDS.some((name, index) => metadata[2 * index] !== name)) return undefined;
  const [, source, , group, , id] = metadata;
  return { origin: { source, group, id }, fields: { ...deadLetter, end, count } };
}
