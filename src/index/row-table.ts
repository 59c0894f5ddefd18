import { RadixTree } from './radix-tree.ts';
import { LEAF_ROWS, RowLeaf } from './row-leaf.ts';
import { type IdWords, StreamId } from './stream-id.ts';

const NO_WORDS = new Int32Array(0);

/**
 * Fixed-width rows sorted by ID, with no object per row. `seek`, `find`, `advance` and `insert` set the current row. A
 * leaf with the key 0-0 always exists, so every ID has a leaf. No other leaf is empty.
 */
export class RowTable {
  size = 0;
  /** The leaf that contains the current row, `row`. */
  leaf: RowLeaf;
  row = 0;
  protected tree = new RadixTree<RowLeaf>();
  private lastLeaf: RowLeaf;

  constructor(width: number) {
    this.leaf = this.lastLeaf = new RowLeaf(StreamId.MIN, 0, width, NO_WORDS, Infinity);
    this.tree.put(this.leaf);
  }

  get id(): StreamId {
    return this.leaf.getId(this.row);
  }

  get leafCount(): number {
    return this.tree.leafCount;
  }

  /** Returns a read-only snapshot of the leaves. */
  freezeLeaves(): Iterable<RowLeaf> {
    return this.tree.freeze().iterateLeaves();
  }

  /** Moves to the first row with an ID of at least `id`, if there is one. */
  seek(id: StreamId): boolean {
    this.locateRow(id);
    return this.row < this.leaf.end || this.advanceLeaf();
  }

  find(id: StreamId): boolean {
    const { leaf, row } = this;
    // The current row often matches: an effect repeats its command's lookup, and removals are often sequential.
    if (row >= leaf.start && row < leaf.end && leaf.compareRowId(row, id) === 0) return true;
    this.locateRow(id);
    return this.row < this.leaf.end && this.leaf.compareRowId(this.row, id) === 0;
  }

  advance(): boolean {
    this.row += this.leaf.width;
    return this.row < this.leaf.end || this.advanceLeaf();
  }

  /** Moves to the first row of the next leaf with an `earliestMs` of at most `latestMs`. */
  advanceLeaf(latestMs?: number): boolean {
    const next = this.tree.findAfter(this.leaf.key, latestMs);
    if (!next) return false;
    this.leaf = next;
    this.row = next.start;
    return true;
  }

  getLastId(): StreamId | undefined {
    const { lastLeaf } = this;
    return this.size > 0 ? lastLeaf.getId(lastLeaf.end - lastLeaf.width) : undefined;
  }

  /** Inserts a row for `id`. Must directly follow a failed `find(id)`. */
  insert(id: StreamId): void {
    this.makeWritable();
    if (this.leaf.count === LEAF_ROWS) this.splitLeaf(id);
    this.row = this.leaf.insert(this.row, id);
    this.size++;
  }

  /** Inserts a row for `id`, which must not be in the table, and makes that row current. */
  add(id: StreamId): void {
    this.locateRow(id);
    this.insert(id);
  }

  delete(id: StreamId): void {
    if (this.find(id)) this.remove();
  }

  /** Removes the current row. The cursor is invalid until the next lookup. */
  remove(): void {
    const leaf = this.makeWritable();
    leaf.remove(this.row);
    this.row = Math.max(this.row, leaf.start);
    this.size--;
    if (leaf.end === 0 && leaf.key !== StreamId.MIN) {
      this.tree.remove(leaf);
      this.leaf = this.lastLeaf = this.tree.getLast() as RowLeaf;
    } else if (leaf !== this.lastLeaf && leaf.end > 0) {
      leaf.shrinkIfSparse();
    }
  }

  /** Returns the current leaf, after copying it if a snapshot shares it. */
  makeWritable(): RowLeaf {
    const { leaf, tree } = this;
    if (leaf.epoch === tree.epoch) return leaf;
    this.leaf = leaf.copy(leaf.key, tree.epoch);
    this.row -= leaf.start;
    if (leaf === this.lastLeaf) this.lastLeaf = this.leaf;
    tree.put(this.leaf);
    return this.leaf;
  }

  setEarliestMs(earliestMs: number): void {
    this.makeWritable().earliestMs = earliestMs;
    this.tree.put(this.leaf);
  }

  /** Lookups have high locality, so the current and last leaves are tried before the tree. */
  private locateRow(id: StreamId): void {
    let { leaf } = this;
    if (leaf === this.lastLeaf && leaf.end > 0 && leaf.compareRowId(leaf.end - leaf.width, id) < 0) {
      this.row = leaf.end;
      return;
    }
    const isInLeaf =
      this.isStartAtOrBelow(leaf, id) && (leaf === this.lastLeaf || leaf.compareRowId(leaf.end - leaf.width, id) >= 0);
    if (!isInLeaf) {
      leaf = this.isStartAtOrBelow(this.lastLeaf, id) ? this.lastLeaf : (this.tree.findFloor(id) as RowLeaf);
      this.leaf = leaf;
    }
    this.row = leaf.search(id);
  }

  private isStartAtOrBelow(leaf: RowLeaf, id: IdWords): boolean {
    return leaf.end > 0 && leaf.compareRowId(leaf.start, id) <= 0;
  }

  /** Splits the full current leaf in half before `id` is inserted, or starts a new leaf if `id` is the highest ID. */
  private splitLeaf(id: StreamId): void {
    const { leaf, tree } = this;
    const isAppend = this.row === leaf.end && leaf === this.lastLeaf;
    const splitRow = isAppend ? leaf.end : leaf.start + (LEAF_ROWS / 2) * leaf.width;
    const upper = leaf.copy(isAppend ? id : leaf.getId(splitRow), tree.epoch, splitRow);
    if (isAppend) {
      upper.earliestMs = Infinity;
      upper.words = new Int32Array(LEAF_ROWS * leaf.width);
    }
    leaf.end = splitRow;
    tree.put(upper);
    if (leaf === this.lastLeaf) this.lastLeaf = upper;
    if (isAppend || this.row > splitRow) {
      this.leaf = upper;
      this.row -= splitRow;
    }
  }
}
