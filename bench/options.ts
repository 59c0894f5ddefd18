import { tmpdir } from 'node:os';
import { resolve } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { FSYNC_POLICIES, type FsyncPolicy } from './programs.ts';
import { ALL, type SelectedSuite, type Selection, selectSuites } from './selection.ts';
import { FULL, QUICK, SUITES } from './suites.ts';

const DESCRIPTION = `Compare millrace with each Redis-compatible server that is given with --peer or found on PATH.

The default run covers the headline workloads and the HTTP API's targets, and takes about 3 minutes with two peers. Its runs are short, so JIT compilation affects the results. For publishable results use --full, which takes about 75 minutes.`;

interface Flags extends Selection {
  readonly peer?: string[];
  readonly alone?: boolean;
  readonly server?: string;
  readonly weed?: string;
  readonly previousBuild?: string;
  readonly appendfsync: FsyncPolicy;
  readonly dir: string;
  readonly scale: number;
  readonly out: string;
}

export type Options = Flags & { readonly suites: readonly SelectedSuite[] };

export function parseOptions(): Options {
  const lengths = SUITES.map(({ name, workloads, full = FULL }) =>
    workloads ? `${name} over ${full.rounds} rounds of ${full.seconds} s` : name,
  );
  const lists = SUITES.map(
    ({ name, workloads = [], scenarios = [] }) =>
      `\nThe suite "${name}":\n${formatNames([...workloads, ...scenarios])}`,
  );
  const names = SUITES.map(({ name }) => name);
  const defaults = SUITES.filter(({ isDefault }) => isDefault).map(({ name }) => name);
  const flags = new Command('npm run bench --')
    .description(DESCRIPTION)
    .option('--full', `run ${lengths.join(', ')}; kill each server once per workload, and verify its data`)
    .addOption(
      new Option('--suite <name>', `what to measure; ${defaults.join(' and ')}, or all with --full or --only`).choices([
        ...names,
        ALL,
      ]),
    )
    .option('--only <regex>', 'run only the workloads and scenarios whose names match', parsePattern)
    .option('--peer <path>', 'a redis-server or valkey-server executable (repeatable)', appendPath)
    .addOption(new Option('--alone', 'measure millrace only, even with peers on PATH').conflicts('peer'))
    .option(
      '--server <command>',
      'start millrace with this command, such as under a profiler, and stop it with SIGTERM',
    )
    .addOption(
      new Option('--appendfsync <policy>', 'fsync policy of every server, unless a workload has its own')
        .choices(FSYNC_POLICIES)
        .default('always'),
    )
    .option('--rounds <count>', `paired rounds of each workload; at most ${QUICK.rounds} without --full`, parseCount)
    .option('--seconds <seconds>', `length of each measurement; at most ${QUICK.seconds} without --full`, parsePositive)
    .option('--scale <factor>', 'multiplies the sizes and durations of scenarios; 0.01 for a trial', parsePositive, 1)
    .option('--huge', 'scale: also store 100 million entries, which needs 30 GB of free disk')
    .option('--weed <path>', "archive: SeaweedFS's executable, if it is not on PATH", parsePath)
    .option(
      '--previous-build <path>',
      'storage: a built checkout of millrace to compare sustained adds with',
      parsePath,
    )
    .option('--dir <path>', 'the parent of the temporary data directories', parsePath, tmpdir())
    .option(
      '--out <path>',
      "the output directory for each suite's JSON, Markdown and chart",
      parsePath,
      resolve(import.meta.dirname, 'results'),
    )
    .addHelpText('after', lists.join('\n'))
    .parse()
    .opts<Flags>();
  return { ...flags, suites: selectSuites(flags) };
}

function formatNames(named: readonly { name: string }[]): string {
  return named.map(({ name }) => `  ${name}`).join('\n');
}

/** Resolves the path `text` against INIT_CWD, the caller's directory, because npm runs scripts in the package root. */
function parsePath(text: string): string {
  return resolve(process.env.INIT_CWD ?? '.', text);
}

function appendPath(text: string, earlier: string[] = []): string[] {
  return [...earlier, parsePath(text)];
}

function parseCount(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Expected a positive integer.');
  return Number(text);
}

function parsePositive(text: string): number {
  const number = Number(text);
  if (!Number.isFinite(number) || number <= 0) throw new InvalidArgumentError('Expected a positive number.');
  return number;
}

function parsePattern(text: string): RegExp {
  try {
    return new RegExp(text, 'i');
  } catch {
    throw new InvalidArgumentError('Expected a regular expression.');
  }
}
