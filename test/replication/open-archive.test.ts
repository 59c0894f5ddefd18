import { expect, test } from 'vitest';
import { openDetachedStorage } from '../../src/replication/open-archive.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import {
  addEntryRange,
  createSimulatedArchive,
  matchError,
  runCommand,
  TIERING,
  waitForUpload,
} from '../support/simulated-archive.ts';

test('an empty directory does not overwrite an archive', async () => {
  const archive = createSimulatedArchive();
  await (await archive.startWriter()).stop();
  await archive.expectStartRejected(archive.createMachine(), /holds an archive, and .* holds none of it/);
});

test("another database's directory is rejected, as a writer and as a standby", async () => {
  const archive = createSimulatedArchive();
  await (await archive.startWriter()).stop();
  const other = await Simulation.start({ seed: 99 });
  await other.call('SET', 'k', 'v');
  await other.stop();
  const foreign = archive.createMachine();
  foreign.disk.copyFrom(other.disk);
  await archive.expectStartRejected(foreign, /holds a different database/);
  foreign.isStandby = true;
  await archive.expectStartRejected(foreign, /may hold writes that the archive lacks/);
  expect(foreign.listFileNames('.log')).toEqual(other.listFileNames('.log'));
});

/** Returns a machine with a copy of the writer's directory, taken before entry 2 was added and archived. */
async function createStaleCopy(archive) {
  const writer = await archive.startWriter();
  const copy = archive.createMachine();
  copy.disk.copyFrom(writer.disk);
  await addEntryRange(writer, 2, 2);
  await writer.stop();
  return copy;
}

test('a stale copy of the directory is rejected', async () => {
  const archive = createSimulatedArchive();
  await archive.expectStartRejected(await createStaleCopy(archive), /holds writes that .* lacks/);
});

test('a stale copy that starts with the object store down is fenced, however long its own log has grown', async () => {
  const archive = createSimulatedArchive();
  const copy = await createStaleCopy(archive);
  const before = new Map(archive.bucket.objects);
  copy.objectStore.startOutage();
  await copy.start();
  await addEntryRange(copy, 10, 50);
  copy.kill();
  await copy.start();
  copy.objectStore.endOutage();
  expect(await runCommand(copy, 'MR.WAITARCHIVE 0')).toEqual(matchError(/^READONLY/));
  expect(archive.bucket.objects).toEqual(before);
});

test('an archive that has lost its manifest is not reinitialized by another directory', async () => {
  const archive = createSimulatedArchive();
  const writer = await archive.startWriter();
  await writer.stop();
  archive.bucket.objects.delete('manifest');
  await archive.expectStartRejected(archive.createMachine(), /has lost its manifest/);
});

test('a manifest from before an eviction is rejected, since what it lacks would be deleted', async () => {
  const archive = createSimulatedArchive(TIERING);
  const writer = await archive.startWriter();
  const old = archive.bucket.objects.get('manifest');
  await addEntryRange(writer, 2, 1500);
  await writer.stop();
  archive.bucket.objects.set('manifest', old);
  await archive.expectStartRejected(writer, /rolled back to an earlier state/);
});

test('a running writer does not extend a rolled-back manifest, and resumes when the newest is restored', async () => {
  const { bucket, startWriter } = createSimulatedArchive();
  const writer = await startWriter();
  const old = bucket.objects.get('manifest');
  await addEntryRange(writer, 2, 2);
  await waitForUpload(writer);
  const newest = bucket.objects.get('manifest');
  bucket.objects.set('manifest', old);
  await addEntryRange(writer, 3, 3);
  expect(await runCommand(writer, 'MR.WAITARCHIVE 3000')).toBe(0);
  expect(await writer.getInfoField('archive_last_error')).toMatch(/rolled back to an earlier state/);
  expect(bucket.objects.get('manifest')).toBe(old);
  bucket.objects.set('manifest', newest);
  await waitForUpload(writer);
});

test('an object store that ignores conditions is rejected', async () => {
  const archive = createSimulatedArchive();
  archive.bucket.ignoresConditions = true;
  await archive.expectStartRejected(archive.createMachine(), /ignores If-Match or If-None-Match/);
});

test('the deletion of a probe object causes a retryable error', async () => {
  const { bucket, createMachine } = createSimulatedArchive();
  bucket.onRequest = (request) => request.startsWith('get probe') && bucket.objects.clear();
  await expect(createMachine().start()).rejects.toMatchObject({ code: 'EREMOTE' });
});

test('a directory with evicted files needs the archive that has them', async () => {
  const archive = createSimulatedArchive(TIERING);
  const writer = await archive.startWriter(1500);
  await writer.stop();
  await expect(writer.clock.runUntilSettled(openDetachedStorage(writer.disk, writer.options))).rejects.toThrow(
    /only in its archive: give --archive s3:\/\/simulated/,
  );
  archive.bucket.objects.clear();
  await archive.expectStartRejected(writer, /holds no archive, and part of .* was evicted/);
});

test('a directory that ran without its archive for a while continues that archive', async () => {
  const archive = createSimulatedArchive();
  const writer = await archive.startWriter();
  await writer.stop();
  const storage = await writer.clock.runUntilSettled(openDetachedStorage(writer.disk, writer.options));
  await writer.clock.runUntilSettled(storage.snapshots.takeSnapshot().then(() => storage.close()));
  await writer.start();
  await addEntryRange(writer, 2, 2);
  await writer.stop();
  expect(await runCommand(await archive.startRestored(), 'XLEN s')).toBe(2);
});
