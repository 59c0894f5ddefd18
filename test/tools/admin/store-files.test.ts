import { expect, test } from 'vitest';
import type { SimulatedFile } from '../../../src/disk/simulated-file.ts';
import { type DumpLine, dumpStore } from '../../../src/tools/admin/dump.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, runInBatches } from '../../support/entries.ts';
import { NO_SNAPSHOTS, repairAndStart, runCheck } from './stores.ts';

/** Adds 300 entries to stream `s`, with IDs from `firstId`, which fill several segments. */
async function populateStore(simulation: Simulation, firstId: number, hasSnapshot: boolean) {
  await simulation.start();
  await runInBatches(
    simulation,
    createRange(firstId, firstId + 299).map((id) => buildXadd('s', id)),
  );
  if (hasSnapshot) await simulation.call('SAVE');
  await simulation.stop();
  return simulation;
}

const createStore = (hasSnapshot: boolean, seed = 1, firstId = 1) =>
  populateStore(new Simulation({ ...NO_SNAPSHOTS, seed }), firstId, hasSnapshot);

const putFile = (simulation: Simulation, name: string, file: SimulatedFile) => simulation.disk.files.set(name, file);

/**
 * Repairs the store and reads the copy's entries. Asserts that `report.wouldStart` predicts whether the source starts.
 */
async function repairAndReadEntries(simulation: Simulation) {
  const { report, simulation: copy } = await repairAndStart(simulation);
  const startResult = await simulation.start().then(Boolean, () => 'rejected');
  expect(report.wouldStart).toBe(startResult !== 'rejected');
  const [key] = await copy.call('KEYS', '*');
  return { report, entries: await copy.call('XRANGE', key, '-', '+') };
}

test.each([true, false])(
  'segments with swapped names are read in the correct order (snapshot: %s)',
  async (hasSnapshot) => {
    const simulation = await createStore(hasSnapshot);
    const [first, second] = simulation.listFileNames('.log');
    const firstFile = simulation.getFile(first);
    putFile(simulation, first, simulation.getFile(second));
    putFile(simulation, second, firstFile);
    const added: DumpLine[] = [];
    await simulation.clock.runUntilSettled(
      dumpStore(simulation.disk, (line) => void (line.fields && added.push(line))),
    );
    expect(added.map(({ id, fields }) => [id, fields])).toEqual(buildEntries(createRange(1, 300)));
    const { report, entries } = await repairAndReadEntries(simulation);
    expect(report.findings).toMatchObject([
      { file: first, problem: `misnamed: expected ${second}` },
      { file: second, problem: `misnamed: expected ${first}` },
    ]);
    expect(entries).toEqual(buildEntries(createRange(1, 300)));
  },
);

test('a segment overwritten by another loses its entries, which are reported', async () => {
  const simulation = await createStore(true);
  const [first, second] = simulation.listFileNames('.log');
  putFile(simulation, second, simulation.getFile(first));
  const { report, entries } = await repairAndReadEntries(simulation);
  expect(report.findings).toMatchObject([{ file: second, problem: `duplicate of ${first}` }]);
  const [firstLost, lastLost] = [report.lost[0].firstId, report.lost[0].lastId].map((id) => Number.parseInt(id, 10));
  expect(entries).toEqual(buildEntries([...createRange(1, firstLost - 1), ...createRange(lastLost + 1, 300)]));
});

test.each(['.snapshot', 'last-stop'])('a foreign %s file is reported, and loses nothing', async (suffix) => {
  const [simulation, other] = [
    await createStore(true),
    await populateStore(await createStore(false, 2, 1000), 2000, true),
  ];
  const [file] = other.listFileNames(suffix);
  putFile(simulation, file, other.getFile(file));
  const { report, entries } = await repairAndReadEntries(simulation);
  expect(report).toMatchObject({ findings: [{ file, problem: 'belongs to another data directory' }], maybeLost: [] });
  expect(entries).toEqual(buildEntries(createRange(1, 300)));
});

test('a foreign first segment does not make the other segments foreign', async () => {
  const [simulation, other] = [await createStore(false), await createStore(false, 2, 1000)];
  const [file] = other.listFileNames('.log');
  putFile(simulation, file, other.getFile(file));
  expect((await runCheck(simulation)).findings[0]).toMatchObject({
    file,
    problem: 'belongs to another data directory',
  });
  const { entries } = await repairAndReadEntries(simulation);
  expect(entries).toEqual(buildEntries(createRange(301 - entries.length, 300)));
  expect(entries.length).toBeGreaterThan(150);
});

test('repair rejects a segment that has the right store ID but not the indexed entries', async () => {
  // The same seed generates the same store ID, as in two copies of one store.
  const [simulation, sameIdStore] = [await createStore(true), await createStore(true, 1, 1000)];
  const [file] = sameIdStore.listFileNames('.log');
  putFile(simulation, file, sameIdStore.getFile(file));
  await expect(repairAndStart(simulation)).rejects.toThrow(`${file} does not contain entry 1-0`);
});
