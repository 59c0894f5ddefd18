import type { Position } from '../base/position.ts';
import { type Entry, MAX_RECORD_BYTES, ORIGIN, RecordReader, relocateRecords, writeRecord } from './entry-record.ts';
import type { Leaf } from './radix-tree.ts';
import { compareIds, StreamId } from './stream-id.ts';

/** The maximum entry count of a leaf. Larger leaves save memory, but a lookup decodes its leaf from the start. */
export const LEAF_ENTRIES = 256;
/** V8 allocates typed arrays up to this size on its heap, which is fast. */
export const SMALL_RECORDS_BYTES = 64;

/** Caches the last search. Most lookups are in ascending ID order, so the next search resumes at `reader`. */
const lastSearch = {
  leaf: undefined as EntryLeaf | undefined,
  target: StreamId.MIN,
  reader: new RecordReader(new Uint8Array(0), 0),
};
/** Caches the entry before the last spliced range, because consecutive splices often have the same start. */
const lastSplice = { leaf: undefined as EntryLeaf | undefined, reader: new RecordReader(new Uint8Array(0), 0) };
const scratch = new Uint8Array(LEAF_ENTRIES * MAX_RECORD_BYTES);

/** Up to LEAF_ENTRIES consecutive entries of a stream, as packed records. */
export class EntryLeaf implements Leaf {
  readonly key: StreamId;
  readonly epoch: number;
  records: Uint8Array;
  /** The number of bytes of `records` that are in use. */
  size: number;
  count: number;
  bytes: number;
  /** The bounds of the log range that contains all entries of this leaf. Valid only after `computeExtent`. */
  startPosition = 0 as Position;
  endPosition = 0 as Position;

  constructor(key: StreamId, epoch: number, records: Uint8Array, size: number, count: number, bytes: number) {
    this.key = key;
    this.epoch = epoch;
    this.records = records;
    this.size = size;
    this.count = count;
    this.bytes = bytes;
  }

  static createEmpty(key: StreamId, records: Uint8Array = new Uint8Array(SMALL_RECORDS_BYTES)): EntryLeaf {
    return new EntryLeaf(key, 0, records, 0, 0, 0);
  }

  get packedBytes(): number {
    return this.records.length;
  }

  get earliestMs(): number {
    return 0;
  }

  get hasExtent(): boolean {
    return this.endPosition > 0;
  }

  /** Sets `startPosition` and `endPosition`, which stay cached until the leaf changes. */
  computeExtent(): void {
    if (this.hasExtent) return;
    let start = Number.MAX_SAFE_INTEGER;
    let end = 0;
    for (const reader = this.createReader(); reader.next();) {
      start = Math.min(start, reader.position);
      end = Math.max(end, reader.position + reader.length);
    }
    this.startPosition = start as Position;
    this.endPosition = end as Position;
  }

  decodeEntries(): Entry[] {
    const decoded: Entry[] = [];
    for (const reader = this.createReader(); reader.next();) decoded.push(reader.toEntry());
    return decoded;
  }

  /** Returns a copy without unused capacity. */
  copy(epoch: number): EntryLeaf {
    return new EntryLeaf(this.key, epoch, this.records.slice(0, this.size), this.size, this.count, this.bytes);
  }

  /** Returns a copy in which the entries of rank [`start`, `end`) are contiguous in the log, starting at `position`. */
  copyRelocated(epoch: number, start: number, end: number, position: Position): [copy: EntryLeaf, end: Position] {
    const { size, nextPosition } = relocateRecords(this.createReader(), scratch, start, end, position);
    return [new EntryLeaf(this.key, epoch, scratch.slice(0, size), size, this.count, this.bytes), nextPosition];
  }

  createReader(): RecordReader {
    return new RecordReader(this.records, this.size);
  }

  /** Returns the shared reader, positioned at the one-based entry `count`. It is valid until the next search. */
  seekReader(count: number): RecordReader {
    const reader = this.startSearch(lastSearch.leaf === this && lastSearch.reader.count <= count);
    if (reader.count < count) reader.readUntil(count);
    lastSearch.target = StreamId.from(reader);
    return reader;
  }

  getIdAtRank(rank: number): StreamId {
    this.seekReader(rank + 1);
    return lastSearch.target;
  }

  getLastEntry(): Entry {
    return this.seekReader(this.count).toEntry();
  }

  /** Returns a shared reader at the first ID of at least `id`, or at the last entry. Valid until the next search. */
  search(id: StreamId): RecordReader {
    const reader = this.startSearch(lastSearch.leaf === this && compareIds(lastSearch.target, id) <= 0);
    if (reader.count === 0 || compareIds(reader, id) < 0) reader.readUntil(LEAF_ENTRIES, id);
    lastSearch.target = id;
    return reader;
  }

  /** Counts the entries with an ID of at most `id`. */
  countThrough(id: StreamId): number {
    const reader = this.search(id);
    return compareIds(reader, id) > 0 ? reader.count - 1 : reader.count;
  }

  append(last: Entry, entry: Entry): void {
    this.replaceBytes(this.size, this.size, writeRecord(scratch, 0, last, entry));
    this.count++;
    this.bytes += entry.length;
  }

  /** Removes `count` entries, starting at rank `start`. */
  removeEntries(start: number, count: number): void {
    const { reader: mark } = lastSplice;
    mark.restart(this.records, this.size, lastSplice.leaf === this && mark.count <= start ? mark : undefined);
    if (mark.count < start) mark.readUntil(start);
    lastSplice.leaf = this;
    const { reader } = lastSearch;
    reader.restart(this.records, this.size, mark);
    const from = reader.offset;
    const previous = start === 0 ? ORIGIN : reader.toEntry();
    for (let removed = 0; removed < count; removed++) {
      reader.next();
      this.bytes -= reader.length;
    }
    this.count -= count;
    // The next record is a delta from a removed entry, so it is encoded again.
    const written = reader.next() ? writeRecord(scratch, 0, previous, reader.toEntry()) : 0;
    this.replaceBytes(from, reader.offset, written);
    if (this.records.length > 4 * Math.max(this.size, SMALL_RECORDS_BYTES)) this.resize(2 * this.size);
    reader.restart(this.records, this.size, mark);
    lastSearch.leaf = this;
    lastSearch.target = start === 0 ? StreamId.MIN : StreamId.from(mark);
  }

  private startSearch(shouldResume: boolean): RecordReader {
    const { reader } = lastSearch;
    reader.restart(this.records, this.size, shouldResume ? reader : undefined);
    lastSearch.leaf = this;
    return reader;
  }

  /** Replaces `records` from `start` to `end` with the first `length` bytes of `scratch`. */
  private replaceBytes(start: number, end: number, length: number): void {
    const size = this.size + length - (end - start);
    if (size > this.records.length) this.resize(Math.max(size, 2 * this.records.length));
    const { records } = this;
    if (end < this.size) records.copyWithin(start + length, end, this.size);
    for (let i = 0; i < length; i++) records[start + i] = scratch[i];
    this.size = size;
    this.endPosition = 0 as Position;
  }

  private resize(capacity: number): void {
    const records = new Uint8Array(capacity);
    records.set(capacity < this.records.length ? this.records.subarray(0, this.size) : this.records);
    this.records = records;
  }
}
