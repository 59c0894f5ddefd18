// The index side of one compaction: which entries leave the victim segments, and the effects that move them. Commands
// run between time slices, so entries may be deleted after they are listed. No entry is ever added to a victim.
import type { BackgroundJob } from '../../base/background-job.ts';
import { findFloorIndex } from '../../base/binary-search.ts';
import type { Position } from '../../base/position.ts';
import { EntryCursor } from '../../index/entry-index.ts';
import type { EntryLeaf } from '../../index/entry-leaf.ts';
import { compareIds, StreamId } from '../../index/stream-id.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import type { CorruptPages } from '../../log/corrupt-pages.ts';
import { POSITIONS_PER_PAGE } from '../../log/frame.ts';
import type { Segment } from '../../log/segment.ts';
import type { Effect } from '../../types/effects.ts';
import type { Stream } from '../../types/stream/stream.ts';
import { walkLeaves } from '../leaf-walk.ts';
import { Extents } from './extents.ts';

/** Bounds the time that one effect takes to apply. */
const MAX_ENTRIES_PER_EFFECT = 4096;
const WORK_PER_LEAF = 8;

/** The leaves of `stream` with keys from `firstKey` to `lastKey`. */
export interface LeafRange {
  readonly stream: Stream;
  readonly firstKey: StreamId;
  lastKey: StreamId;
}

/** The listed entries of one stream, which are in the extents from `firstExtent` to `endExtent`, exclusive. */
interface StreamPart {
  readonly stream: Stream;
  readonly firstId: StreamId;
  /** An upper bound of the listed IDs. */
  maxId: StreamId;
  readonly firstExtent: number;
  endExtent: number;
}

const getStartPosition = ({ firstPage }: Segment): number => firstPage * POSITIONS_PER_PAGE;
const sortByPosition = (segments: readonly Segment[]) => segments.toSorted((a, b) => a.firstPage - b.firstPage);

/** Returns the last of `sortedSegments` that overlaps the positions from `start` to `end`, exclusive. */
function findOverlappingSegment(sortedSegments: readonly Segment[], start: number, end: number): Segment | undefined {
  const index = findFloorIndex(sortedSegments, end - 1, getStartPosition);
  return index >= 0 && start < sortedSegments[index].endPage * POSITIONS_PER_PAGE ? sortedSegments[index] : undefined;
}

function doesLeafOverlap(leaf: EntryLeaf, sortedSegments: readonly Segment[]): boolean {
  leaf.computeExtent();
  return findOverlappingSegment(sortedSegments, leaf.startPosition, leaf.endPosition) !== undefined;
}

/** Finds the leaves that may refer to `segments`, so that several compactions share one walk of the whole index. */
export async function findLeafRanges(keyspace: Keyspace, segments: readonly Segment[], job: BackgroundJob) {
  const ranges: LeafRange[] = [];
  const sortedSegments = sortByPosition(segments);
  await walkLeaves(keyspace, job, (stream, leaf) => {
    if (doesLeafOverlap(leaf, sortedSegments)) {
      const last = ranges.at(-1);
      if (last?.stream === stream) last.lastKey = leaf.key;
      else ranges.push({ stream, firstKey: leaf.key, lastKey: leaf.key });
    }
    return 0;
  });
  return ranges;
}

export class Relocation {
  /** The listed entries, by stream and then by ID. */
  readonly extents = new Extents();
  /** See `SegmentContents.streamDirectory`. */
  readonly streamDirectory: number[] = [];
  /** The segments to compact, sorted by position. */
  readonly victims: readonly Segment[];
  private readonly parts: StreamPart[] = [];
  /** The positions of the victims' entries that are not listed, because they are known to be corrupt. */
  private readonly corruptPositions = new Set<Position>();
  private readonly corruption: CorruptPages;
  /** The position range of the victim that `isInVictim` last matched, cached to avoid a search. */
  private victimStart = 0;
  private victimEnd = 0;

  constructor(victims: readonly Segment[], corruption: CorruptPages) {
    this.victims = sortByPosition(victims);
    this.corruption = corruption;
  }

  /** Lists the entries of `ranges` that are in a victim, and not known to be corrupt. */
  async listEntries(keyspace: Keyspace, ranges: readonly LeafRange[], job: BackgroundJob): Promise<void> {
    for (const { stream, firstKey, lastKey } of ranges) {
      const { entries } = stream;
      let leaf = keyspace.isLive(stream) ? (entries.findLeaf(firstKey) ?? entries.getFirstLeaf()) : undefined;
      for (; leaf && compareIds(leaf.key, lastKey) <= 0; leaf = entries.getNextLeaf(leaf)) {
        const work = doesLeafOverlap(leaf, this.victims) ? this.listLeaf(stream, leaf) : 0;
        if (job.recordWork(WORK_PER_LEAF + work)) await job.yieldToEventLoop();
      }
      if (job.recordWork(1)) await job.yieldToEventLoop();
    }
  }

  /**
   * Yields the effects that move the listed entries that still exist, to a copy of `extents` at `basePosition`. Each
   * effect comes with its units of work, and is valid only until a command runs. Commit each effect before generating
   * the next.
   */
  *generateEffects(keyspace: Keyspace, basePosition: number): Generator<[effect: Effect | undefined, work: number]> {
    const { extents } = this;
    for (const { stream, firstId, maxId, firstExtent, endExtent } of this.parts) {
      if (!keyspace.isLive(stream)) yield [undefined, 1];
      let extent = firstExtent;
      for (let nextId: StreamId | undefined = firstId; nextId && extent < endExtent && keyspace.isLive(stream);) {
        const cursor = new EntryCursor(stream.entries);
        let isAtEntry = cursor.seek(nextId);
        let [count, runStart, runEnd] = [0, -1, -1];
        let id = firstId;
        let { msHigh, msLow, seqHigh, seqLow } = firstId;
        for (; isAtEntry && count < MAX_ENTRIES_PER_EFFECT; count++, isAtEntry = cursor.advance()) {
          const found = this.isListed(cursor.position) ? extents.findExtent(cursor.position, extent, endExtent) : -1;
          const offset = found < 0 ? -1 : extents.getCopyOffset(found, cursor.position, cursor.length);
          if (runStart >= 0 && offset !== runEnd) break;
          if (found >= 0) extent = found;
          if (offset < 0) continue;
          if (runStart < 0) [id, runStart] = [StreamId.from(cursor), offset];
          runEnd = offset + cursor.length;
          if (runEnd === extents.offsets[found + 1]) extent++;
          ({ msHigh, msLow, seqHigh, seqLow } = cursor);
        }
        nextId = isAtEntry && compareIds(cursor, maxId) <= 0 ? StreamId.from(cursor) : undefined;
        const lastId = new StreamId(msHigh, msLow, seqHigh, seqLow);
        const position = (basePosition + runStart) as Position;
        yield [
          runStart < 0 ? undefined : { kind: 'relocate', stream, id, lastId, position },
          WORK_PER_LEAF + 3 * count,
        ];
      }
    }
  }

  /** Adds the entries of `leaf` that are in a victim to `extents`. Returns the units of work done. */
  private listLeaf(stream: Stream, leaf: EntryLeaf): number {
    const { extents, corruption, streamDirectory } = this;
    const mayBeCorrupt = corruption.findInRange(leaf.startPosition, leaf.endPosition) !== undefined;
    let part = this.parts.at(-1);
    const entry = leaf.createReader();
    while (entry.next()) {
      const { position, length } = entry;
      if (!this.isInVictim(position)) continue;
      if (mayBeCorrupt && corruption.findInRange(position, position + length)) {
        this.corruptPositions.add(position);
        continue;
      }
      const isFirst = part?.stream !== stream;
      if (!part || isFirst) {
        part = { stream, firstId: StreamId.from(entry), maxId: StreamId.MAX, firstExtent: extents.count, endExtent: 0 };
        this.parts.push(part);
        streamDirectory.push(stream.database, stream.number, 0);
      }
      streamDirectory[streamDirectory.length - 1] += length;
      // An extent belongs to one stream and one segment.
      extents.addRange(position, length, !isFirst && position !== this.victimStart);
      part.endExtent = extents.count;
    }
    if (part?.stream === stream) part.maxId = StreamId.from(entry);
    return 2 * leaf.count;
  }

  private isListed(position: Position): boolean {
    return this.isInVictim(position) && (this.corruptPositions.size === 0 || !this.corruptPositions.has(position));
  }

  private isInVictim(position: Position): boolean {
    if (position >= this.victimStart && position < this.victimEnd) return true;
    const victim = findOverlappingSegment(this.victims, position, position + 1);
    if (!victim) return false;
    this.victimStart = getStartPosition(victim);
    this.victimEnd = victim.endPage * POSITIONS_PER_PAGE;
    return true;
  }
}
