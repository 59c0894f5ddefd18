import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { encodeCommand } from '../../src/client/encoder.ts';
import { Client } from '../support/client.ts';
import { startDaemon } from '../support/daemon.ts';

const MIB = 1024 * 1024;
const hasProc = existsSync('/proc/self/status');

/**
 * Reads `field` of the daemon's /proc status. `VmHWM` is the peak resident size. `VmData` includes untouched
 * allocations.
 */
function readMemoryBytes(daemon, field) {
  const status = readFileSync(`/proc/${daemon.program.child.pid}/status`, 'utf8');
  return Number(status.match(new RegExp(`${field}:\\s+(\\d+) kB`))[1]) * 1024;
}

function repeatCommand(command, count) {
  const bytes = encodeCommand(command);
  return Buffer.alloc(bytes.length * count, bytes);
}

test.each([
  ['the default of 64 MB', [], 64 * MIB],
  ['--proto-max-bulk-len', ['--proto-max-bulk-len', '1mb'], MIB],
])('an argument longer than %s is rejected from its header alone', async (_, args, limitBytes) => {
  const daemon = await startDaemon({ args });
  const client = await daemon.connect();
  await client.write(`*5\r\n$4\r\nXADD\r\n$1\r\ns\r\n$1\r\n*\r\n$1\r\nk\r\n$${limitBytes + 1}\r\n`);
  expect(await client.readUntilClosed()).toEqual([{ error: 'ERR Protocol error: invalid bulk length' }]);
  expect(await (await daemon.connect()).call('EXISTS', 's')).toBe(0);
});

test('an entry of 20 MB is intact after a restart', async () => {
  const daemon = await startDaemon();
  const value = randomBytes(10 * MIB).toString('hex');
  expect(await (await daemon.connect()).call('XADD', 's', '1-0', 'k', value)).toBe('1-0');
  await daemon.restart();
  const [[, [, stored]]] = await (await daemon.connect()).call('XRANGE', 's', '-', '+');
  expect(stored === value).toBe(true);
});

test('an inline command without a terminator is rejected', async () => {
  const client = await (await startDaemon()).connect();
  await client.write('x'.repeat(64 * 1024 + 1));
  expect(await client.readUntilClosed()).toEqual([{ error: 'ERR Protocol error: too big inline request' }]);
});

test.runIf(hasProc)('a declared length allocates nothing until the bytes arrive', async () => {
  const daemon = await startDaemon();
  const observer = await daemon.connect();
  const before = readMemoryBytes(daemon, 'VmData');
  for (let count = 0; count < 100; count++) {
    const client = await daemon.connect();
    await client.write(`*1000000\r\n$4\r\nXADD\r\n$${60 * MIB}\r\nonly this`);
  }
  await observer.waitForServerReads();
  expect(readMemoryBytes(daemon, 'VmData') - before).toBeLessThan(256 * MIB);
});

test('a client beyond --maxclients gets an error and is closed, until another disconnects', async () => {
  const daemon = await startDaemon({ args: ['--maxclients', '2'] });
  const waitForConnection = () => vi.waitFor(() => daemon.connect(), { timeout: 30_000 });
  const [closingClient, remainingClient] = [await waitForConnection(), await waitForConnection()];

  const excessClient = await Client.open(daemon.port);
  expect(await excessClient.readUntilClosed()).toEqual([{ error: 'ERR max number of clients reached' }]);
  expect(await remainingClient.call('PING')).toBe('PONG');

  closingClient.close();
  expect(await (await waitForConnection()).call('PING')).toBe('PONG');
});

test('a million commands written before any reply is read are all answered, in order', async () => {
  const count = 1_000_000;
  const client = await (await startDaemon()).connect();
  client.socket.pause();
  await client.write(repeatCommand(['XADD', 's', '1-*', 'k', 'v'], count));
  client.socket.resume();

  let inOrder = 0;
  while (inOrder < count && (await client.read()) === `1-${inOrder}`) inOrder++;
  expect(inOrder).toBe(count);
  expect(await client.call('XLEN', 's')).toBe(count);
});

test.runIf(hasProc)('a client that requests a gigabyte and never reads uses bounded memory', async () => {
  const daemon = await startDaemon();
  const [stalledClient, observerClient] = [await daemon.connect(), await daemon.connect()];
  await observerClient.pipeline(Array(100).fill(['XADD', 's', '*', 'k', 'v'.repeat(10_000)]));
  const before = readMemoryBytes(daemon, 'VmHWM');

  stalledClient.socket.pause();
  await stalledClient.write(repeatCommand(['XRANGE', 's', '-', '+'], 1000));
  // Each round trip gives the daemon another event loop iteration to run the stalled client's commands.
  for (let iteration = 0; iteration < 2000; iteration++) expect(await observerClient.call('XLEN', 's')).toBe(100);
  expect(readMemoryBytes(daemon, 'VmHWM') - before).toBeLessThan(256 * MIB);
});
