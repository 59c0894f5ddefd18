// The tools take no lock, so a daemon may start while one is paused at any of its disk calls.
import { describe, expect, test } from 'vitest';
import { createDirectoryView } from '../../../src/disk/directory-view.ts';
import type { Disk } from '../../../src/disk/disk.ts';
import { SimulatedDisk } from '../../../src/disk/simulated-disk.ts';
import { copyStore } from '../../../src/tools/admin/backup.ts';
import { SourceChangedError } from '../../../src/tools/admin/consistent-view.ts';
import { type DumpLine, dumpStore } from '../../../src/tools/admin/dump.ts';
import { repairStore } from '../../../src/tools/admin/repair.ts';
import { checkStore } from '../../../src/tools/admin/report.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { buildXadd, createRange, runInBatches } from '../../support/entries.ts';
import {
  addUniqueEntries,
  buildUniqueEntries,
  deleteOldLog,
  NO_SNAPSHOTS,
  startOnCopy,
  waitForCompaction,
} from './stores.ts';

const PAGE_BYTES = 4096;
const TORN_VALUE = 'o'.repeat(12_000);
const NEW_VALUE = 'n'.repeat(12_000);

/**
 * Creates a store whose stream `s` has the acknowledged entry 1-0, followed by a torn batch: two frames of entry 2-0.
 */
async function createTornStore() {
  const simulation = await Simulation.start(NO_SNAPSHOTS);
  await runInBatches(
    simulation,
    createRange(1, 160).map((id) => buildXadd('dead', id)),
  );
  await simulation.callCommands([['SAVE'], ['XADD', 's', 1, 'v', 'first']]);
  await simulation.call('XADD', 's', 2, 'v', TORN_VALUE);
  simulation.kill();
  const file = simulation.getFile(simulation.listFileNames('.log').at(-1));
  file.write(new Uint8Array(file.size - 3 * PAGE_BYTES), 3 * PAGE_BYTES);
  return simulation.disk;
}

type Activity = (daemon: Simulation) => Promise<unknown>;

const overwriteTail: Activity = (daemon) => daemon.call('XADD', 's', 2, 'v', NEW_VALUE);

const reclaimSegments: Activity = async (daemon) => {
  const oldNames = daemon.listFileNames('.log');
  await overwriteTail(daemon);
  await daemon.callCommands([['DEL', 'dead'], ['SAVE']]);
  await daemon.callCommands([['SET', 'k', 'v'], ['SAVE']]);
  await daemon.clock.stepUntil(() => !daemon.disk.files.has(oldNames[0]));
};

const recycleSegments: Activity = async (daemon) => {
  const files = new Map(daemon.disk.files);
  await reclaimSegments(daemon);
  for (const [name, file] of files) if (!daemon.disk.files.has(name)) file.write(daemon.random.nextBytes(file.size), 0);
};

/**
 * Runs `runTool` once for each disk call that it makes on the source directory. Just before that call, a daemon starts
 * and runs `activity`. Each page of a read counts as one call.
 */
async function* interruptAtEachCall<T>(
  activity: Activity,
  runTool: (source: Disk, daemon: Simulation) => Promise<T>,
  createStore = createTornStore,
) {
  const original = await createStore();
  for (let pauseIndex = 0; ; pauseIndex++) {
    const daemon = new Simulation(NO_SNAPSHOTS);
    const { disk, clock } = daemon;
    disk.copyFrom(original);
    const resume = Promise.withResolvers<void>();
    let callCount = 0;
    const countCall = async () => (callCount++ >= pauseIndex ? resume.promise : undefined);
    const source: Disk = {
      ...createDirectoryView(disk, () => countCall().then(() => disk.list())),
      getSize: (name) => countCall().then(() => disk.getSize(name)),
      async open(name, mode) {
        await countCall();
        const file = await disk.open(name, mode);
        const read = async (target: Uint8Array, offset: number) => {
          await countCall();
          const length = await file.read(target.subarray(0, PAGE_BYTES), offset);
          const isDone = length < PAGE_BYTES || length === target.length;
          return isDone ? length : length + (await read(target.subarray(length), offset + length));
        };
        return { ...file, read };
      },
    };
    const outcome = runTool(source, daemon).catch((error) => error);
    await clock.runUntilSettled(outcome, () => callCount > pauseIndex);
    if (callCount <= pauseIndex) return;
    await daemon.start();
    await activity(daemon);
    resume.resolve();
    yield { pauseIndex, outcome: await clock.runUntilSettled(outcome) };
  }
}

const FIRST_ENTRY = ['1-0', ['v', 'first']];
const VALID_STATES = [[FIRST_ENTRY], [FIRST_ENTRY, ['2-0', ['v', NEW_VALUE]]]];

describe.each([
  ['truncates a torn tail and overwrites it', overwriteTail],
  ['reclaims segments', reclaimSegments],
  ['recycles segments', recycleSegments],
])('while a daemon starts and %s', (_description, activity) => {
  const isExpectedError = (outcome: unknown) => activity === recycleSegments && outcome instanceof SourceChangedError;

  test('a backup is a point-in-time state', async () => {
    const lengths = new Set();
    for await (const { pauseIndex, outcome } of interruptAtEachCall(
      activity,
      async (source, { clock, random, options }) => {
        const target = new SimulatedDisk(clock, random.next);
        return { target, report: await copyStore(source, false, target, options) };
      },
    )) {
      expect(outcome, `call ${pauseIndex}`).toMatchObject({ report: { isCorrupt: false, wouldStart: true } });
      const entries = await (await startOnCopy(outcome.target)).call('XRANGE', 's', '-', '+');
      expect(VALID_STATES, `call ${pauseIndex}`).toContainEqual(entries);
      lengths.add(entries.length);
    }
    expect(lengths).toEqual(new Set(activity === recycleSegments ? [2] : [1, 2]));
  });

  test('check finds no corruption', async () => {
    for await (const { pauseIndex, outcome } of interruptAtEachCall(activity, (source, { options }) =>
      checkStore(source, options),
    )) {
      if (!isExpectedError(outcome))
        expect(outcome, `call ${pauseIndex}`).toMatchObject({ isCorrupt: false, wouldStart: true });
    }
  });

  test('dump prints only entries that were written', async () => {
    for await (const { pauseIndex, outcome } of interruptAtEachCall(activity, async (source, { options }) => {
      const lines: DumpLine[] = [];
      const isCorrupt = await dumpStore(source, (line) => void lines.push(line), options);
      return {
        isCorrupt,
        entries: lines.filter(({ kind, key }) => kind === 'add' && key === 's').map(({ id, fields }) => [id, fields]),
      };
    })) {
      if (isExpectedError(outcome)) continue;
      expect(outcome, `call ${pauseIndex}`).toMatchObject({ isCorrupt: false });
      expect(VALID_STATES, `call ${pauseIndex}`).toContainEqual(outcome.entries);
    }
  });
});

test('a repair fails rather than omit what a daemon wrote meanwhile', async () => {
  const outcomes = [];
  for await (const { outcome } of interruptAtEachCall(overwriteTail, (source, { clock, random, options }) =>
    repairStore(source, new SimulatedDisk(clock, random.next), options),
  )) {
    outcomes.push(outcome.entries ?? outcome.message.replace(/.*during the repair.*/, 'failed'));
  }
  // Exclude the last 6 outcomes: repair can miss a write only during its final comparison with the source.
  expect(new Set(outcomes.slice(0, -6))).toEqual(new Set([162, 'failed']));
});

describe('while a daemon starts, compacts the commit log and rewrites a compacted segment', () => {
  const OLD_IDS = createRange(1, 40);
  const NEW_IDS = createRange(41, 50);

  async function createPartlyCompactedStore() {
    const simulation = await Simulation.start(NO_SNAPSHOTS);
    await addUniqueEntries(simulation, ['s', 'dead'], OLD_IDS);
    await waitForCompaction(simulation);
    await deleteOldLog(simulation);
    await addUniqueEntries(simulation, ['s'], NEW_IDS);
    await simulation.stop();
    return simulation.disk;
  }

  const replaceAllFiles: Activity = async (daemon) => {
    const oldNames = daemon.listFileNames('.blocks');
    await daemon.call('DEL', 'dead');
    await waitForCompaction(daemon);
    await deleteOldLog(daemon);
    await daemon.clock.stepUntil(() => oldNames.every((name) => !daemon.disk.files.has(name)));
  };
  const expectedEntries = buildUniqueEntries('s', [...OLD_IDS, ...NEW_IDS]);

  test('a backup has every entry', async () => {
    const keyCounts = new Set();
    const runBackup = async (source: Disk, { clock, random, options }: Simulation) => {
      const target = new SimulatedDisk(clock, random.next);
      return { target, report: await copyStore(source, false, target, options) };
    };
    for await (const { pauseIndex, outcome } of interruptAtEachCall(
      replaceAllFiles,
      runBackup,
      createPartlyCompactedStore,
    )) {
      expect(outcome, `call ${pauseIndex}`).toMatchObject({ report: { findings: [], wouldStart: true } });
      expect(await (await startOnCopy(outcome.target)).call('XRANGE', 's', '-', '+')).toEqual(expectedEntries);
      keyCounts.add(outcome.report.keys);
    }
    expect(keyCounts).toEqual(new Set([1, 2]));
  });

  test('check finds no corruption', async () => {
    const runTool = (source: Disk, { options }: Simulation) => checkStore(source, options);
    for await (const { pauseIndex, outcome } of interruptAtEachCall(
      replaceAllFiles,
      runTool,
      createPartlyCompactedStore,
    ))
      expect(outcome, `call ${pauseIndex}`).toMatchObject({ findings: [], lost: [], wouldStart: true });
  });

  test('dump prints every entry', async () => {
    const runTool = async (source: Disk, { options }: Simulation) => {
      const entries = new Map();
      const onLine = ({ kind, key, id, fields }: DumpLine) =>
        void (kind === 'add' && key === 's' && entries.set(id, fields));
      return { isCorrupt: await dumpStore(source, onLine, options), entries };
    };
    for await (const { pauseIndex, outcome } of interruptAtEachCall(
      replaceAllFiles,
      runTool,
      createPartlyCompactedStore,
    ))
      expect(outcome, `call ${pauseIndex}`).toEqual({ isCorrupt: false, entries: new Map(expectedEntries) });
  });
});

test('check includes a compacted segment that is created after its first listing', async () => {
  const createSealedStore = async () => {
    const simulation = await Simulation.start(NO_SNAPSHOTS);
    await addUniqueEntries(simulation, ['s'], createRange(1, 20));
    await simulation.call('SAVE');
    await simulation.stop();
    return simulation.disk;
  };
  const runTool = (source: Disk, { options }: Simulation) => checkStore(source, options);
  for await (const { pauseIndex, outcome } of interruptAtEachCall(waitForCompaction, runTool, createSealedStore))
    expect(outcome, `call ${pauseIndex}`).toMatchObject({ findings: [], entries: 20 });
});
