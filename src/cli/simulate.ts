import { getErrorMessage } from '../base/errors.ts';
import type { FsyncPolicy } from '../log/options.ts';
import type { EventCounts } from '../tools/simulator/run.ts';
import { createRun } from '../tools/simulator/seeds.ts';
import { crashAtEveryStep, flipEveryByte, SweepFailure } from '../tools/simulator/sweep.ts';
import { EXIT, printDiagnostic, printLines } from './output.ts';

const PROGRESS_INTERVAL_MS = 5000;
const FAILURE_TRACE_LINES = 60;

interface Flags {
  readonly seed: number;
  readonly seeds: number;
  readonly appendfsync?: FsyncPolicy;
  readonly archive?: boolean;
  readonly sweep?: boolean;
  readonly trace?: boolean;
}

export function runSimulateCommand(flags: Flags): Promise<number> {
  return flags.sweep ? runSweep(flags) : runSimulations(flags);
}

async function runSimulations({ seed: first, seeds, appendfsync, archive, trace }: Flags): Promise<number> {
  const counts: EventCounts = new Map();
  let lastProgressMs = performance.now();
  let onUncaughtError: (error: unknown) => void;
  // An assertion that fails in a background job becomes an unhandled rejection.
  process.on('unhandledRejection', (error) => onUncaughtError(error));
  for (let seed = first; seed < first + seeds; seed++) {
    const run = createRun(seed, appendfsync, archive);
    onUncaughtError = (error) => run.reportViolation(`the daemon threw ${(error as Error).stack}`);
    try {
      await run.runRounds();
    } catch (error) {
      const choices = `${appendfsync ? ` --appendfsync ${appendfsync}` : ''}${archive ? ' --archive' : ''}`;
      const replay = `--seed ${seed} --seeds 1${choices} --trace`;
      return reportFailure(`seed ${seed}`, error, trace ? run.trace : run.trace.slice(-FAILURE_TRACE_LINES), replay);
    }
    if (trace) printLines(run.trace);
    for (const [label, count] of run.counts) counts.set(label, (counts.get(label) ?? 0) + count);
    if (performance.now() - lastProgressMs < PROGRESS_INTERVAL_MS) continue;
    lastProgressMs = performance.now();
    printDiagnostic(`${seed - first + 1} of ${seeds} seeds`);
  }
  return reportSuccess(counts, seeds === 1 ? `seed ${first}` : `seeds ${first} to ${first + seeds - 1}`);
}

async function runSweep({ seed }: Flags): Promise<number> {
  const counts: EventCounts = new Map();
  try {
    printDiagnostic('crashing at every step');
    await crashAtEveryStep(seed, counts);
    printDiagnostic('flipping every byte, which takes a minute or two');
    await flipEveryByte(seed, counts);
  } catch (error) {
    if (!(error instanceof SweepFailure)) throw error;
    const trace = error.trace.slice(-FAILURE_TRACE_LINES);
    return reportFailure(`the sweep of seed ${seed}`, error, trace, `--seed ${seed} --sweep`);
  }
  return reportSuccess(counts, `the sweep of seed ${seed}`);
}

function reportSuccess(counts: EventCounts, label: string): number {
  const rows = [...counts].filter(([name]) => !name.startsWith('effect ')).sort();
  const effects = [...counts].filter(([name]) => name.startsWith('effect '));
  if (effects.length > 0)
    rows.unshift([`effects, of ${effects.length} kinds`, effects.reduce((sum, [, count]) => sum + count, 0)]);
  printLines([...rows.map(([name, count]) => `${String(count).padStart(9)} ${name}`), `No violation in ${label}.`]);
  return EXIT.passed;
}

function reportFailure(label: string, error: unknown, trace: readonly string[], replayFlags: string): number {
  printLines([
    ...trace,
    '',
    `VIOLATION in ${label}: ${getErrorMessage(error)}`,
    `To replay it: millrace simulate ${replayFlags}`,
  ]);
  return EXIT.failed;
}
