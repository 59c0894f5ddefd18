import type { Position } from '../../base/position.ts';
import type { Entry } from '../../index/entry-record.ts';
import { StreamId } from '../../index/stream-id.ts';

const ENTRY_PREFIX = '*2\r\n$';
const ENTRY_HEADER = /\*2\r\n\$\d+\r\n(\d{1,20})-(\d{1,20})\r\n\*(\d+)\r\n/g;
const LENGTH = /\$(\d+)\r\n/y;

/** The prefix of the stored payload of the entry `id`. */
export function encodeEntryHeader(id: StreamId): string {
  const text = String(id);
  return `${ENTRY_PREFIX}${text.length}\r\n${text}\r\n`;
}

export interface StoredEntry {
  readonly id: StreamId;
  /** Alternating field names and values. */
  readonly fields: string[];
  /** The entry's offset in the parsed text. */
  readonly offset: number;
}

/** Yields the complete entries in `text`, which may start or end inside an entry. */
export function* parseStoredEntries(text: string): Generator<StoredEntry> {
  for (let searchOffset = 0; ;) {
    ENTRY_HEADER.lastIndex = searchOffset;
    const header = ENTRY_HEADER.exec(text);
    if (!header) return;
    const [, ms, seq, fieldCount] = header;
    const fields: string[] = [];
    searchOffset = LENGTH.lastIndex = ENTRY_HEADER.lastIndex;
    while (fields.length < Number(fieldCount)) {
      const length = Number(LENGTH.exec(text)?.[1]);
      const end = LENGTH.lastIndex + length;
      if (text.slice(end, end + 2) !== '\r\n') break;
      fields.push(text.slice(LENGTH.lastIndex, end));
      searchOffset = LENGTH.lastIndex = end + 2;
    }
    if (fields.length === Number(fieldCount))
      yield { id: StreamId.of(BigInt(ms), BigInt(seq)), fields, offset: header.index };
  }
}

/** Exceeds the length of any entry header or bulk string header. */
const MAX_HEADER_BYTES = 80;
const ENTRY_HEADER_AT_START = new RegExp(`^${ENTRY_HEADER.source}`);
const LENGTH_AT_START = new RegExp(`^${LENGTH.source}`);

/**
 * Parses the entry at `start`, or returns undefined if it is invalid. If `bytes` may end inside the entry, the returned
 * `end` is Infinity.
 */
function parseEntryBounds(bytes: Buffer, start: number): { id?: StreamId; end: number } | undefined {
  const matchAt = (pattern: RegExp, offset: number) =>
    pattern.exec(bytes.toString('latin1', offset, offset + MAX_HEADER_BYTES));
  const classifyMismatch = (offset: number, marker: string) =>
    offset >= bytes.length || (offset + MAX_HEADER_BYTES > bytes.length && bytes[offset] === marker.charCodeAt(0))
      ? { end: Number.POSITIVE_INFINITY }
      : undefined;
  const header = matchAt(ENTRY_HEADER_AT_START, start);
  if (!header) return classifyMismatch(start, '*');
  let end = start + header[0].length;
  for (let remaining = Number(header[3]); remaining > 0; remaining--) {
    const length = matchAt(LENGTH_AT_START, end);
    if (!length) return classifyMismatch(end, '$');
    end += length[0].length + Number(length[1]) + 2;
  }
  return { id: StreamId.of(BigInt(header[1]), BigInt(header[2])), end };
}

/** Yields the consecutive complete entries at the start of `bytes`, whose first byte is at `position`. */
export function* readEntryRun(bytes: Buffer, position: Position): Generator<Entry> {
  for (let offset = 0; ;) {
    const { id, end = 0 } = parseEntryBounds(bytes, offset) ?? {};
    if (!id || end > bytes.length) return;
    yield { id, position: (position + offset) as Position, length: end - offset };
    offset = end;
  }
}

/**
 * Returns the offset of the first entry in `bytes`, which may start inside an entry. A field value can look like an
 * entry, so an offset is accepted only if valid entries continue from it to the end of `bytes`.
 */
export function findEntryRun(bytes: Buffer): number {
  for (let start = bytes.indexOf(ENTRY_PREFIX); start >= 0;) {
    let offset = start;
    for (let bounds = parseEntryBounds(bytes, offset); bounds; bounds = parseEntryBounds(bytes, offset)) {
      if (bounds.end >= bytes.length) return start;
      offset = bounds.end;
    }
    start = bytes.indexOf(ENTRY_PREFIX, Math.max(offset, start + 1));
  }
  return bytes.length;
}
