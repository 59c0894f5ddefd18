import type { Position } from '../base/position.ts';
import { EntryCursor, type EntryIndex } from './entry-index.ts';
import type { Entry } from './entry-record.ts';
import { compareIds, StreamId } from './stream-id.ts';

/** The maximum entry count of a window. A reply that fits in one window needs no index snapshot. */
const WINDOW_ENTRIES = 512;
const MAX_ENTRIES_PER_REPLY_WINDOW = 128 * WINDOW_ENTRIES;

/** The selected entries that are not yet in `runs`, as a range of ranks in the index snapshot `view`. */
interface Remainder {
  readonly view: EntryIndex;
  readonly isReversed: boolean;
  lowRank: number;
  /** The exclusive upper bound of the ranks. */
  highRank: number;
}

/**
 * A snapshot of the entries selected for a reply. Only one window of runs is in memory at a time. A run is a log range
 * that contains one or more contiguous entries.
 */
export class Selection {
  count = 0;
  /** `firstId` is a lower bound of the selected IDs, and `lastId` is the highest. */
  firstId = StreamId.MIN;
  lastId = StreamId.MIN;
  /** Alternating positions and lengths, in reply order. */
  runs: number[] = [];
  runBytes = 0;
  /** The stream's current index, which `listFollowingRuns` uses for read-ahead. Set only for an ascending selection. */
  index: EntryIndex | undefined = undefined;
  private remainder: Remainder | undefined = undefined;

  static fromEntry(entry: Entry): Selection {
    const selection = new Selection();
    selection.count = 1;
    selection.firstId = selection.lastId = entry.id;
    selection.runs = [entry.position, entry.length];
    selection.runBytes = entry.length;
    return selection;
  }

  /** The first `limit` entries from `start` to `end`, inclusive. `selectionCount` selections share a memory budget. */
  static selectAscending(
    index: EntryIndex,
    start: StreamId,
    end: StreamId,
    limit: number,
    selectionCount = 1,
  ): Selection {
    const window = Math.min(WINDOW_ENTRIES, Math.ceil(MAX_ENTRIES_PER_REPLY_WINDOW / selectionCount));
    const selection = new Selection();
    selection.index = index;
    selection.firstId = start;
    selection.count = selection.resolveRuns(index, start, end, Math.min(limit, window), false);
    if (selection.count < window || limit === window) return selection;
    const lowRank = index.countThrough(selection.lastId);
    const highRank = Math.min(index.countThrough(end), lowRank + limit - window);
    if (highRank > lowRank) {
      selection.count += highRank - lowRank;
      selection.lastId = index.getIdAtRank(highRank - 1);
      selection.remainder = { view: index.freeze(), isReversed: false, lowRank, highRank };
    }
    return selection;
  }

  /** The last `limit` entries from `start` to `end`, inclusive, in descending order. */
  static selectDescending(index: EntryIndex, start: StreamId, end: StreamId, limit: number): Selection {
    const selection = new Selection();
    const highRank = index.countThrough(end);
    const lowRank = Math.max(index.countBelow(start), highRank - limit);
    if (highRank <= lowRank) return selection;
    selection.count = highRank - lowRank;
    selection.firstId = index.getIdAtRank(lowRank);
    const view = selection.count > WINDOW_ENTRIES ? index.freeze() : index;
    selection.remainder = { view, isReversed: true, lowRank, highRank };
    selection.advanceWindow();
    return selection;
  }

  get hasMoreWindows(): boolean {
    return this.remainder !== undefined;
  }

  /**
   * Yields log positions that cover every segment with a remaining entry: one position per run in `runs`, and then one
   * per entry, or one per leaf if `isOneSegment` is true for the leaf's log range.
   */
  *listPositions(isOneSegment: (first: Position, last: Position) => boolean): Generator<Position> {
    const { runs } = this;
    const remainder = this.remainder && { ...this.remainder };
    for (let index = 0; index < runs.length; index += 2) yield runs[index] as Position;
    if (!remainder) return;
    const { view, lowRank, highRank } = remainder;
    let leaf = view.findLeaf(view.getIdAtRank(lowRank));
    let rank = leaf ? view.countBelowLeaf(leaf) : highRank;
    for (; leaf && rank < highRank; leaf = view.getNextLeaf(leaf)) {
      leaf.computeExtent();
      if (isOneSegment(leaf.startPosition, (leaf.endPosition - 1) as Position)) yield leaf.startPosition;
      else
        for (const entry of leaf.decodeEntries().slice(Math.max(0, lowRank - rank), highRank - rank))
          yield entry.position;
      rank += leaf.count;
    }
  }

  /** Returns about `maxBytes` of the remaining runs, from `runOffset` bytes into the run at `runIndex` of `runs`. */
  listRuns(runIndex: number, runOffset: number, maxBytes: number): number[] {
    const copy = new Selection();
    copy.remainder = this.remainder && { ...this.remainder };
    copy.runs = this.runs.slice(runIndex);
    if (runOffset > 0) copy.runs.splice(0, 2, copy.runs[0] + runOffset, copy.runs[1] - runOffset);
    const listed = new Selection();
    let remainingBytes = maxBytes;
    do {
      const { runs } = copy;
      for (let index = 0; index < runs.length && remainingBytes > 0; index += 2) {
        listed.addRun(runs[index] as Position, Math.min(remainingBytes, runs[index + 1]));
        remainingBytes -= runs[index + 1];
      }
    } while (remainingBytes > 0 && listed.runs.length < 2 * WINDOW_ENTRIES && copy.advanceWindow());
    return listed.runs;
  }

  /** Returns the runs of up to `maxCount` entries after `lastId` in the live index, limited to `maxBytes`. */
  listFollowingRuns(maxCount: number, maxBytes: number): number[] {
    const startId = this.lastId.next();
    if (!this.index || !startId) return [];
    return Selection.selectAscending(this.index, startId, StreamId.MAX, maxCount).listRuns(0, 0, maxBytes);
  }

  /** Replaces `runs` with the next window. Returns false if none remains. */
  advanceWindow(): boolean {
    const { remainder, lastId } = this;
    if (!remainder) return false;
    const { view, isReversed } = remainder;
    const count = Math.min(WINDOW_ENTRIES, remainder.highRank - remainder.lowRank);
    const rank = isReversed ? remainder.highRank - count : remainder.lowRank;
    if (isReversed) remainder.highRank -= count;
    else remainder.lowRank += count;
    if (remainder.lowRank === remainder.highRank) this.remainder = undefined;
    this.runs = [];
    this.runBytes = 0;
    this.resolveRuns(view, view.getIdAtRank(rank), StreamId.MAX, count, isReversed);
    if (compareIds(lastId, this.lastId) > 0) this.lastId = lastId;
    return true;
  }

  private resolveRuns(index: EntryIndex, start: StreamId, end: StreamId, limit: number, isReversed: boolean): number {
    const cursor = new EntryCursor(index);
    let count = 0;
    let { msHigh, msLow, seqHigh, seqLow } = this.lastId;
    let found = limit > 0 && cursor.seek(start);
    while (found && compareIds(cursor, end) <= 0) {
      const { position } = cursor;
      if (!isReversed) count += cursor.skipRun(limit - count - 1, end);
      const length = cursor.position + cursor.length - position;
      // The length is pushed before the position, because `runs` is reversed after the loop.
      if (isReversed) this.runs.push(length, position);
      else this.addRun(position, length);
      this.runBytes += length;
      ({ msHigh, msLow, seqHigh, seqLow } = cursor);
      found = ++count < limit && cursor.advance();
    }
    if (isReversed) this.runs.reverse();
    this.lastId = new StreamId(msHigh, msLow, seqHigh, seqLow);
    return count;
  }

  private addRun(position: Position, length: number): void {
    const { runs } = this;
    const last = runs.length - 2;
    if (last >= 0 && runs[last] + runs[last + 1] === position) runs[last + 1] += length;
    else runs.push(position, length);
  }
}
