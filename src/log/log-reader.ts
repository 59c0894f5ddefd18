import type { ByteBuffer } from '../base/byte-buffer.ts';
import type { Position } from '../base/position.ts';
import { CONCURRENT_DISK_READS } from '../base/tuning.ts';
import { BlockReader, hasRawBlocks } from './compacted/block-reader.ts';
import type { CorruptPages } from './corrupt-pages.ts';
import { FairQueue } from './fair-queue.ts';
import { getOffsetInPage, getPageNumber, HEADER_BYTES, PAGE_BYTES, POSITIONS_PER_PAGE } from './frame.ts';
import type { InlineReadPolicy } from './inline-read-policy.ts';
import type { PageCache } from './page-cache.ts';
import { type CompactedSegment, isCompactedPage, type Segment } from './segment.ts';
import type { Segments } from './segments.ts';
import { PAGES_PER_READ, VerifiedPages } from './verified-pages.ts';

/** Archive reads have their own queue, so they never delay local reads. */
const CONCURRENT_REMOTE_LOADS = 32;
/** `loadRuns` adds no load while this many wait for the disk or the archive. */
const MAX_QUEUED_LOADS = 1024;
/** `prefetchRuns` prefetches at most this many bytes of each run. The CPU's hardware prefetcher loads the rest. */
const SHORT_RUN_BYTES = 512;
const MIN_PREFETCH_RUNS = 4;

export class UnreadableError extends Error {}

/** A permanent read error. */
export class CorruptDataError extends UnreadableError {}

/** Tracks the ranges of a buffer that missed the cache and are being loaded. */
export class PendingRead {
  pendingRangeCount = 0;
  /** True if a range waits for the disk or the archive, and not only for the next event loop iteration. */
  needsIo = false;
  error: UnreadableError | undefined;
  onComplete: () => void = () => undefined;

  async waitForCompletion(): Promise<void> {
    if (this.pendingRangeCount > 0) {
      await new Promise<void>((resolve) => {
        this.onComplete = resolve;
      });
    }
    if (this.error) throw this.error;
  }
}

/** A range of one page, and its destination. */
interface PendingRange {
  readonly page: number;
  readonly start: number;
  readonly end: number;
  readonly target: ByteBuffer;
  readonly targetOffset: number;
  readonly pendingRead: PendingRead;
}

interface PageLoad {
  /** The key by which `FairQueue` groups loads, so that one requester does not delay other requesters. */
  readonly requester: object;
  /** The segment that contains `firstPage`, or undefined if its file is missing or truncated. */
  readonly segment: Segment | undefined;
  readonly firstPage: number;
  readonly pageCount: number;
  /** The log's length when the load was planned. Bytes written later need another load. */
  readonly readableBytes: number;
  readonly ranges: PendingRange[];
  isDeferred: boolean;
}

interface ReadQueue {
  readonly queued: FairQueue<PageLoad>;
  readonly freeBuffers: VerifiedPages[];
}

/** Reads verified payload bytes by position: synchronously from the cache, or asynchronously from the disk. */
export class LogReader {
  /** The number of loads that were planned, inline or not. */
  loadCount = 0;
  private readonly segments: Segments;
  private readonly cache: PageCache;
  private readonly corruption: CorruptPages;
  private readonly tail: { readonly readableBytes: number };
  private readonly loadsByPage = new Map<number, PageLoad>();
  private readonly local: ReadQueue;
  private readonly remote: ReadQueue;
  /** Loads that wait for the inline read budget. */
  private readonly deferred = new FairQueue<PageLoad>(1);
  private readonly activeLoads = new Set<PageLoad>();
  private readonly inlinePages: VerifiedPages;
  private readonly rawBlocks: BlockReader;
  private readonly readPolicy: InlineReadPolicy;
  /** The end page of the last planned load. */
  private plannedEnd = 0;

  constructor(
    segments: Segments,
    cache: PageCache,
    corruption: CorruptPages,
    tail: { readonly readableBytes: number },
    readPolicy: InlineReadPolicy,
  ) {
    this.readPolicy = readPolicy;
    this.inlinePages = new VerifiedPages(segments);
    this.rawBlocks = new BlockReader(segments);
    this.segments = segments;
    this.cache = cache;
    this.corruption = corruption;
    this.tail = tail;
    const createQueue = (length: number): ReadQueue => ({
      queued: new FairQueue(length / 2),
      freeBuffers: Array.from({ length }, () => new VerifiedPages(segments)),
    });
    this.local = createQueue(CONCURRENT_DISK_READS);
    this.remote = createQueue(CONCURRENT_REMOTE_LOADS);
    readPolicy.onBudgetRestored = () => this.runDeferredLoads();
  }

  isLoadingFrom(segment: Segment): boolean {
    return this.activeLoads.values().some((load) => load.segment === segment);
  }

  /**
   * Prefetches `runs` (position, length, ...) in one tight loop, so that their CPU cache misses overlap. Counts the
   * uncached short runs in `scatteredReadCount`.
   */
  prefetchRuns(runs: readonly number[]): void {
    if (runs.length <= 2 * MIN_PREFETCH_RUNS) return;
    let missedPage = -1;
    for (let run = 0; run < runs.length; run += 2) {
      const page = getPageNumber(runs[run] as Position);
      const start = getOffsetInPage(runs[run] as Position, page);
      const end = Math.min(PAGE_BYTES, start + Math.min(runs[run + 1], SHORT_RUN_BYTES));
      if (this.cache.prefetchRange(page, start, end) || runs[run + 1] >= PAGE_BYTES || page === missedPage) continue;
      missedPage = page;
      const segment = this.segments.findContaining(page);
      if (segment) segment.scatteredReadCount++;
    }
  }

  /** Appends committed payload bytes to `target`. Uncached ranges are counted in `pendingRead` and filled later. */
  append(position: Position, length: number, target: ByteBuffer, pendingRead: PendingRead): void {
    target.reserve(length);
    let page = getPageNumber(position);
    let start = getOffsetInPage(position, page);
    for (let remainingBytes = length; remainingBytes > 0; page++, start = HEADER_BYTES) {
      const end = Math.min(PAGE_BYTES, start + remainingBytes);
      if (!this.cache.copyRange(page, start, end, target, target.length)) {
        const requestedPages = Math.ceil((start - HEADER_BYTES + remainingBytes) / POSITIONS_PER_PAGE);
        const missPosition = (position + length - remainingBytes) as Position;
        if (this.tryBypassCache(missPosition, remainingBytes, requestedPages, target)) return;
        this.fetchRange({ page, start, end, target, targetOffset: target.length, pendingRead }, requestedPages);
      }
      target.length += end - start;
      remainingBytes -= end - start;
    }
  }

  /**
   * Starts to load `runs` (position, length, ...) into the cache, up to 1/16 of the cache capacity. With `isDeferred`,
   * first tries inline reads at the end of this event loop iteration.
   */
  loadRuns(runs: readonly number[], requester: object, isDeferred = false): void {
    let remainingPages = this.cache.slotCount >> 4;
    for (let run = 0; run < runs.length; run += 2) {
      const lastPage = getPageNumber((runs[run] + runs[run + 1] - 1) as Position);
      if (!isCompactedPage(lastPage) && (lastPage + 1) * PAGE_BYTES > this.tail.readableBytes) return;
      for (let page = getPageNumber(runs[run] as Position); page <= lastPage; page++) {
        if (this.isCachedOrLoading(page)) continue;
        if (remainingPages <= 0 || this.activeLoads.size >= MAX_QUEUED_LOADS) return;
        const load = this.planLoad(page, Math.min(remainingPages, lastPage + 1 - page), requester);
        remainingPages -= load.pageCount;
        load.isDeferred = isDeferred;
        this.enqueueLoad(load);
      }
    }
  }

  /**
   * Appends a range of uncompressed blocks to `target` directly from the kernel's page cache, unless `cache` admits the
   * first page. Returns false if nothing was appended.
   */
  private tryBypassCache(position: Position, length: number, pageCount: number, target: ByteBuffer): boolean {
    const page = getPageNumber(position);
    if (!isCompactedPage(page) || pageCount > PAGES_PER_READ + 1 || !this.readPolicy.canRead) return false;
    const segment = this.segments.findContaining(page) as CompactedSegment | undefined;
    if (!segment?.file || !hasRawBlocks(segment, page, pageCount) || this.cache.shouldAdmit(page)) return false;
    if (this.loadsByPage.size > 0 && this.loadsByPage.has(page)) return false;
    this.readPolicy.recordRead(pageCount);
    if (!this.rawBlocks.copyRawBlocking(segment, position, length, target)) return false;
    target.length += length;
    return true;
  }

  private fetchRange(range: PendingRange, requestedPages: number): void {
    const { pendingRead } = range;
    let load = this.loadsByPage.size > 0 ? this.loadsByPage.get(range.page) : undefined;
    if (!load || range.page * PAGE_BYTES + range.end > load.readableBytes) {
      load = this.planLoad(range.page, requestedPages, pendingRead);
      load.isDeferred = this.readPolicy.isExhausted && load.segment?.file !== undefined;
      if (this.tryReadInline(load) && tryFillRange(range, this.inlinePages)) {
        this.cachePages(this.inlinePages);
        return;
      }
      this.enqueueLoad(load);
    }
    load.ranges.push(range);
    pendingRead.pendingRangeCount++;
    pendingRead.needsIo ||= !load.isDeferred;
  }

  /**
   * Plans a load from `firstPage`, with read-ahead during a sequential scan. Only a non-sequential miss grows the
   * cache, because a scan reads each page once.
   */
  private planLoad(firstPage: number, requestedPages: number, requester: object): PageLoad {
    const { cache, segments } = this;
    // Compacted segments get no read-ahead: the next blocks often belong to another stream, and each must be decoded.
    const isScan =
      !isCompactedPage(firstPage) &&
      this.isCachedOrLoading(firstPage - 1) &&
      this.isCachedOrLoading(firstPage - 2) &&
      this.isCachedOrLoading(firstPage - 3);
    const maxPages = isScan ? PAGES_PER_READ : Math.min(requestedPages, PAGES_PER_READ);
    const segment = segments.findContaining(firstPage);
    const maxCount = Math.min(maxPages, (segment?.endPage ?? 0) - firstPage);
    let pageCount = 1;
    while (pageCount < maxCount && !this.isCachedOrLoading(firstPage + pageCount)) pageCount++;
    if (firstPage < this.plannedEnd || firstPage > this.plannedEnd + PAGES_PER_READ) cache.grow(pageCount);
    this.plannedEnd = firstPage + pageCount;
    this.loadCount++;
    const readableBytes = isCompactedPage(firstPage) ? Number.POSITIVE_INFINITY : this.tail.readableBytes;
    return { requester, segment, firstPage, pageCount, readableBytes, ranges: [], isDeferred: false };
  }

  private isCachedOrLoading(page: number): boolean {
    return this.cache.has(page) || (this.loadsByPage.size > 0 && this.loadsByPage.has(page));
  }

  /**
   * Reads the pages of a load from the kernel's page cache into `inlinePages`. Returns false without reading if the
   * segment is not open or the inline read budget is exhausted.
   */
  private tryReadInline({ segment, firstPage, pageCount }: PageLoad): boolean {
    if (!segment?.file || !this.readPolicy.canRead) return false;
    this.inlinePages.readBlocking(segment, firstPage, pageCount);
    this.readPolicy.recordRead(pageCount);
    return true;
  }

  private enqueueLoad(load: PageLoad): void {
    for (let index = 0; index < load.pageCount; index++) this.loadsByPage.set(load.firstPage + index, load);
    this.activeLoads.add(load);
    if (load.isDeferred) {
      this.deferred.push(load);
      this.readPolicy.recordRead(0);
    } else {
      this.startLoad(load);
    }
  }

  private runDeferredLoads(): void {
    const { deferred, inlinePages } = this;
    while (!this.readPolicy.isExhausted) {
      const load = deferred.startItem();
      if (!load) return;
      deferred.finishItem(load);
      load.isDeferred = false;
      // If the inline read leaves a range invalid, the load is repeated asynchronously, which can detect corruption.
      if (
        this.tryReadInline(load) &&
        load.ranges.every(({ page, start, end }) => inlinePages.isValid(page, start, end))
      )
        this.completeLoad(load, inlinePages);
      else this.startLoad(load);
    }
  }

  private startLoad(load: PageLoad): void {
    const queue = load.segment && this.segments.isRemote(load.segment) ? this.remote : this.local;
    queue.queued.push(load);
    const pages = queue.freeBuffers.pop();
    if (pages) void this.runQueuedLoads(queue, pages);
  }

  private async runQueuedLoads({ queued, freeBuffers }: ReadQueue, pages: VerifiedPages): Promise<void> {
    for (let load = queued.startItem(); load; load = queued.startItem()) {
      await pages.read(load.firstPage, load.pageCount);
      queued.finishItem(load);
      this.completeLoad(load, pages);
    }
    freeBuffers.push(pages);
  }

  private completeLoad(load: PageLoad, pages: VerifiedPages): void {
    this.activeLoads.delete(load);
    for (let page = load.firstPage; pages.has(page); page++) {
      if (this.loadsByPage.get(page) === load) this.loadsByPage.delete(page);
    }
    this.cachePages(pages);
    for (const range of load.ranges)
      if (!tryFillRange(range, pages)) range.pendingRead.error ??= this.createReadError(range, pages);
    // Callbacks run last, because they may read the same pages again.
    for (const { pendingRead } of load.ranges) if (--pendingRead.pendingRangeCount === 0) pendingRead.onComplete();
  }

  private cachePages(pages: VerifiedPages): void {
    for (let page = pages.firstPage; pages.has(page); page++) {
      const validBytes = pages.getValidBytes(page);
      if (validBytes > 0) this.cache.storePage(page, pages.buffer, pages.getBufferOffset(page), validBytes);
    }
  }

  private createReadError({ page, end }: PendingRange, pages: VerifiedPages): UnreadableError {
    if (pages.transientError) return new UnreadableError(`the log could not be read: ${pages.reason}`);
    const { location } = this.corruption.addUnverifiedRange(pages, page, end);
    return new CorruptDataError(`entries are corrupt in ${location}: ${pages.reason}`);
  }
}

function tryFillRange({ page, start, end, target, targetOffset }: PendingRange, pages: VerifiedPages): boolean {
  if (!pages.isValid(page, start, end)) return false;
  target.copyFrom(targetOffset, pages.buffer, pages.getBufferOffset(page) + start, pages.getBufferOffset(page) + end);
  return true;
}
