import { addInt64, type Int64 } from '../../base/int64.ts';
import { EntryCursor } from '../../index/entry-index.ts';
import { NO_CONSUMER, PendingList } from '../../index/pending-list.ts';
import { ID_WORDS } from '../../index/row-leaf.ts';
import { RowTable } from '../../index/row-table.ts';
import { compareIds, StreamId } from '../../index/stream-id.ts';
import { GROUP_BYTES, POLICY_BYTES, type Sign, type UsageStats } from '../../keyspace/usage-stats.ts';
import { NameIdMap } from './name-id-map.ts';
import { RetryTimers } from './retry-timers.ts';
import type { Counters, Policy } from './rules.ts';
import type { Stream } from './stream.ts';

export class Consumer {
  readonly group: Group;
  readonly number: number;
  readonly name: string;
  /** The IDs in the group's pending list that this consumer owns. */
  readonly pendingIds = new RowTable(ID_WORDS);
  /** The time of the last read or claim. Not persisted for a read or claim that returned no entries. */
  seenAtMs: number;
  /** The time of the last read or claim that made an entry pending, or -1. */
  activeAtMs = -1;
  /** The time of the last acknowledgement, or of the end of a blocked read. Not persisted. */
  lastContactMs = 0;
  blockedReads = 0;

  constructor(group: Group, number: number, name: string, seenAtMs: number) {
    this.group = group;
    this.number = number;
    this.name = name;
    this.seenAtMs = seenAtMs;
  }
}

/** Invariant: each ID in `pending` is in the `pendingIds` of its owner only. A released entry has no owner. */
export class Group {
  readonly stream: Stream;
  readonly number: number;
  readonly name: string;
  readonly consumers = new NameIdMap<Consumer>();
  readonly pending = new PendingList();
  lastDeliveredId: StreamId;
  /** `entries-read` as of the last delivery, or as set by a client. */
  recordedEntriesRead: Int64 | undefined;
  policy: Policy | undefined = undefined;
  counters: Counters | undefined = undefined;
  private cachedTimers: RetryTimers | undefined = undefined;

  constructor(stream: Stream, number: number, name: string, lastDeliveredId: StreamId, entriesRead?: Int64) {
    this.stream = stream;
    this.number = number;
    this.name = name;
    this.lastDeliveredId = lastDeliveredId;
    this.recordedEntriesRead = entriesRead;
  }

  get undeliveredCount(): number {
    const { entries } = this.stream;
    return entries.length - entries.countThrough(this.lastDeliveredId);
  }

  /** The number of entries available to `>`: undelivered entries, and retries that are due at `nowMs`. */
  getLag(nowMs: number): number {
    return this.undeliveredCount + (this.policy ? this.timers.countDue('retry', nowMs) : 0);
  }

  /** The number of new deliveries that MAXPENDING allows. Entries due for dead-lettering occupy no slot. */
  countFreeSlots(nowMs: number): number {
    const { policy } = this;
    if (!policy?.maxPending) return Number.POSITIVE_INFINITY;
    const deadLetterCount = policy.maxDeliveries === null ? 0 : this.timers.countDue('dead letter', nowMs);
    return Math.max(0, policy.maxPending - this.pending.size + deadLetterCount);
  }

  get entriesRead(): Int64 {
    return this.recordedEntriesRead ?? addInt64(this.stream.entriesAdded, -this.undeliveredCount);
  }

  /** The owner of the entry at the cursor of `pending`, or undefined if that entry is released. */
  get currentOwner(): Consumer | undefined {
    return this.consumers.getByNumber(this.pending.consumerNumber);
  }

  /** The retry timers. `policy` must be set. They are built on first use, so that replay does not maintain them. */
  get timers(): RetryTimers {
    this.cachedTimers ??= new RetryTimers(this.pending, this.policy as Policy);
    return this.cachedTimers;
  }

  setPolicy(policy: Policy | undefined): void {
    this.policy = policy;
    this.cachedTimers = undefined;
  }

  countUsage(usage: UsageStats, sign: Sign): void {
    const { policy } = this;
    usage.countRecord(GROUP_BYTES, this.name, sign);
    this.countPending(usage, sign);
    if (policy) usage.countRecord(POLICY_BYTES, `${policy.deadLetterKey}${policy.backoffMs}`, sign);
    for (const { name } of this.consumers.values()) usage.countConsumer(name, sign);
  }

  countPending(usage: UsageStats, sign: Sign): void {
    usage.countPending(this.pending, this.policy !== undefined, sign);
  }

  /** Delivers the entries after `lastDeliveredId`, up to and including `lastId`, to `consumer`. */
  deliverThrough(lastId: StreamId, consumer: Consumer, atMs: number, noAck: boolean): void {
    consumer.seenAtMs = atMs;
    if (!noAck) {
      consumer.activeAtMs = atMs;
      const cursor = new EntryCursor(this.stream.entries);
      let found = cursor.seek(this.lastDeliveredId.next() as StreamId);
      for (; found && compareIds(cursor, lastId) <= 0; found = cursor.advance())
        this.assign(StreamId.from(cursor), consumer, atMs, 1);
    }
    this.lastDeliveredId = lastId;
    this.recordedEntriesRead = addInt64(this.stream.entriesAdded, -this.undeliveredCount);
  }

  /** Inserts or updates the pending entry `id`. An undefined `consumer` leaves it released. */
  assign(id: StreamId, consumer: Consumer | undefined, deliveredAtMs: number, deliveries: Int64): void {
    if (this.pending.find(id)) {
      this.currentOwner?.pendingIds.delete(id);
      this.cachedTimers?.delete(id);
    } else {
      this.pending.insert(id);
    }
    this.pending.assign(id, consumer?.number ?? NO_CONSUMER, deliveredAtMs, deliveries);
    consumer?.pendingIds.add(id);
    this.cachedTimers?.set(id, deliveredAtMs, deliveries);
  }

  acknowledge(id: StreamId): void {
    if (!this.pending.find(id)) return;
    this.currentOwner?.pendingIds.delete(id);
    this.pending.remove();
    this.cachedTimers?.delete(id);
  }

  /** Acknowledges the pending entries up to `last` that still exist in the stream. */
  removeReferencesThrough(last: StreamId): void {
    const { pending, stream } = this;
    for (let from = stream.entries.getFirst()?.id; from && pending.seek(from) && compareIds(pending.id, last) <= 0;) {
      const { id } = pending;
      if (stream.entries.find(id)) this.acknowledge(id);
      from = id.next();
    }
  }

  removeConsumer(consumer: Consumer): void {
    for (const leaf of consumer.pendingIds.freezeLeaves()) {
      for (let row = leaf.start; row < leaf.end; row += ID_WORDS) {
        const id = leaf.getId(row);
        this.pending.delete(id);
        this.cachedTimers?.delete(id);
      }
    }
    this.consumers.remove(consumer);
  }
}
