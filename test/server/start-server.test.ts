import { existsSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { loadConfiguration } from '../../src/config/configuration.ts';
import { type ServerHost, startServer } from '../../src/server/start-server.ts';
import { Client } from '../support/client.ts';
import { findFreePort } from '../support/server.ts';
import { createTempDirectory } from '../support/temp-directory.ts';

const HOST: ServerHost = {
  version: '0',
  logger: { level: 'silent', debug() {}, info() {}, warn() {}, error() {} },
  onFailure: expect.unreachable,
  shutDown: expect.unreachable,
};

function startOnPort(dir: string, port: number, flags: string[] = [], host = HOST) {
  return startServer(loadConfiguration(['--dir', dir, '--port', String(port), ...flags], {}), host);
}

async function startInProcess(dir = createTempDirectory(), port?: number) {
  port ??= await findFreePort();
  const server = await startOnPort(dir, port);
  return { dir, port, server, client: await Client.open(port) };
}

async function createStoppedServer() {
  const { dir, port, server, client } = await startInProcess();
  await client.call('XADD', 's', '1-0', 'f', 'v');
  await server.close();
  return { dir, port };
}

/** Asserts that no file in `dir` is open, and that a new server can use both `dir` and `port`. */
async function expectReleased(dir: string, port: number) {
  if (process.platform === 'linux') {
    // `existsSync` filters out the descriptor that `readdirSync` used, which is already closed.
    const links = readdirSync('/proc/self/fd')
      .map((fd) => `/proc/self/fd/${fd}`)
      .filter(existsSync);
    expect(links.map((link) => readlinkSync(link)).filter((path) => path.startsWith(dir))).toEqual([]);
  }
  const { server, client } = await startInProcess(dir, port);
  onTestFinished(() => server.close());
  expect(await client.call('XLEN', 's')).toBe(1);
}

test('servers in one process are independent, add no process listener, and unlock their directory on close', async () => {
  const eventNames = process.eventNames();
  const [first, second] = [await startInProcess(), await startInProcess()];
  onTestFinished(() => second.server.close());
  expect(process.eventNames()).toEqual(eventNames);
  expect(await first.client.call('XADD', 's', '1-0', 'f', 'v')).toBe('1-0');
  await first.server.close();
  expect(await second.client.call('XLEN', 's')).toBe(0);

  const reopened = await startInProcess(first.dir);
  onTestFinished(() => reopened.server.close());
  expect(await reopened.client.call('XLEN', 's')).toBe(1);
});

test('a start that fails on a port in use releases the data directory and the ports that it opened', async () => {
  const { dir, port } = await createStoppedServer();
  const other = await startInProcess();
  onTestFinished(() => other.server.close());
  await expect(startOnPort(dir, port, ['--http-port', String(other.port)])).rejects.toThrow(String(other.port));
  await expectReleased(dir, port);
});

test('a start that fails in recovery releases the data directory', async () => {
  const { dir, port } = await createStoppedServer();
  const path = join(dir, '0000000000000000.log');
  const contents = readFileSync(path);
  writeFileSync(path, Buffer.alloc(contents.length, 'x'));
  await expect(startOnPort(dir, port)).rejects.toThrow(path);
  writeFileSync(path, contents);
  await expectReleased(dir, port);
});

test('a start that the host aborts during recovery releases the data directory', async () => {
  const { dir, port } = await createStoppedServer();
  const host = { ...HOST, superviseRecovery: () => Promise.reject(new Error('aborted')) };
  await expect(startOnPort(dir, port, [], host)).rejects.toThrow('aborted');
  await expectReleased(dir, port);
});
