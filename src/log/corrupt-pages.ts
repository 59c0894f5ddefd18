import { findFloorIndex } from '../base/binary-search.ts';
import type { Logger } from '../base/logger.ts';
import type { Position } from '../base/position.ts';
import { getPageNumber, HEADER_BYTES, PAGE_BYTES, POSITIONS_PER_PAGE } from './frame.ts';
import { CompactedSegment, type Segment } from './segment.ts';
import type { Segments } from './segments.ts';
import type { VerifiedPages } from './verified-pages.ts';

interface CorruptPage {
  readonly page: number;
  /** The position range from the page's first corrupt frame to its last, including any valid frames between them. */
  readonly firstPosition: number;
  readonly endPosition: number;
  readonly location: string;
}

const getCorruptPageNumber = ({ page }: CorruptPage): number => page;

function formatLocation(segment: Segment | undefined, page: number, offsetInPage: number): string {
  if (!segment) return `a missing part of the log, at page ${page}`;
  if (segment instanceof CompactedSegment) return `${segment.name} at block ${page - segment.firstPage}`;
  return `${segment.name} at offset ${(page - segment.firstPage) * PAGE_BYTES + offsetInPage}`;
}

/** The known corrupt pages, in order. Not persisted: the scrubber finds them again after a restart. */
export class CorruptPages {
  /** Increases whenever new corruption is recorded. */
  detectionCount = 0;
  private pages: CorruptPage[] = [];
  private readonly segments: Segments;
  private readonly logger: Logger;

  constructor(segments: Segments, logger: Logger) {
    this.segments = segments;
    this.logger = logger;
  }

  get pageCount(): number {
    return this.pages.length;
  }

  /** Records that `page` is corrupt from `validBytes` to `endOffset`, replacing any earlier range. */
  add(page: number, validBytes: number, reason: string, endOffset = PAGE_BYTES): CorruptPage {
    const index = findFloorIndex(this.pages, page, getCorruptPageNumber);
    const previous = this.pages[index];
    const firstPosition = page * POSITIONS_PER_PAGE + Math.max(0, validBytes - HEADER_BYTES);
    const endPosition = page * POSITIONS_PER_PAGE + endOffset - HEADER_BYTES;
    if (previous?.page === page && previous.firstPosition <= firstPosition && previous.endPosition >= endPosition) {
      this.pages[index] = { ...previous, endPosition };
      return previous;
    }
    const location = formatLocation(this.segments.findContaining(page), page, validBytes);
    const corruptPage = { page, firstPosition, endPosition, location };
    if (previous?.page === page) this.pages[index] = corruptPage;
    else this.pages.splice(index + 1, 0, corruptPage);
    this.detectionCount++;
    // Only the first page of a run of consecutive corrupt pages is logged.
    if (previous?.page !== page - 1)
      this.logger.error({ place: location, cause: reason }, 'found corruption in the log');
    return corruptPage;
  }

  /** Records the range of `page` below `writtenEnd` that `pages` could not verify. */
  addUnverifiedRange(pages: VerifiedPages, page: number, writtenEnd: number): CorruptPage {
    const { start, end } = pages.getCorruptRange(page, writtenEnd);
    return this.add(page, start, pages.reason, end);
  }

  /** Removes the pages from `first` to `end`, exclusive, after they are deleted or verified. */
  clear(first: number, end: number): void {
    const from = findFloorIndex(this.pages, first - 1, getCorruptPageNumber) + 1;
    this.pages.splice(from, findFloorIndex(this.pages, end - 1, getCorruptPageNumber) + 1 - from);
  }

  /** Removes the pages of missing segments, once no entry refers to them. */
  removeMissingPages(): void {
    this.pages = this.pages.filter(({ page }) => this.segments.findContaining(page));
  }

  hasCorruptPageIn(firstPage: number, endPage: number): boolean {
    return this.findInRange((firstPage * POSITIONS_PER_PAGE) as Position, endPage * POSITIONS_PER_PAGE) !== undefined;
  }

  /** Returns the first corrupt page that overlaps the positions from `start` to `end`, exclusive. */
  findInRange(start: Position, end: number): CorruptPage | undefined {
    const firstPage = getPageNumber(start);
    let index = findFloorIndex(this.pages, firstPage - 1, getCorruptPageNumber) + 1;
    if (this.pages[index]?.endPosition <= start) index++;
    const corruptPage = this.pages[index];
    return corruptPage && corruptPage.firstPosition < end ? corruptPage : undefined;
  }
}
