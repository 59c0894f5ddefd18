import type { Leaf } from './radix-tree.ts';
import { compareWords, type IdWords, StreamId } from './stream-id.ts';

export const ID_WORDS = 4;
export const LEAF_ROWS = 128;
const MIN_ROW_CAPACITY = 4;

/**
 * Rows of `width` 32-bit words, sorted by the ID in the first four words. The rows occupy `words` from `start` to
 * `end`, so removing the first row or appending a row moves no other row. A `row` parameter is the index of the row's
 * first word.
 */
export class RowLeaf implements Leaf {
  readonly key: StreamId;
  readonly epoch: number;
  readonly width: number;
  words: Int32Array;
  start = 0;
  end: number;
  earliestMs: number;

  constructor(key: StreamId, epoch: number, width: number, words: Int32Array, earliestMs: number) {
    this.key = key;
    this.epoch = epoch;
    this.width = width;
    this.words = words;
    this.end = words.length;
    this.earliestMs = earliestMs;
  }

  get count(): number {
    return (this.end - this.start) / this.width;
  }

  get bytes(): number {
    return 0;
  }

  get packedBytes(): number {
    return 0;
  }

  /** Copies the rows from `start` into a new leaf. */
  copy(key: StreamId, epoch: number, start = this.start): RowLeaf {
    return new RowLeaf(key, epoch, this.width, this.words.slice(start, this.end), this.earliestMs);
  }

  getId(row: number): StreamId {
    const { words } = this;
    return new StreamId(words[row], words[row + 1], words[row + 2], words[row + 3]);
  }

  setId(row: number, id: IdWords): void {
    const { words } = this;
    words[row] = id.msHigh;
    words[row + 1] = id.msLow;
    words[row + 2] = id.seqHigh;
    words[row + 3] = id.seqLow;
  }

  compareRowId(row: number, id: IdWords): number {
    const { words } = this;
    return compareWords(words[row], words[row + 1], words[row + 2], words[row + 3], id);
  }

  /** The first row with an ID of at least `id`, or `end`. */
  search(id: IdWords): number {
    const { start, end, width } = this;
    if (start === end || this.compareRowId(start, id) >= 0) return start;
    if (this.compareRowId(end - width, id) < 0) return end;
    let low = 1;
    let high = this.count - 1;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.compareRowId(start + middle * width, id) < 0) low = middle + 1;
      else high = middle;
    }
    return start + low * width;
  }

  /** Inserts a row for `id` before row `next`, and returns its index. The caller must set the words after the ID. */
  insert(next: number, id: IdWords): number {
    const { width } = this;
    const wordsBefore = next - this.start;
    if (this.end === this.words.length)
      this.repackRows(Math.min(LEAF_ROWS, Math.max(MIN_ROW_CAPACITY, 4 * this.count)));
    const { words } = this;
    const row = this.start + wordsBefore;
    if (row < this.end) words.copyWithin(row + width, row, this.end);
    this.end += width;
    this.setId(row, id);
    return row;
  }

  remove(row: number): void {
    if (row === this.start) {
      this.start += this.width;
    } else {
      this.words.copyWithin(row, row + this.width, this.end);
      this.end -= this.width;
    }
    if (this.start === this.end) this.start = this.end = 0;
  }

  /** Frees unused capacity, so that a few remaining rows do not retain a full-size array. */
  shrinkIfSparse(): void {
    if (this.words.length > 8 * (this.end - this.start)) this.repackRows(this.count, true);
  }

  private repackRows(rows: number, canShrink = false): void {
    const used = this.end - this.start;
    if (canShrink || rows * this.width > this.words.length) {
      const words = new Int32Array(rows * this.width);
      for (let i = 0; i < used; i++) words[i] = this.words[this.start + i];
      this.words = words;
    } else {
      this.words.copyWithin(0, this.start, this.end);
    }
    this.start = 0;
    this.end = used;
  }
}
