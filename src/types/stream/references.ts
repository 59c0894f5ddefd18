// A group references an entry that is undelivered or pending in that group.
import { EntryCursor } from '../../index/entry-index.ts';
import { compareIds, StreamId } from '../../index/stream-id.ts';
import { PendingUnionCursor } from './pending-union.ts';
import type { Stream } from './stream.ts';

export function isReferenced({ groups }: Stream, id: StreamId): boolean {
  for (const { lastDeliveredId, pending } of groups?.values() ?? []) {
    if (compareIds(lastDeliveredId, id) < 0 || pending.find(id)) return true;
  }
  return false;
}

export function hasReferencesThrough(stream: Stream, last: StreamId): boolean {
  const pendingId = findNextPendingId(stream, stream.entries.getFirst()?.id ?? last);
  return pendingId !== undefined && compareIds(pendingId, last) <= 0;
}

/** The oldest unreferenced entries in [`start`, `end`), up to `maxCount`, as inclusive ID ranges. */
export function findUnreferencedRuns(
  stream: Stream,
  maxCount: number,
  end: StreamId | undefined,
  start = StreamId.MIN,
): Array<[StreamId, StreamId]> {
  const { entries } = stream;
  const last = getMinId(getMinDeliveredId(stream), end ? (end.previous() ?? StreamId.MIN) : StreamId.MAX);
  const runs: Array<[StreamId, StreamId]> = [];
  const cursor = new EntryCursor(entries);
  const pendingIds = new PendingUnionCursor(stream.groups?.values() ?? [], start);
  for (let remaining = maxCount, found = cursor.seek(start); found && remaining > 0 && compareIds(cursor, last) <= 0;) {
    const first = StreamId.from(cursor);
    const pendingId = pendingIds.seek(first);
    if (!pendingId || compareIds(pendingId, first) > 0) {
      const rank = entries.countBelow(first);
      const count = Math.min(remaining, entries.countThrough(getMinId(last, pendingId?.previous() ?? last)) - rank);
      const lastInRun = entries.getIdAtRank(rank + count - 1);
      runs.push([first, lastInRun]);
      remaining -= count;
      cursor.seek(lastInRun);
    }
    found = cursor.advance();
  }
  return runs;
}

/** The highest ID up to which no entry of `stream` is referenced. */
export function getUnreferencedThroughId(stream: Stream): StreamId {
  const pendingId = findNextPendingId(stream, stream.entries.getFirst()?.id ?? StreamId.MAX);
  return getMinId(getMinDeliveredId(stream), pendingId?.previous() ?? StreamId.MAX);
}

export function getMinDeliveredId({ groups }: Stream): StreamId {
  let last = StreamId.MAX;
  for (const { lastDeliveredId } of groups?.values() ?? []) last = getMinId(last, lastDeliveredId);
  return last;
}

/** The lowest ID of at least `minId` that is pending in any group. */
function findNextPendingId({ groups }: Stream, minId: StreamId): StreamId | undefined {
  let lowest: StreamId | undefined;
  for (const { pending } of groups?.values() ?? []) {
    if (pending.seek(minId)) lowest = getMinId(pending.id, lowest ?? StreamId.MAX);
  }
  return lowest;
}

function getMinId(a: StreamId, b: StreamId): StreamId {
  return compareIds(a, b) <= 0 ? a : b;
}
