import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { getDaemonCommand, startDaemon } from '../support/daemon.ts';
import { buildEntries, buildXadd, createRange } from '../support/entries.ts';
import { Program } from '../support/program.ts';
import { createTempDirectory } from '../support/temp-directory.ts';

const runMillrace = (...args: string[]) => new Program([...getDaemonCommand(), ...args]).exited;
const listFiles = (dir: string) => readdirSync(dir).map((name) => [name, statSync(join(dir, name)).mtimeMs]);

async function startPopulatedDaemon() {
  const daemon = await startDaemon();
  const client = await daemon.connect();
  for (const id of createRange(1, 30)) await client.call(...buildXadd('orders', id));
  await client.call('XGROUP', 'CREATE', 'orders', 'packers', 0);
  await client.call('XREADGROUP', 'GROUP', 'packers', 'ann', 'COUNT', 2, 'STREAMS', 'orders', '>');
  return { daemon, client };
}

test('a backup of a serving daemon is restored, and neither overwrites anything', async () => {
  const { daemon, client } = await startPopulatedDaemon();
  const [backup, dir] = [join(createTempDirectory(), 'new', 'backup'), createTempDirectory()];
  expect(await runMillrace('check', daemon.dir)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('a daemon is serving'),
  });
  expect(await runMillrace('backup', daemon.dir, '--to', backup)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('verified'),
  });
  await client.call(...buildXadd('orders', 31));
  writeFileSync(join(dir, '.gitkeep'), '');
  expect(await runMillrace('restore', backup, '--dir', dir)).toMatchObject({ code: 0 });
  const before = listFiles(dir);
  for (const args of [
    ['restore', backup, '--dir', dir],
    ['backup', daemon.dir, '--to', dir],
    ['check', backup, '--repair', '--to', dir],
  ]) {
    expect(await runMillrace(...args)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('must be new or empty'),
    });
  }
  expect(listFiles(dir)).toEqual(before);
  const restored = await (await startDaemon({ dir })).connect();
  expect(await restored.call('XRANGE', 'orders', '-', '+')).toEqual(buildEntries(createRange(1, 30)));
  expect(await restored.call('XPENDING', 'orders', 'packers')).toEqual([2, '1-0', '2-0', [['ann', '2']]]);
});

test('check reports lost entries without writing, and a repair recovers the rest', async () => {
  const { daemon } = await startPopulatedDaemon();
  await daemon.stop();
  expect(await runMillrace('check', daemon.dir)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('No corruption found'),
  });
  const path = join(daemon.dir, '0000000000000000.log');
  const bytes = readFileSync(path);
  bytes[bytes.indexOf('\n7.xxx') + 5] ^= 3;
  writeFileSync(path, bytes);
  const before = listFiles(daemon.dir);
  expect(await runMillrace('check', daemon.dir)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('"orders": 7-0 to 7-0 (1)'),
  });
  const dir = createTempDirectory();
  const { code, stdout } = await runMillrace('check', daemon.dir, '--repair', '--to', dir, '--json');
  expect([code, JSON.parse(stdout).entries, listFiles(daemon.dir)]).toEqual([0, 29, before]);
  expect(await (await (await startDaemon({ dir })).connect()).call('XRANGE', 'orders', 6, 8)).toEqual(
    buildEntries([6, 8]),
  );
});

test('a daemon starts while dump is reading its directory', async () => {
  const { daemon, client } = await startPopulatedDaemon();
  await client.pipeline(createRange(31, 5000).map((id) => buildXadd('orders', id)));
  await daemon.kill();
  const dump = new Program([...getDaemonCommand(), 'dump', daemon.dir]);
  await once(dump.child.stdout, 'data');
  // Pausing stdout fills the pipe, which blocks `dump` in the middle of the log.
  dump.child.stdout.pause();
  await daemon.restart();
  expect(await (await daemon.connect()).call(...buildXadd('orders', 5001))).toBe('5001-0');
  expect(dump.isRunning).toBe(true);
  dump.child.stdout.resume();
  const { code, stdout } = await dump.exited;
  expect([code, stdout.match(/"kind":"add"/g).length]).toEqual([0, 5000]);
});

test('dump prints one JSON object for each record, with names and bytes intact', async () => {
  const { daemon, client } = await startPopulatedDaemon();
  await client.pipeline([
    ['SAVE'],
    ['RENAME', 'orders', 'né\n'],
    ['XACK', 'né\n', 'packers', 1],
    ['SET', 'raw', Buffer.from([255, 0])],
    ['ZADD', 'z', '-inf', 'm'],
  ]);
  await daemon.stop();
  const dumpRecords = async (...flags: string[]) =>
    (await runMillrace('dump', daemon.dir, ...flags)).stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
  expect(await dumpRecords()).toEqual(
    expect.arrayContaining(
      [
        { kind: 'stream', key: 'orders', lastId: '30-0' },
        { kind: 'pending', group: 'packers', consumer: 'ann', id: '2-0', deliveries: 1 },
        { kind: 'add', key: 'orders', id: '3-0', fields: buildEntries([3])[0][1] },
        { kind: 'acknowledge', key: 'né\n', group: 'packers', id: '1-0' },
        { kind: 'setValue', key: 'raw', value: { base64: '/wA=' } },
        { kind: 'setScore', name: 'm', score: '-Infinity' },
      ].map((line) => expect.objectContaining(line)),
    ),
  );
  expect((await dumpRecords('--key', 'raw')).map(({ kind }) => kind)).toEqual(['createKey', 'setValue']);
});

test.each(['check', 'dump'])(
  '%s exits 2 on a directory that is missing or has no database, and creates nothing',
  async (tool) => {
    const parent = createTempDirectory();
    mkdirSync(join(parent, 'empty'));
    expect(await runMillrace(tool, join(parent, 'typo'))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('cannot read the directory'),
    });
    expect(await runMillrace(tool, join(parent, 'empty'))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('holds no millrace data'),
    });
    expect(readdirSync(parent, { recursive: true })).toEqual(['empty']);
  },
);

test('simulate prints the same trace for the same seed', async () => {
  const [first, second] = await Promise.all(
    [1, 2].map(() => runMillrace('simulate', '--seed', '5', '--seeds', '1', '--trace')),
  );
  expect(first).toMatchObject({ code: 0, stdout: expect.stringMatching(/disk: sync[\s\S]*No violation in seed 5/) });
  expect(second.stdout === first.stdout).toBe(true);
  expect(await runMillrace('simulate', '--seeds', 'many')).toMatchObject({ code: 2 });
});
