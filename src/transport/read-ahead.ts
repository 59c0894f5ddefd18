// Per-stream read-ahead. A stream's next entries are usually in other files, so only the stream's index can predict
// their location. This module is called only on a cache miss: a read that waits for the disk or the archive.
import { KIB, MIB } from '../base/limits.ts';
import type { EntryIndex } from '../index/entry-index.ts';
import type { Selection } from '../index/selection.ts';
import { compareIds, type StreamId } from '../index/stream-id.ts';

const MIN_READ_AHEAD_BYTES = 128 * KIB;
export const MAX_READ_AHEAD_BYTES = 2 * MIB;
/**
 * Two cache misses count as sequential if at most this many bytes lie between the first miss's prefetch window and the
 * second miss. The kernel's own read-ahead may have served those bytes.
 */
const MAX_GAP_BYTES = 64 * KIB;
const WINDOW_GROWTH_FACTOR = 4;
/** The maximum number of sequential readers that are tracked per stream. */
const MAX_READERS_PER_STREAM = 8;

/** The last cache miss of one sequential reader. */
interface Miss {
  readonly lastId: StreamId;
  /** The size of the entries after `lastId` that were prefetched. */
  readonly windowBytes: number;
}

/** Maps a stream's index to the last cache miss of each of its readers, oldest first. */
const missesByIndex = new WeakMap<EntryIndex, Miss[]>();

/**
 * Records a cache miss for `selection`. Returns the log ranges to prefetch after it, which are empty unless the stream
 * is read sequentially.
 */
export function planReadAhead(selection: Selection): number[] {
  const { index } = selection;
  const windowBytes = index && !selection.hasMoreWindows ? recordMiss(index, selection) : 0;
  return windowBytes > 0 ? selection.listFollowingRuns(Number.POSITIVE_INFINITY, windowBytes) : [];
}

/** Returns the number of bytes to prefetch after `lastId`, or 0 if this miss does not continue an earlier miss. */
function recordMiss(index: EntryIndex, { firstId, lastId }: Selection): number {
  const misses = missesByIndex.getOrInsert(index, []);
  let previous: Miss | undefined;
  for (const miss of misses)
    if (compareIds(miss.lastId, lastId) <= 0 && (!previous || compareIds(miss.lastId, previous.lastId) > 0))
      previous = miss;
  let windowBytes = 0;
  if (previous) {
    const gapCount = index.countBelow(firstId) - index.countThrough(previous.lastId);
    if ((gapCount * index.bytes) / index.length <= previous.windowBytes + MAX_GAP_BYTES) {
      misses.splice(misses.indexOf(previous), 1);
      windowBytes = Math.min(MAX_READ_AHEAD_BYTES, WINDOW_GROWTH_FACTOR * previous.windowBytes || MIN_READ_AHEAD_BYTES);
    }
  }
  if (misses.push({ lastId, windowBytes }) > MAX_READERS_PER_STREAM) misses.shift();
  return windowBytes;
}
