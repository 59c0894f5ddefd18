import { expect, test } from 'vitest';
import { createSeededRandom, type SeededRandom } from '../../src/base/random.ts';
import { isError } from '../../src/client/decoder.ts';
import { encodeCommand } from '../../src/client/encoder.ts';
import { startDaemon } from '../support/daemon.ts';
import { FUZZ_SEEDS, generateCommand, SETUP } from './generated-commands.ts';
import { expectRecoveryAfterKill, sendAndDisconnect } from './liveness-checks.ts';

const CONNECTIONS = 200;
const FRAGMENTS = [
  ...[
    '\r',
    '\n',
    '\r\n',
    '\0',
    '*',
    '$',
    '-',
    '"',
    "'",
    '"\\x',
    '\\',
    '*0\r\n',
    '*-1\r\n',
    '$-1\r\n',
    '$0\r\n',
    '%1\r\n',
  ],
  ...['*1048576\r\n', '*1048577\r\n', '*-9999999999\r\n', '$67108864\r\n', '$4294967297\r\n', '9'.repeat(25)],
  ...['\r\n'.repeat(3000), 'x'.repeat(70_000), 'POST / HTTP/1.1\r\n'],
].map((text) => Buffer.from(text));

function generateValidInput(random: SeededRandom): Buffer {
  // A mutation could make an invalid SHUTDOWN valid, and CLIENT KILL would close the liveness connection.
  const commands = Array.from({ length: 1 + random.nextInt(6) }, () =>
    random.nextInt(2) === 0 ? random.pickOne(SETUP) : generateCommand(random),
  ).filter(([name, subcommand]) => name !== 'shutdown' && `${name} ${subcommand}` !== 'client kill');
  const encodeInline = (command: unknown[]) => Buffer.from(`${command.join(' ')}\r\n`);
  return Buffer.concat(
    commands.map((command) => (random.nextInt(5) === 0 ? encodeInline(command) : encodeCommand(command))),
  );
}

function mutateInput(input: Buffer, random: SeededRandom): Buffer {
  const offset = random.nextInt(input.length + 1);
  const [head, tail] = [input.subarray(0, offset), input.subarray(offset)];
  return Buffer.concat(
    random.pickOne([
      [head],
      [head, tail.subarray(1 + random.nextInt(4))],
      [head, random.nextBytes(1), tail.subarray(1)],
      [head, random.pickOne(FRAGMENTS), tail],
      [head, input.subarray(random.nextInt(input.length))],
    ]),
  );
}

function splitAtRandomOffsets(input: Buffer, random: SeededRandom): Buffer[] {
  const offsets = Array.from({ length: random.nextInt(4) }, () => random.nextInt(input.length)).sort((a, b) => a - b);
  return [0, ...offsets].map((start, index) => input.subarray(start, offsets[index]));
}

test.each(FUZZ_SEEDS)(
  'mutated input never crashes or hangs the daemon, or corrupts its recovered state (seed %i)',
  async (seed) => {
    const random = createSeededRandom(seed);
    const daemon = await startDaemon({ args: ['--appendfsync', 'no'] });
    let rejectionCount = 0;
    for (let connection = 0; connection < CONNECTIONS; connection++) {
      let input = generateValidInput(random);
      for (let remaining = 1 + random.nextInt(3); remaining > 0; remaining--) input = mutateInput(input, random);
      const replies = await sendAndDisconnect(daemon, splitAtRandomOffsets(input, random));
      const rejectionIndex = replies.findIndex(
        (reply) => isError(reply) && reply.error.startsWith('ERR Protocol error'),
      );
      if (rejectionIndex < 0) continue;
      expect(replies.slice(rejectionIndex + 1)).toEqual([]);
      rejectionCount++;
    }
    expect(rejectionCount).toBeGreaterThan(CONNECTIONS / 10);
    await expectRecoveryAfterKill(daemon);
  },
);
