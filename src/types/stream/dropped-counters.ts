import { compareIds, getMaxId, type StreamId } from '../../index/stream-id.ts';
import { getMinDeliveredId } from './references.ts';
import { incrementCounter } from './rules.ts';
import type { Stream } from './stream.ts';

/** Updates the drop counters for the entries from `first` to `last`. Call before removing those entries. */
export function countDroppedEntries(stream: Stream, first: StreamId, last: StreamId): void {
  const { entries, groups } = stream;
  const endRank = entries.countThrough(last);
  const beforeFirst = first.previous() ?? first;
  const countAfter = (id: StreamId): number => Math.max(0, endRank - entries.countThrough(getMaxId(id, beforeFirst)));
  incrementCounter(stream, 'dropped', countAfter(beforeFirst));
  if (!groups) return;

  const minDeliveredId = getMinDeliveredId(stream);
  const pendingInAny = new Set<number>();
  for (const group of groups.values()) {
    const { pending, lastDeliveredId } = group;
    let missed = countAfter(lastDeliveredId);
    for (let hasRow = pending.seek(first); hasRow; hasRow = pending.advance()) {
      const { id } = pending;
      if (compareIds(id, last) > 0 || compareIds(id, lastDeliveredId) > 0) break;
      if (!entries.find(id)) continue;
      missed++;
      if (compareIds(id, minDeliveredId) <= 0) pendingInAny.add(entries.countThrough(id));
    }
    incrementCounter(group, 'missed', missed);
  }
  incrementCounter(stream, 'dropped-unfinished', countAfter(minDeliveredId) + pendingInAny.size);
}
