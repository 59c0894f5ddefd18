import { EFFECT_BYTES, INTERNAL_KEY_PREFIX_BYTES, POST_COMMAND_BYTES } from '../../execution/admission/effect-sizes.ts';
import type { CostEstimate } from '../../execution/admission/estimate.ts';
import type { KeyBounds } from '../../execution/admission/key-bounds.ts';
import type { Request } from '../../execution/request.ts';
import { LEAF_ENTRIES, SMALL_RECORDS_BYTES } from '../../index/entry-leaf.ts';
import { DUE_ROW_BYTES, ITEM_BYTES, LEAF_BYTES, STORED_ITEM_BYTES } from '../../keyspace/usage-stats.ts';
import { findInternalStream, INTERNAL_LEAF_ENTRIES } from '../../types/stream/internal-keys.ts';
import { findUnreferencedRuns } from '../../types/stream/references.ts';
import { STREAM_KEY_BYTES } from '../../types/stream/stream.ts';
import { addCheckpoint, addCheckpointUpdates, addPendingSweep, addRetention } from '../broker/costs.ts';
import type { ProducerIdentity } from './add-options.ts';
import { AddOptions } from './add-options.ts';
import { parseXtrimOptions, type TrimOptions } from './trim-options.ts';

/** The maximum index record size. Each further entry of the same command takes `CONSECUTIVE_RECORD_BYTES`. */
const RECORD_BYTES = 36;
const CONSECUTIVE_RECORD_BYTES = 6;
const MAX_LEAF_RECORD_BYTES = LEAF_ENTRIES * RECORD_BYTES;
/** Each MR.ADD entry has at least `numfields`, one field and one value. */
const MIN_ARGUMENTS_PER_ENTRY = 3;
/** The size of a SHA-256 digest plus the prefixes of MR.ADD's producer ID and tokens. */
const IDEMPOTENCY_TEXT_BYTES = 72;
/** The memory of one recorded token and a new producer, in units of `ITEM_BYTES`. */
const ITEMS_PER_IDEMPOTENCY_KEY = 3;

export function estimateXadd(estimate: CostEstimate, request: Request): void {
  addEntries(estimate, request, 1, 1);
}

export function estimateBatchAdd(estimate: CostEstimate, request: Request): void {
  addEntries(estimate, request, Math.floor(request.count / MIN_ARGUMENTS_PER_ENTRY), 2);
}

export function estimateSchedule(estimate: CostEstimate, request: Request): void {
  const bounds = addStreamCreation(estimate, request.getText(1));
  estimate.logBytes += request.spanBytes + EFFECT_BYTES.add;
  // An index record is charged three times: the tail leaf's buffer doubles as it grows, and a full leaf is copied.
  estimate.memoryBytes += DUE_ROW_BYTES + 3 * RECORD_BYTES + Math.ceil(LEAF_BYTES / INTERNAL_LEAF_ENTRIES);
  estimate.snapshotBytes += RECORD_BYTES;
  if (bounds.isScheduleCharged) return;
  bounds.isScheduleCharged = true;
  const nameBytes = INTERNAL_KEY_PREFIX_BYTES + request.getLength(1);
  estimate.logBytes += EFFECT_BYTES.text + nameBytes;
  estimate.addRecord(STREAM_KEY_BYTES + LEAF_BYTES + 2 * INTERNAL_LEAF_ENTRIES * RECORD_BYTES, nameBytes);
}

export function estimateDeletions(estimate: CostEstimate, request: Request): void {
  addPendingSweep(estimate, estimate.getKey(request.getText(1)));
  estimate.logBytes += (request.count - 2) * EFFECT_BYTES.delete;
}

export function estimateXtrim(estimate: CostEstimate, request: Request): void {
  addTrim(estimate, request.getText(1), parseXtrimOptions(request));
}

export function estimateXcfgset(estimate: CostEstimate, request: Request): void {
  estimate.getKey(request.getText(1));
  estimate.logBytes += EFFECT_BYTES.record;
}

export function estimateXsetid(estimate: CostEstimate, request: Request): void {
  const bounds = estimate.getKey(request.getText(1));
  estimate.logBytes += EFFECT_BYTES.largeRecord + POST_COMMAND_BYTES;
  addCheckpoint(estimate, bounds, request.getLength(1));
  addCheckpointUpdates(estimate, bounds);
}

export function estimateRetain(estimate: CostEstimate, request: Request): void {
  const bounds = addStreamCreation(estimate, request.getText(1));
  estimate.addDeferredWork();
  addRetention(estimate, bounds, request.count === 2);
  if (request.hasKeyword('maxage')) addCheckpoint(estimate, bounds, request.getLength(1));
  addCheckpointUpdates(estimate, bounds);
  addPendingSweep(estimate, bounds);
}

export function addStreamCreation(estimate: CostEstimate, name: string): KeyBounds {
  const bounds = estimate.getKey(name);
  const mayBeNew = estimate.addKeyCreation(bounds, 'stream', name.length);
  if (mayBeNew && estimate.context.broker.defaults.findRetention(name)) addRetention(estimate, bounds);
  return bounds;
}

function addEntries(estimate: CostEstimate, request: Request, entryCount: number, idempotencyKeyCount: number): void {
  const { identity, trimOptions } = new AddOptions(request);
  const bounds = addStreamCreation(estimate, request.getText(1));
  estimate.logBytes += request.spanBytes + entryCount * EFFECT_BYTES.add;
  if (!bounds.isUnchanged || bounds.stream?.retention) {
    estimate.logBytes += EFFECT_BYTES.cut + POST_COMMAND_BYTES;
    addCheckpoint(estimate, bounds, request.getLength(1));
    addPendingSweep(estimate, bounds);
  }
  addIndexGrowth(estimate, bounds, entryCount);
  if (identity) addIdempotencyKeys(estimate, identity, idempotencyKeyCount);
  addTrim(estimate, request.getText(1), trimOptions, entryCount);
}

/**
 * Charges the index memory for `entryCount` appended entries. A full leaf is copied at its exact size, and the tail
 * leaf's buffer doubles as it grows.
 */
function addIndexGrowth(estimate: CostEstimate, bounds: KeyBounds, entryCount: number): void {
  const { appended } = bounds;
  const leafCount = Math.ceil(entryCount / LEAF_ENTRIES);
  const recordBytes = (entryCount - 1) * CONSECUTIVE_RECORD_BYTES + (entryCount > 1 ? 1 + leafCount : 1) * RECORD_BYTES;
  bounds.addedEntryCount += entryCount;
  appended.entryCount += entryCount;
  appended.recordBytes += recordBytes;
  const tail = bounds.stream?.entries.tailLeaf;
  const tailBytes = (tail?.size ?? 0) + appended.recordBytes;
  const sealedCount = Math.floor(((tail?.count ?? 0) + appended.entryCount - 1) / LEAF_ENTRIES);
  let bytes = sealedCount > 0 ? sealedCount * LEAF_BYTES + tailBytes : 0;
  if (tailBytes > (tail?.packedBytes ?? 0)) bytes += 2 * Math.min(tailBytes, MAX_LEAF_RECORD_BYTES);
  // A new leaf is allocated if there is no tail leaf, as after all entries were deleted.
  if (!tail || !bounds.isUnchanged) bytes += LEAF_BYTES + SMALL_RECORDS_BYTES;
  estimate.memoryBytes += Math.max(0, bytes - appended.chargedBytes);
  estimate.snapshotBytes += recordBytes;
  appended.chargedBytes = Math.max(bytes, appended.chargedBytes);
}

function addIdempotencyKeys(estimate: CostEstimate, { producer, token = '' }: ProducerIdentity, count: number): void {
  const textBytes = count * (IDEMPOTENCY_TEXT_BYTES + producer.length + token.length);
  const itemCount = ITEMS_PER_IDEMPOTENCY_KEY + count - 1;
  estimate.logBytes += count * EFFECT_BYTES.remember + textBytes;
  estimate.memoryBytes += itemCount * ITEM_BYTES + textBytes;
  estimate.snapshotBytes += itemCount * STORED_ITEM_BYTES + 2 * textBytes;
}

function addTrim(estimate: CostEstimate, name: string, options: TrimOptions, addedCount = 0): void {
  if (!options.hasStrategy) return;
  const bounds = estimate.getKey(name);
  estimate.logBytes += EFFECT_BYTES.trim;
  addPendingSweep(estimate, bounds);
  if (options.references === 'acked') {
    const rangeDeleteCount = countRangeDeletes(estimate, bounds, options, addedCount);
    bounds.chargedRangeDeleteCount += rangeDeleteCount;
    estimate.logBytes += rangeDeleteCount * EFFECT_BYTES.cut;
  } else if (options.references === 'delref') {
    // DELREF removes pending rows, which also deletes their redriven entries from the groups' internal streams.
    let redrivenCount = bounds.inheritedRowCount;
    for (const group of bounds.stream?.groups?.values() ?? []) {
      redrivenCount += findInternalStream(estimate.context.store.keyspace, group)?.entries.length ?? 0;
    }
    estimate.logBytes += EFFECT_BYTES.record + redrivenCount * (EFFECT_BYTES.delete + EFFECT_BYTES.removeKey);
  }
}

/** Returns an upper bound of the `cut` effects of an ACKED trim: one per run of entries between pending entries. */
function countRangeDeletes(
  estimate: CostEstimate,
  bounds: KeyBounds,
  options: TrimOptions,
  addedCount: number,
): number {
  const { stream, entryCount } = bounds;
  const { maxLength = 0, minId, limit } = options;
  const belowCount = minId ? (stream?.entries.countBelow(minId) ?? 0) + bounds.addedEntryCount : entryCount;
  const excessCount = Math.max(0, Math.min(belowCount - maxLength, limit || entryCount));
  if (estimate.isPrecise && !estimate.isTransaction && stream) {
    return findUnreferencedRuns(stream, excessCount, minId).length + addedCount;
  }
  return Math.min(excessCount, bounds.countPendingRows() + 1, entryCount - bounds.chargedRangeDeleteCount);
}
