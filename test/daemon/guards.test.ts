import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { encodeCommand } from '../../src/client/encoder.ts';
import { Client } from '../support/client.ts';
import { getDaemonCommand, runFailingStart, startDaemon } from '../support/daemon.ts';
import { Server } from '../support/server.ts';

test('a second daemon is rejected even if the lock file is deleted', async () => {
  const daemon = await startDaemon();
  rmSync(join(daemon.dir, 'lock'));
  const { code, stderr } = await runFailingStart({ dir: daemon.dir });
  expect([code, stderr]).toEqual([1, expect.stringContaining('in use by another millrace')]);
});

test('clients cannot take the descriptors that the log needs', async () => {
  const daemon = await Server.start(['sh', '-c', 'ulimit -n 128; exec "$@"', 'sh', ...getDaemonCommand()]);
  const client = await daemon.connect();
  const others = [];
  for (let count = 0; count < 150; count++) others.push(await Client.open(daemon.port));
  expect(await others.at(-1).read()).toEqual({ error: 'ERR max number of clients reached' });
  expect(await client.pipeline([['XADD', 's', 1, 'f', 'v'], ['SAVE']])).toEqual(['1-0', 'OK']);
  for (const other of others) other.socket.destroy();
});

test('a client that is still writing when the daemon stops gets the reply to every command that ran', async () => {
  const count = 50_000;
  const daemon = await startDaemon();
  const [client, observerClient] = [await daemon.connect(), await daemon.connect()];
  client.socket.pause();
  const add = encodeCommand(['XADD', 's', '*', 'f', 'v']);
  await client.write(Buffer.alloc(add.length * count, add));
  await vi.waitFor(async () => expect(await observerClient.call('XLEN', 's')).toBe(count), 30_000);
  const stopped = daemon.stop('SIGTERM');
  await sleep(300);
  client.send('PING');
  client.socket.resume();
  expect(await client.readUntilClosed()).toHaveLength(count);
  await stopped;
});
