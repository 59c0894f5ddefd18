// XREADGROUP and XAUTOCLAIM may return fewer entries than COUNT. Outside a transaction, a read that exceeds the free
// memory or disk space is therefore limited to fewer rows instead of being rejected.

import { ENTRIES_PER_STEP } from '../../broker/task.ts';
import { createOomError } from '../../execution/admission/admission.ts';
import { EFFECT_BYTES, MAX_ACKNOWLEDGEMENT_BYTES } from '../../execution/admission/effect-sizes.ts';
import { CostEstimate } from '../../execution/admission/estimate.ts';
import type { GroupBounds } from '../../execution/admission/key-bounds.ts';
import type { CommandContext } from '../../execution/context.ts';
import type { Request } from '../../execution/request.ts';
import { CONSUMER_BYTES, PENDING_LEAF_BYTES, PENDING_ROW_BYTES, TIMER_BYTES } from '../../keyspace/usage-stats.ts';
import type { Headroom } from '../../storage/headroom.ts';
import type { Group } from '../../types/stream/group.ts';
import { ReadOptions } from '../streams/read-options.ts';
import { addClaims, addConsumer, addPendingRows, addRowUpdates, getAcknowledgementBytes } from './costs.ts';

export const DEFAULT_AUTOCLAIM_COUNT = 100;
/** The maximum number of rows that XAUTOCLAIM scans per unit of COUNT. */
export const ROWS_PER_CLAIM = 10;
/** The log bytes per key for `createConsumer`, `markActive`, `count`, `deliver` and two `trim` effects. */
const LOG_BYTES_PER_KEY = 3 * EFFECT_BYTES.record + EFFECT_BYTES.deliver + 2 * EFFECT_BYTES.trim;
const LOG_BYTES_PER_REDELIVERY = EFFECT_BYTES.assign + MAX_ACKNOWLEDGEMENT_BYTES;
/** The memory for one pending row, its timer, and 16 bytes of amortized leaf overhead. */
const MEMORY_BYTES_PER_DELIVERY = PENDING_ROW_BYTES + TIMER_BYTES + 16;

interface ReadLimits {
  /** The limit on released rows, and separately on redelivered rows. Each key's first redelivery is exempt. */
  readonly redeliveryCount: number;
  readonly deliveryCount: number;
}

interface GroupReadSpec {
  readonly options: ReadOptions;
  /** For each key, true if the read has an ID instead of `>`. */
  readonly readsHistory: readonly boolean[];
}

export function estimateXreadgroup(estimate: CostEstimate, request: Request): void {
  const { context } = estimate;
  const options = new ReadOptions(request, true, context);
  const { keys, firstIdIndex } = options;
  const read = { options, readsHistory: keys.map((_, index) => !request.isSymbol(firstIdIndex + index, '>')) };
  addGroupRead(estimate, read, estimate.isTransaction ? getMaxLimits(context) : getMinLimits(estimate, read));
}

export function estimateXautoclaim(estimate: CostEstimate, request: Request): void {
  const group = estimate.getKey(request.getText(1)).findGroup(request.getText(2));
  let count = DEFAULT_AUTOCLAIM_COUNT;
  for (let index = 6; index + 1 < request.count; index++) {
    if (request.getKeyword(index) === 'count') count = Math.max(0, request.getInteger(index + 1));
  }
  const maxCount = estimate.isTransaction ? estimate.context.limits.defaultDeliveries : 1;
  if (group) addAutoclaim(estimate, group, request.getText(3), Math.min(count, maxCount));
}

/**
 * Returns the limits for one attempt to read `groups`. `historyStarts` has an ID for each history read. Throws OOM if
 * one entry per key does not fit.
 */
export function admitGroupRead(
  context: CommandContext,
  options: ReadOptions,
  groups: readonly Group[],
  historyStarts: readonly unknown[],
): ReadLimits {
  const maxLimits = getMaxLimits(context);
  // `canBlock` is false during EXEC, which was admitted as a whole.
  if (!context.canBlock || tryDebitRead(context, options, groups, historyStarts)) return maxLimits;
  const read = { options, readsHistory: historyStarts.map(Boolean) };
  const estimateWithLimit = (limits: ReadLimits): CostEstimate => addGroupRead(createEstimate(context), read, limits);
  const maxCost = estimateWithLimit(maxLimits);
  const headroom = context.capacity.measureHeadroom(maxCost);
  if (isWithinHeadroom(headroom, maxCost)) return maxLimits;
  const minLimits = getMinLimits(createEstimate(context), read);
  requireHeadroom(headroom, estimateWithLimit(minLimits));
  const redeliveryCount = findMaxCount(minLimits.redeliveryCount, maxLimits.redeliveryCount, (count) =>
    isWithinHeadroom(headroom, estimateWithLimit({ ...minLimits, redeliveryCount: count })),
  );
  const maxDeliveryCount = (options.count ?? maxLimits.redeliveryCount) * groups.length;
  const deliveryCount = findMaxCount(minLimits.deliveryCount, maxDeliveryCount, (count) =>
    isWithinHeadroom(headroom, estimateWithLimit({ redeliveryCount, deliveryCount: count })),
  );
  return { redeliveryCount, deliveryCount };
}

export function admitAutoclaim(context: CommandContext, group: Group, consumerName: string, count: number): number {
  const { capacity } = context;
  const rowCount = Math.min(group.policy ? count * ROWS_PER_CLAIM : count, group.pending.size);
  const logBytes = LOG_BYTES_PER_KEY + 2 * consumerName.length + rowCount * MAX_ACKNOWLEDGEMENT_BYTES;
  if (!context.canBlock || capacity.hasCredit(logBytes)) return count;
  const estimateWithLimit = (claimCount: number): CostEstimate => {
    const estimate = createEstimate(context);
    const bounds = estimate.getKey(group.stream.name).findGroup(group.name) as GroupBounds;
    addAutoclaim(estimate, bounds, consumerName, claimCount);
    return estimate;
  };
  const headroom = capacity.measureHeadroom(estimateWithLimit(count));
  requireHeadroom(headroom, estimateWithLimit(1));
  return findMaxCount(1, count, (claimCount) => isWithinHeadroom(headroom, estimateWithLimit(claimCount)));
}

/**
 * Debits a coarse upper bound of the read's cost from `capacity`, without allocating a `CostEstimate`. Returns false if
 * the credit of `capacity` is insufficient.
 */
function tryDebitRead(
  { limits, capacity }: CommandContext,
  { count, consumerName, claimIdleMs }: ReadOptions,
  groups: readonly Group[],
  historyStarts: readonly unknown[],
): boolean {
  let logBytes = groups.length * (LOG_BYTES_PER_KEY + 2 * consumerName.length);
  let memoryBytes = groups.length * (CONSUMER_BYTES + consumerName.length + PENDING_LEAF_BYTES);
  for (let index = 0; index < groups.length; index++) {
    const group = groups[index];
    const rowCount = Math.min(group.pending.size, limits.defaultDeliveries);
    if (historyStarts[index] || claimIdleMs !== undefined || group.policy) {
      logBytes += Math.min(count ?? rowCount, rowCount) * LOG_BYTES_PER_REDELIVERY;
    }
    if (!historyStarts[index]) memoryBytes += (count ?? group.undeliveredCount) * MEMORY_BYTES_PER_DELIVERY;
    if (group.policy?.maxDeliveries) {
      logBytes +=
        Math.min(rowCount, getMaxReleaseCount(Boolean(historyStarts[index]), claimIdleMs)) * EFFECT_BYTES.release;
    }
  }
  return capacity.tryDebit(logBytes, memoryBytes);
}

/** Charges `count` claims and, under a policy, one `release` effect for each row that XAUTOCLAIM may scan. */
function addAutoclaim(estimate: CostEstimate, group: GroupBounds, consumerName: string, count: number): void {
  addClaims(estimate, group, consumerName, Math.min(count, group.rowCount));
  if (group.canHavePolicy)
    addRowUpdates(estimate, Math.min(group.rowCount, count * ROWS_PER_CLAIM), EFFECT_BYTES.release);
}

function addGroupRead(estimate: CostEstimate, read: GroupReadSpec, limits: ReadLimits): CostEstimate {
  const { options, readsHistory } = read;
  const { keys, count, claimIdleMs, noAck } = options;
  // All keys share these budgets. Each key is charged the maximum that it can use.
  let remainingRedeliveries = limits.redeliveryCount;
  let remainingReleases = limits.redeliveryCount;
  let remainingDeliveries = limits.deliveryCount;
  let remainingDefaultDeliveries = estimate.context.limits.defaultDeliveries;
  for (const [index, key] of keys.entries()) {
    const group = estimate.getKey(key).findGroup(options.groupName as string);
    if (!group) break;
    addConsumer(estimate, group, options.consumerName);
    const { rowCount, canHavePolicy } = group;
    if (rowCount > 0 && (readsHistory[index] || claimIdleMs !== undefined || canHavePolicy)) {
      const redeliveryCount = Math.min(rowCount, count ?? rowCount, 1 + remainingRedeliveries);
      remainingRedeliveries -= redeliveryCount - 1;
      group.reassignedRowCount += count ?? rowCount;
      const acknowledgementBytes = canHavePolicy && noAck ? getAcknowledgementBytes(group) : 0;
      addRowUpdates(estimate, redeliveryCount, EFFECT_BYTES.assign + acknowledgementBytes);
      estimate.logBytes += 2 * EFFECT_BYTES.record;
    }
    if (canHavePolicy) {
      estimate.addDeferredWork();
      const releaseCount = Math.min(rowCount, remainingReleases, getMaxReleaseCount(readsHistory[index], claimIdleMs));
      remainingReleases -= releaseCount;
      addRowUpdates(estimate, releaseCount, EFFECT_BYTES.release);
    }
    if (readsHistory[index]) continue;
    const { undeliveredCount } = group;
    if (undeliveredCount > 0) addRowUpdates(estimate, 1, EFFECT_BYTES.deliver);
    if (noAck) continue;
    const maxCount = Math.min(count ?? Math.max(1, remainingDefaultDeliveries), remainingDeliveries);
    const deliveryCount = Math.min(undeliveredCount - group.deliveredRowCount, maxCount);
    // In a transaction, only deliveries that are certain reduce `remainingDefaultDeliveries`, so that
    // `deliveredRowCount` remains an upper bound for each later key.
    const isExact = !canHavePolicy && group.key.addedEntryCount === 0;
    if (isExact || !estimate.isTransaction) remainingDefaultDeliveries -= deliveryCount;
    remainingDeliveries -= deliveryCount;
    group.deliveredRowCount += deliveryCount;
    addPendingRows(estimate, group, deliveryCount);
  }
  return estimate;
}

/** Returns the maximum number of rows at MAXDELIVER that one read can release for dead-lettering. */
function getMaxReleaseCount(readsHistory: boolean, claimIdleMs: number | undefined): number {
  if (readsHistory) return Infinity;
  return claimIdleMs === undefined ? 0 : ENTRIES_PER_STEP;
}

function getMaxLimits({ limits }: CommandContext): ReadLimits {
  return { redeliveryCount: limits.defaultDeliveries, deliveryCount: Infinity };
}

/** Returns the limits of the smallest useful read. If a redelivery is possible, `deliveryCount` is 0. */
function getMinLimits(estimate: CostEstimate, { options, readsHistory }: GroupReadSpec): ReadLimits {
  const { nowMs } = estimate.context.store;
  const canRedeliver = options.keys.some((key, index) => {
    const group = estimate.getKey(key).findGroup(options.groupName as string)?.group;
    if (!group || group.pending.size === 0) return false;
    if (readsHistory[index] || options.claimIdleMs !== undefined) return true;
    return group.policy !== undefined && group.timers.getNextDueMs('retry') <= nowMs;
  });
  return { redeliveryCount: 1, deliveryCount: canRedeliver ? 0 : 1 };
}

function createEstimate(context: CommandContext): CostEstimate {
  return new CostEstimate(context, { isTransaction: false, isPrecise: false });
}

function isWithinHeadroom(headroom: Headroom, estimate: CostEstimate): boolean {
  return estimate.logBytes === 0 || !headroom.findCapacityError('drain', estimate);
}

function requireHeadroom(headroom: Headroom, estimate: CostEstimate): void {
  const capacityError = estimate.logBytes > 0 && headroom.findCapacityError('drain', estimate);
  if (capacityError) throw createOomError(capacityError);
}

/** Returns the largest allowed count up to `maxCount`, with a relative error of 1/16. `minCount` must be allowed. */
function findMaxCount(minCount: number, maxCount: number, isCountAllowed: (count: number) => boolean): number {
  if (isCountAllowed(maxCount)) return maxCount;
  let low = minCount;
  for (let high = maxCount; high - low > Math.max(1, low / 16);) {
    const middle = Math.max(low + 1, Math.floor(Math.sqrt(low * high)));
    if (isCountAllowed(middle)) low = middle;
    else high = middle;
  }
  return low;
}
