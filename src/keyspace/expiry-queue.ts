import type { Int64 } from '../base/int64.ts';
import type { Key } from './key.ts';

const SAMPLED_KEYS = 256;

/** A binary min-heap of the keys with a TTL, ordered by `expiresAtMs`. Each key stores its index in `expirySlot`. */
export class ExpiryQueue {
  private readonly heap: Key[] = [];

  get size(): number {
    return this.heap.length;
  }

  /** Returns the mean TTL of up to `SAMPLED_KEYS` keys at evenly spaced heap indexes. */
  estimateMeanTtlMs(nowMs: number): number {
    const stride = Math.ceil(this.size / SAMPLED_KEYS);
    let sum = 0;
    for (let slot = stride >> 1; slot < this.size; slot += stride)
      sum += Math.max(0, Number(this.heap[slot].expiresAtMs) - nowMs);
    return this.size === 0 ? 0 : sum / Math.ceil((this.size - (stride >> 1)) / stride);
  }

  get earliest(): Key | undefined {
    return this.heap[0];
  }

  /** Ignores a `key` without a TTL. `key.expiresAtMs` must not change until `remove`. */
  add(key: Key): void {
    if (key.expiresAtMs !== undefined) this.siftKey(key, this.heap.push(key) - 1);
  }

  remove(key: Key): void {
    if (key.expirySlot < 0) return;
    const last = this.heap.pop() as Key;
    if (last !== key) this.siftKey(last, key.expirySlot);
    key.expirySlot = -1;
  }

  /** Inserts `key` by sifting up or down from `freeSlot`. */
  private siftKey(key: Key, freeSlot: number): void {
    const { heap } = this;
    let slot = freeSlot;
    while (slot > 0 && isEarlier(key, heap[(slot - 1) >> 1])) slot = this.moveSlot(slot, (slot - 1) >> 1);
    for (let child = 2 * slot + 1; child < heap.length; child = 2 * slot + 1) {
      if (child + 1 < heap.length && isEarlier(heap[child + 1], heap[child])) child++;
      if (!isEarlier(heap[child], key)) break;
      slot = this.moveSlot(slot, child);
    }
    heap[slot] = key;
    key.expirySlot = slot;
  }

  private moveSlot(freeSlot: number, from: number): number {
    this.heap[freeSlot] = this.heap[from];
    this.heap[freeSlot].expirySlot = freeSlot;
    return from;
  }
}

function isEarlier(a: Key, b: Key): boolean {
  return (a.expiresAtMs as Int64) < (b.expiresAtMs as Int64);
}
