// Maps a stream's entry IDs to their locations in the log.
//
// The newest leaf, the tail, is outside the tree, so that an append touches no branch and a small stream needs no tree.
// No leaf is empty, and the tail has the highest key.
import type { Position } from '../base/position.ts';
import { EntryLeaf, LEAF_ENTRIES } from './entry-leaf.ts';
import { type Entry, ORIGIN, RecordReader } from './entry-record.ts';
import { RadixTree } from './radix-tree.ts';
import { compareIds, StreamId } from './stream-id.ts';

const NO_LEAVES = new RadixTree<EntryLeaf>();
const MIN_ENTRIES_TO_CACHE_LAST = 4;
const NO_RECORDS = new Uint8Array(0);

export class EntryIndex {
  length = 0;
  /** The entries' total size in the log. */
  bytes = 0;
  leafCount = 0;
  /** The memory used by the leaves' records. */
  packedBytes = 0;
  private tree = NO_LEAVES;
  private tail: EntryLeaf | undefined = undefined;
  /** Caches the last entry of the tail leaf. */
  private lastAppended: Entry | undefined = undefined;

  get tailLeaf(): EntryLeaf | undefined {
    return this.tail;
  }

  get nodeCount(): number {
    return this.leafCount + this.tree.branchCount;
  }

  /** Returns a read-only snapshot of the index. */
  freeze(): EntryIndex {
    const view = new EntryIndex();
    if (this.tree !== NO_LEAVES) view.tree = this.tree.freeze();
    view.tail = this.tail?.copy(0);
    view.recomputeTotals();
    return view;
  }

  /** `entry.id` must be above all other IDs. */
  append(entry: Entry, leafEntries = LEAF_ENTRIES): void {
    const tail = this.tail && this.tail.count < leafEntries ? this.tail : this.startLeaf(entry.id);
    const { records } = tail;
    tail.append(tail.count === 0 ? ORIGIN : (this.lastAppended ?? tail.getLastEntry()), entry);
    this.length++;
    this.bytes += entry.length;
    if (tail.records !== records) this.recomputeTotals();
    // A short tail leaf's last entry is not cached: decoding it again costs less than retaining an object per stream.
    this.lastAppended = tail.count > MIN_ENTRIES_TO_CACHE_LAST ? entry : undefined;
  }

  /** Inserts `entry`, whose ID must be new. Rebuilds a leaf, so concurrent iteration must use `freeze`. */
  insert(entry: Entry, leafEntries = LEAF_ENTRIES): void {
    const leaf = this.findLeaf(entry.id) ?? this.getFirstLeaf();
    const entries = [...(leaf?.decodeEntries() ?? []), entry].sort((a, b) => compareIds(a.id, b.id));
    if (!leaf || leaf === this.tail) {
      this.tail = this.lastAppended = undefined;
      for (const current of entries) this.append(current, leafEntries);
    } else {
      this.tree.remove(leaf);
      const upperHalf = entries.length > leafEntries ? entries.splice(entries.length >> 1) : [];
      for (const part of upperHalf.length > 0 ? [entries, upperHalf] : [entries]) {
        const rebuilt = EntryLeaf.createEmpty(part[0].id);
        for (const [index, current] of part.entries()) rebuilt.append(part[index - 1] ?? ORIGIN, current);
        this.tree.put(rebuilt.copy(this.tree.epoch));
      }
    }
    this.recomputeTotals();
  }

  /** Fills this index, which must be empty, with `sortedLeaves` from a snapshot. */
  restore(sortedLeaves: readonly EntryLeaf[]): void {
    this.tail = sortedLeaves.at(-1);
    if (sortedLeaves.length > 1) this.tree = RadixTree.of(sortedLeaves.slice(0, -1));
    this.recomputeTotals();
  }

  /** Removes the entry `id`, which must exist. */
  delete(id: StreamId): void {
    const leaf = this.findLeaf(id) as EntryLeaf;
    this.spliceLeaf(leaf, leaf.countThrough(id) - 1, 1);
  }

  /** Assigns consecutive log positions, starting at `position`, to the entries in [`firstId`, `lastId`]. */
  relocateRange(firstId: StreamId, lastId: StreamId, position: Position): void {
    const previousId = firstId.previous();
    let nextPosition = position;
    let leaf = this.findLeaf(firstId) ?? this.getFirstLeaf();
    for (; leaf && compareIds(leaf.key, lastId) <= 0; leaf = this.getNextLeaf(leaf)) {
      const start = previousId && compareIds(leaf.key, previousId) <= 0 ? leaf.countThrough(previousId) : 0;
      const isTail: boolean = leaf === this.tail;
      const end = this.findLeaf(lastId) === leaf ? leaf.countThrough(lastId) : leaf.count;
      [leaf, nextPosition] = leaf.copyRelocated(isTail ? 0 : this.tree.epoch, start, end, nextPosition);
      if (isTail) [this.tail, this.lastAppended] = [leaf, undefined];
      else this.tree.put(leaf);
    }
    this.recomputeTotals();
  }

  /** Removes every entry with an ID of at most `id`. */
  trimThrough(id: StreamId): void {
    const firstLeaf = this.getFirstLeaf();
    // The first leaf is tried before the tree, because a capped stream removes its first entry at each add.
    const leaf = firstLeaf && compareIds(firstLeaf.search(id), id) >= 0 ? firstLeaf : this.findLeaf(id);
    if (!leaf) return;
    if (leaf === this.tail) this.tree = NO_LEAVES;
    else if (leaf !== firstLeaf) this.tree.removeBelow(leaf.key);
    this.spliceLeaf(leaf, 0, leaf.countThrough(id));
  }

  /** Removes the entries from `firstId` to `lastId`, inclusive. */
  deleteRange(firstId: StreamId, lastId: StreamId): void {
    const rank = this.countBelow(firstId);
    if (rank === 0) this.trimThrough(lastId);
    for (let remaining = this.countThrough(lastId) - rank; remaining > 0;) {
      const leaf = this.findLeaf(this.getIdAtRank(rank)) as EntryLeaf;
      const start = rank - this.countBelowLeaf(leaf);
      const count = Math.min(remaining, leaf.count - start);
      this.spliceLeaf(leaf, start, count);
      remaining -= count;
    }
  }

  find(id: StreamId): Entry | undefined {
    const reader = this.findLeaf(id)?.search(id);
    return reader && compareIds(reader, id) === 0 ? reader.toEntry() : undefined;
  }

  getFirst(): Entry | undefined {
    return this.getFirstLeaf()?.seekReader(1).toEntry();
  }

  getLast(): Entry | undefined {
    return this.lastAppended ?? (this.tail ?? this.tree.getLast())?.getLastEntry();
  }

  /** Counts the entries with an ID of at most `id`. */
  countThrough(id: StreamId): number {
    const leaf = this.findLeaf(id);
    return leaf ? this.countBelowLeaf(leaf) + leaf.countThrough(id) : 0;
  }

  countBelow(id: StreamId): number {
    const previous = id.previous();
    return previous ? this.countThrough(previous) : 0;
  }

  /** Returns the ID of the entry at the zero-based `rank`. */
  getIdAtRank(rank: number): StreamId {
    const inTree = this.tree.totals.count;
    const [leaf, rankInLeaf] = rank < inTree ? this.tree.findByRank(rank) : [this.tail as EntryLeaf, rank - inTree];
    return leaf.getIdAtRank(rankInLeaf);
  }

  /**
   * Yields the leaves in ID order. The index may change meanwhile, but leaves added during iteration may be omitted.
   */
  *iterateLeaves(): Generator<EntryLeaf> {
    const lastKey = (this.tail ?? this.tree.getLast())?.key ?? StreamId.MIN;
    for (let leaf = this.getFirstLeaf(); leaf && compareIds(leaf.key, lastKey) <= 0; leaf = this.getNextLeaf(leaf))
      yield leaf;
  }

  getFirstLeaf(): EntryLeaf | undefined {
    return this.tree.getFirst() ?? this.tail;
  }

  /** Returns the only leaf that can contain `id`. */
  findLeaf(id: StreamId): EntryLeaf | undefined {
    return this.tail && compareIds(this.tail.key, id) <= 0 ? this.tail : this.tree.findFloor(id);
  }

  getNextLeaf(leaf: EntryLeaf): EntryLeaf | undefined {
    const { tail } = this;
    if (leaf === tail) return undefined;
    return this.tree.findAfter(leaf.key) ?? (tail && compareIds(tail.key, leaf.key) > 0 ? tail : undefined);
  }

  countBelowLeaf(leaf: EntryLeaf): number {
    return leaf === this.tail ? this.tree.totals.count : this.tree.countBelow(leaf.key);
  }

  private startLeaf(key: StreamId): EntryLeaf {
    const { tail } = this;
    if (tail && this.tree === NO_LEAVES) this.tree = new RadixTree();
    if (tail) this.tree.put(tail.copy(this.tree.epoch));
    this.tail = EntryLeaf.createEmpty(key, tail?.records);
    this.recomputeTotals();
    return this.tail;
  }

  private recomputeTotals(): void {
    const { tree, tail } = this;
    const { count, bytes, packedBytes } = tree.totals;
    this.length = count + (tail?.count ?? 0);
    this.bytes = bytes + (tail?.bytes ?? 0);
    this.packedBytes = packedBytes + (tail?.packedBytes ?? 0);
    this.leafCount = tree.leafCount + (tail ? 1 : 0);
  }

  private spliceLeaf(leaf: EntryLeaf, start: number, count: number): void {
    const becomesEmpty = count === leaf.count;
    if (leaf === this.tail) {
      if (start + count === leaf.count) this.lastAppended = undefined;
      if (becomesEmpty) this.tail = undefined;
      else leaf.removeEntries(start, count);
    } else if (becomesEmpty) {
      this.tree.remove(leaf);
    } else {
      const writable = leaf.epoch === this.tree.epoch ? leaf : leaf.copy(this.tree.epoch);
      if (writable !== leaf) this.tree.put(writable);
      const { bytes, packedBytes } = writable;
      writable.removeEntries(start, count);
      this.tree.adjustTotals(leaf.key, -count, writable.bytes - bytes, writable.packedBytes - packedBytes);
    }
    this.recomputeTotals();
  }
}

/** Iterates over an index in ascending order. Any change to the index invalidates the cursor. */
export class EntryCursor extends RecordReader {
  private readonly index: EntryIndex;
  private leaf: EntryLeaf | undefined = undefined;

  constructor(index: EntryIndex) {
    super(NO_RECORDS, 0);
    this.index = index;
  }

  /** Moves to the first entry with an ID of at least `id`, if there is one. */
  seek(id: StreamId): boolean {
    const leaf = this.index.findLeaf(id) ?? this.index.getFirstLeaf();
    this.leaf = leaf;
    if (!leaf) return false;
    this.restart(leaf.records, leaf.size, leaf.search(id));
    return compareIds(this, id) >= 0 || this.advance();
  }

  /** Skips up to `maxCount` contiguous entries of the current leaf, with IDs up to `lastId`. Returns their count. */
  skipRun(maxCount: number, lastId: StreamId): number {
    if (maxCount === 0 || !this.isNextContiguous) return 0;
    const { count } = this;
    const leaf = this.leaf as EntryLeaf;
    const inRange = lastId === StreamId.MAX ? leaf.count : leaf.countThrough(lastId);
    this.readUntil(Math.min(count + maxCount, inRange), StreamId.MAX, true);
    return this.count - count;
  }

  advance(): boolean {
    if (this.next()) return true;
    const leaf = this.leaf && this.index.getNextLeaf(this.leaf);
    this.leaf = leaf;
    if (leaf) this.restart(leaf.records, leaf.size);
    return this.next();
  }
}
