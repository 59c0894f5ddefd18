import { expect, test } from 'vitest';
import { openWithEvictedFiles } from '../../../src/archive/inspect.ts';
import { createDirectoryView } from '../../../src/disk/directory-view.ts';
import type { Disk } from '../../../src/disk/disk.ts';
import { SimulatedDisk } from '../../../src/disk/simulated-disk.ts';
import { copyStore } from '../../../src/tools/admin/backup.ts';
import { PINNED_SEGMENT_COUNT } from '../../../src/tools/admin/consistent-view.ts';
import { checkStore } from '../../../src/tools/admin/report.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { createRange } from '../../support/entries.ts';
import { createSimulatedArchive, TIERING } from '../../support/simulated-archive.ts';
import {
  addUniqueEntries,
  buildUniqueEntries,
  deleteOldLog,
  runCheck,
  startOnCopy,
  waitForCompaction,
} from './stores.ts';

const IDS = createRange(1, 60);

async function createCompactedStore() {
  const simulation = await Simulation.start();
  await addUniqueEntries(simulation, ['s'], IDS);
  await waitForCompaction(simulation);
  await deleteOldLog(simulation);
  await simulation.stop();
  return simulation;
}

async function runBackup({ clock, random, options }: Simulation, source: Disk) {
  const target = new SimulatedDisk(clock, random.next);
  return { target, report: await clock.runUntilSettled(copyStore(source, true, target, options)) };
}

test('a backup ends under sustained compaction, with a bounded number of open files', async () => {
  const simulation = await Simulation.start({
    limits: { segmentBytes: 8192, compactionDelayMs: 1, workPerSlice: 5000 },
  });
  const { disk, clock, random, options } = simulation;
  let lastId = 0;
  const addAndTrim = async (maxLength: number) => {
    await addUniqueEntries(simulation, ['s'], createRange(lastId + 1, lastId + 20));
    lastId += 20;
    await simulation.call('XTRIM', 's', 'MAXLEN', maxLength);
    await clock.advanceTime(50);
  };
  while (simulation.listFileNames('.blocks').length < 4 * PINNED_SEGMENT_COUNT) await addAndTrim(1e6);
  const [maxLength, oldNames] = [lastId, simulation.listFileNames('.blocks')];
  let [openCount, maxOpenCount] = [0, 0];
  const source: Disk = {
    ...createDirectoryView(disk, () => disk.list()),
    async open(name, mode) {
      const file = await disk.open(name, mode);
      maxOpenCount = Math.max(maxOpenCount, ++openCount);
      return { ...file, close: () => file.close().finally(() => openCount--) };
    },
  };
  const target = new SimulatedDisk(clock, random.next);
  let isDone = false;
  const completion = copyStore(source, true, target, options).finally(() => (isDone = true));
  while (!isDone && lastId < 2 * maxLength) await addAndTrim(maxLength);
  expect({ isDone, openCount, hasDeletedFile: !disk.files.has(oldNames[0]) }).toEqual({
    isDone: true,
    openCount: 0,
    hasDeletedFile: true,
  });
  expect(maxOpenCount).toBeLessThan(2 * PINNED_SEGMENT_COUNT + 8);
  expect(await completion).toMatchObject({ findings: [], lost: [] });
  const entries = await (await startOnCopy(target)).call('XRANGE', 's', '-', '+');
  const firstId = Number.parseInt(entries[0][0], 10);
  expect(entries).toEqual(
    buildUniqueEntries('s', createRange(firstId, firstId + Math.max(maxLength, entries.length) - 1)),
  );
});

test('a backup is retried if no listing of its view had a compacted segment that the log needs', async () => {
  const simulation = await createCompactedStore();
  const { disk, clock, random, options } = simulation;
  const target = new SimulatedDisk(clock, random.next);
  const listFiles = async () => {
    const hasCopiedLog = target.files.keys().some((name) => name.endsWith('.log'));
    return (await disk.list()).filter((name) => hasCopiedLog || !name.endsWith('.blocks'));
  };
  const report = await clock.runUntilSettled(copyStore(createDirectoryView(disk, listFiles), true, target, options));
  expect(report).toMatchObject({ findings: [], entries: IDS.length, compactedSegments: 1 });
});

test('a backup reports a compacted segment that is missing from the source', async () => {
  const simulation = await createCompactedStore();
  simulation.disk.files.delete(simulation.listFileNames('.blocks')[0]);
  const { report } = await runBackup(simulation, simulation.disk);
  expect(report).toMatchObject({ isCorrupt: true, lost: [{ key: 's', count: IDS.length }] });
});

test('a backup rebuilds a corrupt page in the copy, and leaves the source unchanged', async () => {
  const simulation = await createCompactedStore();
  const [name] = simulation.listFileNames('.blocks');
  const expectedBytes = Buffer.from(simulation.getFile(name).bytes);
  simulation.getFile(name).write(new Uint8Array(4096), 4096);
  const { report, target } = await runBackup(simulation, simulation.disk);
  expect(report).toMatchObject({ isCorrupt: false, findings: [{ kind: 'repairable page', file: name }] });
  target.simulatePowerFailure();
  expect(expectedBytes.equals(target.files.get(name).bytes)).toBe(true);
  expect((await runCheck(simulation)).findings).toEqual(report.findings);
});

test('check and backup read evicted compacted segments from the archive', async () => {
  const writer = await createSimulatedArchive(TIERING).startWriter(0);
  const ids = createRange(1, 2000);
  await addUniqueEntries(writer, ['s'], ids);
  await waitForCompaction(writer);
  await writer.stop();
  const { clock, disk, objectStore, options } = writer;
  const source = await clock.runUntilSettled(openWithEvictedFiles(disk, async () => objectStore, options));
  const report = await clock.runUntilSettled(checkStore(source, options));
  expect(report).toMatchObject({ findings: [], entries: ids.length });
  expect(report.compactedSegments).toBeGreaterThan(writer.listFileNames('.blocks').length);
  const { target } = await runBackup(writer, source);
  expect(await (await startOnCopy(target)).call('XRANGE', 's', '-', '+')).toEqual(buildUniqueEntries('s', ids));
});
