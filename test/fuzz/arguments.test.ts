import { expect, test } from 'vitest';
import { createSeededRandom } from '../../src/base/random.ts';
import { encodeCommand } from '../../src/client/encoder.ts';
import { startDaemon } from '../support/daemon.ts';
import { FUZZ_SEEDS, generateCommand, SETUP, TABLE } from './generated-commands.ts';
import { expectRecoveryAfterKill, sendAndDisconnect } from './liveness-checks.ts';

const CONNECTIONS = 400;
const COMMANDS_PER_CONNECTION = 25;
const DATA_FAMILIES = ['stream', 'string', 'sortedset', 'keyspace'];

/** Returns the commands that ran at least once without an error, according to INFO commandstats. */
function listSucceededCommands(commandStatistics: string): string[] {
  const rows = [...commandStatistics.matchAll(/^cmdstat_(.+):calls=(\d+),.*failed_calls=(\d+)/gm)];
  return rows.filter(([, , calls, failures]) => Number(calls) > Number(failures)).map(([, name]) => name);
}

test.each(FUZZ_SEEDS)(
  'generated arguments never crash or hang the daemon, or corrupt its recovered state (seed %i)',
  async (seed) => {
    const random = createSeededRandom(seed);
    const daemon = await startDaemon({ args: ['--appendfsync', 'no'] });
    for (let connection = 0; connection < CONNECTIONS; connection++) {
      const commands = Array.from({ length: COMMANDS_PER_CONNECTION }, () => generateCommand(random));
      const framed = random.nextInt(8) === 0 ? [['MULTI'], ...commands.slice(0, 4), ['EXEC']] : commands;
      const all = [['HELLO', random.pickOne([2, 3, 3])], ...SETUP, ...framed];
      await sendAndDisconnect(daemon, [Buffer.concat(all.map(encodeCommand))]);
    }

    const successes = listSucceededCommands((await (await daemon.connect()).call('INFO', 'commandstats')) as string);
    await expectRecoveryAfterKill(daemon);
    // Every data command must succeed at least once, except for up to two that this seed may have missed.
    const dataCommands = TABLE.filter(({ family, handler }) => handler && DATA_FAMILIES.includes(family.category));
    const missed = dataCommands.map(({ command }) => command.name).filter((name) => !successes.includes(name));
    expect(missed.length, `${missed} never succeeded`).toBeLessThanOrEqual(2);
  },
);
