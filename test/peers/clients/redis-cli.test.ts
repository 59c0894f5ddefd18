import { expect, test } from 'vitest';
import { encodeCommand } from '../../../src/client/encoder.ts';
import { startDaemon } from '../../support/daemon.ts';
import { runProgram } from '../../support/program.ts';
import { requireRedis } from '../../support/redis.ts';

/** Starts a daemon, and returns a function that runs redis-cli against it and returns its output lines. */
async function createCliRunner() {
  const program = requireRedis('redis-cli');
  const { port } = await startDaemon();
  return async (args, input) => {
    const output = await runProgram([program, '-h', '127.0.0.1', '-p', String(port), ...args.split(' ')], { input });
    return output.trimEnd().split('\n');
  };
}

test.each(['-2', '-3'])('redis-cli %s adds, reads and acknowledges', async (protocol) => {
  const runCli = await createCliRunner();
  expect(await runCli(`${protocol} XGROUP CREATE jobs workers $ MKSTREAM`)).toEqual(['OK']);
  expect(await runCli(`${protocol} -x XADD jobs 1-0 page`, 'front cover')).toEqual(['1-0']);

  const entries = [['1-0', ['page', 'front cover']]];
  const [read] = await runCli(`${protocol} --json XREADGROUP GROUP workers ann STREAMS jobs >`);
  expect(JSON.parse(read)).toEqual(protocol === '-3' ? { jobs: entries } : [['jobs', entries]]);
  expect(await runCli(`${protocol} XACK jobs workers 1-0`)).toEqual(['1']);
  expect(await runCli(`${protocol} INFO server`)).toContain('redis_version:8.8.0\r');
});

test('redis-cli runs a script from its input, in the database selected by -n', async () => {
  const runCli = await createCliRunner();
  expect(await runCli('-n 3', 'XADD s 1-0 k "two words"\nXRANGE s - +\n')).toEqual(['1-0', '1-0', 'k', 'two words']);
  expect(await runCli('-n 3 EXISTS s')).toEqual(['1']);
  expect(await runCli('EXISTS s')).toEqual(['0']);
});

test('redis-cli --pipe loads RESP and inline commands', async () => {
  const runCli = await createCliRunner();
  const pair = Buffer.concat([encodeCommand(['XADD', 's', '*', 'k', 'v']), Buffer.from('XADD s * k v\n')]);
  expect(await runCli('--pipe', Buffer.concat(Array(10_000).fill(pair)))).toContain('errors: 0, replies: 20000');
  expect(await runCli('XLEN s')).toEqual(['20000']);
});

test('redis-cli --scan lists every key, or those that match', async () => {
  const runCli = await createCliRunner();
  const keys = Array.from({ length: 500 }, (_, index) => `sensor:${index}`);
  await runCli('--pipe', keys.map((key) => `XADD ${key} * k v\r\n`).join(''));
  expect(new Set(await runCli('--scan'))).toEqual(new Set(keys));
  expect(new Set(await runCli('--scan --pattern *:4?'))).toEqual(new Set(keys.slice(40, 50)));
});
