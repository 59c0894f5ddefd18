// The compaction policy, as a pure function of segment usage. `Reclaimer` executes the plan.
//
//   a segment is rewritten when it is   because
//   in the commit log, and mature       blocks are smaller, grouped by stream and protected by parity
//   in the commit log, and read hot     replies load many of its pages for few entries each
//   sparse, and mature                  its garbage is freed
//   sparse, and space is needed         its garbage is freed, although its live entries may be deleted soon
//   compacted, small, and one of many   a merge leaves fewer files, with longer runs of each stream
import { HEADER_BYTES, PAGE_BYTES } from '../../log/frame.ts';
import { CompactedSegment, type Segment } from '../../log/segment.ts';
import type { Segments } from '../../log/segments.ts';
import { getUncompressedBytes, type SegmentUsage } from './segment-usage.ts';

/** 'idle' means low write traffic. 'quiescent' means low write traffic and no added entry for `compactionDelayMs`. */
export type CompactionPriority = 'busy' | 'idle' | 'quiescent' | 'lowSpace';

/** A segment is sparse if less than this fraction of it is live. */
const MAX_LIVE_FRACTION: Record<CompactionPriority, number> = { busy: 0.5, idle: 0.75, quiescent: 0.75, lowSpace: 0.9 };
const EMPTY_SEGMENT_BYTES = PAGE_BYTES + 4 * HEADER_BYTES;
/** Segments that are not mature are compacted only if their total garbage exceeds this multiple of `segmentBytes`. */
const MAX_IMMATURE_GARBAGE_SEGMENTS = 4;
/** Compacted segments below a quarter of a segment are merged once there are this many. */
const MIN_SMALL_SEGMENTS = 8;
/** `isReadHot` is true once scattered reads have loaded this fraction of a segment's pages. */
const HOT_READ_FRACTION = 1 / 4;

export interface CompactionState {
  readonly priority: CompactionPriority;
  readonly segmentBytes: number;
  readonly minReclaimableBytes: number;
  /** Recovery replays the commit log from this page on, so those segments must be kept. */
  readonly replayFromPage: number;
  readonly activePage: number;
  /** The commit log below this page is older than `compactionDelayMs`. Compacted segments are always mature. */
  readonly matureEndPage: number;
  /** True while writes saturate the CPU. The plan then has only compactions that free garbage or speed up reads. */
  readonly isThrottled: boolean;
  readonly isReusingBlocks: boolean;
  readonly isArchiveReachable: boolean;
  /** See `Compactor.drainedSegments`. */
  readonly drainedSegments: WeakSet<Segment>;
}

export interface CompactionPlan {
  readonly dead: SegmentUsage[];
  /** Each batch becomes one compacted segment. */
  readonly batches: SegmentUsage[][];
  /**
   * The first page of the oldest segment whose garbage cannot be reclaimed yet because recovery replays it. A pass is
   * due once `replayFromPage` exceeds this page.
   */
  readonly waitingFromPage: number;
  /** Whether the active segment should be sealed, so that it can be compacted. */
  readonly needsRoll: boolean;
  /** Whether the garbage from `replayFromPage` on justifies the two snapshots that make it reclaimable. */
  readonly needsSnapshots: boolean;
}

const getGarbageBytes = ({ bytes, liveBytes }: SegmentUsage): number => Math.max(0, bytes - liveBytes);
const getLiveFraction = ({ bytes, liveBytes }: SegmentUsage): number => liveBytes / Math.max(1, bytes);
const isDead = ({ liveBytes }: SegmentUsage): boolean => liveBytes === 0;
const isCompacted = ({ segment }: SegmentUsage): boolean => segment instanceof CompactedSegment;
const sumGarbageBytes = (usages: readonly SegmentUsage[], overheadBytes = 0): number =>
  usages.reduce((sum, usage) => sum + Math.max(0, getGarbageBytes(usage) - overheadBytes), 0);

export function isReadHot({ scatteredReadCount, fileBytes }: Segment): boolean {
  return scatteredReadCount * PAGE_BYTES >= HOT_READ_FRACTION * fileBytes;
}

type MergeState = Pick<CompactionState, 'segmentBytes' | 'drainedSegments'>;

export function hasSegmentsToMerge(segments: Segments, state: MergeState): boolean {
  const small = segments.compacted.filter((segment) => isMergeable(segment, state) && !segments.isRemote(segment));
  return small.length >= MIN_SMALL_SEGMENTS;
}

/**
 * Whether `segment` is a small compacted segment that may be merged. A drained segment is excluded: its corrupt entries
 * keep it on disk after a merge, so the merge would repeat forever.
 */
function isMergeable(segment: Segment, { segmentBytes, drainedSegments }: MergeState): boolean {
  const isSmall = segment instanceof CompactedSegment && getUncompressedBytes(segment) < segmentBytes / 4;
  return isSmall && !drainedSegments.has(segment);
}

export function planCompaction(usages: readonly SegmentUsage[], state: CompactionState): CompactionPlan {
  const { priority, segmentBytes, isReusingBlocks, minReclaimableBytes } = state;
  const isReleased = (usage: SegmentUsage) => isCompacted(usage) || usage.segment.firstPage < state.replayFromPage;
  const isMature = (usage: SegmentUsage) => isCompacted(usage) || usage.segment.firstPage < state.matureEndPage;
  const isSparse = (usage: SegmentUsage) => getLiveFraction(usage) < MAX_LIVE_FRACTION[priority];
  const isDue = (usage: SegmentUsage): boolean => {
    if (isCompacted(usage)) return false;
    // On a full disk, a segment is compacted only if it can be deleted immediately afterwards.
    if (priority === 'lowSpace') return isReleased(usage);
    return isReadHot(usage.segment) || (isMature(usage) && !state.isThrottled);
  };
  // Compacting an evicted segment uses local space and frees none.
  const canFetch = priority !== 'lowSpace' && state.isArchiveReachable;
  // Nothing is compacted while `isReusingBlocks`, because consumers need the reserve's blocks to drain queues.
  const live = isReusingBlocks ? [] : usages.filter((usage) => !isDead(usage) && (canFetch || !usage.isRemote));
  const sealed = live.filter((usage) => isCompacted(usage) || usage.segment.firstPage < state.activePage);
  const sparse = sealed.filter((usage) => isSparse(usage) && isReleased(usage));
  const immatureGarbageBytes = Math.max(MAX_IMMATURE_GARBAGE_SEGMENTS * segmentBytes, minReclaimableBytes);
  const victims = new Set([
    ...selectSparse(sparse.filter(isMature), getToleratedGarbageBytes(state), state),
    ...selectSparse(
      sparse.filter((usage) => !isMature(usage)),
      priority === 'lowSpace' ? 0 : immatureGarbageBytes,
      state,
    ),
    ...sealed.filter(isDue),
    ...selectSmall(sealed, state),
  ]);
  const waiting = usages.filter((usage) => !isReleased(usage) && (priority === 'lowSpace' || isSparse(usage)));
  // Subtracts `EMPTY_SEGMENT_BYTES` per segment, so that the segment that a snapshot starts does not count as garbage
  // and trigger another snapshot.
  const hasWaitingGarbage = sumGarbageBytes(waiting.filter(isSparse), EMPTY_SEGMENT_BYTES) >= minReclaimableBytes / 2;
  const waitingLiveBytes = waiting.reduce((sum, { liveBytes }) => sum + liveBytes, 0);
  const mayCompress = priority === 'lowSpace' && !isReusingBlocks && waitingLiveBytes >= segmentBytes / 2;
  const active = live.find(({ segment }) => segment.firstPage === state.activePage);
  return {
    dead: usages.filter((usage) => isDead(usage) && isReleased(usage)),
    batches: groupIntoBatches(victims, state),
    waitingFromPage: waiting.find((usage) => getGarbageBytes(usage) > segmentBytes / 4)?.segment.firstPage ?? Infinity,
    needsRoll: active !== undefined && isDue(active) && active.liveBytes >= segmentBytes / 16,
    needsSnapshots:
      priority !== 'busy' &&
      (hasWaitingGarbage || mayCompress) &&
      // While `isReusingBlocks`, the snapshots must free at least four segments: the two snapshots and the two segments
      // that they seal early may each waste most of a reserve file.
      (!isReusingBlocks || sumGarbageBytes(waiting.filter(isDead)) >= 4 * segmentBytes),
  };
}

/**
 * Returns the garbage bytes that a pass leaves in mature segments. While entries are added, at least `segmentBytes` are
 * left, because trimming soon empties the oldest segment of a capped stream without a copy.
 */
function getToleratedGarbageBytes({ priority, segmentBytes, minReclaimableBytes }: CompactionState): number {
  if (priority === 'busy') return Math.max(segmentBytes, minReclaimableBytes);
  return priority === 'idle' ? segmentBytes : 0;
}

/** Selects the sparsest `candidates`, until at most `toleratedBytes` of garbage remain. */
function selectSparse(candidates: SegmentUsage[], toleratedBytes: number, state: CompactionState): SegmentUsage[] {
  let excessBytes = sumGarbageBytes(candidates) - toleratedBytes;
  if (excessBytes < state.segmentBytes / 16) return [];
  return candidates
    .sort((a, b) => getLiveFraction(a) - getLiveFraction(b))
    .filter((usage) => {
      const isNeeded = excessBytes > 0;
      excessBytes -= getGarbageBytes(usage);
      return isNeeded;
    });
}

function selectSmall(usages: readonly SegmentUsage[], state: CompactionState): SegmentUsage[] {
  const small = usages.filter((usage) => !usage.isRemote && isMergeable(usage.segment, state));
  return small.length >= MIN_SMALL_SEGMENTS && !state.isThrottled && state.priority !== 'lowSpace' ? small : [];
}

/** Estimates the output size for one victim, assuming that its live entries compress as well as the whole segment. */
function estimateCopyBytes(usage: SegmentUsage): number {
  return isCompacted(usage) ? Math.min(1, getLiveFraction(usage)) * usage.segment.fileBytes : usage.liveBytes;
}

/**
 * Groups `victims` into batches. The live entries of a batch are buffered in memory, so a batch has at most
 * `segmentBytes` of them, or a single victim. On a full disk, its output must also fit in the reserve.
 */
function groupIntoBatches(victims: Iterable<SegmentUsage>, state: CompactionState): SegmentUsage[][] {
  const maxCopyBytes = state.priority === 'lowSpace' ? state.segmentBytes / 2 : Infinity;
  const batches: SegmentUsage[][] = [];
  let [liveBytes, copyBytes] = [Infinity, 0];
  for (const usage of victims) {
    liveBytes += usage.liveBytes;
    copyBytes += estimateCopyBytes(usage);
    if (liveBytes > state.segmentBytes || copyBytes > maxCopyBytes) {
      batches.push([]);
      [liveBytes, copyBytes] = [usage.liveBytes, estimateCopyBytes(usage)];
    }
    batches[batches.length - 1].push(usage);
  }
  return batches;
}
