// Data directories for corruption tests, and helpers that run the admin tools on them.
import { hash } from 'node:crypto';
import { SimulatedDisk } from '../../../src/disk/simulated-disk.ts';
import { getPageNumber } from '../../../src/log/frame.ts';
import { isCompactedPage } from '../../../src/log/segment.ts';
import { type DumpLine, dumpStore } from '../../../src/tools/admin/dump.ts';
import { repairStore } from '../../../src/tools/admin/repair.ts';
import { checkStore } from '../../../src/tools/admin/report.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { buildXadd, createRange, runInBatches } from '../../support/entries.ts';

export const NO_SNAPSHOTS = { limits: { segmentsPerSnapshot: Number.POSITIVE_INFINITY } };

/** Writes the IDs 1 to `count` to the streams `a` and `b`, `batchSize` IDs per batch, and stops cleanly. */
export async function createTwoStreamStore(count: number, batchSize: number, options = NO_SNAPSHOTS) {
  const simulation = await Simulation.start(options);
  await simulation.callCommands([
    ['XGROUP', 'CREATE', 'a', 'g', 0, 'MKSTREAM'],
    ['XGROUP', 'CREATE', 'b', 'g', 0, 'MKSTREAM'],
  ]);
  for (let first = 1; first <= count; first += batchSize) {
    await simulation.callCommands([
      ['MULTI'],
      ...createRange(first, first + batchSize - 1).flatMap((id) => [buildXadd('a', id), buildXadd('b', id)]),
      ['EXEC'],
    ]);
  }
  await simulation.stop();
  return simulation;
}

/** Returns an incompressible value of fixed length that is different for each `key` and `id`. */
export const createUniqueValue = (key: string, id: number) =>
  hash('shake256', `${key}${id}`, { outputLength: 150, outputEncoding: 'base64' });

export const buildUniqueEntries = (key: string, ids: number[]) =>
  ids.map((id) => [`${id}-0`, ['v', createUniqueValue(key, id)]]);

export function addUniqueEntries(simulation: Simulation, keys: string[], ids: number[]) {
  return runInBatches(
    simulation,
    ids.flatMap((id) => keys.map((key) => ['XADD', key, id, 'v', createUniqueValue(key, id)])),
  );
}

/** Returns the logical page number of each stream entry in `simulation`. */
export function listEntryPages(simulation: Simulation): number[] {
  return [...simulation.storage.store.keyspace.keys()]
    .flatMap((key) => (key.type === 'stream' ? [...key.entries.iterateLeaves()] : []))
    .flatMap((leaf) => leaf.decodeEntries().map(({ position }) => getPageNumber(position)));
}

/** Waits until every entry is in a compacted segment. */
export async function waitForCompaction(simulation: Simulation) {
  await simulation.clock.stepUntil(() => listEntryPages(simulation).every(isCompactedPage));
  await simulation.call('SET', 'sync', 'value');
  await simulation.call('DEL', 'sync');
}

/** Takes two snapshots, and waits until the commit log that precedes them is deleted. */
export async function deleteOldLog(simulation: Simulation) {
  const names = simulation.listFileNames('.log');
  await simulation.callCommands([['SET', 'roll', 'value'], ['SAVE']]);
  await simulation.callCommands([['DEL', 'roll'], ['SAVE']]);
  simulation.storage.reclaimer.requestPass();
  await simulation.clock.stepUntil(() => names.every((name) => !simulation.disk.files.has(name)));
}

export async function runDump(simulation: Simulation) {
  const lines: DumpLine[] = [];
  const dumping = dumpStore(simulation.disk, (line) => void lines.push(line), simulation.options);
  return { isCorrupt: await simulation.clock.runUntilSettled(dumping), lines };
}

export const runCheck = (simulation: Simulation) =>
  simulation.clock.runUntilSettled(checkStore(simulation.disk, simulation.options));

/** Repairs `source`, checks the copy, and starts a daemon on it. */
export async function repairAndStart(source: Simulation) {
  const target = new SimulatedDisk(source.clock, source.random.next);
  const report = await source.clock.runUntilSettled(repairStore(source.disk, target, source.options));
  source.kill();
  const simulation = await startOnCopy(target, async (copy) => {
    if ((await runCheck(copy)).findings.length > 0) throw new Error('check reports findings in the repaired directory');
  });
  simulation.clock.wallOffsetMs = source.clock.nowMs();
  return { report, simulation };
}

export async function startOnCopy(disk: SimulatedDisk, beforeStart = async (_copy: Simulation) => {}) {
  const simulation = new Simulation(NO_SNAPSHOTS);
  simulation.disk.copyFrom(disk);
  await beforeStart(simulation);
  await simulation.start();
  return simulation;
}

/** Returns the file and offset of match number `matchIndex` of the pattern `text` in the log. */
export function findTextLocation(simulation: Simulation, text: string, matchIndex = 0) {
  const locations = simulation.listFileNames('.log').flatMap((name) => {
    const contents = Buffer.from(simulation.getFile(name).bytes).toString('latin1');
    return [...contents.matchAll(new RegExp(text, 'g'))].map(({ index }) => ({ name, offset: index }));
  });
  return locations[matchIndex];
}

export async function readIds(simulation: Simulation, key: string) {
  return (await simulation.call('XRANGE', key, '-', '+')).map(([id]) => Number.parseInt(id, 10));
}
