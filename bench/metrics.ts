/** The metrics of one run, and their aggregation over rounds. */
import { computeMedian, computePairedRatios, computeSpread, type Spread } from './statistics.ts';
import type { Outcome, Workload } from './workloads/workload.ts';

/** At or above this event loop utilization, the load generator is the bottleneck. */
export const GENERATOR_BOUND_SHARE = 0.8;

export interface Metrics {
  readonly entriesPerSecond: number;
  readonly p50Micros: number;
  readonly p99Micros: number;
  readonly cpuMicrosPerEntry: number | undefined;
  readonly residentBytes: number | undefined;
  readonly generatorCpuShare: number;
  readonly generatorBusyShare: number;
}

export interface ServerResult {
  readonly name: string;
  readonly median: Metrics;
  readonly rounds: readonly Metrics[];
  readonly isGeneratorBound: boolean;
}

export interface Comparison {
  readonly workload: string;
  readonly isPaced: boolean;
  readonly target: number | undefined;
  /** The speedup of the server under test over the fastest peer in the same round. Undefined without peers. */
  readonly ratio: Spread | undefined;
  /** The server under test, then the peers that took part. */
  readonly servers: readonly ServerResult[];
  /** The skipped peers, each with the feature that it lacks. */
  readonly absent: readonly { name: string; lacks: string }[];
}

export function computeMetrics(outcome: Outcome, residentBytes: number | undefined): Metrics {
  const { entries, seconds, latency, serverCpuSeconds, generatorCpuShare, generatorBusyShare } = outcome;
  return {
    entriesPerSecond: entries / seconds,
    p50Micros: latency.getPercentile(50),
    p99Micros: latency.getPercentile(99),
    cpuMicrosPerEntry: serverCpuSeconds === undefined ? undefined : (serverCpuSeconds * 1e6) / entries,
    residentBytes,
    generatorCpuShare,
    generatorBusyShare,
  };
}

export function computeServerResult(name: string, rounds: readonly Metrics[]): ServerResult {
  const getMedian = (metric: keyof Metrics) => computeMedian(rounds.flatMap((round) => round[metric] ?? []));
  const getOptionalMedian = (metric: keyof Metrics) =>
    rounds[0][metric] === undefined ? undefined : getMedian(metric);
  const medians = {
    entriesPerSecond: getMedian('entriesPerSecond'),
    p50Micros: getMedian('p50Micros'),
    p99Micros: getMedian('p99Micros'),
    cpuMicrosPerEntry: getOptionalMedian('cpuMicrosPerEntry'),
    residentBytes: getOptionalMedian('residentBytes'),
    generatorCpuShare: getMedian('generatorCpuShare'),
    generatorBusyShare: getMedian('generatorBusyShare'),
  };
  return { name, median: medians, rounds, isGeneratorBound: medians.generatorBusyShare >= GENERATOR_BOUND_SHARE };
}

/** Returns the throughput, or with `isPaced` the reciprocal of the median latency, so that higher is always better. */
export function getSpeed(metrics: Metrics, isPaced: boolean): number {
  return isPaced ? 1 / metrics.p50Micros : metrics.entriesPerSecond;
}

export function createComparison(
  { name, isPaced = false, target = 1 }: Omit<Workload, 'run'>,
  servers: readonly ServerResult[],
  absent: Comparison['absent'] = [],
): Comparison {
  const speeds = servers[0].rounds.map((_, round) => servers.map(({ rounds }) => getSpeed(rounds[round], isPaced)));
  const ratio = servers.length > 1 ? computeSpread(computePairedRatios(speeds)) : undefined;
  return { workload: name, isPaced, target: target ?? undefined, ratio, servers, absent };
}
