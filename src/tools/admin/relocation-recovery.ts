// Reconciles the index with the compacted segments after a gap in the log. A `relocate` effect stores only the position
// of its first entry, and the other positions are derived from the index. After a gap the index may be wrong, so the
// positions are read from the compacted segment.
//
//   lost effect        evidence                                          action
//   delete, cut        an entry of the index is not in a relocated run   the entry is deleted
//   add                an entry of a relocated run is not in the index   the entry is inserted
//   relocate           the stream directory and the payload's ID         the entry gets its position in the file
//   add and relocate   none that the entry is live                       the entry is an orphan
import { addInt64 } from '../../base/int64.ts';
import type { Extent } from '../../base/position.ts';
import { EntryCursor } from '../../index/entry-index.ts';
import type { Entry } from '../../index/entry-record.ts';
import { compareIds, getMaxId, StreamId } from '../../index/stream-id.ts';
import { getPageNumber } from '../../log/frame.ts';
import { CompactedSegment, isCompactedPage } from '../../log/segment.ts';
import type { Segments } from '../../log/segments.ts';
import type { Effect } from '../../types/effects.ts';
import { Stream } from '../../types/stream/stream.ts';
import { CompactedImage, type StreamPart } from './compacted-image.ts';
import type { GapTolerantReplay } from './gap-tolerant-replay.ts';
import type { StoredEntry } from './stored-entry.ts';

type Relocate = Extract<Effect, { kind: 'relocate' }>;
type IdRange = [firstId: StreamId, lastId: StreamId];

export interface RecoveryTarget {
  isIntact(extent: Extent): boolean;
  recordOrphan(entry: StoredEntry, stream: Stream | undefined): void;
}

export class RelocationRecovery {
  private readonly segments: Segments;
  private readonly replay: GapTolerantReplay;
  /**
   * Maps each compacted segment whose `relocate` effects may be lost to the first commit log page that cannot have been
   * compacted into it. An entry at or after that page is not in the segment, even if the segment has the same ID.
   */
  private readonly suspectFiles = new Map<CompactedSegment, number>();
  /** Maps each stream to the ID ranges that were removed from it after the first gap. */
  private readonly removedRanges = new Map<Stream, IdRange[]>();
  /** The first page of the commit log segment that has the last `allocatePages`. */
  private allocationPage: number;
  /** The first page of the commit log segment in which the last gap ends. Reset by the next `allocatePages`. */
  private gapPage: number | undefined = undefined;
  /** The value of `compactedEndPage` at the first gap. No `add` effect is lost for the entries below this page. */
  private completeEndPage: number | undefined = undefined;
  private image: CompactedImage | undefined = undefined;

  constructor(segments: Segments, replay: GapTolerantReplay, fromPage: number) {
    this.segments = segments;
    this.replay = replay;
    this.allocationPage = fromPage;
  }

  /** Records a gap that ends in the commit log segment at `segmentPage`, or before it. */
  recordGap(segmentPage: number): void {
    this.completeEndPage ??= this.replay.keyspace.compactedEndPage;
    this.gapPage = segmentPage;
  }

  /** Call before applying `effect`. `segmentPage` is the first page of the commit log segment that contains it. */
  recordEffect(effect: Effect, segmentPage: number): void {
    if (effect.kind === 'allocatePages') {
      this.recordSuspectFiles(effect.endPage);
      this.allocationPage = segmentPage;
    } else if (this.completeEndPage !== undefined) {
      if (effect.kind === 'delete') this.recordRemoval(effect.stream, effect.id, effect.id);
      if (effect.kind === 'trim') this.recordRemoval(effect.stream, StreamId.MIN, effect.id);
      if (effect.kind === 'cut' || effect.kind === 'drop') this.recordRemoval(effect.stream, effect.id, effect.lastId);
    }
  }

  /**
   * Applies a `relocate` effect with the positions read from the compacted segment. An unreadable entry keeps its old
   * position, which a later `relocate` may replace.
   */
  async replayRelocate({ stream, id, lastId, position }: Relocate): Promise<void> {
    const segment = this.segments.findContaining(getPageNumber(position));
    if (!(segment instanceof CompactedSegment)) return;
    const image = await this.loadImage(segment);
    // Without the stream directory, the entries after a corrupt block may be another stream's.
    const end =
      image.findPart(position)?.end ??
      image.intactRanges.find(([start, end]) => start <= position && position < end)?.[1];
    for (const run of image.iterateRuns(position, end ?? position)) {
      const entries: Entry[] = [];
      let isComplete = false;
      for (const entry of run) {
        const order = compareIds(entry.id, id);
        if (entry.position === position ? order !== 0 : order <= 0) return;
        if (compareIds(entry.id, lastId) <= 0) entries.push(entry);
        isComplete = compareIds(entry.id, lastId) >= 0;
        if (isComplete) break;
      }
      if (entries.length > 0) this.replaceRun(stream, entries);
      if (isComplete) return;
    }
  }

  /** Lists `suspectFiles` newest first, because an entry's newest copy is current. Call after the replay. */
  listSuspectFiles(): CompactedSegment[] {
    this.recordSuspectFiles(Number.POSITIVE_INFINITY);
    for (const ranges of this.removedRanges.values()) ranges.sort(([a], [b]) => compareIds(a, b));
    return [...this.suspectFiles.keys()].reverse();
  }

  /** Relocates, or records as orphans, the entries of `segment` whose `relocate` effect is lost. */
  async recoverEntries(segment: CompactedSegment, target: RecoveryTarget): Promise<void> {
    const image = await this.loadImage(segment);
    for (const part of image.parts ?? []) this.recoverPart(image, part, this.suspectFiles.get(segment) ?? 0, target);
    if (!image.parts && this.mayHaveOrphans(segment))
      for (const entry of image.iterateEntries()) target.recordOrphan(image.readEntry(entry), undefined);
  }

  private recoverPart(image: CompactedImage, part: StreamPart, endPage: number, target: RecoveryTarget): void {
    const { replay } = this;
    const key = replay.findKeyByAnyNumber(part.database, part.keyNumber);
    const stream = key instanceof Stream ? key : undefined;
    if (!stream && !replay.isNotYetCreated(part.database, part.keyNumber)) return;
    const removedRanges = (stream && this.removedRanges.get(stream)) ?? [];
    let rangeIndex = 0;
    for (const entry of image.iterateEntries(part)) {
      const { id, position } = entry;
      const indexed = stream?.entries.find(id);
      if (!target.isIntact(entry)) continue;
      if (stream && indexed) {
        const page = getPageNumber(indexed.position);
        const isOlder = page < (isCompactedPage(page) ? image.segment.firstPage : endPage);
        if (isOlder && indexed.length === entry.length && !target.isIntact(indexed))
          replay.replayEffect({ kind: 'relocate', stream, id, lastId: id, position });
        continue;
      }
      while (rangeIndex < removedRanges.length && compareIds(removedRanges[rangeIndex][1], id) < 0) rangeIndex++;
      const isRemoved = rangeIndex < removedRanges.length && compareIds(removedRanges[rangeIndex][0], id) <= 0;
      if (!isRemoved && this.mayHaveOrphans(image.segment)) target.recordOrphan(image.readEntry(entry), stream);
    }
  }

  private mayHaveOrphans({ endPage }: CompactedSegment): boolean {
    return endPage > (this.completeEndPage ?? Number.POSITIVE_INFINITY);
  }

  /** Replaces the entries of `stream` in the ID range of `run` with the entries of `run`. */
  private replaceRun(stream: Stream, run: readonly Entry[]): void {
    const { replay } = this;
    const [{ id, position }] = run;
    const lastId = run[run.length - 1].id;
    const unindexed = new Map(run.map((entry) => [String(entry.id), entry]));
    const deletedIds: StreamId[] = [];
    const cursor = new EntryCursor(stream.entries);
    for (let isAtEntry = cursor.seek(id); isAtEntry && compareIds(cursor, lastId) <= 0; isAtEntry = cursor.advance()) {
      const indexedId = StreamId.from(cursor);
      if (unindexed.get(String(indexedId))?.length === cursor.length) unindexed.delete(String(indexedId));
      else deletedIds.push(indexedId);
    }
    for (const deletedId of deletedIds) {
      replay.replayEffect({ kind: 'delete', stream, id: deletedId });
      this.recordRemoval(stream, deletedId, deletedId);
    }
    for (const entry of unindexed.values()) this.insertEntry(stream, entry);
    replay.replayEffect({ kind: 'relocate', stream, id, lastId, position });
  }

  private insertEntry(stream: Stream, entry: Entry): void {
    const { replay } = this;
    if (compareIds(entry.id, stream.lastId) > 0) return void replay.replayEffect({ kind: 'add', stream, ...entry });
    const { usage } = replay.keyspace;
    usage.countEntries(stream.entries, -1);
    stream.entries.insert(entry);
    usage.countEntries(stream.entries, 1);
    stream.entriesAdded = addInt64(stream.entriesAdded, 1);
  }

  /**
   * Adds to `suspectFiles` the compacted segments whose effects may be in the last gap. Compactions do not overlap, so
   * a segment's effects are all between its `allocatePages` and the next `allocatePages`.
   */
  private recordSuspectFiles(nextEndPage: number): void {
    const { gapPage, allocationPage } = this;
    if (gapPage === undefined) return;
    const { compactedEndPage } = this.replay.keyspace;
    for (const segment of this.segments.compacted) {
      if (segment.endPage >= compactedEndPage && segment.endPage < nextEndPage)
        this.suspectFiles.set(segment, segment.endPage === compactedEndPage ? allocationPage : gapPage);
    }
    this.gapPage = undefined;
  }

  private recordRemoval(stream: Stream, firstId: StreamId, lastId: StreamId): void {
    const ranges = this.removedRanges.get(stream);
    const last = ranges?.at(-1);
    if (last && compareIds(last[0], firstId) === 0) last[1] = getMaxId(last[1], lastId);
    else if (!ranges?.push([firstId, lastId])) this.removedRanges.set(stream, [[firstId, lastId]]);
  }

  private async loadImage(segment: CompactedSegment): Promise<CompactedImage> {
    if (this.image?.segment !== segment) this.image = await CompactedImage.read(this.segments, segment);
    return this.image;
  }
}
