import { ClientError } from '../../base/errors.ts';
import { type Int64, incrementSaturating, MAX_INT64 } from '../../base/int64.ts';
import { isExhausted, isInBackoff, releaseExhaustedRow } from '../../broker/row-policy.ts';
import { createLinearModel, createSelfLimitingModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createSyntaxError, quoteText } from '../../execution/errors.ts';
import { parseIdArgument, parseRangeStart, tryParseIdArgument } from '../../execution/id-arguments.ts';
import { requireGroup, touchConsumer } from '../../execution/lookup.ts';
import { type Reply, replyWithIds } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import type { Entry } from '../../index/entry-record.ts';
import { Selection } from '../../index/selection.ts';
import { compareIds, StreamId } from '../../index/stream-id.ts';
import type { Store } from '../../types/store.ts';
import type { Consumer, Group } from '../../types/stream/group.ts';
import { findContainingStream, findPendingEntry } from '../../types/stream/internal-keys.ts';
import { findFirstCorruptId, requireRowIntact } from '../streams/corruption-checks.ts';
import { estimateXclaim } from './costs.ts';
import { computeIdleCutoffMs } from './pending.ts';
import { admitAutoclaim, DEFAULT_AUTOCLAIM_COUNT, estimateXautoclaim, ROWS_PER_CLAIM } from './read-costs.ts';

const MAX_AUTOCLAIM_COUNT = MAX_INT64 / 16n;

class Claim {
  /** The latest delivery time of an entry that may be claimed. */
  readonly latestMs: number;
  atMs: number;
  /** The RETRYCOUNT option, which replaces the entry's delivery count. */
  deliveries: Int64 | undefined = undefined;
  isForced = false;
  isJustId = false;
  readonly claimed: Entry[] = [];
  /** IDs removed from the pending list because their entries were deleted. */
  readonly dropped: StreamId[] = [];
  private readonly store: Store;

  constructor(store: Store, minIdleMs: number) {
    this.store = store;
    this.atMs = store.nowMs;
    this.latestMs = computeIdleCutoffMs(store.nowMs, minIdleMs);
  }

  claimEntry(consumer: Consumer, id: StreamId): void {
    const { group } = consumer;
    const { stream, pending } = group;
    const isPending = pending.find(id);
    const entry = findPendingEntry(this.store.keyspace, group, id);
    if (!entry && isPending) {
      this.store.commit({ kind: 'acknowledge', stream, group, id });
      this.dropped.push(id);
    }
    if (!entry || !(isPending ? pending.isDeliveredBy(this.latestMs) : this.isForced)) return;
    if (isPending && group.policy && !this.applyPolicy(group)) return;
    const previousDeliveries = isPending ? pending.deliveries : 1;
    const deliveries =
      this.deliveries ?? (this.isJustId ? previousDeliveries : incrementSaturating(previousDeliveries));
    this.store.commit({ kind: 'assign', stream, group, consumer, id, atMs: this.atMs, deliveries });
    this.claimed.push(entry);
  }

  /**
   * Returns whether the group's policy allows claiming the current row. A row that has reached MAXDELIVER is released
   * for dead-lettering instead, unless RETRYCOUNT lowers its delivery count, or JUSTID with a min-idle-time of 0
   * extends its last delivery.
   */
  private applyPolicy(group: Group): boolean {
    const hasMinIdle = this.latestMs !== Infinity;
    if (!isExhausted(group)) return !hasMinIdle || !isInBackoff(group, this.store.nowMs);
    if (!isExhausted(group, this.deliveries) || (this.isJustId && !hasMinIdle && group.currentOwner)) return true;
    releaseExhaustedRow(this.store, group);
    return false;
  }

  finishAndReply(consumer: Consumer, reply: Reply): void {
    const { group } = consumer;
    const { store, claimed } = this;
    if (claimed.length > 0)
      store.commit({ kind: 'markActive', stream: group.stream, group, consumer, atMs: store.nowMs });
    reply.writeArrayHeader(claimed.length);
    for (const entry of claimed) {
      if (this.isJustId) reply.writeId(entry.id);
      else reply.writeEntries(Selection.fromEntry(entry));
    }
  }
}

function handleXclaim(request: Request, context: CommandContext): void {
  const { store } = context;
  const group = requireGroup(context, request.getText(1), request.getText(2));
  const claim = new Claim(store, request.getInteger(4, 'ERR Invalid min-idle-time argument for XCLAIM'));
  const ids: StreamId[] = [];
  for (let index = 5; index < request.count; index++) {
    const id = tryParseIdArgument(request, index);
    if (!id) break;
    ids.push(id);
  }
  const lastId = parseClaimOptions(request, 5 + ids.length, claim, store.nowMs);

  if (!claim.isJustId) for (const id of ids) requireRowIntact(context, group, id);
  const consumer = touchConsumer(context, group, request.getText(3));
  if (compareIds(lastId, group.lastDeliveredId) > 0) {
    store.commit({ kind: 'moveGroup', stream: group.stream, group, lastId, entriesRead: null });
  }
  for (const id of ids) claim.claimEntry(consumer, id);
  claim.finishAndReply(consumer, context.reply);
}

/** Stores the options in `claim`. Returns LASTID, or 0-0 if absent. */
function parseClaimOptions(request: Request, first: number, claim: Claim, nowMs: number): StreamId {
  let lastId = StreamId.MIN;
  for (let index = first; index < request.count; index++) {
    const option = request.getKeyword(index);
    const hasValue = index + 1 < request.count;
    const readValue = (): Int64 =>
      request.getInt64(++index, `ERR Invalid ${option.toUpperCase()} option argument for XCLAIM`);
    if (option === 'force') claim.isForced = true;
    else if (option === 'justid') claim.isJustId = true;
    else if (option === 'idle' && hasValue) claim.atMs = nowMs - Number(readValue());
    else if (option === 'time' && hasValue) claim.atMs = Number(readValue());
    else if (option === 'retrycount' && hasValue) claim.deliveries = readValue();
    else if (option === 'lastid' && hasValue) lastId = parseIdArgument(request, ++index);
    else throw new ClientError(`ERR Unrecognized XCLAIM option ${quoteText(request.getText(index))}`);
  }
  // The client's clock may be skewed, so a negative or future time is replaced by `nowMs`.
  if (claim.atMs < 0 || claim.atMs > nowMs) claim.atMs = nowMs;
  if (claim.deliveries !== undefined && claim.deliveries < 0) claim.deliveries = undefined;
  return lastId;
}

function handleXautoclaim(request: Request, context: CommandContext): void {
  const { store, reply } = context;
  const claim = new Claim(store, request.getInteger(4, 'ERR Invalid min-idle-time argument for XAUTOCLAIM'));
  const start = parseRangeStart(request, 5);
  let count = DEFAULT_AUTOCLAIM_COUNT;
  for (let index = 6; index < request.count; index++) {
    const option = request.getKeyword(index);
    if (option === 'justid') claim.isJustId = true;
    else if (option === 'count' && index + 1 < request.count)
      count = Math.min(parseAutoclaimCount(request, ++index), context.limits.defaultDeliveries);
    else throw createSyntaxError();
  }
  const group = requireGroup(context, request.getText(1), request.getText(2));
  const { pending } = group;
  count = admitAutoclaim(context, group, request.getText(3), count);

  let hasRow = pending.seek(start);
  if (hasRow && !claim.isJustId) requireRowIntact(context, group, pending.id);
  const consumer = touchConsumer(context, group, request.getText(3));
  for (let rows = 0; hasRow && rows < count * ROWS_PER_CLAIM; rows++) {
    if (claim.claimed.length + claim.dropped.length === count) break;
    const { id } = pending;
    // The scan stops at a corrupt entry, so the next XAUTOCLAIM starts at that entry and returns the error.
    if (!claim.isJustId && findFirstCorruptId(context, findContainingStream(store.keyspace, group, id), id, id)) break;
    claim.claimEntry(consumer, id);
    const next = id.next();
    hasRow = next !== undefined && pending.seek(next);
  }
  reply.writeArrayHeader(3);
  reply.writeId(hasRow ? pending.id : StreamId.MIN);
  claim.finishAndReply(consumer, reply);
  replyWithIds(reply, claim.dropped);
}

function parseAutoclaimCount(request: Request, index: number): number {
  const error = 'ERR COUNT must be > 0';
  const count = request.getInt64(index, error);
  if (count < 1 || count > MAX_AUTOCLAIM_COUNT) throw new ClientError(error);
  return Number(count);
}

export const CLAIM_COMMANDS: Command[] = [
  defineCommand('xclaim', -6, ['write', 'fast'], handleXclaim, {
    keys: FIRST_KEY,
    usageClass: 'drain',
    help: [
      '<key> <group> <consumer> <min-idle-time> <id> [<id> ...] [IDLE <ms>] [TIME <unix-time-ms>] ' +
        '[RETRYCOUNT <count>] [FORCE] [JUSTID] [LASTID <id>]',
      'Transfer pending entries to a consumer.',
    ],
    costModel: createLinearModel(estimateXclaim),
  }),
  defineCommand('xautoclaim', -6, ['write', 'fast'], handleXautoclaim, {
    keys: FIRST_KEY,
    usageClass: 'drain',
    help: [
      '<key> <group> <consumer> <min-idle-time> <start> [COUNT <count>] [JUSTID]',
      'Find idle pending entries, and claim them.',
    ],
    costModel: createSelfLimitingModel(estimateXautoclaim),
  }),
];
