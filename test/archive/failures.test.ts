import { expect, test } from 'vitest';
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

const findObjects = ({ bucket }, pattern: RegExp) => [...bucket.objects.keys()].filter((name) => pattern.test(name));

test("corruption on the local disk never replaces the archive's copy", async () => {
  const archive = createSimulatedArchive();
  const writer = await archive.startWriter();
  writer.getFile('0000000000000000.log').flipBits(4096 + 40, 3);
  const before = findObjects(archive, /\.log\./);
  await addEntryRange(writer, 2, 20);
  await waitForUpload(writer);
  writer.kill();
  expect(archive.audit.orphanObjects).toEqual(expect.arrayContaining(before));
  expect(await runCommand(await archive.startRestored(), 'XRANGE s - +')).toEqual(buildEntries(createRange(1, 20)));
});

test('a stalled snapshot upload does not delay the log upload, and is retried', async () => {
  const archive = createSimulatedArchive({ compactionDelayMs: Infinity });
  const writer = await archive.startWriter(100);
  writer.objectStore.selectFault = (request) => (request.includes('.snapshot') ? 'hang' : undefined);
  await runCommand(writer, 'SAVE');
  await archive.advanceTime(500);
  await addEntryRange(writer, 101, 101);
  expect(await runCommand(writer, 'MR.WAITARCHIVE 500')).toBe(1);
  writer.objectStore.selectFault = () => undefined;
  await archive.advanceTime(12_000);
  expect(findObjects(archive, /\.snapshot\./)).toHaveLength(1);
  expect(archive.audit.orphanObjects).toEqual([]);
});

test('a standby that cannot follow does not fence the writer', async () => {
  const archive = createSimulatedArchive();
  const writer = await archive.startWriter();
  const standby = await archive.startStandby();
  standby.objectStore.selectFault = (request) => (request.startsWith('read') ? 'immediate failure' : undefined);
  await addEntryRange(writer, 2, 2);
  await waitForUpload(writer);
  expect(await runCommand(standby, 'MR.PROMOTE')).toEqual(matchError(/^ERR not promoted: could not read/));
  await addEntryRange(writer, 3, 3);
  await waitForUpload(writer);
});

test('a standby starts, though the writer deletes parts of the log while it is loading', async () => {
  const archive = createSimulatedArchive();
  const writer = await archive.startWriter();
  const standby = archive.createMachine(true);
  const { read } = standby.objectStore;
  let releaseRead: () => void;
  const blockedRead = new Promise<void>((resolve) => {
    releaseRead = resolve;
  });
  standby.objectStore.read = (...args) => blockedRead.then(() => read.apply(standby.objectStore, args));
  const starting = standby.boot();
  await archive.advanceTime(25_000);
  await addEntryRange(writer, 2, 40);
  await archive.advanceTime(GRACE_MS + 4000);
  releaseRead();
  await standby.clock.runUntilSettled(starting);
  expect(standby.objectStore.readMissedAtMs).toBeGreaterThan(0);
  expect(await runCommand(standby, 'XLEN s')).toBe(40);
});

test('restore and standby reject an archive whose first upload is incomplete', async () => {
  const archive = createSimulatedArchive();
  const writer = archive.createMachine();
  let manifestCount = 0;
  // Only the first manifest PUT after each reset of `manifestCount` succeeds.
  writer.objectStore.selectFault = (request) =>
    request === 'put manifest' && ++manifestCount > 1 ? 'immediate failure' : undefined;
  await writer.start();
  await addEntryRange(writer, 1, 1500);
  manifestCount = 0;
  await archive.advanceTime(6000);
  expect(archive.audit.logEnd).toBeGreaterThan(100_000);
  await expect(archive.startRestored()).rejects.toThrow(/has not finished its first upload/);
  await expect(archive.startStandby()).rejects.toThrow(/has not finished its first upload/);
});

test('XREADGROUP retries during an outage make no evicted entry pending', async () => {
  const archive = createSimulatedArchive(TIERING);
  const writer = await archive.startWriter(1500);
  await runCommand(writer, 'XGROUP CREATE s g 0');
  writer.objectStore.startOutage();
  await archive.advanceTime(2500);
  for (const options of ['', 'NOACK '])
    expect(await runCommand(writer, `XREADGROUP GROUP g c COUNT 1 ${options}STREAMS s >`)).toEqual(
      matchError(/could not be read/),
    );
  writer.objectStore.endOutage();
  await archive.advanceTime(5500);
  expect(await runCommand(writer, 'XREADGROUP GROUP g c COUNT 1 STREAMS s >')).toEqual([['s', buildEntries([1])]]);
});

test('after a clean stop, a promoted standby is the writer again only if the manifest confirms its ownership', async () => {
  const archive = createSimulatedArchive();
  await (await archive.startWriter()).stop();
  const standby = await archive.startStandby();
  await runCommand(standby, 'MR.PROMOTE');
  await standby.stop();
  standby.objectStore.startOutage();
  await archive.expectStartRejected(standby, /could not get manifest/);
  standby.objectStore.endOutage();
  await standby.start();
  expect(await standby.getInfoField('archive_role')).toBe('writer');
});
