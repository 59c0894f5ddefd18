import { expect, test, vi } from 'vitest';
import { Archive, expectArchived, getArchiveInfo } from '../../support/archive.ts';
import type { Client } from '../../support/client.ts';
import { buildEntries } from '../../support/entries.ts';
import { createHttpClient } from '../../support/http.ts';
import { findFreePort } from '../../support/server.ts';
import { waitForAssertion } from '../../support/wait-for-assertion.ts';
import { addEntries, expectEntries, KEY } from './entries.ts';
import { type InjectedFault, startProxy } from './proxy.ts';

const UNREADABLE = { error: expect.stringMatching(/^ERR the log could not be read/) };

test.each(['if-match', 'if-none-match'])('rejects an object store that ignores %s', async (condition) => {
  const archive = new Archive();
  const proxy = await startProxy(archive.objectStore);
  proxy.selectFault = ({ method, headers }) =>
    method === 'PUT' && condition in headers ? 'ignore conditions' : 'none';
  expect(await archive.runFailingStart({ endpoint: proxy.endpoint })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/ignores If-Match or If-None-Match/),
  });
});

test('retries errors and lost responses, and does not mistake its own write for another writer’s', async () => {
  const archive = new Archive();
  const proxy = await startProxy(archive.objectStore);
  const { client } = await archive.start({ endpoint: proxy.endpoint });
  const faults: [object: string, fault: InjectedFault][] = [
    ['.log.', 503],
    ['.log.', 'lost response'],
    ['manifest', 409],
    ['manifest', 503],
    ['manifest', 'lost response'],
  ];
  let lastId = 0;
  for (const [object, fault] of faults) {
    const pendingFaults = [fault];
    proxy.selectFault = ({ method, key }) =>
      (method === 'PUT' && key.includes(object) && pendingFaults.pop()) || 'none';
    await addEntries(client, lastId + 1, lastId + 10);
    lastId += 10;
    await expectArchived(client);
    expect(pendingFaults).toEqual([]);
  }
  expect(await getArchiveInfo(client)).toMatchObject({ role: 'writer', status: 'ok', lag_bytes: '0' });
  await expectEntries((await archive.startStandby()).client, lastId);
});

test('an object store outage fails only reads of evicted entries, and blocks neither other commands nor a start', async () => {
  const archive = new Archive();
  const oldWriter = await archive.start();
  await addEntries(oldWriter.client, 1, 100);
  await archive.archiveSnapshot(oldWriter);
  await oldWriter.daemon.kill();
  const [proxy, dir, port] = await Promise.all([startProxy(archive.objectStore), archive.restore(), findFreePort()]);
  const { daemon, client } = await archive.start({ dir, endpoint: proxy.endpoint, args: ['--http-port', `${port}`] });

  // The first range request hangs, to test the daemon's timeout. Retries get a connection reset, to save time.
  let readCount = 0;
  proxy.selectFault = ({ headers }) => (headers.range && readCount++ > 0 ? 'reset' : 'hang');
  let hasReply = false;
  const read = (await daemon.connect()).call('XRANGE', KEY, 1, 1).finally(() => {
    hasReply = true;
  });
  await vi.waitUntil(() => readCount > 0, 30_000);
  await expectLocalAddAndRead(client, 101);
  expect(hasReply).toBe(false);
  expect(await read).toEqual(UNREADABLE);

  proxy.selectFault = () => 'reset';
  await daemon.restart();
  const newClient = await daemon.connect();
  await expectLocalAddAndRead(newClient, 102);
  expect(await newClient.call('XRANGE', KEY, 1, 1)).toEqual(UNREADABLE);
  await waitForAssertion(async () =>
    expect(await getArchiveInfo(newClient)).toMatchObject({
      status: 'failing',
      last_error: expect.stringMatching(/\w/),
    }),
  );
  const { body: metrics } = await createHttpClient(port).send('GET', '/metrics');
  expect(metrics).toMatch(/^millrace_archive_failing 1$/m);
  expect(metrics).toMatch(/^millrace_archive_lag_bytes [1-9]/m);

  proxy.clearFaults();
  await expectArchived(newClient);
  await waitForAssertion(() => expectEntries(newClient, 102));
  expect(await getArchiveInfo(newClient)).toMatchObject({ role: 'writer', status: 'ok', lag_bytes: '0' });
});

/** Asserts that entry `id` can be added and read, and that MR.WAITARCHIVE does not confirm it. */
async function expectLocalAddAndRead(client: Client, id: number) {
  await addEntries(client, id, id);
  expect(await client.call('XRANGE', KEY, id, '+')).toEqual(buildEntries([id]));
  expect(await client.call('MR.WAITARCHIVE', 100)).toBe(0);
}
