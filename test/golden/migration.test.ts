// Version 1 directories are converted by compaction, in the background.
import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { listEntryPages, runCheck } from '../tools/admin/stores.ts';
import { GOLDEN_DIRECTORY, loadFixture, OPEN_TIME_MS, observeStore } from './fixtures.ts';

const VERSION_OFFSET = 8;

const listVersion1Files = ({ disk }: Simulation) =>
  [...disk.files]
    .filter(([name, { bytes }]) => /\.(log|snapshot)$/.test(name) && bytes[VERSION_OFFSET] === 1)
    .map(([name]) => name);

/**
 * Returns the names and hashes of the files on `disk`, except reserve and temporary files, which recovery never reads.
 */
const hashFiles = ({ disk }: Simulation) =>
  [...disk.files]
    .map(([name, { bytes }]) => (/reserve|\.tmp$/.test(name) ? '' : name + hash('sha256', bytes)))
    .sort()
    .join('');

function isConverted(simulation: Simulation): boolean {
  const { segments } = simulation.storage.log;
  const names = listVersion1Files(simulation);
  return listEntryPages(simulation).every((page) => !names.includes(segments.findContaining(page).name));
}

/** Waits until no entry is in a version 1 segment, and then takes snapshots until no version 1 file is left. */
async function convertStore(simulation: Simulation, shouldAbort = () => false) {
  const { clock } = simulation;
  await clock.runUntilSettled(simulation.boot(), shouldAbort);
  await clock.stepUntil(() => shouldAbort() || isConverted(simulation));
  for (let count = 0; count < 2 && !shouldAbort(); count++)
    await clock.runUntilSettled(simulation.storage.snapshots.takeSnapshot(), shouldAbort);
  await clock.stepUntil(() => shouldAbort() || listVersion1Files(simulation).length === 0);
}

/** Loads fixture `name` with a frozen wall clock, because the expected state includes idle times and deadlines. */
async function loadSimulation(name: string) {
  const simulation = new Simulation();
  await loadFixture(simulation, name);
  simulation.clock.nowMs = () => OPEN_TIME_MS;
  return simulation;
}

describe.each(['crash', 'clean-stop', 'backup'])('%s', (name) => {
  const expectedState = JSON.parse(readFileSync(join(GOLDEN_DIRECTORY, `${name}.state.json`), 'utf8'));

  async function expectState({ disk }: Simulation, message: string) {
    const simulation = new Simulation();
    simulation.disk.copyFrom(disk);
    expect(await runCheck(simulation), message).toMatchObject({ isCorrupt: false, wouldStart: true, lost: [] });
    simulation.clock.wallOffsetMs += OPEN_TIME_MS - simulation.clock.nowMs();
    await simulation.start();
    expect(await observeStore(simulation), message).toEqual(expectedState);
    expect(simulation.failures).toEqual([]);
  }

  test('is converted with the state that the release had', async () => {
    const simulation = await loadSimulation(name);
    await convertStore(simulation);
    await simulation.stop();
    expect(simulation.listFileNames('.blocks')).not.toEqual([]);
    await expectState(simulation, 'converted');
  });

  test('keeps that state, and resumes conversion, after a power failure at each write', {
    timeout: 600_000,
  }, async () => {
    const calls: string[] = [];
    const reference = await loadSimulation(name);
    reference.disk.onCall = (call) => calls.push(call);
    await convertStore(reference);
    // Skip read-only disk calls as crash points, because each leaves the same state as the preceding call.
    const callCounts = calls.flatMap((call, index) =>
      /^(list|space|size|read|close|open \S+ to read)/.test(call) ? [] : index + 1,
    );
    const crashStates = new Set<string>();
    for (const callCount of callCounts) {
      const simulation = await loadSimulation(name);
      simulation.disk.remainingCalls = callCount;
      await convertStore(simulation, () => simulation.disk.isHalted);
      simulation.cutPower();
      const crashState = hashFiles(simulation);
      if (crashStates.has(crashState)) continue;
      crashStates.add(crashState);
      await expectState(simulation, `after ${calls[callCount - 1]}`);
      await convertStore(simulation);
      await simulation.stop();
      expect(await runCheck(simulation)).toMatchObject({ findings: [], lost: [] });
    }
    expect(crashStates.size).toBeGreaterThan(10);
  });
});
