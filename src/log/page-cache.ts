import { ByteBuffer } from '../base/byte-buffer.ts';
import { PAGE_BYTES } from './frame.ts';
import { PageTable } from './page-table.ts';

const WRITE_ONLY_FRACTION = 1 / 8;
const CACHE_LINE_BYTES = 64;

/** Verified log pages in one fixed arena, with CLOCK (second chance) eviction. */
export class PageCache {
  /** Keeps the loads of `prefetchRange` from being optimized away. */
  prefetchSink = 0;
  private readonly arena: ByteBuffer;
  private readonly table: PageTable;
  /** The length of the cached prefix in each slot. Only the log's last page and corrupt pages are partially cached. */
  private readonly validBytes: Uint16Array;
  private readonly wasRead: Uint8Array;
  /** A direct-mapped table of the low 32 bits of the pages that `shouldAdmit` last rejected. */
  private readonly rejectedPages: Int32Array;
  private readonly unusedSlots: number[] = [];
  private clockHand = 0;
  /**
   * The number of usable slots. Starts at `WRITE_ONLY_FRACTION` of all slots, and grows with read misses. The other
   * slots use no resident memory.
   */
  private slotsInUse: number;

  constructor(capacityBytes: number) {
    const slots = Math.max(1, Math.floor(capacityBytes / PAGE_BYTES));
    this.arena = new ByteBuffer(slots * PAGE_BYTES);
    this.table = new PageTable(slots);
    this.validBytes = new Uint16Array(slots);
    this.wasRead = new Uint8Array(slots);
    this.rejectedPages = new Int32Array(Math.ceil(slots / 4));
    this.slotsInUse = Math.ceil(slots * WRITE_ONLY_FRACTION);
  }

  get slotCount(): number {
    return this.wasRead.length;
  }

  get usedBytes(): number {
    return this.table.size * PAGE_BYTES;
  }

  has(page: number): boolean {
    return this.table.findSlot(page) >= 0;
  }

  /**
   * Records a miss of `page`, and returns whether to cache it. A full cache admits a page only on its second recent
   * miss, because most other pages would be evicted before they are read again.
   */
  shouldAdmit(page: number): boolean {
    if (this.slotsInUse < this.slotCount || this.unusedSlots.length > 0) return true;
    const index = (page & 0x7fff_ffff) % this.rejectedPages.length;
    if (this.rejectedPages[index] === (page | 0)) return true;
    this.rejectedPages[index] = page;
    return false;
  }

  grow(pages: number): void {
    const slots = Math.min(this.wasRead.length, this.slotsInUse + pages);
    for (let slot = this.slotsInUse; slot < slots; slot++) this.unusedSlots.push(slot);
    this.slotsInUse = slots;
  }

  /** Caches the first `validBytes` of `page`, which starts at `start` in `source`. */
  storePage(page: number, source: ByteBuffer, start: number, validBytes: number): void {
    let slot = this.table.findSlot(page);
    if (slot < 0) slot = this.allocateSlot(page);
    const cachedBytes = this.validBytes[slot];
    if (validBytes <= cachedBytes) return;
    this.arena.copyFrom(slot * PAGE_BYTES + cachedBytes, source, start + cachedBytes, start + validBytes);
    this.validBytes[slot] = validBytes;
  }

  /** Copies a range of `page` to `offset` in `target`. Returns false on a miss. */
  copyRange(page: number, start: number, end: number, target: ByteBuffer, offset: number): boolean {
    const slot = this.table.findSlot(page);
    if (slot < 0 || end > this.validBytes[slot]) return false;
    this.wasRead[slot] = 1;
    target.copyFrom(offset, this.arena, slot * PAGE_BYTES + start, slot * PAGE_BYTES + end);
    return true;
  }

  /** Loads a cached range of `page` into the CPU cache. Returns false on a miss. */
  prefetchRange(page: number, start: number, end: number): boolean {
    const pageStart = this.table.findSlot(page) * PAGE_BYTES;
    if (pageStart < 0) return false;
    const { bytes } = this.arena;
    let prefetchSink = bytes[pageStart + end - 1];
    for (let offset = start; offset < end; offset += CACHE_LINE_BYTES) prefetchSink |= bytes[pageStart + offset];
    this.prefetchSink = prefetchSink;
    return true;
  }

  private allocateSlot(page: number): number {
    const slot = this.unusedSlots.pop() ?? this.evictPage();
    this.table.assignSlot(slot, page);
    this.validBytes[slot] = 0;
    return slot;
  }

  private evictPage(): number {
    for (;;) {
      const slot = this.clockHand;
      this.clockHand = (slot + 1) % this.slotsInUse;
      if (this.wasRead[slot] === 0) return slot;
      this.wasRead[slot] = 0;
    }
  }
}
