// A leaf stores each entry as varint deltas from the previous entry:
//
//   head                                   ID, by encoding            gap, if flagged
//   zigzag(length change) * 8              NEXT_SEQ  nothing         zigzag(position - the last entry's end)
//     + 4 if there is a gap + ID encoding  NEW_MS    ms change
//                                          ANY_SEQ   ms change, seq
//                                          FULL_ID   the four words
//
// A record takes one byte for entries added by one pipeline, and four or five bytes if adds to several streams are
// interleaved. A leaf's first entry is a delta from ORIGIN.
import type { Extent, Position } from '../base/position.ts';
import { decodeZigzag, encodeZigzag, MAX_VARINT_BYTES, VarintReader, writeVarint, writeWord } from '../base/varint.ts';
import { compareWords, type IdWords, StreamId } from './stream-id.ts';

export interface Entry extends Extent {
  readonly id: StreamId;
}

export const ORIGIN: Entry = { id: StreamId.MIN, position: 0 as Position, length: 0 };
export const MAX_RECORD_BYTES = 6 * MAX_VARINT_BYTES;

const NEXT_SEQ = 0;
const NEW_MS = 1;
const ANY_SEQ = 2;
const FULL_ID = 3;
const ID_ENCODING_MASK = 3;
const HAS_GAP = 4;

function selectIdEncoding(previous: StreamId, id: StreamId): number {
  if (id.msHigh !== previous.msHigh) return FULL_ID;
  const isNext =
    id.msLow === previous.msLow && id.seqHigh === previous.seqHigh && id.seqLow === ((previous.seqLow + 1) | 0);
  if (isNext) return NEXT_SEQ;
  if (id.seqHigh !== 0) return FULL_ID;
  return id.seqLow === 0 ? NEW_MS : ANY_SEQ;
}

/** Writes `entry` at `start`, as a delta from `previous`. Returns the end offset. */
export function writeRecord(out: Uint8Array, start: number, previous: Entry, entry: Entry): number {
  const { id } = entry;
  const idEncoding = selectIdEncoding(previous.id, id);
  const gap = entry.position - previous.position - previous.length;
  const head = encodeZigzag(entry.length - previous.length) * 8 + (gap === 0 ? 0 : HAS_GAP) + idEncoding;
  let offset = writeVarint(out, start, head);
  if (idEncoding === FULL_ID) {
    offset = writeWord(out, offset, id.msHigh);
    offset = writeWord(out, offset, id.msLow);
    offset = writeWord(out, offset, id.seqHigh);
  } else if (idEncoding !== NEXT_SEQ) {
    offset = writeWord(out, offset, (id.msLow - previous.id.msLow) | 0);
  }
  if (idEncoding >= ANY_SEQ) offset = writeWord(out, offset, id.seqLow);
  return gap === 0 ? offset : writeVarint(out, offset, encodeZigzag(gap));
}

/**
 * Copies the records of `reader` to `out`, and assigns consecutive log positions, starting at `position`, to the
 * records of rank [`start`, `end`). Only the gap fields are re-encoded. Returns the size of the copy and the position
 * after the last moved entry.
 */
export function relocateRecords(reader: RecordReader, out: Uint8Array, start: number, end: number, position: number) {
  const { bytes } = reader;
  let size = 0;
  let nextPosition = position;
  let previousEnd = 0;
  for (let offset = 0; reader.next(); offset = reader.offset) {
    let gapOffset = reader.offset;
    if (bytes[offset] & HAS_GAP) for (gapOffset--; bytes[gapOffset - 1] > 127;) gapOffset--;
    const isMoved = reader.count > start && reader.count <= end;
    const gap = (isMoved ? nextPosition : reader.position) - previousEnd;
    if (isMoved) nextPosition += reader.length;
    previousEnd += gap + reader.length;
    out[size++] = gap === 0 ? bytes[offset] & ~HAS_GAP : bytes[offset] | HAS_GAP;
    while (++offset < gapOffset) out[size++] = bytes[offset];
    if (gap !== 0) size = writeVarint(out, size, encodeZigzag(gap));
  }
  return { size, nextPosition: nextPosition as Position };
}

/** Decodes records sequentially into its own fields. */
export class RecordReader extends VarintReader implements IdWords, Extent {
  msHigh = 0;
  msLow = 0;
  seqHigh = 0;
  seqLow = 0;
  position = 0 as Position;
  length = 0;
  /** The number of records read. */
  count = 0;
  private end: number;

  constructor(records: Uint8Array, end: number) {
    super(records);
    this.end = end;
  }

  /** Switches to `records` and copies the decoding state of `source`. By default, decoding starts at offset 0. */
  restart(records: Uint8Array, end: number, source: RecordReader = ORIGIN_READER): void {
    this.bytes = records;
    this.end = end;
    this.offset = source.offset;
    this.count = source.count;
    this.msHigh = source.msHigh;
    this.msLow = source.msLow;
    this.seqHigh = source.seqHigh;
    this.seqLow = source.seqLow;
    this.position = source.position;
    this.length = source.length;
  }

  /** Whether the next entry directly follows this one in the log. */
  get isNextContiguous(): boolean {
    return this.offset < this.end && (this.bytes[this.offset] & HAS_GAP) === 0;
  }

  next(): boolean {
    if (this.offset === this.end) return false;
    this.readUntil(this.count + 1);
    return true;
  }

  /**
   * Reads records until `this.count` reaches `count` or the current ID reaches `target`. If `staysInRun` is true, also
   * stops before an entry that is not contiguous in the log.
   */
  readUntil(count: number, target = StreamId.MAX, staysInRun = false): void {
    // This loop dominates the cost of a lookup, so it uses local 32-bit integers.
    let { msHigh, msLow, seqHigh, seqLow, length, count: readCount, offset } = this;
    const { bytes, end } = this;
    const { msHigh: targetHigh, msLow: targetLow } = target;
    const shortRecordsEnd = end - 3;
    let position: number = this.position;
    while (readCount < count && offset < end) {
      const head = bytes[offset];
      // Fast path for a NEXT_SEQ or NEW_MS record with no gap and with varints of at most two bytes. It uses bit masks
      // instead of branches, because the ID encoding and the varint lengths are unpredictable.
      if ((head & (HAS_GAP | ANY_SEQ)) === 0 && offset < shortRecordsEnd) {
        const newMsMask = -(head & NEW_MS);
        const headHigh = bytes[offset + 1] & -(head >> 7);
        const deltaOffset = offset + 1 + (head >> 7);
        const deltaLow = bytes[deltaOffset] & newMsMask;
        const deltaHigh = bytes[deltaOffset + 1] & -(deltaLow >> 7);
        const nextMs = (msLow + ((deltaLow & 127) | (deltaHigh << 7))) | 0;
        const isBelowTarget = msHigh === targetHigh ? nextMs >>> 0 < targetLow >>> 0 : msHigh >>> 0 < targetHigh >>> 0;
        if ((headHigh | deltaHigh) < 128 && isBelowTarget) {
          const lengthChange = ((head & 127) | (headHigh << 7)) >> 3;
          position += length;
          length = (length + ((lengthChange >> 1) ^ -(lengthChange & 1))) | 0;
          msLow = nextMs;
          seqHigh &= ~newMsMask;
          seqLow = (seqLow + 1) & ~newMsMask;
          offset = deltaOffset + (head & NEW_MS) + (deltaLow >> 7);
          readCount++;
          continue;
        }
      }
      if (staysInRun && head & HAS_GAP) break;
      const idEncoding = head & ID_ENCODING_MASK;
      const lengthDelta = head < 128 ? head >> 3 : Math.floor(this.readVarintAt(offset) / 8) | 0;
      offset = head < 128 ? offset + 1 : this.offset;
      position += length;
      length = (length + ((lengthDelta >> 1) ^ -(lengthDelta & 1))) | 0;
      if (idEncoding === NEXT_SEQ) {
        seqLow = (seqLow + 1) | 0;
      } else if (idEncoding === FULL_ID) {
        msHigh = this.readVarintAt(offset) | 0;
        msLow = this.readVarint() | 0;
        seqHigh = this.readVarint() | 0;
        seqLow = this.readVarint() | 0;
        offset = this.offset;
      } else {
        const msDelta = bytes[offset];
        msLow = (msLow + (msDelta < 128 ? msDelta : this.readVarintAt(offset) | 0)) | 0;
        offset = msDelta < 128 ? offset + 1 : this.offset;
        seqHigh = 0;
        seqLow = idEncoding === NEW_MS ? 0 : this.readVarintAt(offset) | 0;
        if (idEncoding === ANY_SEQ) offset = this.offset;
      }
      if (head & HAS_GAP) {
        position += decodeZigzag(this.readVarintAt(offset));
        offset = this.offset;
      }
      readCount++;
      const isEarlier = msHigh === targetHigh ? msLow >>> 0 < targetLow >>> 0 : msHigh >>> 0 < targetHigh >>> 0;
      if (!isEarlier && compareWords(msHigh, msLow, seqHigh, seqLow, target) >= 0) break;
    }
    this.offset = offset;
    this.count = readCount;
    this.msHigh = msHigh;
    this.msLow = msLow;
    this.seqHigh = seqHigh;
    this.seqLow = seqLow;
    this.position = position as Position;
    this.length = length;
  }

  private readVarintAt(offset: number): number {
    this.offset = offset;
    return this.readVarint();
  }

  toEntry(): Entry {
    return { id: StreamId.from(this), position: this.position, length: this.length };
  }
}

const ORIGIN_READER = new RecordReader(new Uint8Array(0), 0);
