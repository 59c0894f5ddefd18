/** `npm run bench`: compares millrace with Redis and Valkey, on the same workloads and fsync policy. */
import { mkdirSync } from 'node:fs';
import { constants as os } from 'node:os';
import { warmUpGenerator } from './generator-warm-up.ts';
import { describeMachine, isInMemory } from './machine.ts';
import { type Options, parseOptions } from './options.ts';
import { createCustomProgram, createMillraceProgram, findPeers } from './programs.ts';
import { clearProgress, showProgress } from './progress.ts';
import { drawChart } from './report/chart.ts';
import { ResultsDirectory } from './report/results-directory.ts';
import { createChart } from './report/speed-chart.ts';
import { Transcript } from './report/transcript.ts';
import { runScenarios } from './scale/suite.ts';
import { runSpeedSuite } from './speed.ts';

async function runBenchmarks(options: Options): Promise<void> {
  const { peer = [], appendfsync, dir, suites } = options;
  const own = options.server ? createCustomProgram(options.server, appendfsync) : createMillraceProgram(appendfsync);
  const common = {
    programs: [own, ...(options.alone ? [] : findPeers(peer, appendfsync))],
    parentDir: dir,
    killsServers: options.full,
    isAlone: options.alone,
    factor: options.scale,
    weed: options.weed,
    previousBuild: options.previousBuild ? createMillraceProgram(appendfsync, options.previousBuild) : undefined,
  };
  mkdirSync(dir, { recursive: true });
  const machine = describeMachine();
  const directory = new ResultsDirectory(options.out, { date: new Date().toISOString(), machine, appendfsync });

  const setting = `${machine}; appendfsync ${appendfsync}`;
  console.log(`${setting}; data under ${dir}\n`);
  if (isInMemory(dir))
    console.log('That directory is on tmpfs, where fsync has no effect: choose a disk with --dir.\n');
  if (appendfsync !== 'always') console.log('The targets are meant for --appendfsync always.\n');

  const failed = [];
  const hasRounds = suites.some(({ workloads }) => workloads.length > 0);
  if (hasRounds) {
    showProgress('warming up the load generator');
    await warmUpGenerator(createMillraceProgram(appendfsync), dir);
  }
  for (const suite of suites) {
    const transcript = new Transcript();
    const speeds = suite.workloads.length > 0 ? await runSpeedSuite(suite, common, transcript) : undefined;
    if (speeds && suite.scenarios.length > 0) transcript.print('');
    const rows = suite.scenarios.length > 0 ? await runScenarios(suite, common, transcript) : undefined;
    const chart = speeds && createChart(speeds, `${setting} unless a row says otherwise`);
    directory.save(suite.name, { ...speeds, ...rows }, transcript.text, chart && drawChart(chart));
    failed.push(...(speeds?.failures ?? []), ...(rows?.scenarios.filter(({ error }) => error) ?? []));
  }
  if (hasRounds && !options.full && options.seconds === undefined) {
    console.log(
      "In runs this short V8 is still compiling, which lowers millrace's results. Use --full for publishable results.",
    );
  }
  if (failed.length > 0) throw new Error(`did not finish: ${failed.map(({ name }) => name).join('; ')}`);
}

// The default signal action would skip the exit handlers, which kill the server and delete its data directory.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(signal, () => {
    clearProgress();
    process.exit(128 + os.signals[signal]);
  });
}

try {
  await runBenchmarks(parseOptions());
} catch (error) {
  clearProgress();
  console.error(`error: ${(error as Error).message}`);
  process.exitCode = 1;
}
