import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { watchDirectorySize } from '../../../bench/archive/peak-size.ts';
import { getAllocatedBytes } from '../../../bench/scale/directory-size.ts';
import { MIB } from '../../../src/base/limits.ts';
import { Archive, expectArchived, getArchiveInfo } from '../../support/archive.ts';
import { startDaemon } from '../../support/daemon.ts';
import { createTempDirectory } from '../../support/temp-directory.ts';
import {
  addBulkEntries,
  addEntries,
  BULK_BYTES,
  BULK_ENTRIES,
  expectBulkEntries,
  expectEntries,
  KEY,
} from './entries.ts';

const LOCAL_MAX_BYTES = 8 * MIB;

test('data beyond --local-max survives SIGKILL, check and backup, and the directory stays within the limit', async () => {
  const archive = new Archive();
  const { daemon, client } = await archive.start({ args: ['--local-max', String(LOCAL_MAX_BYTES)] });
  const { peakBytes } = await watchDirectorySize(daemon.dir, async () => {
    await addBulkEntries(client);
    expect(Number((await getArchiveInfo(client)).evicted_bytes)).toBeGreaterThan(BULK_BYTES - LOCAL_MAX_BYTES);
    await expectBulkEntries(client);
    await addEntries(client, 1, 10);
    await daemon.restart();
    await expectBulkEntries(await daemon.connect());
  });
  expect(peakBytes).toBeGreaterThan(LOCAL_MAX_BYTES / 4);
  expect(peakBytes).toBeLessThanOrEqual(LOCAL_MAX_BYTES);

  const backup = join(createTempDirectory(), 'backup');
  expect(await archive.runTool('backup', daemon.dir, '--to', backup)).toMatchObject({ code: 0 });
  expect(await daemon.stop()).toMatchObject({ code: 0, stderr: '' });
  const [checked, dumped, backupClient] = await Promise.all([
    archive.runTool('check', daemon.dir, '--json'),
    archive.runTool('dump', daemon.dir),
    startDaemon({ dir: backup, spawn: { env: archive.objectStore.env } }).then((started) => started.connect()),
  ]);
  expect(checked).toMatchObject({ code: 0 });
  expect(JSON.parse(checked.stdout).entries).toBe(BULK_ENTRIES + 10);
  // `dump` reads only local files, so it omits the evicted entries.
  expect(dumped.code).toBe(0);
  expect(dumped.stdout.match(/"kind":"add"/g).length).toBeLessThan(BULK_ENTRIES);
  expect(await getAllocatedBytes(backup)).toBeGreaterThan(BULK_BYTES);
  await expectBulkEntries(backupClient);
  await expectEntries(backupClient, 10);
});

test('a restore leaves old segments in the object store, and its daemon serves them and appends to the archive', async () => {
  const archive = new Archive();
  const oldWriter = await archive.start();
  await addBulkEntries(oldWriter.client);
  await addEntries(oldWriter.client, 1, 10);
  await oldWriter.client.call('XGROUP', 'CREATE', KEY, 'workers', 0);
  await oldWriter.client.call('XREADGROUP', 'GROUP', 'workers', 'ann', 'COUNT', 3, 'STREAMS', KEY, '>');
  await archive.archiveSnapshot(oldWriter);
  await addEntries(oldWriter.client, 11, 20);
  await oldWriter.client.call('XACK', KEY, 'workers', 1);
  await expectArchived(oldWriter.client);
  await oldWriter.daemon.kill();
  rmSync(oldWriter.daemon.dir, { recursive: true });

  const dir = await archive.restore();
  expect(await getAllocatedBytes(dir)).toBeLessThan(BULK_BYTES / 10);
  const { client } = await archive.start({ dir });
  await expectBulkEntries(client);
  await expectEntries(client, 20);
  expect(await client.call('XPENDING', KEY, 'workers')).toEqual([2, '2-0', '3-0', [['ann', '2']]]);
  await addEntries(client, 21, 30);
  await expectArchived(client);
  await expectEntries((await archive.startStandby()).client, 30);
});
