import { EFFECT_BYTES, getEncodedBytes } from '../../execution/admission/effect-sizes.ts';
import type { CostEstimate } from '../../execution/admission/estimate.ts';
import type { Request } from '../../execution/request.ts';
import { StringKey } from '../../types/string/string-key.ts';

const MAX_INTEGER_DIGITS = 20;

export function estimateSet(estimate: CostEstimate, request: Request): void {
  const bounds = estimate.getKey(request.getText(1));
  if (bounds.chargedType !== 'string' || (bounds.key && !(bounds.key instanceof StringKey)))
    estimate.addKeyRemoval(bounds);
  addValue(estimate, request.getText(1), request.getLength(2), getEncodedBytes(request, 2));
  estimate.logBytes += EFFECT_BYTES.record;
  if (request.count > 3) estimate.addKeyRemoval(bounds);
}

export function estimateIncrement(estimate: CostEstimate, request: Request): void {
  addValue(estimate, request.getText(1), MAX_INTEGER_DIGITS, MAX_INTEGER_DIGITS);
}

function addValue(estimate: CostEstimate, name: string, bytes: number, encodedBytes: number): void {
  const bounds = estimate.getKey(name);
  estimate.addKeyCreation(bounds, 'string', name.length);
  estimate.logBytes += EFFECT_BYTES.text + bytes;
  const oldBytes = bounds.isUnchanged && bounds.key instanceof StringKey ? bounds.key.value.length : 0;
  estimate.memoryBytes += Math.max(0, bytes - Math.max(oldBytes, bounds.chargedValueBytes));
  estimate.snapshotBytes += Math.max(0, encodedBytes - Math.max(oldBytes, bounds.chargedEncodedBytes));
  bounds.chargedValueBytes = Math.max(bytes, bounds.chargedValueBytes);
  bounds.chargedEncodedBytes = Math.max(encodedBytes, bounds.chargedEncodedBytes);
}
