// Serializes leaves for snapshots. docs/format.md specifies the layouts.
import type { ByteBuffer } from '../base/byte-buffer.ts';
import { MAX_VARINT_BYTES, VarintReader, writeVarint, writeWord } from '../base/varint.ts';
import { EntryLeaf, SMALL_RECORDS_BYTES } from './entry-leaf.ts';
import { RecordReader } from './entry-record.ts';
import type { RowLeaf } from './row-leaf.ts';
import { StreamId } from './stream-id.ts';

export function packEntryLeaf(out: ByteBuffer, leaf: EntryLeaf): void {
  const bytes = out.reserve(3 * MAX_VARINT_BYTES + leaf.records.length);
  let offset = writeVarint(bytes, out.length, leaf.count);
  offset = writeVarint(bytes, offset, leaf.bytes);
  offset = writeVarint(bytes, offset, leaf.size);
  bytes.set(leaf.records, offset);
  out.length = offset + leaf.size;
}

/** Decodes `packed`, and appends the results to `leaves`. The decoded leaves retain no reference to `packed`. */
export function unpackEntryLeaves(packed: Uint8Array, leaves: EntryLeaf[]): void {
  // Large leaves share one copy of `packed`, because one allocation per leaf would dominate startup time.
  let shared: Uint8Array | undefined;
  for (const reader = new VarintReader(packed); reader.offset < packed.length;) {
    const count = reader.readVarint();
    const bytes = reader.readVarint();
    const size = reader.readVarint();
    let records: Uint8Array;
    if (size > SMALL_RECORDS_BYTES) {
      shared ??= new Uint8Array(packed);
      records = shared.subarray(reader.offset, reader.offset + size);
    } else {
      records = new Uint8Array(size);
      for (let i = 0; i < size; i++) records[i] = packed[reader.offset + i];
    }
    reader.offset += size;
    const first = new RecordReader(records, size);
    first.next();
    leaves.push(new EntryLeaf(StreamId.from(first), 0, records, size, count, bytes));
  }
}

/** Encodes each row as a mask of the words that differ from the previous row, followed by their deltas. */
export function packRows(out: ByteBuffer, { words, start, end, width }: RowLeaf): void {
  const bytes = out.reserve((end - start) * MAX_VARINT_BYTES);
  const getDelta = (offset: number): number =>
    (words[offset] - (offset - width < start ? 0 : words[offset - width])) | 0;
  let offset = out.length;
  for (let row = start; row < end; row += width) {
    let mask = 0;
    for (let word = 0; word < width; word++) if (getDelta(row + word) !== 0) mask |= 1 << word;
    offset = writeWord(bytes, offset, mask);
    for (let word = 0; mask >> word !== 0; word++) {
      const difference = getDelta(row + word);
      if (difference !== 0) offset = writeWord(bytes, offset, (difference << 1) ^ (difference >> 31));
    }
  }
  out.length = offset;
}

/** Decodes the output of `packRows`, and calls `onRow` for each row. The `words` array is reused between calls. */
export function unpackRows(packed: Uint8Array, width: number, onRow: (words: Int32Array) => void): void {
  const words = new Int32Array(width);
  for (const reader = new VarintReader(packed); reader.offset < packed.length;) {
    const mask = reader.readVarint();
    for (let word = 0; mask >> word !== 0; word++) {
      if ((mask & (1 << word)) === 0) continue;
      const zigzag = reader.readVarint() | 0;
      words[word] += (zigzag >>> 1) ^ -(zigzag & 1);
    }
    onRow(words);
  }
}
