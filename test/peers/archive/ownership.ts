import { cpSync, rmSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { isError } from '../../../src/client/decoder.ts';
import { Archive, expectArchived, getArchiveInfo, READONLY } from '../../support/archive.ts';
import { type Client, ConnectionClosedError } from '../../support/client.ts';
import { startDaemon } from '../../support/daemon.ts';
import { buildEntries, buildXadd, createRange } from '../../support/entries.ts';
import { createTempDirectory } from '../../support/temp-directory.ts';
import { waitForAssertion } from '../../support/wait-for-assertion.ts';
import { addEntries, expectEntries, KEY } from './entries.ts';
import { startProxy } from './proxy.ts';

const MAX_STEPS = 30_000;

/**
 * Each step atomically adds two entries, delivers them and acknowledges one, so the length determines the group's
 * state.
 */
async function runSteps(client: Client, progress: { steps: number }) {
  while (progress.steps < MAX_STEPS) {
    const first = 2 * progress.steps + 1;
    const replies = await client.pipeline([
      ['MULTI'],
      buildXadd(KEY, first),
      buildXadd(KEY, first + 1),
      ['XREADGROUP', 'GROUP', 'workers', 'ann', 'STREAMS', KEY, '>'],
      ['XACK', KEY, 'workers', first],
      ['EXEC'],
    ]);
    expect(replies.at(-1)[3]).toBe(1);
    progress.steps++;
  }
}

test('after the loss of a loaded writer and its directory, the standby has a prefix with every confirmed write', async () => {
  const archive = new Archive();
  const [writer, standby] = await Promise.all([archive.start(), archive.startStandby()]);
  await writer.client.call('XGROUP', 'CREATE', KEY, 'workers', 0, 'MKSTREAM');
  const progress = { steps: 0 };
  const load = runSteps(await writer.daemon.connect(), progress).catch((error) => error);
  let confirmed = 0;
  for (const _ of createRange(1, 3)) {
    await vi.waitUntil(() => progress.steps > confirmed + 100, 30_000);
    confirmed = progress.steps;
    await writer.client.call('BGSAVE');
    await expectArchived(writer.client);
  }
  await writer.daemon.kill();
  rmSync(writer.daemon.dir, { recursive: true });
  expect(await load).toBeInstanceOf(ConnectionClosedError);

  expect(await archive.runTool('promote', `redis://127.0.0.1:${standby.daemon.port}`)).toMatchObject({ code: 0 });
  const { client } = standby;
  const length = Number(await client.call('XLEN', KEY));
  expect(length / 2).toBeOneOf(createRange(confirmed, progress.steps + 1));
  await expectEntries(client, length);
  const pending = (await client.call('XPENDING', KEY, 'workers', '-', '+', length)) as string[][];
  expect(pending.map(([id, consumer, , deliveries]) => [id, consumer, deliveries])).toEqual(
    createRange(1, length / 2).map((step) => [`${2 * step}-0`, 'ann', 1]),
  );
  await addEntries(client, length + 1, length + 1);
  expect(await client.call('XREADGROUP', 'GROUP', 'workers', 'bob', 'STREAMS', KEY, '>')).toEqual([
    [KEY, buildEntries([length + 1])],
  ]);
  await expectArchived(client);
});

test('a standby serves reads, wakes a blocked reader, and rejects writes', async () => {
  const archive = new Archive();
  const [{ client: writer }, { client }] = await Promise.all([archive.start(), archive.startStandby()]);
  await addEntries(writer, 1, 5);
  await writer.call('XGROUP', 'CREATE', KEY, 'workers', 0);
  await expectArchived(writer);
  await waitForAssertion(() => expectEntries(client, 5));
  const writes = [buildXadd(KEY, 9), ['DEL', KEY], ['XREADGROUP', 'GROUP', 'workers', 'ann', 'STREAMS', KEY, '>']];
  expect(await client.pipeline(writes)).toEqual(writes.map(() => READONLY));
  expect(await getArchiveInfo(client)).toMatchObject({ role: 'standby', status: 'ok' });
  client.send('XREAD', 'BLOCK', 0, 'STREAMS', KEY, 5);
  // No MR.WAITARCHIVE follows this add, so the standby receives the entry only through a background upload.
  await addEntries(writer, 6, 6);
  expect(await client.read()).toEqual([[KEY, buildEntries([6])]]);
});

test('rejects an empty, a foreign and a stale directory without modifying any object', async () => {
  const archive = new Archive();
  const [{ daemon, client }, foreign] = await Promise.all([archive.start(), startDaemon()]);
  await addEntries(await foreign.connect(), 1, 50);
  await foreign.stop();
  await addEntries(client, 1, 10);
  await expectArchived(client);
  await daemon.stop();
  const stale = createTempDirectory();
  cpSync(daemon.dir, stale, { recursive: true });
  await daemon.restart();
  const newClient = await daemon.connect();
  await addEntries(newClient, 11, 20);
  await expectArchived(newClient);
  await daemon.stop();

  const before = await archive.listObjects();
  const outcomes = await Promise.all(
    [createTempDirectory(), foreign.dir, stale].map((dir) => archive.runFailingStart({ dir })),
  );
  expect(outcomes).toMatchObject(
    [/holds none of it/, /holds a different database/, /another writer|holds writes/].map((reason) => ({
      code: 1,
      stderr: expect.stringMatching(reason),
    })),
  );
  expect(await archive.listObjects()).toEqual(before);
});

test('a paused writer is fenced when it resumes, modifies no object, and keeps its log tail for dump', async () => {
  const archive = new Archive();
  const proxy = await startProxy(archive.objectStore);
  const [oldWriter, successor] = await Promise.all([
    archive.start({ endpoint: proxy.endpoint }),
    archive.startStandby(),
  ]);
  await addEntries(oldWriter.client, 1, 10);
  await expectArchived(oldWriter.client);
  // Partitions the writer first, so that its log tail is not archived.
  proxy.selectFault = () => 'reset';
  expect(await oldWriter.client.call('XADD', KEY, 11, 'by', 'the old writer')).toBe('11-0');
  oldWriter.daemon.program.child.kill('SIGSTOP');
  expect(await successor.client.call('MR.PROMOTE')).toBe('OK');
  await addEntries(successor.client, 11, 20);
  await expectArchived(successor.client);
  await successor.daemon.kill();
  // The successor's deletions of its probe objects may still be in flight.
  const before = (await archive.listObjects()).filter(({ key }) => !key.includes('/probe.'));

  proxy.clearFaults();
  oldWriter.daemon.program.child.kill('SIGCONT');
  expect(await oldWriter.client.call('MR.WAITARCHIVE', 0)).toEqual(READONLY);
  expect(await oldWriter.client.call(...buildXadd(KEY, 30))).toEqual(READONLY);
  expect(await getArchiveInfo(oldWriter.client)).toMatchObject({ role: 'fenced' });
  await oldWriter.daemon.stop();
  const { dir } = oldWriter.daemon;
  expect(await archive.runFailingStart({ dir, endpoint: proxy.endpoint })).toMatchObject({ code: 1 });
  // The old writer may have uploaded an unreferenced part under its own epoch.
  expect(await archive.listObjects()).toEqual(expect.arrayContaining(before));
  expect((await archive.runTool('dump', dir, '--key', KEY)).stdout).toContain('"fields":["by","the old writer"]');
  await expectEntries((await archive.startStandby()).client, 20);
});

test('concurrent promotions leave one writer, and the archive contains every confirmed write', async () => {
  const archive = new Archive();
  const [first, ...candidates] = await Promise.all([archive.start(), archive.startStandby(), archive.startStandby()]);
  await addEntries(first.client, 1, 10);
  await expectArchived(first.client);
  const outcomes = await Promise.all(
    candidates.map(({ client }, index) =>
      client.pipeline([['MR.PROMOTE'], ['SET', `candidate-${index}`, 'yes'], ['MR.WAITARCHIVE', 0]]),
    ),
  );
  expect(outcomes).toContainEqual(['OK', 'OK', 1]);

  const clients = [first, ...candidates].map(({ client }) => client);
  const roles = await waitForAssertion(async () => {
    const roles = await Promise.all(clients.map(async (client) => (await getArchiveInfo(client)).role));
    expect(roles.filter((role) => role === 'writer')).toHaveLength(1);
    return roles;
  });
  expect(roles[0]).toBe('fenced');
  const adds = await Promise.all(clients.map((client) => client.call(...buildXadd(KEY, 11))));
  expect(adds).toEqual(roles.map((role) => (role === 'writer' ? '11-0' : READONLY)));
  await expectArchived(clients[roles.indexOf('writer')]);

  const { client } = await archive.startStandby();
  await expectEntries(client, 11);
  for (const [index, replies] of outcomes.entries()) {
    if (!replies.some(isError)) expect(await client.call('GET', `candidate-${index}`)).toBe('yes');
  }
});
