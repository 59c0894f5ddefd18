import type { EntryIndex } from '../../index/entry-index.ts';
import type { EntryLeaf } from '../../index/entry-leaf.ts';
import { compareIds, type StreamId } from '../../index/stream-id.ts';
import type { CorruptPages } from '../../log/corrupt-pages.ts';

export interface CorruptEntry {
  readonly id: StreamId;
  readonly location: string;
}

export function findCorruptInLeaf(corruption: CorruptPages, leaf: EntryLeaf): CorruptEntry[] {
  leaf.computeExtent();
  if (!corruption.findInRange(leaf.startPosition, leaf.endPosition)) return [];
  return leaf.decodeEntries().flatMap(({ id, position, length }) => {
    const page = corruption.findInRange(position, position + length);
    return page ? [{ id, location: page.location }] : [];
  });
}

/** Yields the known corrupt entries from `first` to `last`, in ID order. */
export function* findCorruptInRange(
  corruption: CorruptPages,
  entries: EntryIndex,
  first: StreamId,
  last: StreamId,
): Generator<CorruptEntry> {
  let leaf = entries.findLeaf(first) ?? entries.getFirstLeaf();
  for (; leaf && compareIds(leaf.key, last) <= 0; leaf = entries.getNextLeaf(leaf)) {
    for (const entry of findCorruptInLeaf(corruption, leaf))
      if (compareIds(entry.id, first) >= 0 && compareIds(entry.id, last) <= 0) yield entry;
  }
}
