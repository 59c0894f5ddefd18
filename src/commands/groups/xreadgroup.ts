import { ClientError } from '../../base/errors.ts';
import { incrementSaturating } from '../../base/int64.ts';
import { collectDueEntries, isExhausted, isInBackoff, releaseExhaustedRow } from '../../broker/row-policy.ts';
import { ENTRIES_PER_STEP } from '../../broker/task.ts';
import { createSelfLimitingModel } from '../../execution/admission/cost-model.ts';
import type { Command } from '../../execution/command.ts';
import { defineCommand } from '../../execution/command.ts';
import type { BlockingRead, CommandContext } from '../../execution/context.ts';
import { parseIdArgument } from '../../execution/id-arguments.ts';
import { requireGroup, touchConsumer } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import { EntryCursor } from '../../index/entry-index.ts';
import type { Entry } from '../../index/entry-record.ts';
import { Selection } from '../../index/selection.ts';
import type { StreamId } from '../../index/stream-id.ts';
import type { Consumer, Group } from '../../types/stream/group.ts';
import { findPendingEntry } from '../../types/stream/internal-keys.ts';
import type { Stream } from '../../types/stream/stream.ts';
import { canReadFail, requireEntryReachable, requireRowIntact } from '../streams/corruption-checks.ts';
import { findReadKeys, ReadOptions } from '../streams/read-options.ts';
import {
  type ClaimedEntry,
  countSelectedEntries,
  readOrBlock,
  replyWithResults,
  requireNextIntact,
  type SelectedEntries,
  type StreamResult,
  selectEntriesAfter,
} from '../streams/read-results.ts';
import { admitGroupRead, estimateXreadgroup } from './read-costs.ts';

const IN_XREADGROUP = ' in XREADGROUP with GROUP option';
const NONE: readonly never[] = [];
const NO_CONSUMERS: ReadonlySet<Consumer> = new Set();

class GroupRead implements BlockingRead {
  readonly keys: readonly string[];
  readonly groupName: string;
  readonly claimIdleMs: number | undefined;
  private readonly context: CommandContext;
  private readonly options: ReadOptions;
  /** For each key, the exclusive start ID of a history read, or undefined for `>`. */
  private readonly historyStarts: Array<StreamId | undefined>;
  /** The number of pending rows that the current `tryRead` call may still create, and may still release. */
  private remainingNewRows = 0;
  private remainingReleases = 0;
  /** The groups that the last `tryRead` call found. */
  private groups: readonly Group[] = NONE;
  private blockedConsumers: ReadonlySet<Consumer> = NO_CONSUMERS;

  constructor(request: Request, context: CommandContext, options: ReadOptions) {
    this.keys = options.keys;
    this.groupName = options.groupName as string;
    this.claimIdleMs = options.claimIdleMs;
    this.context = context;
    this.options = options;
    this.historyStarts = this.keys.map((key, index) => {
      requireGroup(context, key, this.groupName, IN_XREADGROUP);
      return parseHistoryStart(request, options.firstIdIndex + index);
    });
  }

  tryRead(): boolean {
    const { context, keys, options } = this;
    const groups = keys.map((key) => requireGroup(context, key, this.groupName, IN_XREADGROUP));
    this.groups = groups;
    // The hooks free the MAXPENDING slots of entries that were removed earlier in the same transaction.
    if (groups.some(hasMaxPending)) context.broker.runPostCommandHooks();
    const { redeliveryCount, deliveryCount } = admitGroupRead(context, options, groups, this.historyStarts);
    this.remainingNewRows = options.noAck ? Infinity : deliveryCount;
    this.remainingReleases = redeliveryCount;
    if (canReadFail(context)) this.rejectUnreadableEntries(groups, redeliveryCount);
    // These budgets are shared by all keys, but each key may return at least one entry.
    let remainingRedeliveries = redeliveryCount;
    let remainingDeliveries = options.count ? options.count * keys.length : context.limits.defaultDeliveries;
    const results: StreamResult[] = [];
    groups.forEach((group, index) => {
      const consumer = touchConsumer(context, group, options.consumerName);
      const after = this.historyStarts[index];
      const count = this.clampCount(remainingRedeliveries);
      if (after) {
        const history = this.redeliverEntries(consumer, this.selectHistoryIds(consumer, after, count));
        remainingRedeliveries -= history.length;
        results.push([keys[index], history]);
        return;
      }
      const claimableIds = this.findClaimableIds(group, count);
      if (claimableIds.length > 0 || this.claimIdleMs !== undefined) {
        const selected = this.claimAndDeliverEntries(consumer, claimableIds, count, Math.max(1, remainingDeliveries));
        remainingRedeliveries -= countSelectedEntries(selected);
        remainingDeliveries -= countSelectedEntries(selected);
        if (selected.length > 0) results.push([keys[index], selected]);
      } else {
        const selection = this.deliverNewEntries(consumer, this.clampCount(remainingDeliveries));
        remainingDeliveries -= selection?.count ?? 0;
        if (selection) results.push([keys[index], selection]);
      }
    });
    // Look up the blocked consumers again, because RENAME may have replaced the stream at one of `keys`.
    if (this.blockedConsumers.size > 0 && results.length === 0) this.setBlockedGroups(groups);
    return replyWithResults(context.reply, results);
  }

  isReady(key: string): boolean {
    const group = requireGroup(this.context, key, this.groupName, IN_XREADGROUP);
    const consumer = group.consumers.getByName(this.options.consumerName);
    if (!consumer || !this.blockedConsumers.has(consumer)) return true;
    this.remainingReleases = ENTRIES_PER_STEP;
    const hasNewEntry = findEntryAfter(group.stream, group.lastDeliveredId) !== undefined;
    return (
      (hasNewEntry && group.countFreeSlots(this.context.store.nowMs) > 0) || this.findClaimableIds(group, 1).length > 0
    );
  }

  getMaxIdleMs(key: string): number | undefined {
    const group = requireGroup(this.context, key, this.groupName, IN_XREADGROUP);
    const [id] = this.findLongestIdleIds(group, Infinity, 1, () => true);
    if (!id || !group.pending.find(id)) return undefined;
    return this.context.store.nowMs - group.pending.deliveredAtMs;
  }

  onWaiting(isWaiting: boolean): void {
    this.setBlockedGroups(isWaiting ? this.groups : NONE);
  }

  private setBlockedGroups(groups: readonly Group[]): void {
    const { context, options } = this;
    for (const consumer of this.blockedConsumers) {
      consumer.blockedReads--;
      if (consumer.group.policy) consumer.lastContactMs = context.clock.nowMs();
    }
    this.blockedConsumers = new Set(
      groups.map(({ consumers }) => consumers.getByName(options.consumerName) as Consumer),
    );
    for (const consumer of this.blockedConsumers) consumer.blockedReads++;
  }

  private clampCount(budget: number): number {
    return Math.max(1, Math.min(budget, this.options.count ?? budget));
  }

  private rejectUnreadableEntries(groups: readonly Group[], redeliveryCount: number): void {
    const { context, options } = this;
    let remainingRedeliveries = redeliveryCount;
    groups.forEach((group, index) => {
      const { stream, consumers, lastDeliveredId } = group;
      const after = this.historyStarts[index];
      const consumer = consumers.getByName(options.consumerName);
      const count = this.clampCount(remainingRedeliveries);
      const history = after && (consumer ? this.selectHistoryIds(consumer, after, count) : NONE);
      const ids = history ?? this.findClaimableIds(group, count);
      if (!after && ids.length === 0) requireNextIntact(context, stream, lastDeliveredId);
      if (!after) requireEntryReachable(context, findEntryAfter(stream, lastDeliveredId));
      for (const id of ids) requireRowIntact(context, group, id);
      remainingRedeliveries -= ids.length;
    });
  }

  private deliverNewEntries(consumer: Consumer, count: number): Selection | undefined {
    const { store } = this.context;
    const { group } = consumer;
    const { stream, policy } = group;
    const allowed = Math.min(count, this.remainingNewRows, policy ? group.countFreeSlots(store.nowMs) : count);
    if (allowed <= 0) return undefined;
    const selection = selectEntriesAfter(this.context, stream, group.lastDeliveredId, allowed, this.keys.length);
    if (!selection) return undefined;
    const { noAck } = this.options;
    this.remainingNewRows -= selection.count;
    store.commit({ kind: 'deliver', stream, group, consumer, id: selection.lastId, atMs: store.nowMs, noAck });
    return selection;
  }

  /**
   * Returns the pending IDs to deliver before new entries: first IDs due under the policy, then IDs that match CLAIM.
   */
  private findClaimableIds(group: Group, count: number): readonly StreamId[] {
    const { store } = this.context;
    const due: readonly StreamId[] = group.policy
      ? collectDueEntries(store, group, 'retry', count).map(({ id }) => id)
      : NONE;
    // If `claimIdleMs` exceeds `nowMs`, CLAIM matches no row, not even a released row, whose delivery time is 0.
    if (this.claimIdleMs === undefined || this.claimIdleMs > store.nowMs) return due;
    const exhaustedIds: StreamId[] = [];
    const idle = this.findLongestIdleIds(group, store.nowMs - this.claimIdleMs, count, (id) => {
      if (exhaustedIds.length < ENTRIES_PER_STEP) exhaustedIds.push(id);
      return false;
    });
    for (const id of exhaustedIds) if (group.pending.find(id)) this.releaseCurrentRow(group);
    if (due.length === 0) return idle;
    const dueTexts = new Set(due.map(String));
    return due.concat(idle.filter((id) => !dueTexts.has(String(id)))).slice(0, count);
  }

  /**
   * Returns the IDs of up to `count` rows that were delivered by `latestMs`, longest idle first. Skips rows whose entry
   * was deleted, whose ACKWAIT has expired, or that were released for dead-lettering. Any other row that has reached
   * MAXDELIVER is included only if `canClaimExhausted` returns true.
   */
  private findLongestIdleIds(
    group: Group,
    latestMs: number,
    count: number,
    canClaimExhausted: (id: StreamId) => boolean,
  ): StreamId[] {
    const { keyspace, nowMs } = this.context.store;
    const { policy, pending } = group;
    const isClaimable = (id: StreamId): boolean => {
      if (!findPendingEntry(keyspace, group, id)) return false;
      return !policy || !pending.find(id) || !isExhausted(group) || (!!group.currentOwner && canClaimExhausted(id));
    };
    const earliestMs = policy?.ackWaitMs ? nowMs - policy.ackWaitMs : undefined;
    return pending.selectInDeliveryOrder(latestMs, count, isClaimable, earliestMs);
  }

  private claimAndDeliverEntries(
    consumer: Consumer,
    ids: readonly StreamId[],
    count: number,
    maxNewCount: number,
  ): SelectedEntries {
    const { store } = this.context;
    const { group } = consumer;
    const { stream, pending } = group;
    const claimed = ids.map((id): ClaimedEntry => {
      pending.find(id);
      const { deliveredAtMs, deliveries } = pending;
      const entry = findPendingEntry(store.keyspace, group, id) as Entry;
      this.reassignCurrentRow(consumer, id);
      if (group.policy && this.options.noAck) store.commit({ kind: 'acknowledge', stream, group, id });
      return { entry, idleMs: store.nowMs - deliveredAtMs, deliveries };
    });
    if (ids.length > 0) store.commit({ kind: 'markActive', stream, group, consumer, atMs: store.nowMs });
    if (ids.length > 0 && group.policy) {
      store.commit({ kind: 'count', stream, group, counter: 'redelivered', amount: ids.length });
    }
    const newEntries =
      ids.length < count && this.deliverNewEntries(consumer, Math.min(maxNewCount, count - ids.length));
    if (this.claimIdleMs === undefined)
      return claimed.map(({ entry }) => Selection.fromEntry(entry)).concat(newEntries || []);
    if (!newEntries) return claimed;
    const cursor = new EntryCursor(stream.entries);
    cursor.seek(newEntries.firstId);
    for (let remaining = newEntries.count; remaining > 0; remaining--, cursor.advance())
      claimed.push({ entry: cursor.toEntry(), idleMs: 0, deliveries: 0 });
    return claimed;
  }

  /**
   * Returns up to `count` pending IDs of `consumer` above `after`. Skips rows in BACKOFF, and releases rows that have
   * reached MAXDELIVER for dead-lettering.
   */
  private selectHistoryIds(consumer: Consumer, after: StreamId, count: number): StreamId[] {
    const { store } = this.context;
    const { group } = consumer;
    const ids: StreamId[] = [];
    for (let id = findNextPendingId(consumer, after); id && ids.length < count; id = findNextPendingId(consumer, id)) {
      if (group.policy) group.pending.find(id);
      if (group.policy && isExhausted(group)) this.releaseCurrentRow(group);
      else if (!isInBackoff(group, store.nowMs)) ids.push(id);
    }
    return ids;
  }

  /** Releases the current row unless `remainingReleases` has reached 0. */
  private releaseCurrentRow(group: Group): void {
    if (this.remainingReleases-- > 0) releaseExhaustedRow(this.context.store, group);
  }

  private redeliverEntries(consumer: Consumer, ids: readonly StreamId[]): SelectedEntries {
    const { store } = this.context;
    const { group } = consumer;
    return ids.map((id) => {
      const entry = findPendingEntry(store.keyspace, group, id);
      if (!entry || !group.pending.find(id)) return id;
      this.reassignCurrentRow(consumer, id);
      return Selection.fromEntry(entry);
    });
  }

  private reassignCurrentRow(consumer: Consumer, id: StreamId): void {
    const { store } = this.context;
    const { group } = consumer;
    const deliveries = incrementSaturating(group.pending.deliveries);
    store.commit({ kind: 'assign', stream: group.stream, group, consumer, id, atMs: store.nowMs, deliveries });
  }
}

/** Parses the exclusive start ID of a history read. Returns undefined for `>`, which requests new entries. */
function parseHistoryStart(request: Request, index: number): StreamId | undefined {
  if (request.isSymbol(index, '>')) return undefined;
  if (!request.isSymbol(index, '$') && !request.isSymbol(index, '+')) return parseIdArgument(request, index);
  const symbol = request.getText(index);
  throw new ClientError(
    `ERR The ${symbol} ID is meaningless in the context of XREADGROUP: you want to read the history of this consumer ` +
      `by specifying a proper ID, or use the > ID to get new messages. The ${symbol} ID would just return an empty ` +
      'result set.',
  );
}

function findEntryAfter({ entries }: Stream, after: StreamId): Entry | undefined {
  const start = after.next();
  const cursor = new EntryCursor(entries);
  return start && cursor.seek(start) ? cursor.toEntry() : undefined;
}

function findNextPendingId({ pendingIds }: Consumer, after: StreamId): StreamId | undefined {
  const start = after.next();
  return start && pendingIds.seek(start) ? pendingIds.id : undefined;
}

function hasMaxPending({ policy }: Group): boolean {
  return !!policy?.maxPending;
}

function handleXreadgroup(request: Request, context: CommandContext): void {
  const options = new ReadOptions(request, true, context);
  readOrBlock(context, new GroupRead(request, context, options), options.blockMs);
}

export const XREADGROUP_COMMANDS: Command[] = [
  defineCommand('xreadgroup', -7, ['write', 'blocking', 'movablekeys'], handleXreadgroup, {
    usageClass: 'drain',
    findKeys: findReadKeys,
    keyAccess: 'read',
    help: [
      'GROUP <group> <consumer> [COUNT <count>] [BLOCK <ms>] [CLAIM <min-idle-time>] [NOACK] ' +
        'STREAMS <key> [<key> ...] <id> [<id> ...]',
      "Deliver a group's next entries, or redeliver a consumer's pending entries.",
    ],
    costModel: createSelfLimitingModel(estimateXreadgroup),
  }),
];
