// `test/commands/cost-models.test.ts` compares each write command's model with the bytes it logs and allocates.

import type { Request } from '../request.ts';
import type { CostEstimate } from './estimate.ts';

type Estimator = (estimate: CostEstimate, request: Request) => void;

export interface CostModel {
  /** Adds upper bounds on the command's cost. Must call `getKey` for every key that the command can change. */
  readonly estimateCost: Estimator;
  /** True if `request` logs at most `getLinearLogBytes` in any state, and allocates in proportion to that. */
  readonly isLinear: (request: Request) => boolean;
  /** True if, outside a transaction, the handler limits its own work to the available capacity. */
  readonly isSelfLimiting: boolean;
}

/** `isLinear` returns true for each request whose cost is linear in its size. By default, every request is linear. */
export function createLinearModel(estimateCost: Estimator, isLinear = (_request: Request) => true): CostModel {
  return { estimateCost, isLinear, isSelfLimiting: false };
}

export function createStateDependentModel(estimateCost: Estimator): CostModel {
  return { estimateCost, isLinear: () => false, isSelfLimiting: false };
}

export function createSelfLimitingModel(estimateCost: Estimator): CostModel {
  return { estimateCost, isLinear: () => false, isSelfLimiting: true };
}
