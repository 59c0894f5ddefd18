import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { SETTINGS } from '../../src/config/settings.ts';
import { getDaemonCommand, runFailingStart, startDaemon } from '../support/daemon.ts';
import { createSocketClient, launchDaemon } from '../support/launch.ts';
import { runProgram } from '../support/program.ts';
import { findFreePort } from '../support/server.ts';
import { createTempDirectory } from '../support/temp-directory.ts';

test('a file written for Redis starts a durable daemon, which logs each ignored directive once and no password', async () => {
  const [cwd, port] = [createTempDirectory(), await findFreePort()];
  const lines = ['bind 127.0.0.1 -::1', `port ${port}`, 'dir ./', 'daemonize yes', 'save 900 1', 'save 60 100'];
  lines.push('appendonly no', 'appendfsync everysec', 'masterauth hunter2', 'user ann on >hunter2', 'pidfile pid');
  writeFileSync(join(cwd, 'redis.conf'), lines.join('\n'));
  const env = { ...process.env, MILLRACE_REQUIREPASS: 'hunter2' };
  const daemon = await launchDaemon(['redis.conf', '--timeout', '600', '--save', ''], { cwd, env });

  const client = createSocketClient(connect(port, '127.0.0.1'));
  expect(await client.call('DBSIZE')).toEqual({ error: expect.stringMatching(/^NOAUTH/) });
  expect(await client.call('AUTH', 'hunter2')).toBe('OK');
  expect(await client.call('CONFIG', 'GET', 'appendfsync', 'timeout')).toEqual([
    'appendfsync',
    'always',
    'timeout',
    '600',
  ]);
  expect(await client.call('CONFIG', 'SET', 'requirepass', 'hunter2-new')).toBe('OK');
  expect(await client.call('AUTH', 'hunter2')).toEqual({ error: expect.stringMatching(/^WRONGPASS/) });
  expect(String(await client.call('CONFIG', 'GET', '*', 'requirepass'))).not.toContain('hunter2');
  await vi.waitFor(() => expect(readFileSync(join(cwd, 'pid'), 'utf8')).toBe(`${daemon.child.pid}\n`));

  const { stdout } = await daemon.stop('SIGTERM');
  for (const name of ['daemonize', 'save', 'appendonly', 'appendfsync', 'masterauth']) {
    expect(stdout.split(`"${name}"`), name).toHaveLength(2);
  }
  expect(stdout).not.toContain('hunter2');
  expect(existsSync(join(cwd, 'pid'))).toBe(false);
});

test("Redis's default proto-max-bulk-len is lowered, with a warning, and cannot be set again", async () => {
  const daemon = await startDaemon({ args: ['--proto-max-bulk-len', '512mb'] });
  const client = await daemon.connect();
  expect(await client.call('CONFIG', 'GET', 'proto-*')).toEqual(['proto-max-bulk-len', '268435456']);
  expect((await client.call('CONFIG', 'SET', 'proto-max-bulk-len', '512mb')).error).toContain('at most 268435456');
  expect((await daemon.stop()).stdout).toContain('lowered proto-max-bulk-len');
});

test('--help lists every setting', async () => {
  const help = await runProgram([...getDaemonCommand(), '--help']);
  for (const name of SETTINGS.keys()) expect(help).toContain(`--${name} <`);
});

test('protected mode fails startup before the data directory is modified', async () => {
  const dir = createTempDirectory();
  expect(await runFailingStart({ dir, args: ['--bind', '0.0.0.0'] })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('cannot listen on 0.0.0.0: protected-mode is yes'),
  });
  expect(readdirSync(dir)).toEqual([]);
});

test('a daemon with no listener does not start', async () => {
  expect((await runFailingStart({ port: 0 })).stderr).toContain('no listener could be opened');
});

describe("Redis's data", () => {
  test.each([
    ['dump.rdb', []],
    ['appendonlydir', []],
    ['6379.rdb', ['--dbfilename', '6379.rdb']],
  ])('in %s fails startup if there is no millrace data', async (name, args) => {
    const dir = createTempDirectory();
    mkdirSync(join(dir, name));
    expect((await runFailingStart({ dir, args })).stderr).toMatch(new RegExp(`holds Redis's ${name}.*millrace import`));
    expect(readdirSync(dir)).toEqual([name]);
  });

  test('next to millrace data is not modified', async () => {
    const daemon = await startDaemon();
    writeFileSync(join(daemon.dir, 'dump.rdb'), 'REDIS');
    await daemon.restart();
    expect(readFileSync(join(daemon.dir, 'dump.rdb'), 'utf8')).toBe('REDIS');
  });
});

describe('logfile', () => {
  test('is recreated after it is rotated', async () => {
    const path = join(createTempDirectory(), 'log');
    const daemon = await startDaemon({ args: ['--logfile', path] });
    renameSync(path, `${path}.1`);
    expect((await daemon.stop()).stdout).toBe('');
    expect(readFileSync(path, 'utf8')).toContain('stopped');
  });

  test('falls back to standard output if it cannot be written', async () => {
    const daemon = await startDaemon({ args: ['--logfile', join(createTempDirectory(), 'absent', 'log')] });
    expect((await daemon.stop()).stdout).toMatch(/cannot write to logfile.*ready to accept/s);
  });
});

describe('CONFIG SET', () => {
  test('applies a new limit to the next command', async () => {
    const client = await (await startDaemon()).connect();
    const replies = await client.pipeline([
      ['XADD', 's', '1-0', 'f', 'v'],
      ['CONFIG', 'SET', 'maxmemory', 1],
      ['XADD', 's', '2-0', 'f', 'v'],
      ['CONFIG', 'SET', 'maxmemory', 0],
      ['XADD', 's', '3-0', 'f', 'v'],
    ]);
    expect(replies).toEqual(['1-0', 'OK', { error: expect.stringMatching(/^OOM/) }, 'OK', '3-0']);
  });

  test('warns about a weaker fsync policy, at the new log level', async () => {
    const daemon = await startDaemon({ args: ['--loglevel', 'nothing'] });
    const client = await daemon.connect();
    expect(await client.call('CONFIG', 'SET', 'appendfsync', 'no', 'loglevel', 'warning')).toBe('OK');
    expect(JSON.parse((await daemon.stop()).stdout).msg).toMatch(/^appendfsync is no: .* can lose/);
  });

  test('rejects values that it cannot apply', async () => {
    const client = await (await startDaemon()).connect();
    const changes = { appendonly: 'no', 'maxmemory-policy': 'allkeys-lru', 'notify-keyspace-events': 'KA', port: 1 };
    for (const [name, value] of Object.entries({ ...changes, maxclients: 2 ** 32 - 1 })) {
      const { error } = await client.call('CONFIG', 'SET', name, value);
      expect(error).toContain(`CONFIG SET failed (possibly related to argument '${name}')`);
    }
  });
});

test('SLOWLOG keeps no password from a command that had it in the wrong argument', async () => {
  const client = await (await startDaemon({ args: ['--slowlog-log-slower-than', '0'] })).connect();
  const lines = ['HELLO 3 ann hunter2', 'HELLO 3 AUTH ann my hunter2', 'CONFIG SET requirepass my hunter2 too'];
  await client.pipeline([...lines, 'CONFIG SET requirepass=hunter2 x'].map((line) => line.split(' ')));
  const listed = String(await client.call('SLOWLOG', 'GET'));
  expect(listed).toContain('CONFIG,SET,(redacted),(redacted)');
  expect(listed).not.toContain('hunter2');
});

test.each(['--requirepass hunter2', '--masterauth=hunter2', '--user ann on >hunter2'])(
  'ps does not show the password in %s',
  async (flag) => {
    const daemon = await startDaemon({ args: flag.split(' ') });
    expect(readFileSync(`/proc/${daemon.program.child.pid}/cmdline`, 'latin1')).toMatch(/^millrace\0*$/);
  },
);
