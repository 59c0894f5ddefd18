import type { ByteBuffer } from '../../base/byte-buffer.ts';
import type { Position } from '../../base/position.ts';
import { type BlockCodec, createBlockDecompressor } from '../../base/zstd.ts';
import { decodeFileHeader } from '../file-header.ts';
import { HEADER_BYTES, PAGE_BYTES } from '../frame.ts';
import type { CompactedSegment } from '../segment.ts';
import type { Segments } from '../segments.ts';
import { SPARSE_INTERVAL } from './block-table-cache.ts';
import { FilePages } from './file-pages.ts';
import {
  BLOCK_BYTES,
  type BlockTable,
  COMPACTED_MAGIC,
  decodeBlockOffsets,
  decodeBlockTable,
  decodeStreamDirectory,
  getBlockTableEnd,
  readContentBytes,
} from './layout.ts';
import { countFilePages, PAGE_CONTENT_BYTES } from './parity.ts';

/** Logical pages, laid out as in the commit log: each block follows `HEADER_BYTES` unused bytes. */
export interface DecodedPages {
  readonly buffer: ByteBuffer;
  /** The valid byte count of each page: `PAGE_BYTES` if its block was decoded, and otherwise 0. */
  readonly validBytes: number[];
}

/** All readers share one decompressor, which is safe because decoding is synchronous. */
let decompress: BlockCodec | undefined;

const getPageIndex = (contentOffset: number): number => Math.floor(contentOffset / PAGE_CONTENT_BYTES);
const countPages = (start: number, end: number): number => getPageIndex(end - 1) - getPageIndex(start) + 1;

/**
 * Whether the block table of `segment` is loaded, and `count` blocks from the logical page `firstPage` are full and
 * uncompressed.
 */
export function hasRawBlocks(segment: CompactedSegment, firstPage: number, count: number): boolean {
  const first = firstPage - segment.firstPage;
  const offsets = segment.blockTable?.offsets;
  if (!offsets || first + count > segment.blockCount) return false;
  return offsets[first + count] - offsets[first] === count * BLOCK_BYTES;
}

/** Reads and decodes the blocks of compacted segments, one read at a time. */
export class BlockReader {
  /** The cause of any block that was not decoded. */
  reason = '';
  private readonly segments: Segments;
  private readonly pages: FilePages;
  private partialOffsets = new Uint32Array(0);

  constructor(segments: Segments) {
    this.segments = segments;
    this.pages = new FilePages(segments);
  }

  /** Decodes `count` blocks, from the logical page `firstPage`. Rejects only on a transient read error. */
  async readBlocks(segment: CompactedSegment, firstPage: number, count: number, target: DecodedPages): Promise<void> {
    const table = await this.loadTable(segment);
    if (!table) return;
    const first = firstPage - segment.firstPage;
    const end = Math.min(first + count, segment.blockCount);
    await this.readContents(segment, table.offsets[first], table.offsets[end]);
    this.decodeBlocks(table, first, end, target);
  }

  /**
   * Like `readBlocks`, but synchronous: reads only from the kernel's page cache, and rebuilds no page. `segment` must
   * be open.
   */
  readBlocksBlocking(segment: CompactedSegment, firstPage: number, count: number, target: DecodedPages): void {
    const first = firstPage - segment.firstPage;
    const end = Math.min(first + count, segment.blockCount);
    const table = segment.blockTable ?? this.loadTableBlocking(segment, first, end);
    if (!table) return;
    const start = table.offsets[first];
    this.pages.readBlocking(segment, getPageIndex(start), countPages(start, table.offsets[end]));
    this.decodeBlocks(table, first, end, target);
  }

  /**
   * Copies `length` bytes from `position` to the end of `target`, without advancing its length. Reads only the file
   * pages of that range, whose blocks must be uncompressed. Returns false unless those pages are in the kernel's cache
   * and valid.
   */
  copyRawBlocking(segment: CompactedSegment, position: Position, length: number, target: ByteBuffer): boolean {
    const { pages } = this;
    const offset = position - segment.firstPage * BLOCK_BYTES;
    const start = (segment.blockTable as BlockTable).offsets[Math.floor(offset / BLOCK_BYTES)] + (offset % BLOCK_BYTES);
    pages.readBlocking(segment, getPageIndex(start), countPages(start, start + length));
    if (pages.invalidPages.length > 0) return false;
    pages.copyContents(start, start + length, target, target.length);
    return true;
  }

  /** Returns `SegmentContents.streamDirectory`, or undefined if it is corrupt. */
  async readStreamDirectory(segment: CompactedSegment): Promise<number[] | undefined> {
    const table = await this.loadTable(segment);
    if (!table) return undefined;
    const start = table.offsets[segment.blockCount];
    if (!(await this.readContents(segment, start, table.contentBytes))) return undefined;
    const base = this.pages.joinContents();
    return decodeStreamDirectory(this.pages.buffer.slice(start - base, table.contentBytes - base));
  }

  /** Returns the block table of `segment`, or undefined if the file header or the table is corrupt beyond repair. */
  async loadTable(segment: CompactedSegment): Promise<BlockTable | undefined> {
    if (segment.blockTable) return segment.blockTable;
    if (!(await this.loadHeader(segment))) return undefined;
    if (!(await this.readContents(segment, 0, getBlockTableEnd(segment.blockCount)))) return undefined;
    return this.decodeTable(segment);
  }

  /**
   * Loads `segment.header`, and returns false if it is corrupt or has another data ID. Sets `segment.fileBytes` from
   * the header, because the file may be truncated.
   */
  async loadHeader(segment: CompactedSegment): Promise<boolean> {
    if (segment.header) return true;
    if (!(await this.readContents(segment, 0, 1))) return false;
    const { bytes } = this.pages.buffer;
    const header = decodeFileHeader(COMPACTED_MAGIC, bytes, this.segments.getPath(segment));
    this.reason = 'the segment has the data ID of another directory';
    if (!header || !this.segments.hasSameDataId(header)) return false;
    segment.header = header;
    segment.fileBytes = countFilePages(readContentBytes(bytes)) * PAGE_BYTES;
    return true;
  }

  /**
   * Reads the block table synchronously. If a sparse table exists, the result has only the offsets of the blocks from
   * `first` through `end`, and is valid until the next call.
   */
  private loadTableBlocking(segment: CompactedSegment, first: number, end: number): BlockTable | undefined {
    if (!segment.header) return undefined;
    const { pages } = this;
    const sparse = this.segments.blockTables.findSparseTable(segment);
    const sampled = first - (first % SPARSE_INTERVAL);
    const start = sparse ? getBlockTableEnd(sampled) : 0;
    pages.readBlocking(
      segment,
      getPageIndex(start),
      countPages(start, getBlockTableEnd(sparse ? end : segment.blockCount)),
    );
    if (pages.invalidPages.length > 0) return undefined;
    if (!sparse) return this.decodeTable(segment);
    if (this.partialOffsets.length <= end) this.partialOffsets = new Uint32Array(segment.blockCount + 1);
    const offsets = this.partialOffsets;
    offsets[sampled] = sparse.sampledOffsets[sampled / SPARSE_INTERVAL];
    decodeBlockOffsets(pages.buffer.bytes, pages.joinContents(), offsets, sampled, end);
    return { offsets, payloadBytes: sparse.payloadBytes, contentBytes: sparse.contentBytes };
  }

  /** Decodes and caches the block table of `segment`. `pages` must hold the start of the file. */
  private decodeTable(segment: CompactedSegment): BlockTable {
    this.pages.joinContents();
    const table = decodeBlockTable(this.pages.buffer.bytes, segment.blockCount);
    if (!segment.isRemoved) this.segments.blockTables.storeTable(segment, table);
    return table;
  }

  /** Reads the file's contents from offset `start` to `end` into `pages`. Returns whether all those pages are valid. */
  private async readContents(segment: CompactedSegment, start: number, end: number): Promise<boolean> {
    await this.pages.read(segment, getPageIndex(start), countPages(start, end));
    this.reason = this.pages.reason;
    return this.pages.invalidPages.length === 0;
  }

  private decodeBlocks({ offsets, payloadBytes }: BlockTable, first: number, end: number, target: DecodedPages): void {
    const { pages } = this;
    const base = pages.joinContents();
    const bytes = target.buffer.reserve((end - first) * PAGE_BYTES);
    decompress ??= createBlockDecompressor();
    for (let block = first; block < end; block++) {
      if (!pages.isValid(offsets[block], offsets[block + 1])) continue;
      const start = offsets[block] - base;
      const size = offsets[block + 1] - offsets[block];
      const length = Math.min(BLOCK_BYTES, payloadBytes - block * BLOCK_BYTES);
      const targetOffset = (block - first) * PAGE_BYTES + HEADER_BYTES;
      if (size === length) target.buffer.copyFrom(targetOffset, pages.buffer, start, start + size);
      else if (decompress(pages.buffer.bytes, start, size, bytes, targetOffset, length) !== length) continue;
      target.validBytes[block - first] = PAGE_BYTES;
    }
  }
}
