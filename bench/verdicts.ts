/** Evaluates comparisons against their targets, for both the table and the chart. */
import { type Comparison, getSpeed, type ServerResult } from './metrics.ts';
import { computeGeometricMean, type Spread } from './statistics.ts';

export type RatedComparison = Comparison & { readonly ratio: Spread };

export function filterWithRatios(comparisons: readonly Comparison[]): RatedComparison[] {
  return comparisons.filter((comparison): comparison is RatedComparison => comparison.ratio !== undefined);
}

export function computeMeanRatio(comparisons: readonly Comparison[]): number | undefined {
  const ratios = filterWithRatios(comparisons).map(({ ratio }) => ratio.median);
  return ratios.length > 0 ? computeGeometricMean(ratios) : undefined;
}

export function findFastestPeer({ servers, isPaced }: Comparison): ServerResult | undefined {
  return servers.slice(1).sort((a, b) => getSpeed(b.median, isPaced) - getSpeed(a.median, isPaced))[0];
}

export function isTargetReached(ratio: number, target: number): boolean {
  return ratio >= target;
}

export function isTargetMet({ ratio, target }: RatedComparison): boolean {
  return target !== undefined && isTargetReached(ratio.median, target);
}

export function hasWorseTail(comparison: Comparison): boolean {
  const peer = findFastestPeer(comparison);
  return peer !== undefined && comparison.servers[0].median.p99Micros > peer.median.p99Micros;
}

/** True if the load generator was the bottleneck for the first server or the fastest peer. */
export function isGeneratorBound(comparison: Comparison): boolean {
  return [comparison.servers[0], findFastestPeer(comparison)].some((side) => side?.isGeneratorBound);
}
