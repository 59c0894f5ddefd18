// A black-box durability test for any Redis Streams server. Each round applies load, injects a fault, restarts the
// server, and compares its state with all earlier replies. The data directory is emptied after a violation, so that the
// violation is counted once.
import { mkdir, mkdtemp, open, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { OperatorError } from '../../base/errors.ts';
import { createSeededRandom } from '../../base/random.ts';
import { createBitflipFault } from './faults/bitflip.ts';
import { createDiskFullFault } from './faults/disk-full.ts';
import type { Fault, FaultName } from './faults/fault.ts';
import { createKillFault } from './faults/kill.ts';
import { createPowerFault } from './faults/power.ts';
import { EntryGenerator } from './model/entry-generator.ts';
import { formatProgressLine, type Report, type RunIdentity, RunTotals, stripControlCharacters } from './report.ts';
import { History, Round } from './round.ts';
import { isServerFailure } from './server/client.ts';
import { requirePlaceholders } from './server/command-line.ts';
import { Server } from './server/server.ts';

const FAULTS: Record<FaultName, (workDirectory: string, options: CrashtestOptions) => Fault> = {
  kill: createKillFault,
  power: createPowerFault,
  bitflip: createBitflipFault,
  full: createDiskFullFault,
};

export interface CrashtestOptions extends RunIdentity {
  /** A shell command with `{port}` and `{dir}` placeholders. */
  readonly command: string;
  readonly env: NodeJS.ProcessEnv;
  readonly rounds: number;
  /** Timeout for server startup, each reply, and shutdown. */
  readonly timeoutMs: number;
  /** If true, a failed start after a bit flip counts as an outage. */
  readonly mustStartAfterFlip?: boolean;
  readonly signal: AbortSignal;
  onProgress(line: string): void;
}

/** Throws if the test cannot run. Always kills the server, unmounts the volume and removes the work directory. */
export async function runCrashtest(options: CrashtestOptions): Promise<Report> {
  requirePlaceholders(options.command);
  const workDirectory = await mkdtemp(resolve(tmpdir(), 'millrace-crashtest-'));
  const fault = FAULTS[options.fault](workDirectory, options);
  const server = new Server({ ...options, dir: fault.dir, outputPath: join(workDirectory, 'output') });
  const totals = new RunTotals(options);
  try {
    await fault.prepare?.();
    await runRounds(options, fault, server, totals);
  } catch (error) {
    options.signal.throwIfAborted();
    // Violations are reported even if a later round fails to run.
    if (!(error instanceof OperatorError) || totals.createReport().passed) throw error;
    options.onProgress(`stopped early: ${stripControlCharacters(error.message)}`);
  } finally {
    await server.kill();
    server.disconnectClients();
    await fault.release?.();
    await rm(workDirectory, { recursive: true });
  }
  const report = totals.createReport();
  if (report.passed && totals.effectiveRounds === 0) {
    const outcomes = Object.keys(report.outcomes).join(', ');
    throw new OperatorError(
      `the fault never reached the server (${outcomes}). The server must store its data in {dir}`,
    );
  }
  return report;
}

async function runRounds(options: CrashtestOptions, fault: Fault, server: Server, totals: RunTotals): Promise<void> {
  const { rounds, seed, timeoutMs, signal } = options;
  const seeds = createSeededRandom(seed);
  const entryGenerator = new EntryGenerator(seed);
  let history: History | undefined;
  for (let roundNumber = 1; roundNumber <= rounds; roundNumber++) {
    history ??= await startWithEmptyDirectory(server, fault.dir, entryGenerator);
    const round = new Round({ server, history, random: createSeededRandom(seeds.nextInt(2 ** 31)), timeoutMs, signal });
    await round.runInitialLoad();
    const outcome = await fault.inject(round);
    // An abort closes the connections, which must not count as a violation.
    signal.throwIfAborted();
    totals.addRound(round, outcome);
    options.onProgress(`round ${roundNumber}/${rounds}: ${formatProgressLine(round, outcome)}`);
    if (round.violations.all.length > 0) history = undefined;
  }
}

async function startWithEmptyDirectory(server: Server, dir: string, entryGenerator: EntryGenerator): Promise<History> {
  await server.kill();
  await rm(dir, { recursive: true, force: true });
  await mkdir(dir);
  // Sync the parent directory, so that a power cut cannot undo the rm or the mkdir.
  const parent = await open(dirname(dir));
  await parent.sync().finally(() => parent.close());

  const start = await server.start();
  if (!start.isServing) throw new OperatorError(`the server did not start: ${start.reason}`);
  const history = new History(entryGenerator);
  try {
    await server.withClient(async (client) => {
      for (const { key } of history.expectedStates) {
        if ((await client.getLastDeliveredId(key)) !== undefined) {
          throw new OperatorError(
            `the server has ${key} although its data directory is empty. The server must store its data in {dir}`,
          );
        }
        await client.createGroup(key);
      }
    });
  } catch (error) {
    if (!isServerFailure(error)) throw error;
    throw new OperatorError(`creating the consumer groups failed: ${error.message}`);
  }
  return history;
}
