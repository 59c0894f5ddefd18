// Set DIFFERENTIAL_SEED and DIFFERENTIAL_COMMANDS to change the seed and the command count.

import * as fc from 'fast-check';
import { test } from 'vitest';
import { startDaemon } from '../support/daemon.ts';
import { startRedis } from '../support/redis.ts';
import { Comparison } from './differential/comparison.ts';
import { generateRuns, MEAN_COMMANDS_PER_RUN } from './differential/steps.ts';

const seed = Number(process.env.DIFFERENTIAL_SEED ?? 1);

/** Redis trims `~` by whole nodes. With one entry per node, it trims exactly and honours LIMIT, as millrace does. */
const ORACLE_FLAGS = ['--stream-node-max-entries', '1', '--appendonly', 'no', '--hz', '500'];

// An fsync takes as long as dozens of commands, and a restart as long as thousands. Most commands therefore run with
// `appendfsync no`, which loses no writes on SIGKILL.
const CONFIGURATIONS = [
  { appendfsync: 'always', commands: 4000, commandsPerCrash: 400 },
  { appendfsync: 'no', commands: Number(process.env.DIFFERENTIAL_COMMANDS ?? 30_000), commandsPerCrash: 6000 },
];

for (const { appendfsync, commands, commandsPerCrash } of CONFIGURATIONS) {
  const name = `with appendfsync ${appendfsync}, replies to generated commands match those of Redis, across kills`;
  test(name, { timeout: 600_000 + commands * 5 }, async ({ annotate }) => {
    const redis = await startRedis({ args: ORACLE_FLAGS });
    const daemon = await startDaemon({ args: ['--appendfsync', appendfsync] });
    const counts = { commands: 0, kills: 0 };
    const property = fc.property(generateRuns(commandsPerCrash), async (steps) => {
      if (!daemon.program.isRunning) await daemon.restart();
      const comparison = new Comparison(daemon, redis);
      await comparison.run(steps);
      counts.commands += comparison.commandCount;
      counts.kills += steps.filter(({ kind }) => kind === 'crash').length;
    });
    const numRuns = Math.ceil(commands / MEAN_COMMANDS_PER_RUN);
    // fast-check's own message would print every step.
    await fc.assert(property, { seed, numRuns, plugins: [fc.unbiased()] }).catch((error) => {
      throw new Error(`With DIFFERENTIAL_SEED=${seed}: ${error.cause ?? error}`);
    });
    await annotate(`Seed ${seed}: ${counts.commands} commands and ${counts.kills} kills, with no difference`);
  });
}
