// Upper bounds on a key's contents during a transaction: its initial state plus everything added since. Any earlier
// command may have failed, so bounds never decrease.

import { NameMap } from '../../base/name-map.ts';
import type { ContentUsage, Key } from '../../keyspace/key.ts';
import type { Group } from '../../types/stream/group.ts';
import { Stream } from '../../types/stream/stream.ts';

interface GroupTotals {
  rowCount: number;
  hasPolicy: boolean;
}

export class GroupBounds {
  readonly key: KeyBounds;
  readonly group: Group | undefined;
  deliveredRowCount = 0;
  forcedRowCount = 0;
  /** The number of rows that may have been assigned to any consumer. */
  reassignedRowCount = 0;
  chargedLeafCount = 0;
  /** The number of rows whose policy timer exists or has been charged. */
  timerRowCount: number;
  /** Maps a consumer name to the value of `key.version` when that consumer's creation was charged. */
  private consumerVersions: NameMap<number> | undefined = undefined;

  constructor(key: KeyBounds, group: Group | undefined) {
    this.key = key;
    this.group = group;
    this.timerRowCount = group?.policy ? group.pending.size : 0;
  }

  get rowCount(): number {
    const addedCount = this.deliveredRowCount + this.forcedRowCount;
    return (this.group?.pending.size ?? 0) + this.key.inheritedRowCount + addedCount;
  }

  get undeliveredCount(): number {
    const { group, key } = this;
    if (group ? key.isUnchanged : !key.canHaveRewoundGroup) return (group?.undeliveredCount ?? 0) + key.addedEntryCount;
    return key.entryCount;
  }

  get canHavePolicy(): boolean {
    return !this.key.isUnchanged || this.group?.policy !== undefined;
  }

  get canHaveRedriven(): boolean {
    return this.key.inheritedRowCount > 0 || Boolean(this.group?.counters?.redriven);
  }

  /** Marks the creation of consumer `name` as charged. Returns false if the creation was already charged. */
  chargeConsumerCreation(name: string): boolean {
    const { key } = this;
    const existingVersion = this.group?.consumers.getByName(name) ? 0 : undefined;
    if ((this.consumerVersions?.get(name) ?? existingVersion) === key.version) return false;
    this.consumerVersions = (this.consumerVersions ?? new NameMap()).set(name, key.version);
    return true;
  }

  markConsumerRemoved(name: string): void {
    this.consumerVersions = (this.consumerVersions ?? new NameMap()).set(name, -1);
  }
}

export class KeyBounds {
  /** The key as it exists before the transaction, if any. */
  readonly key: Key | undefined;
  readonly stream: Stream | undefined;
  /** Incremented by each command that may have removed the key, or changed its groups or rules. */
  version = 0;
  /** The estimate's `flushCount` at the last lookup of the key. */
  flushCount = 0;
  /** The type that the key has, or whose creation has been charged. */
  chargedType: Key['type'] | undefined;
  /** The largest string value charged so far, as its size in memory and (`chargedEncodedBytes`) in a snapshot. */
  chargedValueBytes = 0;
  chargedEncodedBytes = 0;
  isScheduleCharged = false;
  isCheckpointCharged = false;
  isRenameTarget = false;
  /** If false, every group that the transaction created is at `$`, and can read at most `addedEntryCount` entries. */
  canHaveRewoundGroup = false;

  addedEntryCount = 0;
  addedGroupCount = 0;
  addedRowCount = 0;
  /** The number of pending rows that a rename may have moved to this key. */
  inheritedRowCount = 0;
  chargedRangeDeleteCount = 0;
  chargedSweepCount = 0;
  /** The number of appended entries, the size of their index records, and the memory charged for them. */
  readonly appended = { entryCount: 0, recordBytes: 0, chargedBytes: 0 };

  addedItemCount = 0;
  /** Earlier commands may have removed or reordered the sorted-set members below this rank. */
  affectedRank = 0;
  /** The removal of the sorted-set members below this rank has been charged. */
  chargedRank = 0;
  /** The total name size of added items whose removal has not been charged. */
  unchargedNameBytes = 0;
  private cachedItemUsage: ContentUsage | undefined = undefined;
  private groupTotals: GroupTotals | undefined = undefined;
  private groups: NameMap<GroupBounds> | undefined = undefined;

  constructor(key: Key | undefined) {
    this.key = key;
    this.stream = key instanceof Stream ? key : undefined;
    this.chargedType = key?.type;
  }

  /** True if no earlier command can have changed the key, its groups or its rules. */
  get isUnchanged(): boolean {
    return this.version === 0;
  }

  get entryCount(): number {
    return (this.stream?.entries.length ?? 0) + this.addedEntryCount;
  }

  get groupCount(): number {
    return (this.stream?.groups?.size ?? 0) + this.addedGroupCount;
  }

  get itemCount(): number {
    return this.itemUsage.itemCount + this.addedItemCount;
  }

  /** The key's `contentUsage`, or zero for a stream. It is cached, because `contentUsage` can be O(n). */
  private get itemUsage(): ContentUsage {
    if (!this.cachedItemUsage) {
      const usage = this.stream ? undefined : this.key?.contentUsage;
      this.cachedItemUsage = usage?.itemCount ? usage : { itemCount: 0, textBytes: 0 };
    }
    return this.cachedItemUsage;
  }

  get canRemoveAcked(): boolean {
    return !this.isUnchanged || Boolean(this.stream?.retention?.removesAcked);
  }

  get canHaveMaxAge(): boolean {
    return !this.isUnchanged || Boolean(this.stream?.retention?.maxAgeMs);
  }

  get canHavePolicy(): boolean {
    return !this.isUnchanged || this.sumGroups().hasPolicy;
  }

  countPendingRows(): number {
    return this.sumGroups().rowCount + this.inheritedRowCount + this.addedRowCount;
  }

  findGroup(name: string): GroupBounds | undefined {
    const cached = this.groups?.get(name);
    if (cached) return cached;
    const group = this.stream?.groups?.getByName(name);
    if (!group && this.isUnchanged) return undefined;
    const bounds = new GroupBounds(this, group);
    this.groups = (this.groups ?? new NameMap()).set(name, bounds);
    return bounds;
  }

  markGroupsChanged(): void {
    this.version++;
  }

  markRemoved(): void {
    this.version++;
    this.chargedType = undefined;
    this.chargedValueBytes = this.chargedEncodedBytes = 0;
    this.isScheduleCharged = this.isCheckpointCharged = false;
  }

  /** Updates the bounds for a rename to `target`. The rename may fail, so either name may then hold the contents. */
  markRenamed(target: KeyBounds): void {
    const { entryCount, groupCount, itemCount } = this;
    const rowCount = this.countPendingRows();
    const nameBytes = this.itemUsage.textBytes + this.unchargedNameBytes;
    for (const bounds of [this, target]) {
      bounds.markRemoved();
      bounds.inheritedRowCount += bounds.addedRowCount;
      bounds.addedRowCount = bounds.chargedRangeDeleteCount = bounds.chargedSweepCount = 0;
      bounds.groups = undefined;
    }
    target.isRenameTarget = true;
    target.addedEntryCount = Math.max(target.addedEntryCount, entryCount);
    target.addedGroupCount = Math.max(target.addedGroupCount, groupCount);
    target.addedItemCount = Math.max(target.addedItemCount, itemCount);
    target.inheritedRowCount = Math.max(target.inheritedRowCount, rowCount);
    target.unchargedNameBytes = Math.max(target.unchargedNameBytes, nameBytes);
  }

  /** Returns totals over the stream's groups. They are cached, so that each queued command does not cost O(groups). */
  private sumGroups(): GroupTotals {
    if (this.groupTotals) return this.groupTotals;
    this.groupTotals = { rowCount: 0, hasPolicy: false };
    for (const { pending, policy } of this.stream?.groups?.values() ?? []) {
      this.groupTotals.rowCount += pending.size;
      this.groupTotals.hasPolicy ||= policy !== undefined;
    }
    return this.groupTotals;
  }
}
