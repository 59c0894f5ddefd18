// Costs of the effects that the broker commits for retention rules and group policies.

import { ROWS_PER_STEP } from '../../broker/pending-sweep.ts';
import {
  EFFECT_BYTES,
  INTERNAL_KEY_PREFIX_BYTES,
  MAX_ACKNOWLEDGEMENT_BYTES,
  POST_COMMAND_BYTES,
} from '../../execution/admission/effect-sizes.ts';
import type { CostEstimate } from '../../execution/admission/estimate.ts';
import type { KeyBounds } from '../../execution/admission/key-bounds.ts';
import { ITEM_BYTES, POLICY_BYTES, RETENTION_BYTES } from '../../keyspace/usage-stats.ts';
import { INTERNAL_KEY_BYTES } from '../../types/internal-values.ts';
import { findAddTimesKey } from '../../types/stream/internal-keys.ts';
import type { Policy } from '../../types/stream/rules.ts';

/** The maximum length of one BACKOFF duration as text, including its comma. */
const BACKOFF_BYTES = 14;
/** The maximum length of a MAXAGE checkpoint's name, which is a stream ID. */
const CHECKPOINT_NAME_BYTES = 41;
const CHECKPOINT_EFFECT_BYTES = EFFECT_BYTES.text + CHECKPOINT_NAME_BYTES;
const MAX_CHECKPOINT_COUNT = 1024;

/** Charges a new retention rule, including the ACKED, size and age trims that the rule triggers immediately. */
export function addRetention(estimate: CostEstimate, bounds: KeyBounds, isCleared = false): void {
  estimate.logBytes += EFFECT_BYTES.largeRecord + POST_COMMAND_BYTES + 2 * EFFECT_BYTES.cut;
  if (!isCleared && !(bounds.isUnchanged && bounds.stream?.retention)) estimate.addRecord(RETENTION_BYTES, 0);
  bounds.markGroupsChanged();
}

export function addPolicy(estimate: CostEstimate, { deadLetterKey, backoffMs }: Policy): void {
  const textBytes = `${deadLetterKey}`.length + backoffMs.length * BACKOFF_BYTES;
  estimate.logBytes += EFFECT_BYTES.largeRecord + 2 * textBytes;
  estimate.addRecord(POLICY_BYTES, textBytes);
}

/** Charges the two internal keys that an add can write under MAXAGE: the add times and the clock mark. */
export function addCheckpoint(estimate: CostEstimate, bounds: KeyBounds, keyNameBytes: number): void {
  if (!bounds.canHaveMaxAge || bounds.isCheckpointCharged) return;
  bounds.isCheckpointCharged = true;
  const textBytes = INTERNAL_KEY_PREFIX_BYTES + keyNameBytes + estimate.context.broker.clockSteps.encodedHistory.length;
  estimate.logBytes += textBytes + 4 * CHECKPOINT_EFFECT_BYTES;
  estimate.addRecord(
    INTERNAL_KEY_BYTES.scores + ITEM_BYTES + INTERNAL_KEY_BYTES.text,
    textBytes + 2 * CHECKPOINT_NAME_BYTES,
  );
}

/** Charges two effects per MAXAGE checkpoint, because XSETID and MR.RETAIN can rewrite and then remove each. */
export function addCheckpointUpdates(estimate: CostEstimate, { stream, isRenameTarget }: KeyBounds): void {
  const ownCount = (stream && findAddTimesKey(estimate.context.store.keyspace, stream)?.contentUsage?.itemCount) ?? 0;
  estimate.logBytes += 2 * CHECKPOINT_EFFECT_BYTES * (isRenameTarget ? MAX_CHECKPOINT_COUNT : ownCount);
}

/** Charges one `PendingSweep` step per group, which acknowledges the pending rows of removed entries. */
export function addPendingSweep(estimate: CostEstimate, bounds: KeyBounds): void {
  if (!bounds.canHavePolicy) return;
  const rowCount = Math.min(bounds.groupCount * ROWS_PER_STEP, bounds.countPendingRows() - bounds.chargedSweepCount);
  if (rowCount <= 0) return;
  bounds.chargedSweepCount += rowCount;
  estimate.deferredLogBytes += POST_COMMAND_BYTES + rowCount * MAX_ACKNOWLEDGEMENT_BYTES;
}
