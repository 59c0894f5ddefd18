/** Builds a suite's chart from its results. */
import type { SpeedResults } from '../speed.ts';
import { computeSpread } from '../statistics.ts';
import { filterWithRatios, isGeneratorBound } from '../verdicts.ts';
import type { Bar, Chart } from './chart.ts';

/** Creates the chart of `results`. Returns undefined if no peer ran. */
export function createChart(results: SpeedResults, footnote: string): Chart | undefined {
  const { servers, rounds, seconds, comparisons, failures, geometricMean, meanTarget } = results;
  if (geometricMean === undefined) return undefined;
  const rows = filterWithRatios(comparisons);
  // Sort the rows by ratio, unless some row has a target other than 1.
  if (rows.every(({ target }) => target === 1)) rows.sort((a, b) => b.ratio.median - a.ratio.median);
  const bars: Bar[] = rows.map((row) => ({
    label: row.workload,
    ratio: row.ratio,
    target: row.target === 1 ? undefined : row.target,
    isGeneratorBound: isGeneratorBound(row),
  }));
  const [own, ...peers] = servers;
  const peerNames = peers.length > 1 ? `the faster of ${new Intl.ListFormat('en').format(peers)}` : peers[0];
  return {
    title: `${own} against ${peerNames}`,
    subtitle: `Speedup, on a log scale. ${rounds > 1 ? `The median of ${rounds} paired rounds` : 'One round'} of ${seconds} s.`,
    footnote,
    bars: [
      ...bars,
      ...failures.map(({ name }) => ({ label: name, ratio: undefined })),
      { label: 'geometric mean', ratio: computeSpread([geometricMean]), target: meanTarget, isSummary: true },
    ],
  };
}
