import { expect, test } from 'vitest';
import type { Limits } from '../../src/base/limits.ts';
import { createSeededRandom } from '../../src/base/random.ts';
import { injectObjectFault, OBJECT_FAULTS } from '../../src/tools/simulator/archive/object-faults.ts';
import { buildEntries, createRange } from '../support/entries.ts';
import {
  addEntryRange,
  createSimulatedArchive,
  GRACE_MS,
  matchError,
  runCommand,
  TIERING,
  waitForUpload,
} from '../support/simulated-archive.ts';

const FIRST_SEGMENT = '0000000000000000.log';
/** With these limits, eviction begins between entry 300 and entry 2000. */
const LATE_TIERING = { localMaxBytes: 640 * 1024 };

/** These tests inject faults into commit log segments, so compaction must not replace them. */
const createArchive = (limits: Partial<Limits> = {}) =>
  createSimulatedArchive({ compactionDelayMs: Infinity, ...limits });

type Archive = ReturnType<typeof createSimulatedArchive>;

function injectFaults({ bucket, audit }: Archive, pattern: string | RegExp, fault = OBJECT_FAULTS[0], seed = 1) {
  const names = audit.requiredObjects.filter((name) => name.match(pattern));
  expect(names).not.toEqual([]);
  for (const name of names) injectObjectFault(bucket, name, fault, createSeededRandom(seed));
  return names;
}

async function expectRestorable(archive: Archive, entryCount: number) {
  expect(await runCommand(await archive.startRestored(), 'XRANGE s - +')).toEqual(
    buildEntries(createRange(1, entryCount)),
  );
}

test.each(OBJECT_FAULTS)('objects that are %s are uploaded again before their segment is evicted', async (fault) => {
  const archive = createArchive(LATE_TIERING);
  const writer = await archive.startWriter(300);
  await archive.advanceTime(2000);
  expect(writer.listFileNames('.log')).toContain(FIRST_SEGMENT);
  injectFaults(archive, FIRST_SEGMENT, fault);
  await addEntryRange(writer, 301, 2000);
  expect(writer.listFileNames('.log')).not.toContain(FIRST_SEGMENT);
  expect([...archive.bucket.faultedObjects.keys()]).toEqual([]);
  await writer.stop();
  await expectRestorable(archive, 2000);
});

test.each(OBJECT_FAULTS)('after a restart, MR.WAITARCHIVE waits for the repair of %s objects', async (fault) => {
  const archive = createArchive();
  const writer = await archive.startWriter(300);
  await runCommand(writer, 'SAVE');
  await archive.advanceTime(3000);
  await writer.stop();
  injectFaults(archive, /\.(log|snapshot)\./, fault);
  await writer.start();
  await waitForUpload(writer);
  writer.kill();
  await expectRestorable(archive, 300);
});

test('MR.WAITARCHIVE returns 0, and nothing is evicted, while a lost object cannot be uploaded', async () => {
  const archive = createArchive(LATE_TIERING);
  const writer = await archive.startWriter(300);
  // Disable compaction, which would otherwise replace the segment when the disk is full.
  writer.storage.reclaimer.compactor.compactSegments = async () => false;
  injectFaults(archive, FIRST_SEGMENT);
  writer.objectStore.selectFault = (request) =>
    request.startsWith(`put ${FIRST_SEGMENT}`) ? 'immediate failure' : undefined;
  expect(await runCommand(writer, 'MR.WAITARCHIVE 3000')).toBe(0);
  expect(await writer.getInfoField('archive_status')).toBe('failing');
  await addEntryRange(writer, 301, 2000);
  expect(writer.listFileNames('.log')).toContain(FIRST_SEGMENT);
  writer.objectStore.selectFault = () => undefined;
  await waitForUpload(writer);
  expect([...archive.bucket.faultedObjects.keys()]).toEqual([]);
});

test('MR.WAITARCHIVE reports a lost evicted segment in an archive of more than 256 objects', async () => {
  const archive = createArchive(TIERING);
  const writer = await archive.startWriter(1200);
  await archive.advanceTime(3000);
  expect(writer.listFileNames('.log')).not.toContain(FIRST_SEGMENT);
  for (const index of createRange(1, 300))
    await writer.clock.runUntilSettled(writer.objectStore.put(`unrelated-${index}`, Buffer.from('x')));
  await waitForUpload(writer);
  injectFaults(archive, FIRST_SEGMENT);
  await archive.advanceTime(1000);
  expect(await runCommand(writer, 'MR.WAITARCHIVE 5000')).toEqual(matchError(/^ERR data is lost/));
});

const DOCUMENT_CASES = ['manifest', 'catalog'].flatMap((name) =>
  OBJECT_FAULTS.flatMap((fault) => ['running', 'stopped'].map((state) => [name, fault, state] as const)),
);

test.each(DOCUMENT_CASES)('a %s that is %s while the writer is %s loses no data', async (name, fault, state) => {
  const archive = createArchive({ ...TIERING, archiveManifestFiles: 2 });
  const writer = await archive.startWriter(1200);
  await archive.advanceTime(3000);
  expect(writer.listFileNames('.log')).not.toContain(FIRST_SEGMENT);
  if (state === 'stopped') await writer.stop();
  injectFaults(archive, name, fault);
  if (state === 'stopped') await writer.start();
  await waitForUpload(writer);
  await archive.advanceTime(GRACE_MS + 3000);
  writer.kill();
  await expectRestorable(archive, 1200);
});

test.each(['running', 'stopped'])('a replaced writer that is %s does not recreate a lost manifest', async (state) => {
  const archive = createArchive();
  const writer = await archive.startWriter();
  const standby = await archive.startStandby();
  if (state === 'stopped') await writer.stop();
  else writer.objectStore.startOutage();
  await runCommand(standby, 'MR.PROMOTE');
  await addEntryRange(standby, 2, 2);
  await waitForUpload(standby);
  standby.kill();
  injectFaults(archive, 'manifest');
  writer.objectStore.endOutage();
  if (state === 'stopped') await archive.expectStartRejected(writer, /has lost its manifest, but holds/);
  else expect(await runCommand(writer, 'MR.WAITARCHIVE 0')).toEqual(matchError(/^READONLY/));
  expect(archive.bucket.objects.has('manifest')).toBe(false);
});

test('a snapshot that is lost locally and in the archive is superseded', async () => {
  const archive = createArchive();
  const writer = await archive.startWriter(100);
  await runCommand(writer, 'SAVE');
  await archive.advanceTime(3000);
  writer.getFile(writer.listFileNames('.snapshot')[0]).flipBits(100, 3);
  injectFaults(archive, '.snapshot');
  await waitForUpload(writer);
  archive.audit.checkNothingMissing();
  writer.kill();
  await expectRestorable(archive, 100);
});

test('a lost evicted object makes MR.WAITARCHIVE fail, until its entries are deleted', async () => {
  const archive = createArchive(TIERING);
  const writer = await archive.startWriter(1500);
  const lost = injectFaults(archive, FIRST_SEGMENT).at(-1);
  expect(await runCommand(writer, 'MR.WAITARCHIVE 0')).toEqual(
    matchError(`^ERR data is lost: .*${lost}.*no local copy`),
  );
  expect(await writer.getInfoField('archive_last_error')).toContain(lost);
  const copy = archive.createMachine();
  expect((await copy.clock.runUntilSettled(copy.restore())).lostObjects).toContain(lost);
  await runCommand(writer, 'DEL s');
  await archive.advanceTime(10_000);
  await waitForUpload(writer);
  expect(await writer.getInfoField('archive_status')).toBe('ok');
});

test('entries in a corrupt evicted object make MR.WAITARCHIVE fail after a read detects them', async () => {
  const archive = createArchive(TIERING);
  const writer = await archive.startWriter(1500);
  const [name] = injectFaults(archive, FIRST_SEGMENT, 'bit-flipped');
  archive.bucket.objects.get(name).bytes.fill(7, 4096, 8192);
  await writer.stop();
  await writer.start();
  expect(await runCommand(writer, 'XRANGE s - + COUNT 1')).toEqual(matchError(/damage|corrupt/));
  await archive.advanceTime(2000);
  expect(await runCommand(writer, 'MR.WAITARCHIVE 0')).toEqual(
    matchError(/^ERR data is lost: \d+ entries are corrupt/),
  );
});

test.each([1, 2, 3, 4])('a flipped bit in every object loses no entry (seed %i)', async (seed) => {
  const archive = createArchive({ ...TIERING, archiveManifestFiles: 2 });
  await (await archive.startWriter(1200)).stop();
  for (const [index, name] of archive.audit.requiredObjects.entries())
    injectFaults(archive, name, 'bit-flipped', 100 * seed + index);
  expect(await runCommand(await archive.startStandby(), 'XRANGE s - +')).toEqual(buildEntries(createRange(1, 1200)));
  await expectRestorable(archive, 1200);
});

test('pages that are corrupt in different copies are each repaired from the other', async () => {
  const archive = createArchive({ archivePartBytes: 6400 });
  const writer = await archive.startWriter(300);
  await runCommand(writer, 'SAVE');
  await runCommand(writer, 'SAVE');
  await archive.advanceTime(3000);
  await writer.stop();
  const names = archive.audit.requiredObjects.filter((name) => name.startsWith(FIRST_SEGMENT));
  const { bytes, tag } = archive.bucket.objects.get(names.at(-2));
  archive.bucket.objects.set(names.at(-2), { tag, bytes: Buffer.from(bytes).fill(9, 10, 20) });
  // Corrupt every byte of the first two pages, including the segment header and a frame that spans two parts.
  for (const offset of createRange(0, 8191)) writer.getFile(FIRST_SEGMENT).flipBits(offset, 255);
  await writer.start();
  await archive.advanceTime(5000);
  expect(archive.bucket.objects.get(names.at(-2)).bytes).toEqual(bytes);
  writer.objectStore.startOutage();
  expect(await runCommand(writer, 'XRANGE s - +')).toEqual(buildEntries(createRange(1, 300)));
});

test.each(OBJECT_FAULTS)('a part that is %s does not corrupt the part that it is merged target', async (fault) => {
  const archive = createArchive();
  const writer = await archive.startWriter();
  await writer.stop();
  injectFaults(archive, FIRST_SEGMENT, fault);
  writer.objectStore.startOutage();
  await writer.start();
  await addEntryRange(writer, 2, 40);
  writer.objectStore.endOutage();
  await waitForUpload(writer);
  writer.kill();
  await expectRestorable(archive, 40);
});

test.each(OBJECT_FAULTS)('a standby uploads %s objects again before it empties its directory', async (fault) => {
  const archive = createArchive();
  const writer = await archive.startWriter(300);
  await runCommand(writer, 'SAVE');
  await archive.advanceTime(3000);
  await writer.stop();
  injectFaults(archive, /\.(log|snapshot)\./, fault);
  writer.isStandby = true;
  await writer.start();
  expect([...archive.bucket.faultedObjects.keys()]).toEqual([]);
  expect(writer.listFileNames('.log')).toEqual([]);
  expect(await runCommand(writer, 'XRANGE s - +')).toEqual(buildEntries(createRange(1, 300)));
});

test('an unreadable local page does not block the archiving of later writes', async () => {
  const archive = createArchive();
  const writer = await archive.startWriter();
  const { open } = writer.disk;
  writer.disk.open = async (name, mode) => {
    const file = await open.call(writer.disk, name, mode);
    const read = (target: Uint8Array, offset: number) =>
      name === FIRST_SEGMENT && offset < 12_288 && offset + target.length > 8192
        ? Promise.reject(Object.assign(new Error('bad sector'), { code: 'EIO' }))
        : file.read(target, offset);
    return { ...file, read };
  };
  await addEntryRange(writer, 2, 300);
  await archive.advanceTime(10_000);
  expect(await writer.getInfoField('archive_lag_bytes')).toBe('0');
  expect(writer.logLines.map(({ message }) => message)).toContain('archiving a file without its unreadable pages');
});

test('a standby that cannot upload a lost object keeps its directory', async () => {
  const archive = createArchive();
  const writer = await archive.startWriter(300);
  await writer.stop();
  const fileNames = writer.listFileNames('.log');
  injectFaults(archive, FIRST_SEGMENT);
  writer.isStandby = true;
  writer.objectStore.selectFault = (request) => (request.startsWith('put') ? 'immediate failure' : undefined);
  await archive.expectStartRejected(writer, /could not put/);
  expect(writer.listFileNames('.log')).toEqual(fileNames);
});

test('a standby keeps a directory whose last writes a rolled-back manifest lacks', async () => {
  const archive = createArchive();
  const writer = await archive.startWriter();
  const earlierObjects = new Map(archive.bucket.objects);
  await addEntryRange(writer, 2, 2);
  await writer.stop();
  for (const [name, object] of earlierObjects) archive.bucket.objects.set(name, object);
  writer.isStandby = true;
  await archive.expectStartRejected(writer, /may hold the only copy .* lacks the end of/);
  expect(writer.listFileNames('.log')).toEqual([FIRST_SEGMENT]);
});
