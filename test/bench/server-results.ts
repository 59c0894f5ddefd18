import { computeServerResult, type Metrics, type ServerResult } from '../../bench/metrics.ts';

const DEFAULT_METRICS: Metrics = {
  entriesPerSecond: 1000,
  p50Micros: 1000,
  p99Micros: 2000,
  cpuMicrosPerEntry: 5,
  residentBytes: undefined,
  generatorCpuShare: 0.3,
  generatorBusyShare: 0.3,
};

/** Creates a result with one round per item of `rounds`: overrides of `DEFAULT_METRICS`, or `entriesPerSecond`. */
export function createServerResult(name: string, ...rounds: (number | Partial<Metrics>)[]): ServerResult {
  const changes = rounds.map((round) => (typeof round === 'number' ? { entriesPerSecond: round } : round));
  return computeServerResult(
    name,
    changes.map((change) => ({ ...DEFAULT_METRICS, ...change })),
  );
}
