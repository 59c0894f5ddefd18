// A compacted segment is an immutable file of entries that are grouped by stream and compressed. The segment owns a
// range of logical pages, so the index, the page cache and replies address its entries like commit log entries. One
// block holds the 4080 positions of one logical page.
//
//   contents   | file header | sizes | block sizes | block 0 | block 1 | ... | stream directory |
//
// `parity.ts` splits the contents into pages, and docs/format.md specifies every byte.
import { zstdCompressSync, zstdDecompressSync } from 'node:zlib';
import { MAX_VARINT_BYTES, VarintReader, writeVarint } from '../../base/varint.ts';
import { createBlockCompressor, ZSTD_OPTIONS } from '../../base/zstd.ts';
import { encodeFileHeader, FILE_HEADER_BYTES, type FileHeader } from '../file-header.ts';
import { PAGE_BYTES, POSITIONS_PER_PAGE } from '../frame.ts';
import { formatCompactedName } from '../segment.ts';
import { countFilePages, encodePages } from './parity.ts';

export const COMPACTED_MAGIC = 'MILLBLKS';
export const BLOCK_BYTES = POSITIONS_PER_PAGE;
const CONTENT_BYTES_OFFSET = FILE_HEADER_BYTES;
const PAYLOAD_BYTES_OFFSET = FILE_HEADER_BYTES + 4;
const BLOCK_SIZES_OFFSET = FILE_HEADER_BYTES + 8;

/**
 * Decompression is several times slower than a copy, so a block is stored uncompressed unless compression halves its
 * size.
 */
const MAX_COMPRESSED_FRACTION = 0.5;
/** After this many consecutive uncompressed blocks, only one block in this many is tested for compression. */
const RAW_SAMPLE_INTERVAL = 8;

export interface SegmentContents {
  readonly header: FileHeader;
  readonly payloads: Uint8Array<ArrayBuffer>;
  /** For each stream in `payloads`, in order: its database, its key number and the total length of its entries. */
  readonly streamDirectory: readonly number[];
}

/** Builds the file of a compacted segment. May detach `contents.payloads`. */
export type SegmentEncoder = (contents: SegmentContents) => Uint8Array | Promise<Uint8Array>;

export interface BlockTable {
  /** The decoded size of all blocks. */
  readonly payloadBytes: number;
  /** The offset of each block in the file's contents, followed by the offset of the stream directory. */
  readonly offsets: Uint32Array;
  readonly contentBytes: number;
}

export function countBlocks(payloadBytes: number): number {
  return Math.ceil(payloadBytes / BLOCK_BYTES);
}

export function getBlockTableEnd(blockCount: number): number {
  return BLOCK_SIZES_OFFSET + 2 * blockCount;
}

export function encodeCompactedSegment({ header, payloads, streamDirectory }: SegmentContents): Buffer {
  const blockCount = countBlocks(payloads.length);
  const directory = encodeStreamDirectory(streamDirectory);
  let offset = getBlockTableEnd(blockCount);
  // `buffer` is sized from the capacity of `payloads`, so that the allocator also returns it to the kernel when it is
  // freed. Its unused pages take no resident memory.
  const buffer = Buffer.allocUnsafeSlow(
    PAGE_BYTES * countFilePages(offset + payloads.buffer.byteLength + directory.length + PAGE_BYTES),
  );
  const compress = createBlockCompressor();
  let rawBlockCount = 0;
  for (let block = 0, start = 0; block < blockCount; block++, start += BLOCK_BYTES) {
    const length = Math.min(BLOCK_BYTES, payloads.length - start);
    const isTested = rawBlockCount < RAW_SAMPLE_INTERVAL || rawBlockCount % RAW_SAMPLE_INTERVAL === 0;
    let size = isTested ? compress(payloads, start, length, buffer, offset, length + PAGE_BYTES) : length;
    rawBlockCount = size > MAX_COMPRESSED_FRACTION * length ? rawBlockCount + 1 : 0;
    if (rawBlockCount > 0) {
      buffer.set(payloads.subarray(start, start + length), offset);
      size = length;
    }
    buffer.writeUInt16LE(size, getBlockTableEnd(block));
    offset += size;
  }
  offset += directory.copy(buffer, offset);
  encodeFileHeader(COMPACTED_MAGIC, header).copy(buffer);
  buffer.writeUInt32LE(offset, CONTENT_BYTES_OFFSET);
  buffer.writeUInt32LE(payloads.length, PAYLOAD_BYTES_OFFSET);
  return encodePages(buffer, offset, formatCompactedName(header.firstPage, blockCount));
}

/** `contents` starts with the file's first page. */
export function readContentBytes(contents: Buffer): number {
  return contents.readUInt32LE(CONTENT_BYTES_OFFSET);
}

/** `contents` starts with the file's first page. */
export function readPayloadBytes(contents: Buffer): number {
  return contents.readUInt32LE(PAYLOAD_BYTES_OFFSET);
}

/** `contents` has at least the first `getBlockTableEnd(blockCount)` bytes of the file's contents. */
export function decodeBlockTable(contents: Buffer, blockCount: number): BlockTable {
  const offsets = new Uint32Array(blockCount + 1);
  offsets[0] = getBlockTableEnd(blockCount);
  decodeBlockOffsets(contents, 0, offsets, 0, blockCount);
  return {
    offsets,
    payloadBytes: readPayloadBytes(contents),
    contentBytes: readContentBytes(contents),
  };
}

/**
 * Computes `offsets` from `first + 1` through `end`, given `offsets[first]`. `contents` has the sizes of those blocks,
 * and starts at the offset `base` of the file's contents.
 */
export function decodeBlockOffsets(
  contents: Buffer,
  base: number,
  offsets: Uint32Array,
  first: number,
  end: number,
): void {
  for (let block = first, index = getBlockTableEnd(first) - base; block < end; block++, index += 2)
    offsets[block + 1] = offsets[block] + (contents[index] | (contents[index + 1] << 8));
}

function encodeStreamDirectory(numbers: readonly number[]): Buffer {
  const bytes = new Uint8Array(numbers.length * MAX_VARINT_BYTES);
  const length = numbers.reduce((offset, number) => writeVarint(bytes, offset, number), 0);
  return zstdCompressSync(bytes.subarray(0, length), ZSTD_OPTIONS);
}

export function decodeStreamDirectory(compressed: Uint8Array): number[] {
  const numbers: number[] = [];
  for (const reader = new VarintReader(zstdDecompressSync(compressed)); reader.offset < reader.bytes.length;)
    numbers.push(reader.readVarint());
  return numbers;
}
