// Caches byte ranges of archived compacted segments. The blocks adjacent to a stream's blocks belong to other streams,
// so a miss fetches only the requested range. Read-ahead starts when reads are contiguous, and grows with their total
// length.
import { findFloorIndex } from '../base/binary-search.ts';
import type { Clock } from '../base/clock.ts';
import { getBlockTableEnd } from '../log/compacted/layout.ts';
import { PAGE_CONTENT_BYTES } from '../log/compacted/parity.ts';
import { PAGE_BYTES } from '../log/frame.ts';
import { type CompactedSegment, parseSegmentName } from '../log/segment.ts';
import { getFileSize, type Parts } from './parts.ts';

/** The cache capacity, as a multiple of `maxReadAheadBytes`. */
const CAPACITY_RATIO = 8;
/** Read-ahead is at most this fraction of the contiguous bytes already read, which bounds the unused bytes. */
const READ_AHEAD_FRACTION = 1 / 2;

/** Fills `target` from `offset` of the file `name`. */
export type RangeFetcher = (name: string, parts: Parts, target: Uint8Array, offset: number) => Promise<void>;

interface Extent {
  readonly name: string;
  readonly start: number;
  readonly end: number;
  /** The offset at which the contiguous reads that led to this extent started. */
  readonly runStart: number;
  readonly bytes: Promise<Uint8Array>;
  accessedAtMs: number;
}

const getStart = ({ start }: Extent): number => start;

export class ExtentCache {
  private readonly fetchRange: RangeFetcher;
  private readonly clock: Clock;
  private readonly maxReadAheadBytes: number;
  /** The extents of each file, sorted by offset. They do not overlap. */
  private readonly extentsByName = new Map<string, Extent[]>();
  /** All extents, in LRU order. */
  private readonly extents = new Set<Extent>();
  private cachedBytes = 0;

  constructor(fetchRange: RangeFetcher, clock: Clock, maxReadAheadBytes: number) {
    this.fetchRange = fetchRange;
    this.clock = clock;
    this.maxReadAheadBytes = maxReadAheadBytes;
  }

  /** Starts to fill `target` from `offset` of the file, which must contain that range. Returns one promise per copy. */
  startCopies(name: string, parts: Parts, target: Uint8Array, offset: number): Array<Promise<void>> {
    const end = offset + target.length;
    const extents = this.loadExtents(name, parts, offset, end);
    const last = extents.at(-1);
    if (last && last.runStart < offset) this.readAhead(name, parts, end, offset - last.runStart);
    return extents.map(async (extent) => {
      const [from, to] = [Math.max(offset, extent.start), Math.min(end, extent.end)];
      target.set((await extent.bytes).subarray(from - extent.start, to - extent.start), from - offset);
    });
  }

  /** Evicts the extents that were last accessed at or before `sinceMs`. */
  evictExpiredExtents(sinceMs: number): void {
    for (const extent of this.extents) if (extent.accessedAtMs <= sinceMs) this.evictExtent(extent);
  }

  /** Fetches the read-ahead window only if less than half of it is cached, so that requests stay large. */
  private readAhead(name: string, parts: Parts, offset: number, runBytes: number): void {
    const pageCount = Math.floor(Math.min(runBytes * READ_AHEAD_FRACTION, this.maxReadAheadBytes) / PAGE_BYTES);
    const end = Math.min(getFileSize(parts), offset + pageCount * PAGE_BYTES);
    const middle = Math.floor((offset + end) / 2);
    const extent = this.findAtOrBefore(name, middle);
    if (!extent || extent.end <= middle) this.loadExtents(name, parts, offset, end);
  }

  /** Returns the extents that cover the offsets from `start` to `end`, and starts to fetch the missing ones. */
  private loadExtents(name: string, parts: Parts, start: number, end: number): Extent[] {
    const covering: Extent[] = [];
    for (let offset = start; offset < end;) {
      const previous = this.findAtOrBefore(name, offset);
      const extent = previous && offset < previous.end ? previous : this.fetchExtent(name, parts, offset, end);
      extent.accessedAtMs = this.clock.elapsedMs();
      this.extents.delete(extent);
      this.extents.add(extent);
      covering.push(extent);
      offset = extent.end;
    }
    for (const oldest of this.extents) {
      if (this.cachedBytes <= CAPACITY_RATIO * this.maxReadAheadBytes) break;
      this.evictExtent(oldest);
    }
    return covering;
  }

  /** Fetches from `start` up to `requestedEnd` or the next cached extent. */
  private fetchExtent(name: string, parts: Parts, start: number, requestedEnd: number): Extent {
    const fileExtents = this.extentsByName.getOrInsert(name, []);
    const index = findFloorIndex(fileExtents, start, getStart);
    const [previous, next] = [fileExtents[index], fileExtents[index + 1]];
    // The block table is always read after the file header, so one request fetches both.
    const tableEnd = start === 0 ? getBlockTableFileEnd(name) : 0;
    const end = Math.min(Math.max(requestedEnd, tableEnd), next?.start ?? getFileSize(parts));
    const runStart = previous?.end === start ? previous.runStart : Math.max(start, tableEnd);
    const target = Buffer.allocUnsafe(end - start);
    const bytes = this.fetchRange(name, parts, target, start).then(() => target);
    const extent = { name, start, end, runStart, bytes, accessedAtMs: 0 };
    bytes.catch(() => this.evictExtent(extent));
    fileExtents.splice(index + 1, 0, extent);
    this.cachedBytes += end - start;
    return extent;
  }

  private findAtOrBefore(name: string, offset: number): Extent | undefined {
    const fileExtents = this.extentsByName.get(name) ?? [];
    return fileExtents[findFloorIndex(fileExtents, offset, getStart)];
  }

  private evictExtent(extent: Extent): void {
    if (!this.extents.delete(extent)) return;
    const fileExtents = this.extentsByName.get(extent.name) as Extent[];
    fileExtents.splice(findFloorIndex(fileExtents, extent.start, getStart), 1);
    if (fileExtents.length === 0) this.extentsByName.delete(extent.name);
    this.cachedBytes -= extent.end - extent.start;
  }
}

/** Returns the end offset of the last file page that holds a part of the block table. */
function getBlockTableFileEnd(name: string): number {
  const { blockCount } = parseSegmentName(name) as CompactedSegment;
  return Math.ceil(getBlockTableEnd(blockCount) / PAGE_CONTENT_BYTES) * PAGE_BYTES;
}
