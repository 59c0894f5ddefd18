// Live bytes per segment are computed on demand by a walk of the index, since one trim can remove millions of entries.
// Entries never move into an old segment, so the walk can only overestimate: a segment that it reports as dead is dead.
import type { BackgroundJob } from '../../base/background-job.ts';
import type { Position } from '../../base/position.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import type { UsageStats } from '../../keyspace/usage-stats.ts';
import { BLOCK_BYTES } from '../../log/compacted/layout.ts';
import { getLastPageNumber, getPageNumber, POSITIONS_PER_PAGE } from '../../log/frame.ts';
import type { Log } from '../../log/log.ts';
import { CompactedSegment, isCompactedPage, type Segment } from '../../log/segment.ts';
import type { Segments } from '../../log/segments.ts';
import { walkLeaves } from '../leaf-walk.ts';

/** The typical size of an add effect, with its share of frame headers. */
const ADD_EFFECT_BYTES = 24;

export interface SegmentUsage {
  readonly segment: Segment;
  readonly isRemote: boolean;
  /** The segment's uncompressed size, excluding preallocated zeros and the unused part of its last block. */
  readonly bytes: number;
  /** The total length of the live entries. */
  liveBytes: number;
}

export interface LogUsage {
  readonly usages: SegmentUsage[];
  /** Whether the index refers to a missing or truncated file. */
  readonly hasLostEntries: boolean;
}

/**
 * Computes the live bytes of each segment. `liveBytes` is an upper bound only for segments that were sealed before the
 * call.
 */
export async function computeSegmentUsage(
  keyspace: Keyspace,
  log: Log,
  job: BackgroundJob,
  includesCompacted: boolean,
): Promise<LogUsage> {
  const { segments, corruption, writer } = log;
  const usages = new Map<Segment | undefined, SegmentUsage>();
  for (const segment of includesCompacted ? segments.listAll() : segments.commitLog) {
    const bytes = getUncompressedBytes(segment, writer.readableBytes);
    usages.set(segment, { segment, isRemote: segments.isRemote(segment), bytes, liveBytes: 0 });
  }
  const activePage = writer.activeSegment.firstPage;
  const isLost = (page: number) => (page < activePage || isCompactedPage(page)) && !segments.findContaining(page);
  let hasLostEntries = false;

  await walkLeaves(keyspace, job, (_stream, leaf) => {
    leaf.computeExtent();
    if (!includesCompacted && isCompactedPage(getPageNumber(leaf.startPosition))) return 0;
    const lastPage = getPageNumber((leaf.endPosition - 1) as Position);
    const segment = segments.findAtOrBefore(getPageNumber(leaf.startPosition));
    if (segment === segments.findAtOrBefore(lastPage) && !isLost(lastPage)) {
      const usage = usages.get(segment);
      if (usage) usage.liveBytes += leaf.bytes;
      return 0;
    }
    // The usage and the positions of the segment that contained the previous entry.
    let current: SegmentUsage | undefined;
    let [currentStart, currentEnd] = [0, 0];
    for (const entry = leaf.createReader(); entry.next();) {
      const endPosition = entry.position + entry.length;
      if (endPosition <= currentStart || endPosition > currentEnd) {
        const endPage = getLastPageNumber(entry);
        const found = segments.findAtOrBefore(endPage);
        current = usages.get(found);
        currentStart = (found?.firstPage ?? 0) * POSITIONS_PER_PAGE;
        currentEnd = (found?.endPage ?? 0) * POSITIONS_PER_PAGE;
        if (isLost(endPage)) {
          hasLostEntries = true;
          corruption.add(endPage, 0, 'the file is missing or truncated');
        }
      }
      if (current) current.liveBytes += entry.length;
    }
    return 2 * leaf.count;
  });
  if (includesCompacted && !hasLostEntries) corruption.removeMissingPages();
  return { usages: [...usages.values()], hasLostEntries };
}

/**
 * Returns the uncompressed size of `segment`. For a compacted segment, the result is a lower bound that omits the last
 * block.
 */
export function getUncompressedBytes(segment: Segment, logBytes = Number.POSITIVE_INFINITY): number {
  return segment instanceof CompactedSegment ? (segment.blockCount - 1) * BLOCK_BYTES : segment.getBytesBelow(logBytes);
}

/** The uncompressed bytes in `segments` that belong to no live entry, estimated from the usage counters. */
export function estimateGarbageBytes(segments: Segments, { entries, entryBytes }: UsageStats): number {
  const { commitLogBytes } = segments;
  const compactedBytes = segments.compacted.reduce((sum, segment) => sum + getUncompressedBytes(segment), 0);
  // Caps the estimate at half of the commit log, because `entries` includes an unknown number of compacted entries,
  // which have no add effect.
  const effectBytes = Math.min(entries * ADD_EFFECT_BYTES, commitLogBytes / 2);
  return commitLogBytes + compactedBytes - entryBytes - effectBytes;
}
