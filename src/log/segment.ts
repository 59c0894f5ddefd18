// The two kinds of file that hold entries. Commit log segments number their pages from 0, and compacted segments from
// `FIRST_COMPACTED_PAGE`, so a position alone identifies its file. No page number is ever reused.
import type { DiskFile } from '../disk/disk.ts';
import type { BlockTable } from './compacted/layout.ts';
import { PageChecksums } from './compacted/parity.ts';
import type { FileHeader } from './file-header.ts';
import { PAGE_BYTES } from './frame.ts';

export const SEGMENT_NAME = /^(\d{16})\.log$/;
export const COMPACTED_NAME = /^(\d{16})\.(\d+)\.blocks$/;
/**
 * Commit log pages are numbered below this value, and compacted pages from it. Each range spans 2 PB, so positions stay
 * below the index's limit of 2^52.
 */
export const FIRST_COMPACTED_PAGE = 500_000_000_000;

export function isCompactedPage(page: number): boolean {
  return page >= FIRST_COMPACTED_PAGE;
}

/** Pads `page`, so that file names sort in log order. */
export function formatPageFileName(page: number, suffix: string): string {
  return String(page).padStart(16, '0') + suffix;
}

export function formatCompactedName(firstPage: number, blockCount: number): string {
  return formatPageFileName(firstPage, `.${blockCount}.blocks`);
}

/** Returns undefined unless `name` is the file name of a commit log segment or a compacted segment. */
export function parseSegmentName(name: string, fileBytes = 0): Segment | undefined {
  const [, firstPage, blockCount] = SEGMENT_NAME.exec(name) ?? COMPACTED_NAME.exec(name) ?? [];
  if (blockCount) return new CompactedSegment(Number(firstPage), Number(blockCount), fileBytes);
  return firstPage ? new Segment(Number(firstPage), fileBytes) : undefined;
}

export class Segment {
  readonly firstPage: number;
  readonly name: string;
  fileBytes: number;
  /** Loaded on first use, so that startup does not read old segments. */
  header: FileHeader | undefined;
  isRemoved = false;
  /** The read handle, if one is open. */
  file: DiskFile | undefined = undefined;
  /**
   * The number of page cache misses by reads of less than one page of entries. A high count triggers compaction, which
   * groups the entries by stream.
   */
  scatteredReadCount = 0;

  constructor(firstPage: number, fileBytes: number, name = formatPageFileName(firstPage, '.log')) {
    this.firstPage = firstPage;
    this.name = name;
    this.fileBytes = fileBytes;
  }

  /** The size of the part of the file that is below the commit log offset `logBytes`. */
  getBytesBelow(logBytes: number): number {
    return Math.max(PAGE_BYTES, Math.min(this.fileBytes, logBytes - this.firstPage * PAGE_BYTES));
  }

  get endPage(): number {
    return this.firstPage + Math.ceil(this.fileBytes / PAGE_BYTES);
  }
}

/** See `compacted/layout.ts`. `firstPage` and `endPage` count logical pages, one per block. */
export class CompactedSegment extends Segment {
  readonly blockCount: number;
  readonly checksums: PageChecksums;
  /** The block table, or undefined if it is not in `BlockTableCache`. */
  blockTable: BlockTable | undefined = undefined;

  constructor(firstPage: number, blockCount: number, fileBytes: number) {
    super(firstPage, fileBytes, formatCompactedName(firstPage, blockCount));
    this.blockCount = blockCount;
    this.checksums = new PageChecksums(this.name);
  }

  override getBytesBelow(): number {
    return this.fileBytes;
  }

  override get endPage(): number {
    return this.firstPage + this.blockCount;
  }
}
