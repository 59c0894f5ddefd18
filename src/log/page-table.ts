const NONE = -1;

/** A chained hash table from page number to cache slot. Unlike a `Map`, it never allocates. */
export class PageTable {
  size = 0;
  /**
   * `firstInChain` and `pageInSlot` store each value plus 1, so that their unused parts are zeros and need no resident
   * memory.
   */
  private readonly firstInChain: Int32Array;
  private readonly pageInSlot: Float64Array;
  private readonly nextInChain: Int32Array;
  private readonly chainMask: number;

  constructor(slots: number) {
    this.chainMask = 2 ** Math.ceil(Math.log2(slots)) - 1;
    this.firstInChain = new Int32Array(this.chainMask + 1);
    this.nextInChain = new Int32Array(slots);
    this.pageInSlot = new Float64Array(slots);
  }

  /** Returns -1 if `page` has no slot. */
  findSlot(page: number): number {
    let slot = this.firstInChain[page & this.chainMask] - 1;
    while (slot !== NONE && this.pageInSlot[slot] !== page + 1) slot = this.nextInChain[slot];
    return slot;
  }

  /** Replaces the page in `slot`. `page` must not be in the table. */
  assignSlot(slot: number, page: number): void {
    if (this.pageInSlot[slot] === 0) this.size++;
    else this.unlinkSlot(slot);
    this.pageInSlot[slot] = page + 1;
    this.nextInChain[slot] = this.firstInChain[page & this.chainMask] - 1;
    this.firstInChain[page & this.chainMask] = slot + 1;
  }

  private unlinkSlot(slot: number): void {
    const { firstInChain, nextInChain } = this;
    const chain = (this.pageInSlot[slot] - 1) & this.chainMask;
    let previous = firstInChain[chain] - 1;
    if (previous === slot) {
      firstInChain[chain] = nextInChain[slot] + 1;
      return;
    }
    while (nextInChain[previous] !== slot) previous = nextInChain[previous];
    nextInChain[previous] = nextInChain[slot];
  }
}
