import type { FaultName, Outcome } from './faults/fault.ts';
import { LIMITS } from './limits.ts';
import { createOperationCounts, type OperationCounts } from './load.ts';
import { VIOLATION_KINDS, type Violation, type ViolationKind } from './model/violation.ts';
import type { Round } from './round.ts';

const KINDS = Object.keys(VIOLATION_KINDS) as ViolationKind[];

export interface RunIdentity {
  readonly server: string;
  readonly fault: FaultName;
  readonly seed: number;
}

export type Report = ReturnType<RunTotals['createReport']>;

export class RunTotals {
  /** The number of rounds in which the fault affected the server. */
  effectiveRounds = 0;
  private readonly identity: RunIdentity;
  private readonly startedAt = performance.now();
  private readonly work = createOperationCounts();
  private readonly violations = countByKind([]);
  private readonly outcomes: Record<string, number> = {};
  private readonly examples: { round: number; kind: ViolationKind; text: string }[] = [];
  private readonly recoveriesMs: number[] = [];
  private rounds = 0;
  private failedRounds = 0;
  private entriesCompared = 0;

  constructor({ server, fault, seed }: RunIdentity) {
    this.identity = { server, fault, seed };
  }

  addRound({ load, violations, recoveryMs, entriesCompared }: Round, outcome: Outcome): void {
    this.rounds++;
    if (!outcome.isMiss) this.effectiveRounds++;
    if (violations.all.length > 0) this.failedRounds++;
    if (recoveryMs !== undefined) this.recoveriesMs.push(Math.round(recoveryMs));
    this.entriesCompared += entriesCompared;
    this.outcomes[outcome.name] = (this.outcomes[outcome.name] ?? 0) + 1;
    for (const name of Object.keys(this.work) as Array<keyof OperationCounts>) this.work[name] += load.work[name];
    for (const { kind, subject, detail } of violations.all) {
      if (this.violations[kind]++ >= LIMITS.examplesPerKind) continue;
      this.examples.push({ round: this.rounds, kind, text: `${subject} ${detail}` });
    }
  }

  createReport() {
    const times = this.recoveriesMs.toSorted((a, b) => a - b);
    return {
      ...this.identity,
      passed: this.failedRounds === 0,
      rounds: this.rounds,
      failedRounds: this.failedRounds,
      seconds: Math.round((performance.now() - this.startedAt) / 1000),
      work: { ...this.work, entriesCompared: this.entriesCompared },
      violations: this.violations,
      outcomes: this.outcomes,
      recoveryMs:
        times.length === 0 ? null : { min: times[0], median: times[times.length >> 1], max: times[times.length - 1] },
      examples: this.examples,
    };
  }
}

export function formatProgressLine({ load, violations, recoveryMs }: Round, outcome: Outcome): string {
  const counts = countByKind(violations.all);
  const totals = KINDS.flatMap((kind) =>
    counts[kind] ? `${VIOLATION_KINDS[kind]}: ${formatNumber(counts[kind])}` : [],
  );
  const recovery = recoveryMs === undefined ? 'no recovery' : `recovered in ${formatNumber(Math.round(recoveryMs))} ms`;
  return `${formatNumber(load.work.adds)} adds; ${outcome.name}; ${recovery}; ${totals.join(', ') || 'ok'}`;
}

/** Formats the `--json` report, whose field names and field order are a public interface. */
export function formatJson(report: Report): string {
  const { rejections, inFlight, entriesCompared, ...confirmed } = report.work;
  const work = { ...confirmed, refusals: rejections, inFlight, entriesCompared };
  const times = report.recoveryMs;
  const recoveryMs = times && { least: times.min, median: times.median, most: times.max };
  return JSON.stringify({ ...report, work, recoveryMs }, null, 2);
}

export function formatTable(report: Report): string {
  const { recoveryMs, rounds } = report;
  const { entriesCompared, inFlight, ...replyCounts } = report.work;
  const sections: Record<string, Record<string, number>> = {
    Replies: replyCounts,
    Checked: { 'entries read back': entriesCompared, 'commands left in flight': inFlight },
    Rounds: report.outcomes,
    'Recovery, ms': recoveryMs ?? {},
    Violations: Object.fromEntries(KINDS.map((kind) => [VIOLATION_KINDS[kind], report.violations[kind]])),
  };
  const formatRows = (values: Record<string, number>) =>
    Object.entries(values).map(([name, value]) => `  ${name.padEnd(40)}${formatNumber(value).padStart(12)}`);
  return [
    `${report.server}: --fault ${report.fault} --seed ${report.seed}, in ${report.seconds} s`,
    '',
    ...Object.entries(sections).flatMap(([title, values]) => [title, ...formatRows(values)]),
    '',
    ...report.examples.map(({ round, text }) => `round ${round}: ${stripControlCharacters(text)}`),
    report.passed
      ? `PASSED: no violation in ${rounds} of ${rounds} rounds`
      : `FAILED: violations in ${report.failedRounds} of ${rounds} rounds`,
  ].join('\n');
}

/** Removes line breaks and terminal escapes from server output. */
export function stripControlCharacters(text: string): string {
  return text.replace(/\p{Cc}+/gu, ' ');
}

function countByKind(violations: readonly Violation[]): Record<ViolationKind, number> {
  const counts = Object.fromEntries(KINDS.map((kind) => [kind, 0])) as Record<ViolationKind, number>;
  for (const { kind } of violations) counts[kind]++;
  return counts;
}

function formatNumber(value: number): string {
  return value.toLocaleString('en-US');
}
