import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runFailingStart } from '../support/daemon.ts';
import { createSocketClient, launchDaemon } from '../support/launch.ts';
import { createTempDirectory } from '../support/temp-directory.ts';

const createSocketPath = () => join(createTempDirectory(), 'sock');
const launchOnSocket = (path: string, ...args: string[]) =>
  launchDaemon(['--port', '0', '--unixsocket', path, ...args]);
const getStartError = async (path: string) => (await runFailingStart({ args: ['--unixsocket', path] })).stderr;

test.each([
  [[], 0o700],
  [['--unixsocketperm', '770'], 0o770],
])('the socket serves, has the mode that %j gives, and is removed at shutdown', async (args, mode) => {
  const path = createSocketPath();
  const daemon = await launchOnSocket(path, ...args);
  expect(await createSocketClient(connect(path)).call('XADD', 's', '1-0', 'f', 'v')).toBe('1-0');
  expect(statSync(path).mode & 0o777).toBe(mode);
  await daemon.stop('SIGTERM');
  expect(existsSync(path)).toBe(false);
});

test("a killed daemon's socket is replaced, and a live one's is not", async () => {
  const path = createSocketPath();
  await (await launchOnSocket(path)).stop('SIGKILL');
  await launchOnSocket(path);
  expect(await getStartError(path)).toContain('another process is listening');
  expect(await createSocketClient(connect(path)).call('PING')).toBe('PONG');
});

test('a file at the path is not replaced', async () => {
  const path = createSocketPath();
  writeFileSync(path, 'mine');
  expect(await getStartError(path)).toContain('not a socket');
  expect(readFileSync(path, 'utf8')).toBe('mine');
});

test('a path that the kernel would truncate is rejected', async () => {
  expect(await getStartError(createSocketPath() + 'x'.repeat(100))).toContain('is over 107 bytes');
});
