import { EFFECT_BYTES, INTERNAL_KEY_PREFIX_BYTES } from '../../execution/admission/effect-sizes.ts';
import type { CostEstimate } from '../../execution/admission/estimate.ts';
import type { Request } from '../../execution/request.ts';

export function estimateKeyRemovals(estimate: CostEstimate, request: Request): void {
  for (let index = 1; index < request.count; index++) estimate.addRemovalByName(request.getText(index));
}

export function estimateFlush(estimate: CostEstimate): void {
  estimate.logBytes += estimate.context.store.keyspace.databases.length * EFFECT_BYTES.record;
  estimate.markFlushed();
}

export function estimateExpiry(estimate: CostEstimate, request: Request): void {
  estimate.addKeyRemoval(estimate.getKey(request.getText(1)));
  estimate.logBytes += EFFECT_BYTES.record;
}

export function estimateRename(estimate: CostEstimate, request: Request): void {
  const source = estimate.getKey(request.getText(1));
  const target = estimate.getKey(request.getText(2));
  // RENAME renames the stream and its internal keys: one for the schedule, one for add times, and one per group.
  const keyCount = 3 + source.groupCount;
  const growthBytes = keyCount * Math.max(0, request.getLength(2) - request.getLength(1));
  estimate.addKeyRemoval(target);
  estimate.logBytes += keyCount * (EFFECT_BYTES.record + INTERNAL_KEY_PREFIX_BYTES + 2 * request.getLength(2));
  estimate.memoryBytes += growthBytes;
  estimate.snapshotBytes += 2 * growthBytes;
  if (source !== target) source.markRenamed(target);
}
