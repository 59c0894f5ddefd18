// Invariants of the files that compaction leaves on a disk.
import { crc32 } from '@node-rs/crc32';
import { RESERVE_PREFIX } from '../../disk/reserve.ts';
import type { SimulatedDisk } from '../../disk/simulated-disk.ts';
import { EntryCursor } from '../../index/entry-index.ts';
import { StreamId } from '../../index/stream-id.ts';
import { getPageNumber, PAGE_BYTES, POSITIONS_PER_PAGE } from '../../log/frame.ts';
import { type CompactedSegment, parseSegmentName, type Segment } from '../../log/segment.ts';
import { Stream } from '../../types/stream/stream.ts';
import type { Simulation } from './simulation.ts';

/** Compaction merges this many compacted segments that are below a quarter of `segmentBytes`. */
const MAX_SMALL_SEGMENTS = 8;
/** An idle daemon rewrites a compacted segment in which less than this fraction is live. */
const MIN_LIVE_FRACTION = 0.75;
/** The number of commit log segments that recovery may replay: one per retained snapshot, plus the active segment. */
const MAX_REPLAYED_SEGMENTS = 3;

interface PageRange {
  readonly segment: Segment;
  readonly checksum: number;
}

/** Records every compacted segment that one disk has held, including deleted and lost segments. */
export class PageRangeAudit {
  private readonly ranges: PageRange[] = [];

  /** Records the file `name` with contents `bytes`. Returns a violation if another file has used one of its pages. */
  recordFile(name: string, bytes: Uint8Array): string | undefined {
    const segment = parseSegmentName(name) as Segment;
    const checksum = crc32(bytes);
    const conflict = this.ranges.find(
      ({ segment: { firstPage, endPage }, checksum: otherChecksum }) =>
        firstPage < segment.endPage && segment.firstPage < endPage && otherChecksum !== checksum,
    );
    this.ranges.push({ segment, checksum });
    return conflict && `${name} reuses logical pages of an earlier ${conflict.segment.name}`;
  }
}

/** Describes the space that an idle daemon should have reclaimed. Returns undefined if there is none. */
export function findUnreclaimedSpace(simulation: Simulation): string | undefined {
  const { disk, storage } = simulation;
  const { segmentBytes } = storage.limits;
  const { segments } = storage.log;
  const leaked = listDataFiles(disk).find((name) => name.endsWith('.tmp') || isUnlisted(simulation, name));
  if (leaked) return `${leaked} is not in use`;

  const liveBytes = sumLiveBytes(simulation);
  const local = segments.compacted.filter((segment) => !segments.isRemote(segment));
  // Exclude the last block of a segment, which may be nearly empty.
  const getMinBytes = ({ blockCount }: CompactedSegment): number => (blockCount - 1) * POSITIONS_PER_PAGE;
  const smallCount = local.filter((segment) => getMinBytes(segment) < segmentBytes / 4).length;
  if (smallCount >= MAX_SMALL_SEGMENTS) return `${smallCount} small compacted segments are not merged`;
  const sparseGarbageBytes = local
    .map((segment) => [getMinBytes(segment), liveBytes.get(segment) ?? 0])
    .reduce((sum, [bytes, live]) => sum + (live < MIN_LIVE_FRACTION * bytes ? bytes - live : 0), 0);
  // Allow one extra block per segment, because the daemon's garbage estimate omits each segment's last block.
  if (sparseGarbageBytes > segmentBytes / 4 + local.length * POSITIONS_PER_PAGE)
    return `sparse compacted segments have ${sparseGarbageBytes} dead bytes`;

  const uncompactedBytes = segments.commitLog.reduce((sum, segment) => sum + (liveBytes.get(segment) ?? 0), 0);
  if (uncompactedBytes > segmentBytes / 4) return `${uncompactedBytes} bytes of entries are not compacted`;
  // Allow two extra pages per segment: its header page, and a page of preallocated zeros.
  const maxLogBytes = segmentBytes + MAX_REPLAYED_SEGMENTS * 2 * PAGE_BYTES + 4 * storage.snapshots.costBytes;
  const { commitLogBytes } = segments;
  return commitLogBytes > maxLogBytes ? `the commit log has ${commitLogBytes} bytes, above ${maxLogBytes}` : undefined;
}

function listDataFiles(disk: SimulatedDisk): string[] {
  return [...disk.files.keys()].filter((name) => !name.startsWith(RESERVE_PREFIX));
}

function isUnlisted({ storage }: Simulation, name: string): boolean {
  return parseSegmentName(name) !== undefined && !storage.log.segments.findByName(name);
}

/** Maps each segment that has live entries to their total length. */
function sumLiveBytes({ storage: { store, log } }: Simulation): Map<Segment | undefined, number> {
  const liveBytes = new Map<Segment | undefined, number>();
  for (const key of store.keyspace.keys()) {
    if (!(key instanceof Stream)) continue;
    const cursor = new EntryCursor(key.entries);
    for (let isAtEntry = cursor.seek(StreamId.MIN); isAtEntry; isAtEntry = cursor.advance()) {
      const segment = log.segments.findAtOrBefore(getPageNumber(cursor.position));
      liveBytes.set(segment, (liveBytes.get(segment) ?? 0) + cursor.length);
    }
  }
  return liveBytes;
}
