// Gathers ranges of the log into one buffer. Ranges are listed in stream order, and read in log order, so that each
// page is read once.
import type { BackgroundJob } from '../../base/background-job.ts';
import { ByteBuffer } from '../../base/byte-buffer.ts';
import type { Position } from '../../base/position.ts';
import { getPageNumber, HEADER_BYTES, PAGE_BYTES, POSITIONS_PER_PAGE } from '../../log/frame.ts';
import type { Log } from '../../log/log.ts';
import type { Segment } from '../../log/segment.ts';
import { PAGES_PER_READ, VerifiedPages } from '../../log/verified-pages.ts';

const WORK_PER_PAGE = 50;

export class Extents {
  /** The offset of each extent in the copy, followed by the total size of the copy. */
  readonly offsets: number[] = [0];
  private readonly positions: number[] = [];
  /** The pages in which `readExtents` found a listed byte corrupt. */
  private readonly corruptPages = new Set<number>();

  get count(): number {
    return this.positions.length;
  }

  get totalBytes(): number {
    return this.offsets[this.count];
  }

  /**
   * Appends a range as a new extent. If `canMerge` and the range starts where the last extent ends, extends that extent
   * instead.
   */
  addRange(position: Position, length: number, canMerge: boolean): void {
    const { positions, offsets, count } = this;
    if (canMerge && this.getEndPosition(count - 1) === position) {
      offsets[count] += length;
    } else {
      positions.push(position);
      offsets.push(offsets[count] + length);
    }
  }

  /** Returns the first extent from `first` to `end`, exclusive, that contains `position`, or -1. */
  findExtent(position: Position, first: number, end: number): number {
    for (let extent = first; extent < end; extent++)
      if (position >= this.positions[extent] && position < this.getEndPosition(extent)) return extent;
    return -1;
  }

  /** Returns the offset in the copy of a range within `extent`, or -1 if the range was not read intact. */
  getCopyOffset(extent: number, position: Position, length: number): number {
    if (this.corruptPages.size > 0) {
      for (let page = getPageNumber(position); page * POSITIONS_PER_PAGE < position + length; page++)
        if (this.corruptPages.has(page)) return -1;
    }
    return this.offsets[extent] + position - this.positions[extent];
  }

  /** Returns the verified bytes of all extents, in an `ArrayBuffer` of at least `minCapacity`. Corrupt ranges are zeros. */
  async readExtents(log: Log, job: BackgroundJob, minCapacity: number): Promise<Uint8Array<ArrayBuffer>> {
    const copy = new ByteBuffer(Math.max(minCapacity, this.totalBytes));
    const pages = new VerifiedPages(log.segments);
    for (const [firstPage, extents] of await this.groupByRead(log, job)) {
      await pages.read(firstPage, PAGES_PER_READ);
      if (pages.transientError) throw pages.transientError;
      for (const extent of extents) this.copyExtent(extent, pages, copy, log);
      if (job.recordWork(PAGES_PER_READ * WORK_PER_PAGE + extents.length)) await job.yieldToEventLoop();
    }
    return copy.slice(0, this.totalBytes) as Uint8Array<ArrayBuffer>;
  }

  private getEndPosition(extent: number): number {
    return this.positions[extent] + this.offsets[extent + 1] - this.offsets[extent];
  }

  /**
   * Returns the first page of each read, in order, with its extents. An extent that spans reads is listed under each of
   * those reads.
   */
  private async groupByRead({ segments }: Log, job: BackgroundJob): Promise<Array<[number, number[]]>> {
    const reads = new Map<number, number[]>();
    let segment: Segment | undefined;
    for (let extent = 0; extent < this.count; extent++) {
      const firstPage = getPageNumber(this.positions[extent] as Position);
      if (!segment || firstPage < segment.firstPage || firstPage >= segment.endPage)
        segment = segments.findAtOrBefore(firstPage) as Segment;
      const endPosition = this.getEndPosition(extent);
      let page = firstPage - ((firstPage - segment.firstPage) % PAGES_PER_READ);
      for (; page * POSITIONS_PER_PAGE < endPosition; page += PAGES_PER_READ)
        if (!reads.get(page)?.push(extent)) reads.set(page, [extent]);
      if (job.recordWork(2)) await job.yieldToEventLoop();
    }
    return [...reads].sort(([a], [b]) => a - b);
  }

  /** Copies the part of `extent` that is within `pages`. */
  private copyExtent(extent: number, pages: VerifiedPages, copy: ByteBuffer, { corruption }: Log): void {
    const position = this.positions[extent];
    const endPosition = this.getEndPosition(extent);
    let page = Math.max(pages.firstPage, getPageNumber(position as Position));
    for (; pages.has(page) && page * POSITIONS_PER_PAGE < endPosition; page++) {
      const toPageOffset = HEADER_BYTES - page * POSITIONS_PER_PAGE;
      const start = Math.max(HEADER_BYTES, position + toPageOffset);
      const end = Math.min(PAGE_BYTES, endPosition + toPageOffset);
      const copyOffset = this.offsets[extent] + (start - toPageOffset - position);
      if (pages.isValid(page, start, end)) {
        const pageOffset = pages.getBufferOffset(page);
        copy.copyFrom(copyOffset, pages.buffer, pageOffset + start, pageOffset + end);
      } else {
        copy.bytes.fill(0, copyOffset, copyOffset + end - start);
        this.corruptPages.add(page);
        corruption.addUnverifiedRange(pages, page, end);
      }
    }
  }
}
