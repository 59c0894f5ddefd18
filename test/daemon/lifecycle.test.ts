import { spawnSync } from 'node:child_process';
import { chmodSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { encodeCommand } from '../../src/client/encoder.ts';
import { getDaemonCommand, runFailingStart, startDaemon } from '../support/daemon.ts';
import { createTempDirectory } from '../support/temp-directory.ts';

const NOBODY = { uid: 65534, gid: 65534 };

function expectOneLineError({ code, stderr }, expectedText) {
  expect(stderr).toMatch(/^.+\n$/);
  expect(stderr).toContain(expectedText);
  expect(code).toBe(1);
}

async function collectDaemonLog(args) {
  const daemon = await startDaemon({ args });
  const { stdout } = await daemon.stop();
  return stdout.split('\n').filter(Boolean);
}

describe.each(['SIGTERM', 'SIGINT'])('%s', (signal) => {
  test('replies to every command that ran, keeps what they added and exits 0', async () => {
    const daemon = await startDaemon();
    const keys = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'];
    const clients = await Promise.all(keys.map(() => daemon.connect()));
    for (const [index, key] of keys.entries()) {
      clients[index].write(Buffer.concat(Array(500).fill(encodeCommand(['XADD', key, '*', 'k', 'v']))));
    }
    const firstReply = await clients[0].read();

    const stopped = daemon.stop(signal);
    const replies = await Promise.all(clients.map((client) => client.readUntilClosed()));
    replies[0].unshift(firstReply);
    expect(await stopped).toMatchObject({ code: 0, stderr: '' });

    await daemon.restart();
    const verifier = await daemon.connect();
    for (const [index, key] of keys.entries()) {
      const entries = await verifier.call('XRANGE', key, '-', '+');
      expect(entries.map(([id]) => id)).toEqual(replies[index]);
    }
  });

  test('is not delayed by idle or blocked clients, or by a partial command', async () => {
    const daemon = await startDaemon();
    const [idle, blocked, partialClient] = await Promise.all([daemon.connect(), daemon.connect(), daemon.connect()]);
    blocked.send('XREAD', 'BLOCK', 0, 'STREAMS', 's', '$');
    await partialClient.write('*2\r\n$4\r\nECHO\r\n$5\r\nhe');
    await idle.waitForServerReads();
    expect(await daemon.stop(signal)).toMatchObject({ code: 0 });
  });
});

describe('startup fails with a one-line error', () => {
  test('when the port is in use', async () => {
    const { port } = await startDaemon();
    expectOneLineError(await runFailingStart({ port }), String(port));
  });

  test('when another daemon has locked the directory, and that daemon is unaffected', async () => {
    const first = await startDaemon();
    const client = await first.connect();
    await client.call('XADD', 's', '1-0', 'k', 'v');
    expectOneLineError(await runFailingStart({ dir: first.dir }), first.dir);

    expect(await client.call('XADD', 's', '2-0', 'k', 'v')).toBe('2-0');
    await first.restart();
    expect(await (await first.connect()).call('XLEN', 's')).toBe(2);
  });

  test('when the directory path is a file', async () => {
    const dir = join(createTempDirectory(), 'data');
    writeFileSync(dir, '');
    expectOneLineError(await runFailingStart({ dir }), dir);
  });

  test('when the directory is not writable', async ({ skip }) => {
    // Permissions do not apply to root, so root runs the daemon as another user.
    const spawn = process.getuid() === 0 ? NOBODY : {};
    const [program, ...args] = getDaemonCommand();
    const isInaccessible = spawn === NOBODY && spawnSync(program, [...args, '--help'], spawn).status !== 0;
    skip(isInaccessible, 'only root can run this installation');

    const dir = createTempDirectory();
    chmodSync(dir, 0o555);
    expectOneLineError(await runFailingStart({ dir, spawn }), dir);
  });

  test.each([
    ['--appendfsync', 'sometimes'],
    ['--maxclients', 'many'],
    ['--proto-max-bulk-len', 'huge'],
    ['--loglevel', 'loud'],
  ])('when %s is %s', async (flag, value) => {
    expectOneLineError(await runFailingStart({ args: [flag, value] }), value);
  });
});

test('the directory that the daemon creates, and the files in it, are accessible only to their owner', async () => {
  const dir = join(createTempDirectory(), 'data');
  const daemon = await startDaemon({ dir });
  await (await daemon.connect()).call('XADD', 's', '*', 'k', 'v');
  await daemon.restart();

  const names = readdirSync(dir, { recursive: true });
  expect(names).toContainEqual(expect.stringMatching(/\.log$/));
  for (const name of ['.', ...names]) {
    const stats = statSync(join(dir, name));
    expect((stats.mode & 0o777).toString(8), name).toBe(stats.isDirectory() ? '700' : '600');
  }
});

describe('the log', () => {
  const hasLossWarning = (line) => /\b(lose|loses|lost|loss)\b/i.test(line);

  test('is JSON lines when stdout is not a terminal, and warns of no loss by default', async () => {
    const lines = await collectDaemonLog([]);
    expect(lines).not.toEqual([]);
    for (const line of lines) expect(JSON.parse(line)).toHaveProperty('msg');
    expect(lines.filter(hasLossWarning)).toEqual([]);
  });

  test.each(['everysec', 'no'])('announces --appendfsync %s and what it can lose', async (policy) => {
    const lines = await collectDaemonLog(['--appendfsync', policy]);
    expect(lines.filter(hasLossWarning)).toEqual([expect.stringMatching(new RegExp(`\\b${policy}\\b`))]);
  });
});
