import { ByteBuffer } from '../base/byte-buffer.ts';
import { getErrorMessage } from '../base/errors.ts';
import { BlockReader, type DecodedPages } from './compacted/block-reader.ts';
import type { FileHeader } from './file-header.ts';
import { FrameCodec, PAGE_BYTES } from './frame.ts';
import { checkPadding, correctFrame, type FrameSource } from './frame-correction.ts';
import { isPermanentReadError, readAroundFaults } from './read-faults.ts';
import { CompactedSegment, isCompactedPage, type Segment } from './segment.ts';
import type { Segments } from './segments.ts';

export const PAGES_PER_READ = 64;

interface PageRange {
  readonly start: number;
  readonly end: number;
}

/** A buffer of consecutive pages of one segment, with the verified ranges of each. Compacted pages are decoded. */
export class VerifiedPages implements DecodedPages {
  readonly buffer = new ByteBuffer(0);
  firstPage = 0;
  /** The cause of any invalid bytes. */
  reason = '';
  /** A read error that does not indicate corruption. */
  transientError: unknown = undefined;
  private pageCount = 0;
  /** `Segments.readableBytes` when the read began. */
  private readableBytes = 0;
  readonly validBytes: number[] = [];
  /** Maps a page number to the range of valid frames after that page's last corrupt frame. */
  private readonly validSuffixes = new Map<number, PageRange>();
  private source: FrameSource | undefined = undefined;
  private readonly segments: Segments;
  private readonly frames = new FrameCodec(this.buffer);
  private readonly blocks: BlockReader;

  constructor(segments: Segments) {
    this.segments = segments;
    this.blocks = new BlockReader(segments);
  }

  has(page: number): boolean {
    return page >= this.firstPage && page < this.firstPage + this.pageCount;
  }

  /** The length of the verified prefix of `page`. */
  getValidBytes(page: number): number {
    return this.validBytes[page - this.firstPage];
  }

  isValid(page: number, start: number, end: number): boolean {
    if (end <= this.getValidBytes(page)) return true;
    const suffix = this.validSuffixes.get(page);
    return suffix !== undefined && start >= suffix.start && end <= suffix.end;
  }

  /** Returns the unverified range of `page`, which is written up to `writtenEnd`. */
  getCorruptRange(page: number, writtenEnd: number): PageRange {
    const suffix = this.validSuffixes.get(page);
    const end = suffix && suffix.end >= writtenEnd ? suffix.start : Math.max(writtenEnd, this.getReadableBytes(page));
    return { start: this.getValidBytes(page), end };
  }

  getBufferOffset(page: number): number {
    return (page - this.firstPage) * PAGE_BYTES;
  }

  /**
   * Reads and verifies `pageCount` pages from `firstPage`, correcting flipped bits and rebuilding pages from parity.
   * Never rejects: an unreadable page has no valid bytes.
   */
  async read(firstPage: number, pageCount: number): Promise<void> {
    this.resetForRead(firstPage, pageCount);
    const segment = this.segments.findContaining(firstPage);
    try {
      if (segment instanceof CompactedSegment) {
        await this.blocks.readBlocks(segment, firstPage, pageCount, this);
        this.reason = this.blocks.reason;
      } else {
        this.reason = segment ? await this.readFrames(segment) : 'the file is missing or truncated';
      }
    } catch (error) {
      this.reason = getErrorMessage(error);
      if (!isPermanentReadError(error)) this.transientError = error;
    }
  }

  /** Reads synchronously from an open segment, with no retry or correction. Invalid bytes do not imply corruption. */
  readBlocking(segment: Segment, firstPage: number, pageCount: number): void {
    const { buffer } = this;
    this.resetForRead(firstPage, pageCount);
    try {
      if (segment instanceof CompactedSegment) {
        this.blocks.readBlocksBlocking(segment, firstPage, pageCount, this);
      } else if (segment.file && segment.header && this.segments.hasSameDataId(segment.header)) {
        const offset = this.selectSegment(segment, segment.header);
        buffer.reserve(pageCount * PAGE_BYTES);
        buffer.length = segment.file.readBlocking(buffer.slice(0, pageCount * PAGE_BYTES), offset);
        this.verifyPages();
      }
    } catch (error) {
      this.transientError = error;
    }
  }

  private resetForRead(firstPage: number, pageCount: number): void {
    this.firstPage = firstPage;
    this.pageCount = pageCount;
    for (let index = 0; index < pageCount; index++) this.validBytes[index] = 0;
    this.readableBytes = isCompactedPage(firstPage) ? Number.POSITIVE_INFINITY : this.segments.readableBytes;
    this.transientError = undefined;
    this.buffer.length = 0;
    this.source = undefined;
    if (this.validSuffixes.size > 0) this.validSuffixes.clear();
  }

  /**
   * Reads, verifies and corrects the requested pages of a commit log segment. Returns the cause of any invalid bytes.
   */
  private async readFrames(segment: Segment): Promise<string> {
    const { segments, buffer, firstPage, pageCount } = this;
    const header = await segments.getHeader(segment);
    if (!header) return 'the segment header is corrupt';
    if (!segments.hasSameDataId(header)) return 'the segment has the data ID of another directory';
    const offset = this.selectSegment(segment, header);
    const fault = await readAroundFaults(segments, segment, buffer, pageCount * PAGE_BYTES, offset);
    this.verifyPages();
    for (let page = firstPage; page < firstPage + pageCount; page++)
      if (this.getValidBytes(page) < this.getReadableBytes(page))
        await this.correctPage(this.source as FrameSource, page);
    return fault ?? 'checksum mismatch';
  }

  /** Configures `frames` for `segment`, and returns the file offset of `firstPage`. */
  private selectSegment(segment: Segment, header: FileHeader): number {
    this.source = { segments: this.segments, segment, frames: this.frames };
    this.frames.salt = header.salt;
    this.frames.bufferOffset = (this.firstPage - segment.firstPage) * PAGE_BYTES;
    return this.frames.bufferOffset;
  }

  private verifyPages(): void {
    for (let index = 0, start = 0; index < this.pageCount; index++, start += PAGE_BYTES)
      this.validBytes[index] = this.frames.skipValidFrames(start, this.onFrameEnd) - start;
  }

  private readonly onFrameEnd = (end: number): void => this.source && checkPadding(this.source, end);

  private getReadableBytes(page: number): number {
    return Math.min(PAGE_BYTES, this.readableBytes - page * PAGE_BYTES);
  }

  /**
   * Corrects flipped bits in `page`, and records its valid ranges. Skips frames that were being written during the
   * read, because they can look torn.
   */
  private async correctPage(source: FrameSource, page: number): Promise<void> {
    const pageStart = this.getBufferOffset(page);
    const readableEnd = Math.min(pageStart + this.getReadableBytes(page), this.buffer.length);
    let frameOffset = pageStart + this.getValidBytes(page);
    while (frameOffset < readableEnd && (await correctFrame(source, frameOffset, true)))
      frameOffset = this.frames.skipValidFrames(frameOffset, this.onFrameEnd);
    this.validBytes[page - this.firstPage] = frameOffset - pageStart;
    // A corrupt length hides the start of the next frame, so every offset is tried.
    while (frameOffset < readableEnd) {
      const end = this.frames.skipValidFrames(frameOffset, this.onFrameEnd);
      if (end > frameOffset) this.validSuffixes.set(page, { start: frameOffset - pageStart, end: end - pageStart });
      frameOffset = end + 1;
    }
  }
}
