import { expect, test } from 'vitest';
import { MANIFEST_NAME } from '../../src/archive/manifest.ts';
import { KIB } from '../../src/base/limits.ts';
import { isError } from '../../src/client/decoder.ts';
import { Bucket } from '../../src/tools/simulator/archive/bucket.ts';
import { Machine } from '../../src/tools/simulator/archive/machine.ts';
import {
  addRandomEntries,
  buildRandomEntries,
  COMPACTION_MS,
  expectRandomEntries,
  startCompactedWriter,
} from '../support/compacted-archive.ts';
import { buildEntries, createRange } from '../support/entries.ts';
import {
  addEntryRange,
  createSimulatedArchive,
  GRACE_MS,
  runCommand,
  TIERING,
  waitForUpload,
} from '../support/simulated-archive.ts';

const getInfoNumber = async (machine: Machine, name: string) => Number(await machine.getInfoField(name));
const listCompactedObjects = ({ objects }: Bucket) => [...objects.keys()].filter((name) => name.includes('.blocks.'));

/** Returns a list that receives a copy of the bucket at each later manifest write. */
function recordManifests(bucket: Bucket): Bucket[] {
  const copies: Bucket[] = [];
  const { onChange } = bucket;
  bucket.onChange = (name, origin) => {
    onChange(name, origin);
    if (name !== MANIFEST_NAME) return;
    const copy = new Bucket();
    for (const [key, object] of bucket.objects) copy.objects.set(key, object);
    copies.push(copy);
  };
  return copies;
}

test('archived history is compressed, and a restore reads it without downloading it first', async () => {
  const archive = createSimulatedArchive({ segmentBytes: 256 * KIB });
  const writer = await archive.startWriter(2000);
  const rawBytes = await getInfoNumber(writer, 'archive_bytes');
  await archive.advanceTime(COMPACTION_MS + GRACE_MS + 3000);
  expect(await getInfoNumber(writer, 'archive_bytes')).toBeLessThan(rawBytes / 8);
  expect(archive.audit.orphanObjects).toEqual([]);
  writer.kill();
  const restored = await archive.startRestored();
  expect(restored.listFileNames('.blocks')).toEqual([]);
  expect(await runCommand(restored, 'XRANGE s - +')).toEqual(buildEntries(createRange(1, 2000)));
});

test('the objects of a dead compacted segment are deleted, as are those that no manifest listed', async () => {
  const { archive, writer } = await startCompactedWriter(300);
  const orphan = '0000500000009999.1.blocks.0-8192.1';
  await writer.stop();
  archive.bucket.objects.set(orphan, { bytes: Buffer.alloc(8192), tag: 'orphan' });
  await writer.start();
  expect(listCompactedObjects(archive.bucket).length).toBeGreaterThan(1);
  await runCommand(writer, 'DEL s');
  await archive.advanceTime(GRACE_MS + 6000);
  expect(listCompactedObjects(archive.bucket)).toEqual([]);
});

test.each([
  ['is kept', false],
  ['is deleted before its upload', true],
])('each manifest of a backlog is restorable if a compacted segment %s', async (_case, isDeleted) => {
  const archive = createSimulatedArchive({ compactionDelayMs: 300, segmentsPerSnapshot: 1000 });
  const writer = await archive.startWriter();
  // Without snapshots no commit log segment is deleted, so the upload backlog can be committed in several manifests.
  writer.storage.snapshots.takeSnapshot = async () => 'snapshots are disabled';
  writer.objectStore.startOutage();
  await addEntryRange(writer, 2, 300);
  await archive.advanceTime(2000);
  expect(writer.listFileNames('.blocks')).not.toEqual([]);
  await addEntryRange(writer, 1, 1200, 'other');
  if (isDeleted) await runCommand(writer, 'DEL s');
  await archive.advanceTime(3000);
  expect(writer.listFileNames('.blocks')[0].startsWith('0000500000000000.')).toBe(!isDeleted);
  const copies = recordManifests(archive.bucket);
  writer.objectStore.endOutage();
  await waitForUpload(writer);
  if (!isDeleted) expect(copies.length).toBeGreaterThan(1);
  for (const copy of copies) {
    const restored = new Machine(copy);
    await restored.clock.runUntilSettled(restored.restore());
    await restored.start();
    for (const key of ['s', 'other']) {
      const length = (await restored.call('XLEN', key)) as number;
      expect(await restored.call('XRANGE', key, '-', '+')).toEqual(buildEntries(createRange(1, length)));
    }
  }
});

test('archive_lag_bytes counts a compacted segment until it is uploaded', async () => {
  const archive = createSimulatedArchive({ segmentBytes: 256 * KIB });
  const writer = await archive.startWriter();
  await addRandomEntries(writer, 2, 600);
  await waitForUpload(writer);
  writer.objectStore.selectFault = (request) => (request.includes('.blocks.') ? 'immediate failure' : undefined);
  await archive.advanceTime(COMPACTION_MS);
  expect(await getInfoNumber(writer, 'archive_lag_bytes')).toBeGreaterThan(600 * 200);
  writer.objectStore.selectFault = () => undefined;
  await waitForUpload(writer);
  expect(await getInfoNumber(writer, 'archive_lag_bytes')).toBe(0);
});

test('compacted segments are evicted before the commit log', async () => {
  const { writer } = await startCompactedWriter(3000, { localMaxBytes: 1280 * KIB, compactionDelayMs: 2000 });
  const { remote } = writer.storage.log.segments.disk as never as { remote: Map<string, unknown> };
  expect([...remote.keys()]).toEqual([]);
  writer.storage.limits.compactionDelayMs = Infinity;
  let lastId = 3000;
  for (; remote.size === 0; lastId += 20)
    expect((await addRandomEntries(writer, lastId + 1, lastId + 20)).filter(isError)).toEqual([]);
  expect([...remote.keys()].filter((name) => !name.endsWith('.blocks'))).toEqual([]);
  await writer.stop();
  await writer.start();
  await expectRandomEntries(writer, lastId);
});

test('a manifest that was rolled back to before an evicted compacted segment is rejected', async () => {
  const archive = createSimulatedArchive({ ...TIERING, archiveGraceMs: 1_000_000 });
  const writer = await archive.startWriter();
  const earlierManifest = archive.bucket.objects.get(MANIFEST_NAME);
  for (let first = 2; first < 2000; first += 200) {
    await addRandomEntries(writer, first, first + 199);
    await archive.advanceTime(COMPACTION_MS);
  }
  await writer.callCommands([['SAVE'], ['SAVE']]);
  await archive.advanceTime(COMPACTION_MS);
  await writer.stop();
  const { segments } = writer.storage.log;
  expect(segments.compacted.some((segment) => segments.isRemote(segment))).toBe(true);
  expect(segments.commitLog.some((segment) => segments.isRemote(segment))).toBe(false);
  archive.bucket.objects.set(MANIFEST_NAME, earlierManifest);
  await archive.expectStartRejected(writer, /rolled back/);
});

test("replaying one of 40 interleaved streams fetches about that stream's bytes", async () => {
  const limits = { segmentBytes: 4096 * KIB, archivePartBytes: 8192 * KIB };
  const { archive, writer } = await startCompactedWriter(12_000, limits, (id) => `s${id % 40}`);
  const streamBytes = writer.storage.getStats().liveEntryBytes / 40;
  await writer.stop();
  const standby = await archive.startStandby();
  const startBytes = await getInfoNumber(standby, 'archive_downloaded_bytes');
  const requests: string[] = [];
  archive.bucket.onRequest = (request) => request.includes('.blocks.') && requests.push(request);
  const ids = createRange(1, 12_000).filter((id) => id % 40 === 7);
  expect(await runCommand(standby, 'XRANGE s7 - +')).toEqual(buildRandomEntries(ids));
  expect((await getInfoNumber(standby, 'archive_downloaded_bytes')) - startBytes).toBeLessThan(1.3 * streamBytes);
  expect(requests.length).toBeLessThanOrEqual(3);
});
