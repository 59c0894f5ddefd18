import { expect, test } from 'vitest';
import { KIB } from '../../src/base/limits.ts';
import { createSeededRandom } from '../../src/base/random.ts';
import { PAGE_BYTES } from '../../src/log/frame.ts';
import { injectObjectFault, OBJECT_FAULTS } from '../../src/tools/simulator/archive/object-faults.ts';
import {
  addRandomEntries,
  COMPACTION_MS,
  expectRandomEntries,
  startCompactedWriter,
} from '../support/compacted-archive.ts';
import { createSimulatedArchive, matchError, runCommand, waitForUpload } from '../support/simulated-archive.ts';

/** This many entries fit in one compacted segment with one parity group, which is archived as one object. */
const ENTRY_COUNT = 400;

async function createStoppedWriter() {
  const { archive, writer } = await startCompactedWriter(ENTRY_COUNT, { archivePartBytes: 256 * KIB });
  await writer.stop();
  const [name] = writer.listFileNames('.blocks');
  const object = archive.audit.requiredObjects.find((object) => object.startsWith(name));
  const { bytes, tag } = archive.bucket.objects.get(object);
  const getFileBytes = () => Buffer.from(writer.getFile(name).bytes.subarray(0, writer.getFile(name).size));
  expect(getFileBytes().equals(bytes)).toBe(true);
  return {
    archive,
    writer,
    name,
    object,
    isFileIntact: () => getFileBytes().equals(bytes),
    isObjectIntact: () => Buffer.from(bytes).equals(archive.bucket.objects.get(object).bytes),
    zeroLocalPages(...pages: number[]) {
      for (const page of pages) writer.getFile(name).corruptBytes(Buffer.alloc(PAGE_BYTES), page * PAGE_BYTES);
    },
    zeroArchivedPages(...pages: number[]) {
      const copy = Buffer.from(bytes);
      for (const page of pages) copy.fill(0, page * PAGE_BYTES, (page + 1) * PAGE_BYTES);
      archive.bucket.objects.set(object, { bytes: copy, tag });
    },
  };
}

test('a read fetches the pages that parity cannot rebuild, and the file is repaired', async () => {
  const { archive, writer, zeroLocalPages, isFileIntact } = await createStoppedWriter();
  await writer.start();
  await archive.advanceTime(3000);
  zeroLocalPages(3, 4, 9);
  await expectRandomEntries(writer, ENTRY_COUNT);
  await archive.advanceTime(1000);
  expect(isFileIntact()).toBe(true);
});

test('the scrub repairs the pages that parity cannot rebuild, the header included', async () => {
  const { archive, writer, zeroLocalPages, isFileIntact } = await createStoppedWriter();
  await writer.start();
  await archive.advanceTime(3000);
  zeroLocalPages(0, 1, 2);
  await archive.advanceTime(15_000);
  expect(isFileIntact()).toBe(true);
  expect(writer.storage.getStats().corruptPageCount).toBe(0);
});

test('pages that are found corrupt during an outage are repaired after it', async () => {
  const { archive, writer, zeroLocalPages, isFileIntact } = await createStoppedWriter();
  await writer.start();
  await archive.advanceTime(3000);
  writer.objectStore.startOutage();
  zeroLocalPages(3, 4);
  await archive.advanceTime(15_000);
  expect(writer.storage.getStats().corruptEntryCount).toBeGreaterThan(0);
  writer.objectStore.endOutage();
  await waitForUpload(writer);
  expect(isFileIntact()).toBe(true);
  expect(writer.storage.getStats().corruptPageCount).toBe(0);
});

test('a truncated file is repaired', async () => {
  const { writer, name, isFileIntact } = await createStoppedWriter();
  writer.getFile(name).resize(5000);
  await writer.start();
  await waitForUpload(writer);
  expect(isFileIntact()).toBe(true);
  await expectRandomEntries(writer, ENTRY_COUNT);
});

test('a page that is corrupt in both copies is rebuilt from the valid pages of both', async () => {
  const { writer, zeroLocalPages, zeroArchivedPages, isFileIntact, isObjectIntact } = await createStoppedWriter();
  zeroLocalPages(2, 3, 4);
  zeroArchivedPages(4, 5, 6);
  await writer.start();
  await waitForUpload(writer);
  expect([isFileIntact(), isObjectIntact()]).toEqual([true, true]);
  await expectRandomEntries(writer, ENTRY_COUNT);
});

test('two pages of one group that are corrupt in both copies are reported as lost data', async () => {
  const { archive, writer, zeroLocalPages, zeroArchivedPages } = await createStoppedWriter();
  zeroLocalPages(4, 5);
  zeroArchivedPages(4, 5);
  await writer.start();
  await archive.advanceTime(15_000);
  expect(await runCommand(writer, 'MR.WAITARCHIVE 0')).toEqual(
    matchError(/^ERR data is lost: \d+ entries are corrupt/),
  );
  expect(await runCommand(writer, 'XREVRANGE s + - COUNT 100')).toHaveLength(100);
});

test.each(['running', 'stopped'])(
  'a file that is deleted while the writer is %s is read from its objects',
  async (state) => {
    const { archive, writer, name } = await createStoppedWriter();
    if (state === 'running') await writer.start().then(() => archive.advanceTime(3000));
    await writer.clock.runUntilSettled(writer.disk.remove(name));
    if (state === 'running') await writer.clock.runUntilSettled(writer.storage.log.segments.close());
    else await writer.start();
    await archive.advanceTime(15_000);
    await expectRandomEntries(writer, ENTRY_COUNT);
    await waitForUpload(writer);
    expect(writer.storage.getStats().corruptPageCount).toBe(0);
    expect(Number(await writer.getInfoField('archive_evicted_bytes'))).toBeGreaterThan(ENTRY_COUNT * 200);
    await writer.stop();
    await expectRandomEntries(await archive.startRestored(), ENTRY_COUNT);
  },
);

test.each(OBJECT_FAULTS)('an object that is %s is uploaded again from the local file', async (fault) => {
  const { archive, writer, object, isObjectIntact } = await createStoppedWriter();
  injectObjectFault(archive.bucket, object, fault, createSeededRandom(1));
  await writer.start();
  await waitForUpload(writer);
  expect(isObjectIntact()).toBe(true);
});

test.each(['corrupt', 'unreadable'])('a page that is %s before its upload is rebuilt for the upload', async (fault) => {
  // With this `archivePartBytes`, the faulty page spans two objects.
  const archive = createSimulatedArchive({ segmentBytes: 256 * KIB, archivePartBytes: 22 * KIB });
  const writer = await archive.startWriter();
  writer.objectStore.startOutage();
  await addRandomEntries(writer, 2, ENTRY_COUNT);
  await archive.advanceTime(COMPACTION_MS);
  await writer.clock.runUntilSettled(writer.storage.scrubber.stop());
  const [name] = writer.listFileNames('.blocks');
  const file = writer.getFile(name);
  const original = Buffer.from(file.bytes.subarray(0, file.size));
  if (fault === 'corrupt') file.corruptBytes(Buffer.alloc(PAGE_BYTES), 5 * PAGE_BYTES);
  else file.makeUnreadable(5 * PAGE_BYTES, 6 * PAGE_BYTES);
  writer.objectStore.endOutage();
  await waitForUpload(writer);
  const objects = archive.audit.requiredObjects.filter((object) => object.startsWith(name));
  expect(Buffer.concat(objects.map((object) => archive.bucket.objects.get(object).bytes)).equals(original)).toBe(true);
  expect(writer.logLines.filter((line) => JSON.stringify(line).includes('unreadable'))).toEqual([]);
});

test('a corrupt page of an evicted segment is rebuilt from parity, and its object is uploaded again', async () => {
  const { archive, zeroArchivedPages, isObjectIntact } = await createStoppedWriter();
  zeroArchivedPages(5);
  const restored = await archive.startRestored();
  await expectRandomEntries(restored, ENTRY_COUNT);
  await archive.advanceTime(3000);
  expect(isObjectIntact()).toBe(true);
});

test('a lost object of an evicted segment is reported, and causes no snapshots', async () => {
  const { archive, object } = await createStoppedWriter();
  const restored = await archive.startRestored();
  injectObjectFault(archive.bucket, object, 'lost', createSeededRandom(1));
  expect(await runCommand(restored, 'MR.WAITARCHIVE 0')).toEqual(matchError(`^ERR data is lost: .*${object}`));
  await archive.advanceTime(5000);
  expect(restored.storage.getStats().snapshotCount).toBe(0);
});

test('a standby repairs the objects of its compacted segments before it deletes them', async () => {
  const { writer, zeroArchivedPages, isObjectIntact } = await createStoppedWriter();
  zeroArchivedPages(4, 5);
  writer.isStandby = true;
  await writer.start();
  expect(isObjectIntact()).toBe(true);
  expect(writer.listFileNames('.blocks')).toEqual([]);
  await expectRandomEntries(writer, ENTRY_COUNT);
});
