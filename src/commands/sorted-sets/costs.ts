import { EFFECT_BYTES, getEncodedBytes } from '../../execution/admission/effect-sizes.ts';
import type { CostEstimate } from '../../execution/admission/estimate.ts';
import type { KeyBounds } from '../../execution/admission/key-bounds.ts';
import type { Request } from '../../execution/request.ts';
import { ITEM_BYTES, STORED_ITEM_BYTES } from '../../keyspace/usage-stats.ts';
import { SortedSet } from '../../types/sorted-set/sorted-set.ts';

export function estimateZadd(estimate: CostEstimate, request: Request): void {
  const bounds = estimate.getKey(request.getText(1));
  estimate.addKeyCreation(bounds, 'zset', request.getLength(1));
  // The last arguments are score-member pairs. Counting an option as a member only increases the estimate.
  for (let index = request.count - 1; index > 2; index -= 2) {
    const nameBytes = request.getLength(index);
    estimate.logBytes += EFFECT_BYTES.text + nameBytes;
    bounds.affectedRank++;
    bounds.unchargedNameBytes += nameBytes;
    if (
      estimate.isPrecise &&
      bounds.isUnchanged &&
      getSortedSet(bounds)?.getScore(request.getText(index)) !== undefined
    )
      continue;
    bounds.addedItemCount++;
    estimate.memoryBytes += ITEM_BYTES + nameBytes;
    estimate.snapshotBytes += STORED_ITEM_BYTES + getEncodedBytes(request, index);
  }
}

export function estimateZrem(estimate: CostEstimate, request: Request): void {
  const bounds = estimate.getKey(request.getText(1));
  estimate.logBytes += request.spanBytes + request.count * EFFECT_BYTES.text;
  bounds.affectedRank += request.count - 2;
  estimate.addKeyRemoval(bounds);
}

/** Charges one effect per popped member, plus the member's name, which is charged once per transaction. */
export function estimateZpopmin(estimate: CostEstimate, request: Request): void {
  const bounds = estimate.getKey(request.getText(1));
  const count = Math.min(bounds.itemCount, request.count > 2 ? Math.max(0, request.getInteger(2)) : 1);
  bounds.affectedRank += count;
  for (const { name } of getSortedSet(bounds)?.members.slice(bounds.chargedRank, bounds.affectedRank) ?? []) {
    estimate.logBytes += name.length;
  }
  estimate.logBytes += count * EFFECT_BYTES.text + bounds.unchargedNameBytes;
  bounds.chargedRank = bounds.affectedRank;
  bounds.unchargedNameBytes = 0;
  estimate.addKeyRemoval(bounds);
}

function getSortedSet({ key }: KeyBounds): SortedSet | undefined {
  return key instanceof SortedSet ? key : undefined;
}
