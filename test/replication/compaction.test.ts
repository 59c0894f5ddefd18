import { expect, test } from 'vitest';
import { KIB } from '../../src/base/limits.ts';
import {
  addRandomEntries,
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
  waitForUpload,
} from '../support/simulated-archive.ts';

test('a standby serves every entry while the writer compacts, and drops dead compacted segments', async () => {
  const archive = createSimulatedArchive();
  const writer = await archive.startWriter(400);
  const standby = await archive.startStandby();
  const { segments } = standby.storage.log;
  for (let elapsedMs = 0; elapsedMs < COMPACTION_MS + GRACE_MS; elapsedMs += 200) {
    expect(await runCommand(standby, 'XRANGE s - +')).toEqual(buildEntries(createRange(1, 400)));
    await archive.advanceTime(200);
  }
  expect(segments.compacted.map(({ name }) => name)).toEqual(writer.listFileNames('.blocks'));
  expect(segments.compacted).not.toEqual([]);
  await runCommand(writer, 'DEL s');
  await archive.advanceTime(COMPACTION_MS);
  expect(segments.compacted).toEqual([]);
});

test('a promoted standby keeps the compacted segments, and adds its own', async () => {
  const { archive, writer } = await startCompactedWriter(300);
  const standby = await archive.startStandby();
  writer.kill();
  expect(await runCommand(standby, 'MR.PROMOTE')).toBe('OK');
  await addRandomEntries(standby, 301, 600);
  await archive.advanceTime(COMPACTION_MS + GRACE_MS);
  expect(standby.listFileNames('.blocks')).not.toEqual([]);
  await standby.stop();
  await standby.start();
  await expectRandomEntries(standby, 600);
  await standby.stop();
  await expectRandomEntries(await archive.startRestored(), 600);
});

test('a standby never serves entries from a compacted segment that was deleted between two polls', async () => {
  const archive = createSimulatedArchive({
    segmentBytes: 64 * KIB,
    segmentsPerSnapshot: 1000,
    archiveGraceMs: 1_000_000,
  });
  const writer = await archive.startWriter(400);
  // Without snapshots the archived log has no gap, so the standby replays it.
  writer.storage.snapshots.takeSnapshot = async () => 'snapshots are disabled';
  const standby = await archive.startStandby();
  standby.objectStore.startOutage();
  await archive.advanceTime(COMPACTION_MS);
  const [firstName] = writer.listFileNames('.blocks');
  await addEntryRange(writer, 1, 600, 'other');
  await runCommand(writer, 'DEL s');
  const deletionSegment = writer.storage.log.writer.activeSegment.name;
  await archive.advanceTime(COMPACTION_MS);
  await waitForUpload(writer);
  expect(firstName).toBeDefined();
  expect(writer.listFileNames('.blocks')).not.toContain(firstName);
  // The replay stalls between the relocation of the entries and their deletion.
  standby.objectStore.selectFault = (request) => (request.startsWith(`read ${deletionSegment}`) ? 'hang' : undefined);
  standby.objectStore.endOutage();
  for (let elapsedMs = 0; standby.archive.getStatus().lagBytes === 0 && elapsedMs < 10_000; elapsedMs += 100)
    await archive.advanceTime(100);
  await archive.advanceTime(1000);
  expect(await runCommand(standby, 'XRANGE s - +')).toEqual(buildEntries(createRange(1, 400)));
  standby.objectStore.selectFault = () => undefined;
  await archive.advanceTime(15_000);
  expect(await runCommand(standby, 'EXISTS s')).toBe(0);
  expect(await runCommand(standby, 'XRANGE other - +')).toEqual(buildEntries(createRange(1, 600)));
  expect(standby.storage.log.corruption.detectionCount).toBe(0);
});
