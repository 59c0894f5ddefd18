import { expect, test } from 'vitest';
import { SimulatedDisk } from '../../../src/disk/simulated-disk.ts';
import { copyStore } from '../../../src/tools/admin/backup.ts';
import { KeyWorkload } from '../../../src/tools/simulator/key-workload.ts';
import { getVisibleState, isSameState } from '../../../src/tools/simulator/model.ts';
import { readState } from '../../../src/tools/simulator/read-state.ts';
import { SimulationRun } from '../../../src/tools/simulator/run.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { buildXadd, createRange } from '../../support/entries.ts';
import { createTwoStreamStore, findTextLocation, readIds, startOnCopy } from './stores.ts';

function startBackup(simulation: Simulation, isServed: boolean) {
  const target = new SimulatedDisk(simulation.clock, simulation.random.next);
  return { target, completion: copyStore(simulation.disk, isServed, target, simulation.options) };
}

test('a backup during writes, snapshots and compaction is a point-in-time state no older than its start', {
  timeout: 600_000,
}, async () => {
  for (const seed of createRange(1, 10)) {
    const run = SimulationRun.fromSeed(seed);
    run.workloadFactory = KeyWorkload;
    await run.recover(false);
    await run.runWorkload(10 * (seed % 12), false);
    const { simulation, workload } = run;
    const minDurableState = Math.max(0, ...workload.clients.observedStates.map(({ state }) => state));
    const { target, completion } = startBackup(simulation, true);
    let isDone = false;
    const stopWorkload = () => {
      isDone = true;
    };
    completion.then(stopWorkload, stopWorkload);
    while (!isDone) await run.runWorkload(1, false);
    expect(await completion, `seed ${seed}`).toMatchObject({ isCorrupt: false, findings: [] });
    target.simulatePowerFailure();
    const { state } = await readState(await startOnCopy(target));
    expect(
      workload.history.states
        .slice(minDurableState)
        .some((candidate) => isSameState(getVisibleState(candidate, 0), state)),
      `seed ${seed}`,
    ).toBe(true);
  }
});

test('a directory with more segments than the open-file limit is backed up while it is trimmed', async () => {
  const simulation = await Simulation.start({
    limits: { segmentBytes: 5000, workPerSlice: 5000, segmentsPerSnapshot: Infinity },
  });
  for (const id of createRange(1, 100))
    await simulation.callCommands([
      buildXadd('kept', id),
      ...createRange(1, 5).map((n) => buildXadd('garbage', 5 * id + n)),
    ]);
  expect(simulation.listFileNames('.log').length).toBeGreaterThan(90);
  const { target, completion } = startBackup(simulation, true);
  await simulation.callCommands([['DEL', 'garbage'], ['SAVE'], ['SAVE']]);
  await simulation.clock.runUntilSettled(completion);
  expect(await readIds(await startOnCopy(target), 'kept')).toEqual(createRange(1, 100));
});

test('a backup interrupted at any disk call is either rejected at startup or complete', async () => {
  const source = await createTwoStreamStore(40, 10);
  const outcomes = new Set();
  for (let callCount = 8, isInterrupted = true; isInterrupted; callCount++) {
    const { target, completion } = startBackup(source, false);
    target.remainingCalls = callCount;
    isInterrupted = !(await source.clock.runUntilSettled(completion, () => target.isHalted));
    source.kill();
    target.simulatePowerFailure();
    const outcome = await startOnCopy(target).then(
      (copy) => copy.call('XLEN', 'b'),
      (error) => error.message.replace(/.*did not finish.*/, 'rejected'),
    );
    outcomes.add(outcome);
  }
  expect(outcomes).toEqual(new Set(['rejected', 40]));
});

test.each([true, false])('corruption in the source is reported, and not truncated (served: %s)', async (isServed) => {
  const source = await createTwoStreamStore(20, 1);
  const { name, offset } = findTextLocation(source, '\n20\\.x');
  source.getFile(name).flipBits(offset, 3);
  expect(await source.clock.runUntilSettled(startBackup(source, isServed).completion)).toMatchObject({
    isCorrupt: true,
    lost: [{ key: 'a', firstId: '20-0' }, { key: 'b' }],
  });
});

test('restore detects a truncated backup', async () => {
  const source = await createTwoStreamStore(20, 1);
  const { target, completion } = startBackup(source, true);
  await source.clock.runUntilSettled(completion);
  const backup = new Simulation();
  backup.disk.copyFrom(target);
  backup.getFile(backup.listFileNames('.log')[0]).resize(8192);
  expect(await backup.clock.runUntilSettled(startBackup(backup, false).completion)).toMatchObject({
    isCorrupt: true,
    findings: [{ problem: 'truncated file' }],
  });
});
