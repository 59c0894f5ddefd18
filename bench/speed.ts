/** Runs each workload in paired rounds and prints its row. A failed workload is reported, and the rest still run. */
import type { Comparison } from './metrics.ts';
import { showProgress } from './progress.ts';
import { formatNotes, SpeedTable } from './report/speed-table.ts';
import type { Transcript } from './report/transcript.ts';
import { compareServers, type Plan } from './rounds.ts';
import type { SelectedSuite } from './selection.ts';
import { computeMeanRatio } from './verdicts.ts';

export interface SpeedResults {
  readonly servers: readonly string[];
  readonly rounds: number;
  readonly seconds: number;
  readonly geometricMean: number | undefined;
  /** The target for `geometricMean`. Undefined if the suite has no such target, or a workload was skipped or failed. */
  readonly meanTarget: number | undefined;
  readonly comparisons: readonly Comparison[];
  readonly failures: readonly { name: string; error: string }[];
}

export async function runSpeedSuite(
  suite: SelectedSuite,
  common: Omit<Plan, 'rounds' | 'seconds'>,
  transcript: Transcript,
): Promise<SpeedResults> {
  const { workloads, rounds, seconds } = suite;
  const baselines = common.isAlone ? [] : workloads.flatMap(({ baseline }) => baseline?.program ?? []);
  const servers = [...new Set([...common.programs, ...baselines].map(({ name }) => name))];
  const table = new SpeedTable(
    workloads.map(({ name }) => name),
    servers,
  );
  transcript.print(`## ${suite.title}, ${rounds} x ${seconds} s\n\n${table.formatHeader()}`);

  const comparisons: Comparison[] = [];
  const failures = [];
  for (const [index, workload] of workloads.entries()) {
    const step = `${index + 1}/${workloads.length} ${workload.name}`;
    try {
      const comparison = await compareServers(workload, { ...common, rounds, seconds }, (round, { name }) =>
        showProgress(`${step}: round ${round + 1}/${rounds}, ${name}`),
      );
      comparisons.push(comparison);
      transcript.print(table.formatRow(comparison));
    } catch (error) {
      failures.push({ name: workload.name, error: (error as Error).message });
      transcript.print(table.formatFailedRow(workload.name));
    }
  }

  // A mean is meaningful only if all servers ran the same workload.
  const isLikeForLike = workloads.every(({ runOnPeers, baseline }) => !runOnPeers && !baseline);
  const geometricMean = isLikeForLike ? computeMeanRatio(comparisons) : undefined;
  const meanTarget = failures.length === 0 ? suite.meanTarget : undefined;
  if (geometricMean !== undefined) transcript.print(table.formatMeanRow(geometricMean, meanTarget));
  if (comparisons.length > 0) transcript.print(`\n${formatNotes(comparisons)}`);
  if (!isLikeForLike)
    transcript.print('The peers use RESP. In a row with a baseline, the baseline server (no storage) is the peer.');
  for (const { name, error } of failures) transcript.print(`\n"${name}" failed on ${error}`);
  return { servers, rounds, seconds, geometricMean, meanTarget, comparisons, failures };
}
