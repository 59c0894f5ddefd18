import { expect, test } from 'vitest';
import { forEachConcurrently } from '../../../src/base/concurrency.ts';
import { Archive, expectArchived, getArchiveInfo } from '../../support/archive.ts';
import { buildXadd, createRange } from '../../support/entries.ts';
import { waitForAssertion } from '../../support/wait-for-assertion.ts';
import { addEntries, expectEntries } from './entries.ts';

test('deletes obsolete segments and orphan objects beyond the first listing page, and keeps foreign objects', async () => {
  const archive = new Archive();
  const { bucket } = archive.objectStore;
  const listKeys = async () => (await archive.listObjects()).map(({ key }) => key);
  // These unrelated keys sort before the archive's objects, and fill the first listing page of 1,000 keys.
  const foreignKeys = createRange(1000, 2000).map((number) => `${archive.prefix}/0-${number}.txt`);
  await forEachConcurrently(foreignKeys, 8, async (key) => void (await bucket.put(key, Buffer.alloc(0))));

  const { daemon, client } = await archive.start({ args: ['--archive-grace', '1'] });
  await client.pipeline(createRange(1, 1000).map((id) => buildXadd('old', id)));
  await expectArchived(client);
  const firstSegment = `${archive.prefix}/0000000000000000`;
  const obsoleteKeys = (await listKeys()).filter((key) => key.startsWith(`${firstSegment}.log.`));
  expect(obsoleteKeys).not.toEqual([]);
  const { epoch } = await getArchiveInfo(client);
  await daemon.kill();
  const orphanKeys = ['log', 'snapshot'].map((kind) => `${firstSegment}.${kind}.7-99.${epoch}`);
  for (const key of orphanKeys) await bucket.put(key, 'an upload that no manifest references');

  await daemon.restart();
  const newClient = await daemon.connect();
  await newClient.call('DEL', 'old');
  // A segment becomes deletable once it precedes two snapshots.
  await newClient.call('SAVE');
  await addEntries(newClient, 1, 10);
  await newClient.call('SAVE');
  await expectArchived(newClient);
  const garbage = [...obsoleteKeys, ...orphanKeys];
  await waitForAssertion(async () => expect((await listKeys()).filter((key) => garbage.includes(key))).toEqual([]));
  expect((await listKeys()).filter((key) => key.endsWith('.txt'))).toEqual(foreignKeys);
  await expectEntries((await archive.startStandby()).client, 10);
});
