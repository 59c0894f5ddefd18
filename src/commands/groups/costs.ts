import { EFFECT_BYTES, MAX_ACKNOWLEDGEMENT_BYTES, POST_COMMAND_BYTES } from '../../execution/admission/effect-sizes.ts';
import type { CostEstimate } from '../../execution/admission/estimate.ts';
import type { GroupBounds } from '../../execution/admission/key-bounds.ts';
import type { Request } from '../../execution/request.ts';
import { LEAF_ROWS } from '../../index/row-leaf.ts';
import { compareIds } from '../../index/stream-id.ts';
import {
  CONSUMER_BYTES,
  GROUP_BYTES,
  PENDING_LEAF_BYTES,
  PENDING_ROW_BYTES,
  STORED_PENDING_ROW_BYTES,
  TIMER_BYTES,
} from '../../keyspace/usage-stats.ts';
import { MINIMAL_POLICY, type Policy } from '../../types/stream/rules.ts';
import { addPendingSweep, addPolicy } from '../broker/costs.ts';
import { parsePolicy } from '../broker/rule-options.ts';
import { addStreamCreation } from '../streams/costs.ts';

export function estimateGroupCreation(estimate: CostEstimate, request: Request): void {
  const [keyName, groupName] = [request.getText(2), request.getText(3)];
  const bounds = addStreamCreation(estimate, keyName);
  estimate.logBytes += EFFECT_BYTES.largeRecord + 2 * groupName.length + POST_COMMAND_BYTES;
  estimate.addRecord(GROUP_BYTES, groupName.length);
  const policy = estimate.context.broker.defaults.findPolicy(keyName, groupName);
  if (policy) {
    estimate.addDeferredWork();
    addPolicy(estimate, policy);
  }
  bounds.addedGroupCount++;
  bounds.canHaveRewoundGroup ||= !request.isSymbol(4, '$');
  bounds.markGroupsChanged();
}

export function estimateGroupUpdate(estimate: CostEstimate, request: Request): void {
  estimate.logBytes += EFFECT_BYTES.largeRecord + POST_COMMAND_BYTES;
  const bounds = estimate.getKey(request.getText(2));
  bounds.canHaveRewoundGroup ||= request.count > 4 && !request.isSymbol(4, '$');
  bounds.markGroupsChanged();
}

export function estimateConsumerCreation(estimate: CostEstimate, request: Request): void {
  const group = findGroup(estimate, request, 2);
  if (group) addConsumer(estimate, group, request.getText(4));
}

/** With a policy or ACKED, the consumer's rows are released, and a group without a policy gets `MINIMAL_POLICY`. */
export function estimateConsumerRemoval(estimate: CostEstimate, request: Request): void {
  const group = findGroup(estimate, request, 2);
  if (!group) return;
  const { key } = group;
  const ownRowCount = group.group?.consumers.getByName(request.getText(4))?.pendingIds.size ?? 0;
  const rowCount = Math.min(group.rowCount, ownRowCount + key.inheritedRowCount + group.reassignedRowCount);
  const releasesRows = rowCount > 0 && (key.canRemoveAcked || group.canHavePolicy);
  estimate.logBytes += EFFECT_BYTES.record + POST_COMMAND_BYTES + (releasesRows ? rowCount * EFFECT_BYTES.release : 0);
  group.markConsumerRemoved(request.getText(4));
  if (releasesRows && !(key.isUnchanged && group.group?.policy)) addPolicyChange(estimate, group, MINIMAL_POLICY);
}

export function estimatePolicy(estimate: CostEstimate, request: Request): void {
  const policy = parsePolicy(request.getTextsFrom(3));
  const group = findGroup(estimate, request, 1);
  if (policy?.deadLetterKey) estimate.getKey(policy.deadLetterKey);
  if (group) addPolicyChange(estimate, group, policy);
}

/** Charges setting `policy`, including one retry timer per pending row, or clearing it if `policy` is undefined. */
function addPolicyChange(estimate: CostEstimate, group: GroupBounds, policy: Policy | undefined): void {
  const { key } = group;
  estimate.addDeferredWork();
  if (policy) {
    addPolicy(estimate, policy);
    estimate.memoryBytes += (group.rowCount - group.timerRowCount) * TIMER_BYTES;
    group.timerRowCount = group.rowCount;
  } else {
    estimate.logBytes += EFFECT_BYTES.largeRecord;
  }
  key.markGroupsChanged();
  addPendingSweep(estimate, key);
}

export function estimateXack(estimate: CostEstimate, request: Request): void {
  const group = findGroup(estimate, request, 1);
  if (group) addRowUpdates(estimate, Math.min(group.rowCount, request.count - 3), getAcknowledgementBytes(group));
}

export function estimateXackdel(estimate: CostEstimate, request: Request): void {
  estimateXack(estimate, request);
  estimateXdelex(estimate, request);
}

/** Charges one deletion per ID and, with DELREF, one acknowledgement per ID and group. */
export function estimateXdelex(estimate: CostEstimate, request: Request): void {
  const bounds = estimate.getKey(request.getText(1));
  const idCount = request.count - 4;
  estimate.logBytes += idCount * EFFECT_BYTES.delete;
  addPendingSweep(estimate, bounds);
  if (!request.hasKeyword('delref')) return;
  const rowCount = Math.min(idCount * bounds.groupCount, bounds.countPendingRows());
  addRowUpdates(estimate, rowCount, MAX_ACKNOWLEDGEMENT_BYTES + EFFECT_BYTES.removeKey);
}

export function estimateXclaim(estimate: CostEstimate, request: Request): void {
  const group = findGroup(estimate, request, 1);
  if (!group) return;
  addForcedRows(estimate, group, request);
  addClaims(estimate, group, request.getText(3), countIds(group, request.count - 5));
  if (request.hasKeyword('lastid')) estimate.logBytes += EFFECT_BYTES.largeRecord;
}

export function estimateXnack(estimate: CostEstimate, request: Request): void {
  const group = findGroup(estimate, request, 1);
  if (!group) return;
  addForcedRows(estimate, group, request);
  addRowUpdates(estimate, countIds(group, request.count - 6), EFFECT_BYTES.assign);
}

/** Charges claiming `rowCount` rows. Each row is assigned, or acknowledged if its entry was deleted. */
export function addClaims(estimate: CostEstimate, group: GroupBounds, consumerName: string, rowCount: number): void {
  addConsumer(estimate, group, consumerName);
  group.reassignedRowCount += rowCount;
  estimate.logBytes += EFFECT_BYTES.record;
  addRowUpdates(estimate, rowCount, Math.max(EFFECT_BYTES.assign, getAcknowledgementBytes(group)));
}

export function addConsumer(estimate: CostEstimate, group: GroupBounds, name: string): void {
  if (!group.chargeConsumerCreation(name)) return;
  estimate.logBytes += EFFECT_BYTES.record + 2 * name.length;
  estimate.addRecord(CONSUMER_BYTES, name.length);
  estimate.consumerBytes += CONSUMER_BYTES + name.length;
}

export function addRowUpdates(estimate: CostEstimate, rowCount: number, rowBytes: number): void {
  if (rowCount > 0) estimate.logBytes += POST_COMMAND_BYTES + rowCount * rowBytes;
}

export function getAcknowledgementBytes({ key, canHaveRedriven }: GroupBounds): number {
  const rangeDeleteBytes = key.canRemoveAcked ? EFFECT_BYTES.cut : 0;
  return EFFECT_BYTES.acknowledge + rangeDeleteBytes + (canHaveRedriven ? EFFECT_BYTES.delete : 0);
}

/** Charges `rowCount` new pending rows, which `group.deliveredRowCount` or `group.forcedRowCount` must include. */
export function addPendingRows(estimate: CostEstimate, group: GroupBounds, rowCount: number): void {
  if (rowCount === 0) return;
  const newLeafCount = Math.max(0, countNewLeaves(group) - group.chargedLeafCount);
  const rowBytes = PENDING_ROW_BYTES + (group.canHavePolicy ? TIMER_BYTES : 0);
  const bytes = rowCount * rowBytes + newLeafCount * PENDING_LEAF_BYTES;
  group.chargedLeafCount += newLeafCount;
  if (group.canHavePolicy) group.timerRowCount += rowCount;
  group.key.addedRowCount += rowCount;
  group.reassignedRowCount += rowCount;
  estimate.memoryBytes += bytes;
  estimate.pendingBytes += bytes;
  estimate.snapshotBytes += rowCount * STORED_PENDING_ROW_BYTES;
}

/**
 * Returns an upper bound of the number of new pending-list leaves. Inserts in ID order fill each leaf, but any other
 * insert can split a full leaf in half.
 */
function countNewLeaves({ key, group, rowCount, deliveredRowCount, forcedRowCount }: GroupBounds): number {
  if (rowCount <= LEAF_ROWS) return 0;
  const addedCount = deliveredRowCount + forcedRowCount;
  const lastId = group?.pending.getLastId();
  const isInOrder = group && key.isUnchanged && !(lastId && compareIds(lastId, group.lastDeliveredId) > 0);
  if (isInOrder && forcedRowCount === 0) return Math.ceil(addedCount / LEAF_ROWS);
  return Math.min(addedCount, Math.ceil((2 * rowCount) / LEAF_ROWS));
}

function addForcedRows(estimate: CostEstimate, group: GroupBounds, request: Request): void {
  if (!request.hasKeyword('force')) return;
  const rowCount = Math.min(request.count - 6, group.key.entryCount);
  group.forcedRowCount += rowCount;
  addPendingRows(estimate, group, rowCount);
}

/** Bounds the row updates by `idCount`, not by the pending list's size, because a repeated ID is logged each time. */
function countIds(group: GroupBounds, idCount: number): number {
  return group.rowCount > 0 ? idCount : 0;
}

function findGroup(estimate: CostEstimate, request: Request, keyIndex: number): GroupBounds | undefined {
  return estimate.getKey(request.getText(keyIndex)).findGroup(request.getText(keyIndex + 1));
}
