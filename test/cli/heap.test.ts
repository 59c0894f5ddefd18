import { totalmem } from 'node:os';
import { expect, test } from 'vitest';
import { MIB } from '../../src/base/limits.ts';
import { getDaemonCommand, startDaemon } from '../support/daemon.ts';
import { createRange } from '../support/entries.ts';
import { runProgram } from '../support/program.ts';
import { Server } from '../support/server.ts';

const SMALL_HEAP = { env: { ...process.env, NODE_OPTIONS: '--max-old-space-size=64' } };
const KEY_COUNT = 150_000;

async function getMemoryLimits(daemon: Server) {
  const info = await (await daemon.connect()).call('INFO', 'memory');
  return ['maxmemory', 'maxmemory_effective'].map((name) => Number(info.match(`\n${name}:(\\d+)`)[1]));
}

test('stores more than the initial heap under a larger maxmemory, and restarts without that setting', async () => {
  const daemon = await startDaemon({ args: ['--maxmemory', '300mb'], spawn: SMALL_HEAP });
  const client = await daemon.connect();
  await client.pipeline(createRange(1, KEY_COUNT).map((index) => ['XADD', `key:${index}`, '*', 'f', 'v']));
  expect(await client.call('DBSIZE')).toBe(KEY_COUNT);
  await daemon.kill();

  await runProgram([...getDaemonCommand(), 'check', daemon.dir], SMALL_HEAP);
  const restarted = await startDaemon({ dir: daemon.dir, spawn: SMALL_HEAP });
  expect(await (await restarted.connect()).call('DBSIZE')).toBe(KEY_COUNT);
});

test('keeps a configuration from standard input when it grows the heap', async () => {
  const command = ['sh', '-c', 'echo maxmemory 300mb | "$@" -', 'sh', ...getDaemonCommand()];
  const daemon = await Server.start(command, { spawn: { ...SMALL_HEAP, detached: true } });
  expect(await getMemoryLimits(daemon)).toEqual([300 * MIB, 300 * MIB]);
});

test('lowers a maxmemory that exceeds the system memory', async () => {
  const daemon = await startDaemon({ args: ['--maxmemory', '100000gb'] });
  expect((await getMemoryLimits(daemon))[1]).toBeLessThan(totalmem());
  expect(daemon.program.stdout).toContain('lowered maxmemory');
});

test('reports maxmemory 0 until it is set, and rejects a CONFIG SET beyond the heap', async () => {
  const daemon = await startDaemon({ spawn: SMALL_HEAP });
  const client = await daemon.connect();
  const [configuredBytes, effectiveBytes] = await getMemoryLimits(daemon);
  expect(configuredBytes).toBe(0);
  expect(effectiveBytes).toBeGreaterThan(MIB);
  expect(await client.call('CONFIG', 'SET', 'maxmemory', '1gb')).toEqual({ error: expect.stringContaining('at most') });
  await client.call('CONFIG', 'SET', 'maxmemory', '1mb');
  expect(await getMemoryLimits(daemon)).toEqual([MIB, MIB]);
});
