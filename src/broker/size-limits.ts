// Enforces MAXLEN and MAXBYTES at every add, by a client or by the broker.
import type { EntryIndex } from '../index/entry-index.ts';
import type { StreamId } from '../index/stream-id.ts';
import { computeStoredBytes, type Fields, type Store } from '../types/store.ts';
import type { Retention } from '../types/stream/rules.ts';
import type { Stream } from '../types/stream/stream.ts';

const ROWS_PER_DROP = 4000;

export interface Rejection {
  /** True if the destination is full. False if the entry is oversized or unreadable. */
  readonly isFull: boolean;
  readonly reason: string;
}

/** Returns a `Rejection` if adding `entries` would violate the limits. `stream` is undefined for a new stream. */
export function checkSizeLimits(
  { maxLength, maxBytes, rejectsWhenFull }: Retention,
  stream: Stream | undefined,
  ids: readonly StreamId[],
  entries: readonly Fields[],
): Rejection | undefined {
  const sizes = maxBytes === null ? [] : entries.map((fields, index) => computeStoredBytes(ids[index], fields));
  // Under WHENFULL DROP, the entries of a batch can evict each other, so only the largest must fit.
  const bytes = sizes.reduce((total, size) => (rejectsWhenFull ? total + size : Math.max(total, size)), 0);
  const length = rejectsWhenFull ? entries.length : 1;
  const findExceededLimit = (existing: Pick<EntryIndex, 'length' | 'bytes'> | undefined): string | undefined => {
    if (length + (existing?.length ?? 0) > (maxLength ?? Infinity)) return `MAXLEN ${maxLength}`;
    return bytes + (existing?.bytes ?? 0) > (maxBytes ?? Infinity) ? `MAXBYTES ${maxBytes}` : undefined;
  };
  const batchLimit = findExceededLimit(undefined);
  if (batchLimit) return { isFull: false, reason: `Elements are too large to be stored: the stream has ${batchLimit}` };
  const streamLimit = rejectsWhenFull ? findExceededLimit(stream?.entries) : undefined;
  return streamLimit
    ? { isFull: true, reason: `The stream is full: it has ${streamLimit}, and WHENFULL REFUSE` }
    : undefined;
}

/** Returns true if adding an entry of `addedBytes` would make MAXLEN or MAXBYTES drop older entries. */
export function isAtLimit({ retention, entries }: Stream, addedBytes: number): boolean {
  if (!retention || retention.rejectsWhenFull) return false;
  const { maxLength, maxBytes } = retention;
  return entries.length >= (maxLength ?? Infinity) || entries.bytes + addedBytes > (maxBytes ?? Infinity);
}

/** Drops up to `max(minCount, getMaxDropCount(stream))` excess entries. Returns true if excess entries may remain. */
export function dropExcessEntries(store: Store, stream: Stream, minCount = 0): boolean {
  const { retention, entries } = stream;
  if (!retention || retention.rejectsWhenFull) return false;
  const excessLength = entries.length - (retention.maxLength ?? Infinity);
  const excessBytes = entries.bytes - (retention.maxBytes ?? Infinity);
  if (excessLength <= 0 && excessBytes <= 0) return false;
  const maxCount = Math.max(minCount, getMaxDropCount(stream));
  const count = Math.max(excessLength, countEntriesForBytes(entries, excessBytes, maxCount));
  dropEntries(store, stream, 0, Math.min(count, maxCount));
  return count >= maxCount;
}

export function dropEntries(store: Store, stream: Stream, firstRank: number, count: number): void {
  const id = stream.entries.getIdAtRank(firstRank);
  store.commit({ kind: 'drop', stream, id, lastId: stream.entries.getIdAtRank(firstRank + count - 1) });
}

/**
 * Returns the maximum entry count of a `drop` effect, which is finite if the groups have more than `ROWS_PER_DROP`
 * pending rows, because the effect scans the rows of the dropped entries.
 */
export function getMaxDropCount({ groups }: Stream): number {
  let rows = 0;
  for (const { pending } of groups?.values() ?? []) rows += pending.size;
  return groups && rows > ROWS_PER_DROP ? Math.ceil(ROWS_PER_DROP / groups.size) : Infinity;
}

/** Counts the oldest entries that total at least `bytes`, or stops at the first leaf boundary after `maxCount`. */
function countEntriesForBytes(entries: EntryIndex, bytes: number, maxCount: number): number {
  let count = 0;
  let remainingBytes = bytes;
  let leaf = bytes > 0 ? entries.getFirstLeaf() : undefined;
  for (; leaf && remainingBytes > 0 && count < maxCount; leaf = entries.getNextLeaf(leaf)) {
    if (leaf.bytes <= remainingBytes) {
      count += leaf.count;
      remainingBytes -= leaf.bytes;
    } else {
      for (const reader = leaf.createReader(); remainingBytes > 0 && reader.next(); count++)
        remainingBytes -= reader.length;
    }
  }
  return count;
}
