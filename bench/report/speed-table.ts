/** Formats a suite's comparisons as a Markdown table with one row per workload, followed by notes. */
import { type Comparison, GENERATOR_BOUND_SHARE, type Metrics } from '../metrics.ts';
import {
  computeMeanRatio,
  filterWithRatios,
  findFastestPeer,
  hasWorseTail,
  isTargetMet,
  isTargetReached,
} from '../verdicts.ts';
import { type Column, formatBoldIf, formatTableHeader, formatTableRow } from './markdown.ts';
import { formatCount, formatMetric, formatRatio } from './units.ts';

const MEAN = 'geometric mean';
export const GENERATOR_MARK = '†';

function formatRatioCell(ratio: number | undefined): string {
  return ratio === undefined ? '-' : formatBoldIf(ratio < 1, `${formatRatio(ratio)}x`);
}

function formatTargetCell(ratio: number | undefined, target: number | undefined): string {
  if (ratio === undefined || target === undefined) return '-';
  return `${target}x ${isTargetReached(ratio, target) ? 'met' : '**missed**'}`;
}

function formatSpeedCell({ servers, absent, isPaced }: Comparison, server: string): string {
  const result = servers.find(({ name }) => name === server);
  const lacks = absent.find(({ name }) => name === server)?.lacks;
  if (!result) return lacks ? `no ${lacks}` : '-';
  const { p50Micros, entriesPerSecond } = result.median;
  const text = isPaced ? `${formatMetric(p50Micros / 1000)} ms` : formatCount(entriesPerSecond);
  return result.isGeneratorBound ? GENERATOR_MARK + text : text;
}

/** Formats the `getCost` metric of the server under test and of the fastest peer, as `own / peer`. */
function formatCostCell(comparison: Comparison, getCost: (metrics: Metrics) => number | undefined): string {
  const [own, peer] = [comparison.servers[0], findFastestPeer(comparison)].map((side) => side && getCost(side.median));
  if (own === undefined) return '-';
  return peer === undefined
    ? formatMetric(own)
    : `${formatBoldIf(own > peer, formatMetric(own))} / ${formatMetric(peer)}`;
}

export class SpeedTable {
  private readonly servers: readonly string[];
  private readonly columns: readonly Column[];

  constructor(workloads: readonly string[], servers: readonly string[]) {
    this.servers = servers;
    this.columns = [
      { heading: 'workload', width: Math.max(...[MEAN, ...workloads].map(({ length }) => length)), isText: true },
      ...servers.map((heading) => ({ heading, width: 10 })),
      { heading: 'ratio', width: 9 },
      { heading: 'spread', width: 9 },
      { heading: 'target', width: 15, isText: true },
      { heading: 'p99, ms', width: 15 },
      { heading: 'CPU, µs/entry', width: 15 },
    ];
  }

  formatHeader(): string {
    return formatTableHeader(this.columns);
  }

  formatRow(comparison: Comparison): string {
    const { workload, ratio, target, servers } = comparison;
    const hasSpread = ratio !== undefined && servers[0].rounds.length > 1;
    return formatTableRow(this.columns, [
      workload,
      ...this.servers.map((server) => formatSpeedCell(comparison, server)),
      formatRatioCell(ratio?.median),
      hasSpread ? `${formatRatio(ratio.lowest)}–${formatRatio(ratio.highest)}` : '-',
      formatTargetCell(ratio?.median, target),
      formatCostCell(comparison, ({ p99Micros }) => p99Micros / 1000),
      formatCostCell(comparison, ({ cpuMicrosPerEntry }) => cpuMicrosPerEntry),
    ]);
  }

  formatFailedRow(workload: string): string {
    return formatTableRow(this.columns, [workload, '**failed**']);
  }

  formatMeanRow(mean: number, target: number | undefined): string {
    const blanks = this.servers.map(() => '');
    return formatTableRow(this.columns, [MEAN, ...blanks, formatRatioCell(mean), '', formatTargetCell(mean, target)]);
  }
}

function formatSummary(comparisons: readonly Comparison[]): string[] {
  if (computeMeanRatio(comparisons) === undefined) {
    return ['No peer ran. To compare, put redis-server or valkey-server on PATH, or give --peer PATH.'];
  }
  const rows = filterWithRatios(comparisons);
  const rowsWithTarget = rows.filter(({ target }) => target !== undefined);
  const slower = rows.filter(({ ratio }) => ratio.median < 1);
  return [
    `Targets met: ${rows.filter(isTargetMet).length} of ${rowsWithTarget.length}. Rows slower than the fastest peer: ${slower.length}. Rows with a worse p99: ${rows.filter(hasWorseTail).length}. Losses are in bold.`,
    'A ratio is to the fastest peer in the same round, and its spread runs from the worst round to the best.',
    "p99 and CPU are millrace's, then the fastest peer's.",
  ];
}

export function formatNotes(comparisons: readonly Comparison[]): string {
  const lines = [
    ...formatSummary(comparisons),
    "Each figure is the median of the rounds. A server's column is entries a second, p99 is a whole pipeline's round trip,",
    "and CPU is the time of all the server's threads and children.",
  ];
  if (comparisons.some(({ isPaced }) => isPaced)) {
    lines.push('A row in ms compares median latency at a fixed rate, from when an add was due until a reader has it.');
  }
  if (comparisons.some(({ servers }) => servers.some(({ isGeneratorBound }) => isGeneratorBound))) {
    const busy = `busy for ${GENERATOR_BOUND_SHARE * 100}% of the time or more`;
    lines.push(`${GENERATOR_MARK} The load generator was the bottleneck, ${busy}: that server may be faster.`);
  }
  return lines.join('\n');
}
