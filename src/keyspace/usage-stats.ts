import type { EntryIndex } from '../index/entry-index.ts';
import type { PendingList } from '../index/pending-list.ts';
import type { Key } from './key.ts';

// Memory per object, as measured on V8 plus a margin. Names are counted separately.
/** The memory usage of one item counted in `Key.contentUsage`. */
export const ITEM_BYTES = 240;
export const GROUP_BYTES = 1400;
export const CONSUMER_BYTES = 600;
export const LEAF_BYTES = 480;
export const PENDING_ROW_BYTES = 56;
/** The memory usage of one leaf of a group's pending list plus one leaf of a consumer's `pendingIds`. */
export const PENDING_LEAF_BYTES = 900;
/** The memory usage of a scheduled entry's row in the due-time index. */
export const DUE_ROW_BYTES = 32;
/** The memory usage of a retry timer, counted for each pending entry of a group with a policy. */
export const TIMER_BYTES = 100;
export const POLICY_BYTES = 3000;
export const RETENTION_BYTES = 400;

// Upper bounds on snapshot bytes per object, for typical data.
export const STORED_RECORD_BYTES = 64;
export const STORED_ITEM_BYTES = 32;
const STORED_LEAF_BYTES = 8;
export const STORED_PENDING_ROW_BYTES = 8;

export type Sign = 1 | -1;

/** Adds or subtracts `amount`. `sign * amount` could be -0, which V8 cannot represent as a small integer. */
const addSigned = (sum: number, sign: Sign, amount: number): number => (sign > 0 ? sum + amount : sum - amount);

/** Running totals of a database, for constant-time limit checks. Each method adds if `sign` is 1, and subtracts if -1. */
export class UsageStats {
  entries = 0;
  /** The total length of entry payloads in the log. */
  entryBytes = 0;
  pendingRows = 0;
  /** The total number of keys, groups and consumers. */
  records = 0;
  items = 0;
  consumerBytes = 0;
  private recordBytes = 0;
  /** The total length of names and contents. */
  private textBytes = 0;
  /** `textBytes` in a snapshot, where UTF-8 doubles each byte above 127. */
  private encodedTextBytes = 0;
  private leaves = 0;
  private packedBytes = 0;
  private pendingLeaves = 0;

  private readonly bytesPerEntry: number;

  constructor(isInternal = false) {
    this.bytesPerEntry = isInternal ? DUE_ROW_BYTES : 0;
  }

  static sum(usages: readonly UsageStats[]): UsageStats {
    const total = new UsageStats();
    for (const usage of usages) {
      total.entries += usage.entries;
      total.entryBytes += usage.entryBytes;
      total.pendingRows += usage.pendingRows;
      total.records += usage.records;
      total.items += usage.items;
      total.recordBytes += usage.recordBytes + usage.entries * usage.bytesPerEntry;
      total.textBytes += usage.textBytes;
      total.encodedTextBytes += usage.encodedTextBytes;
      total.consumerBytes += usage.consumerBytes;
      total.leaves += usage.leaves;
      total.packedBytes += usage.packedBytes;
      total.pendingLeaves += usage.pendingLeaves;
    }
    return total;
  }

  get pendingBytes(): number {
    return this.pendingRows * PENDING_ROW_BYTES + this.pendingLeaves * PENDING_LEAF_BYTES;
  }

  get memoryBytes(): number {
    const indexBytes = this.leaves * LEAF_BYTES + this.packedBytes + this.entries * this.bytesPerEntry;
    return this.recordBytes + this.items * ITEM_BYTES + this.textBytes + indexBytes + this.pendingBytes;
  }

  get snapshotBytes(): number {
    const indexBytes = this.leaves * STORED_LEAF_BYTES + this.packedBytes;
    const pendingBytes = this.pendingRows * STORED_PENDING_ROW_BYTES;
    const recordBytes = this.records * STORED_RECORD_BYTES + this.items * STORED_ITEM_BYTES;
    return recordBytes + this.encodedTextBytes + indexBytes + pendingBytes;
  }

  countEntries(entries: EntryIndex, sign: Sign): void {
    this.entries = addSigned(this.entries, sign, entries.length);
    this.entryBytes = addSigned(this.entryBytes, sign, entries.bytes);
    this.leaves = addSigned(this.leaves, sign, entries.leafCount);
    this.packedBytes = addSigned(this.packedBytes, sign, entries.packedBytes);
  }

  countPending(pending: PendingList, hasTimers: boolean, sign: Sign): void {
    if (hasTimers) this.recordBytes = addSigned(this.recordBytes, sign, pending.size * TIMER_BYTES);
    this.pendingRows = addSigned(this.pendingRows, sign, pending.size);
    this.pendingLeaves = addSigned(this.pendingLeaves, sign, pending.leafCount - 1);
  }

  countContents({ contentUsage }: Key, sign: Sign): void {
    if (!contentUsage) return;
    this.items = addSigned(this.items, sign, contentUsage.itemCount);
    this.textBytes = addSigned(this.textBytes, sign, contentUsage.textBytes);
    const encodedBytes = contentUsage.encodedTextBytes ?? 2 * contentUsage.textBytes;
    this.encodedTextBytes = addSigned(this.encodedTextBytes, sign, encodedBytes);
  }

  countKey(key: Key, sign: Sign): void {
    key.countOverhead(this, sign);
    this.countContents(key, sign);
  }

  countConsumer(name: string, sign: Sign): void {
    this.countRecord(CONSUMER_BYTES, name, sign);
    this.consumerBytes = addSigned(this.consumerBytes, sign, CONSUMER_BYTES + name.length);
  }

  countRecord(bytes: number, name: string, sign: Sign): void {
    this.records += sign;
    this.recordBytes = addSigned(this.recordBytes, sign, bytes);
    this.textBytes = addSigned(this.textBytes, sign, name.length);
    this.encodedTextBytes = addSigned(this.encodedTextBytes, sign, 2 * name.length);
  }
}
