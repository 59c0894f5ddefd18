// Rows are stored in ID order, and also have a delivery order. The sort key is the delivery time plus a fraction for
// the delivery sequence, with ties broken by ID, so the sequence advances only when a row is assigned out of ID order.
// Released rows have no time and sort first, by sequence.
import { getHighWord, getLowWord, type Int64, joinWords } from '../base/int64.ts';
import { ID_WORDS, type RowLeaf } from './row-leaf.ts';
import { RowTable } from './row-table.ts';
import { compareIds, StreamId } from './stream-id.ts';

// Row layout: ID, last delivery time and delivery count (each low word first), consumer number. The time's top 16 bits
// contain the delivery sequence. A released row stores its full sequence instead of a time.
const TIME_OFFSET = ID_WORDS;
const DELIVERIES_OFFSET = ID_WORDS + 2;
const CONSUMER_OFFSET = ID_WORDS + 4;
export const PENDING_ROW_WORDS = ID_WORDS + 5;
/** The consumer number of a released row. */
export const NO_CONSUMER = 0;

const TIME_BITS = 48;
const SEQUENCE_SHIFT = TIME_BITS - 32;
/**
 * A sort key is a double with 42 bits for the time and 10 for the delivery sequence. A wraparound of the sequence
 * reorders only rows with equal times.
 */
const SEQUENCES_PER_MS = 1024;

interface DeliveryOrderKey {
  readonly sortKey: number;
  readonly id: StreamId;
}

/** A group's delivered, unacknowledged entries. The getters read the current row. */
export class PendingList extends RowTable {
  deliverySequence = 0;
  private lastSetId = StreamId.MAX;

  constructor() {
    super(PENDING_ROW_WORDS);
  }

  /** The last delivery time of the current row, or 0 if the row is released. */
  get deliveredAtMs(): number {
    return Math.max(0, Math.floor(getSortKey(this.leaf.words, this.row)));
  }

  get deliveries(): Int64 {
    const { words } = this.leaf;
    return joinWords(words[this.row + DELIVERIES_OFFSET + 1], words[this.row + DELIVERIES_OFFSET]);
  }

  get consumerNumber(): number {
    return this.leaf.words[this.row + CONSUMER_OFFSET];
  }

  /** Whether the current row is released, or was delivered at or before `latestMs`. */
  isDeliveredBy(latestMs: number): boolean {
    return getSortKey(this.leaf.words, this.row) <= getMaxSortKey(latestMs);
  }

  /** Updates the current row, which must be that of `id`. */
  assign(id: StreamId, consumerNumber: number, deliveredAtMs: number, deliveries: Int64): void {
    if (compareIds(id, this.lastSetId) < 0) this.deliverySequence++;
    this.lastSetId = id;
    const { words } = this.makeWritable();
    const { row, deliverySequence } = this;
    const time = consumerNumber === NO_CONSUMER ? deliverySequence : deliveredAtMs;
    words[row + TIME_OFFSET] = getLowWord(time);
    words[row + TIME_OFFSET + 1] = getHighWord(time) | ((deliverySequence % SEQUENCES_PER_MS) << SEQUENCE_SHIFT);
    words[row + DELIVERIES_OFFSET] = getLowWord(deliveries);
    words[row + DELIVERIES_OFFSET + 1] = getHighWord(deliveries);
    words[row + CONSUMER_OFFSET] = consumerNumber;
    this.lowerEarliestBound();
  }

  /** Adds `row` from a snapshot, and makes it current. */
  restore(id: StreamId, row: Int32Array): void {
    this.add(id);
    const { words } = this.leaf;
    for (let word = ID_WORDS; word < PENDING_ROW_WORDS; word++) words[this.row + word] = row[word];
    this.lowerEarliestBound();
  }

  /** Advances to the first row, from the current one, that `isDeliveredBy(latestMs)`. Returns false if none exists. */
  skipToDeliveredBy(latestMs: number): boolean {
    const maxSortKey = getMaxSortKey(latestMs);
    do {
      const { leaf } = this;
      for (; this.row < leaf.end; this.row += PENDING_ROW_WORDS) if (this.isDeliveredBy(latestMs)) return true;
      if (leaf.earliestMs <= maxSortKey) this.raiseEarliestBound(leaf);
    } while (this.advanceLeaf(maxSortKey));
    return false;
  }

  /**
   * Returns the first `count` IDs in delivery order that are released or delivered by `latestMs`, and satisfy
   * `isEligible`. If `afterMs` is set, skips rows that are released or delivered by that time.
   */
  selectInDeliveryOrder(
    latestMs: number,
    count: number,
    isEligible: (id: StreamId) => boolean,
    afterMs?: number,
  ): StreamId[] {
    const lastSkipped = afterMs === undefined ? -Infinity : getMaxSortKey(afterMs);
    let candidates: DeliveryOrderKey[] = [];
    let cutoff: DeliveryOrderKey = { sortKey: getMaxSortKey(latestMs), id: StreamId.MAX };
    let pruneAtLength = count;
    const isWithinCutoff = (sortKey: number, id: StreamId): boolean =>
      (sortKey - cutoff.sortKey || compareIds(id, cutoff.id)) <= 0;
    const visited: RowLeaf[] = [];
    this.tree.visitEarliestFirst(isWithinCutoff, (leaf) => {
      visited.push(leaf);
      for (let row = leaf.start; row < leaf.end; row += PENDING_ROW_WORDS) {
        const sortKey = getSortKey(leaf.words, row);
        if (sortKey <= lastSkipped || (sortKey - cutoff.sortKey || leaf.compareRowId(row, cutoff.id)) > 0) continue;
        const id = leaf.getId(row);
        if (!isEligible(id) || candidates.push({ sortKey, id }) < pruneAtLength) continue;
        candidates = candidates.sort(compareDeliveryOrder).slice(0, count);
        cutoff = candidates[count - 1];
        pruneAtLength = 2 * count;
      }
    });
    for (const leaf of visited) this.raiseEarliestBound(leaf);
    return candidates
      .sort(compareDeliveryOrder)
      .slice(0, count)
      .map(({ id }) => id);
  }

  private lowerEarliestBound(): void {
    const sortKey = getSortKey(this.leaf.words, this.row);
    if (sortKey < this.leaf.earliestMs) this.setEarliestMs(sortKey);
  }

  /**
   * Recomputes `leaf.earliestMs`, which acknowledgements and claims leave too low, so that searches can skip `leaf`.
   */
  private raiseEarliestBound(leaf: RowLeaf): void {
    const { words, start, end } = leaf;
    let earliest = Infinity;
    for (let row = start; row < end; row += PENDING_ROW_WORDS) earliest = Math.min(earliest, getSortKey(words, row));
    this.leaf = leaf;
    this.row = end;
    if (earliest > leaf.earliestMs) this.setEarliestMs(earliest);
  }
}

function getSortKey(words: Int32Array, row: number): number {
  const high = words[row + TIME_OFFSET + 1];
  const time = (high & ((1 << SEQUENCE_SHIFT) - 1)) * 2 ** 32 + (words[row + TIME_OFFSET] >>> 0);
  return words[row + CONSUMER_OFFSET] === NO_CONSUMER
    ? time - 2 ** TIME_BITS
    : time + (high >> SEQUENCE_SHIFT) / SEQUENCES_PER_MS;
}

function getMaxSortKey(latestMs: number): number {
  return Math.max(-1, latestMs) + 1 - 1 / SEQUENCES_PER_MS;
}

function compareDeliveryOrder(a: DeliveryOrderKey, b: DeliveryOrderKey): number {
  return a.sortKey - b.sortKey || compareIds(a.id, b.id);
}
