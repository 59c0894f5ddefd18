import { ByteBuffer } from '../../base/byte-buffer.ts';
import { PAGE_BYTES } from '../frame.ts';
import { readAroundFaults } from '../read-faults.ts';
import type { CompactedSegment } from '../segment.ts';
import type { Segments } from '../segments.ts';
import { COMPACTED_MAGIC, readContentBytes } from './layout.ts';
import { countFilePages, listGroupPeers, PAGE_CONTENT_BYTES, xorPage } from './parity.ts';

/** A buffer of consecutive file pages of one compacted segment, verified and rebuilt from parity where necessary. */
export class FilePages {
  readonly buffer = new ByteBuffer(0);
  /** The file indexes of the pages in `buffer` that are corrupt. */
  invalidPages: number[] = [];
  /** The cause of any invalid page. */
  reason = '';
  private firstIndex = 0;
  private pageCount = 0;
  private readonly segments: Segments;

  constructor(segments: Segments) {
    this.segments = segments;
  }

  /**
   * Reads `pageCount` pages from `firstIndex`, rebuilds corrupt pages, and queues each rebuilt page to be rewritten.
   * Rejects only on a transient read error.
   */
  async read(segment: CompactedSegment, firstIndex: number, pageCount: number): Promise<void> {
    await this.readVerified(segment, firstIndex, pageCount);
    if (this.invalidPages.length === 0) return;
    for (const pageIndex of this.invalidPages.splice(0))
      if (!(await this.rebuildPage(segment, pageIndex)) && !(await this.fetchArchivedPage(segment, pageIndex)))
        this.invalidPages.push(pageIndex);
  }

  /** Reads synchronously from an open segment, with no rebuild. An invalid page does not imply corruption. */
  readBlocking(segment: CompactedSegment, firstIndex: number, pageCount: number): void {
    const { buffer } = this;
    buffer.length = 0;
    buffer.reserve(pageCount * PAGE_BYTES);
    buffer.length = segment.file?.readBlocking(buffer.slice(0, pageCount * PAGE_BYTES), firstIndex * PAGE_BYTES) ?? 0;
    this.verifyPages(segment, firstIndex, pageCount);
  }

  /** Copies the file's contents from offset `start` to `end`. Call instead of `joinContents`. */
  copyContents(start: number, end: number, target: ByteBuffer, targetOffset: number): void {
    for (let offset = start, page = Math.floor(start / PAGE_CONTENT_BYTES); offset < end; page++) {
      const length = Math.min(end, (page + 1) * PAGE_CONTENT_BYTES) - offset;
      const bufferOffset = (page - this.firstIndex) * PAGE_BYTES + offset - page * PAGE_CONTENT_BYTES;
      target.copyFrom(targetOffset + offset - start, this.buffer, bufferOffset, bufferOffset + length);
      offset += length;
    }
  }

  /** Removes the checksums from `buffer`. Returns the offset of its first byte in the file's contents. */
  joinContents(): number {
    for (let page = 1; page < this.pageCount; page++)
      this.buffer.bytes.copyWithin(page * PAGE_CONTENT_BYTES, page * PAGE_BYTES, (page + 1) * PAGE_BYTES);
    return this.firstIndex * PAGE_CONTENT_BYTES;
  }

  /** Whether the file's contents from offset `start` to `end` are all in valid pages. */
  isValid(start: number, end: number): boolean {
    for (const page of this.invalidPages)
      if (page * PAGE_CONTENT_BYTES < end && start < (page + 1) * PAGE_CONTENT_BYTES) return false;
    return true;
  }

  private async readVerified(segment: CompactedSegment, firstIndex: number, pageCount: number): Promise<void> {
    const { segments, buffer } = this;
    buffer.length = 0;
    const fault = await readAroundFaults(segments, segment, buffer, pageCount * PAGE_BYTES, firstIndex * PAGE_BYTES);
    this.reason = fault ?? 'checksum mismatch in two pages of one parity group';
    this.verifyPages(segment, firstIndex, pageCount);
  }

  private verifyPages({ checksums }: CompactedSegment, firstIndex: number, pageCount: number): void {
    const { buffer } = this;
    this.firstIndex = firstIndex;
    this.pageCount = pageCount;
    if (this.invalidPages.length > 0) this.invalidPages = [];
    for (let index = firstIndex, end = PAGE_BYTES; index < firstIndex + pageCount; index++, end += PAGE_BYTES) {
      if (end > buffer.length || !checksums.isValid(buffer.slice(end - PAGE_BYTES, end), index))
        this.invalidPages.push(index);
    }
  }

  /**
   * Replaces page `pageIndex` in `buffer` with its archived copy, and returns false if no valid copy is available. The
   * archive's `Verifier` repairs the local file later.
   */
  private async fetchArchivedPage({ name, checksums }: CompactedSegment, pageIndex: number): Promise<boolean> {
    const page = Buffer.alloc(PAGE_BYTES);
    const isRead = await this.segments.disk.readArchivedCopy?.(name, page, pageIndex * PAGE_BYTES);
    if (!isRead || !checksums.isValid(page, pageIndex)) return false;
    this.buffer.bytes.set(page, (pageIndex - this.firstIndex) * PAGE_BYTES);
    return true;
  }

  private async rebuildPage(segment: CompactedSegment, pageIndex: number): Promise<boolean> {
    const filePageCount = Math.ceil(segment.fileBytes / PAGE_BYTES);
    const peerIndexes = listGroupPeers(pageIndex, filePageCount);
    if (pageIndex >= filePageCount || peerIndexes.length === 0) return false;
    const page = Buffer.alloc(PAGE_BYTES);
    const peer = new FilePages(this.segments);
    for (const peerIndex of peerIndexes) {
      await peer.readVerified(segment, peerIndex, 1);
      if (peer.invalidPages.length > 0) return false;
      xorPage(page, peer.buffer.slice());
    }
    segment.checksums.writeChecksum(page, pageIndex);
    // Parity groups are derived from the file size, so a rebuild in a truncated file produces wrong bytes. Until the
    // header is loaded, only a rebuilt first page that confirms the file size is accepted.
    if (!segment.header && !(pageIndex === 0 && isFirstPageOf(page, filePageCount))) return false;
    this.buffer.bytes.set(page, (pageIndex - this.firstIndex) * PAGE_BYTES);
    // Another reader may have rebuilt and rewritten the page while the peers were read.
    await peer.readVerified(segment, pageIndex, 1);
    if (peer.invalidPages.length > 0)
      this.segments.bitErrors.addRebuiltPage(segment.name, pageIndex * PAGE_BYTES, page);
    return true;
  }
}

export function isFirstPageOf(page: Buffer, filePageCount: number): boolean {
  const hasMagic = page.toString('latin1', 0, COMPACTED_MAGIC.length) === COMPACTED_MAGIC;
  return hasMagic && countFilePages(readContentBytes(page)) === filePageCount;
}
