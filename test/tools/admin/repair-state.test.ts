// A repair that loses no data must produce the state that recovery produces.
import { expect, test, vi } from 'vitest';
import { Broker } from '../../../src/broker/broker.ts';
import { SimulatedDisk } from '../../../src/disk/simulated-disk.ts';
import { copyStore } from '../../../src/tools/admin/backup.ts';
import { type DumpLine, dumpStore } from '../../../src/tools/admin/dump.ts';
import { repairStore } from '../../../src/tools/admin/repair.ts';
import { SimulationRun } from '../../../src/tools/simulator/run.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { buildXadd, createRange } from '../../support/entries.ts';
import { describeKeyspace, readState } from '../../support/state.ts';
import { findTextLocation, NO_SNAPSHOTS, repairAndStart, runCheck } from './stores.ts';

const SEED_COUNT = Number(process.env.REPAIR_SEEDS ?? 9);

/** Background work is suspended, so the state stays as recovery left it. */
class ReadOnlySimulation extends Simulation {
  override async boot() {
    // Starting the broker would clamp consumers' seen times to the clock.
    const startSpy = vi.spyOn(Broker.prototype, 'restart').mockImplementation(() => {});
    await super.boot().finally(() => startSpy.mockRestore());
    this.storage.store.setReadOnly('comparing state');
  }
}

/** Creates a simulation on `disk` with its clock in 1970, so that nothing expires. */
function createSimulation(disk: SimulatedDisk) {
  const simulation = new ReadOnlySimulation(NO_SNAPSHOTS);
  simulation.clock.wallOffsetMs = 0;
  simulation.disk.copyFrom(disk);
  return simulation;
}

async function recoverState(disk: SimulatedDisk) {
  const simulation = createSimulation(disk);
  await simulation.start();
  return readState(simulation);
}

async function repairDisk({ clock, random, disk, options }: Simulation) {
  const target = new SimulatedDisk(clock, random.next);
  await clock.runUntilSettled(repairStore(disk, target, options));
  return target;
}

test.each(createRange(1, SEED_COUNT))('the repaired state equals the recovered state (seed %i)', async (seed) => {
  const run = SimulationRun.fromSeed(seed);
  await run.recover(false);
  await run.runWorkload(200, false);
  await run.crash(false);
  const expected = await recoverState(run.simulation.disk);

  const target = await repairDisk(createSimulation(run.simulation.disk));
  expect(await recoverState(target)).toEqual(expected);
  for (const name of target.files.keys()) if (name.endsWith('.snapshot')) target.files.delete(name);
  expect(await recoverState(target), 'from the log of the repaired directory').toEqual(expected);
});

test.each(createRange(1, SEED_COUNT))('every tool corrects and reports a single-bit error (seed %i)', async (seed) => {
  const run = SimulationRun.fromSeed(seed);
  await run.recover(false);
  await run.runWorkload(100, false);
  if (seed % 2) await run.stop();
  await run.crash(false);
  const expected = await recoverState(run.simulation.disk);
  const collectDumpLines = async ({ clock, disk, options }: Simulation) => {
    const lines: DumpLine[] = [];
    await clock.runUntilSettled(dumpStore(disk, (line) => void (line.problem || lines.push(line)), options));
    return lines;
  };
  const expectedLines = await collectDumpLines(createSimulation(run.simulation.disk));
  const { findings: expectedFindings } = await runCheck(createSimulation(run.simulation.disk));

  for (const _attempt of createRange(1, 3)) {
    const simulation = createSimulation(run.simulation.disk);
    const { clock, disk, options, random } = simulation;
    const file = run.random.pickOne(
      [...disk.files.keys()].filter((name) => /^\d+\.(log|snapshot)$|^last-stop$/.test(name)),
    );
    const tornOffset = expectedFindings.find((finding) => finding.file === file)?.offset;
    const offset = run.random.nextInt(tornOffset ?? simulation.getFile(file).bytes.findLastIndex((byte) => byte !== 0));
    simulation.getFile(file).flipBits(offset, 1 << run.random.nextInt(8));

    const report = await runCheck(simulation);
    const findings = [...expectedFindings, { kind: 'flipped bit', file, offset }];
    expect(report).toMatchObject({ isCorrupt: true, wouldStart: true, findings, lost: [], maybeLost: [] });
    expect(await collectDumpLines(simulation)).toEqual(expectedLines);
    expect(await recoverState(await repairDisk(simulation))).toEqual(expected);
    const backup = new SimulatedDisk(clock, random.next);
    expect(await clock.runUntilSettled(copyStore(disk, false, backup, options))).toMatchObject({
      isCorrupt: false,
      findings,
    });
    expect(Buffer.compare(backup.files.get(file).bytes, run.simulation.getFile(file).bytes)).toBe(0);
  }
});

test.each([true, false])(
  'a corrupt payload in the last batch before a kill loses only its page (served: %s)',
  async (isServed) => {
    const simulation = await Simulation.start(NO_SNAPSHOTS);
    await simulation.callCommands([
      ['MULTI'],
      ...createRange(1, 200).map((id) => buildXadd('s', id)),
      ['SET', 'k', 'v'],
      ['EXEC'],
    ]);
    simulation.kill();
    const { name, offset } = findTextLocation(simulation, '\n100\\.x');
    simulation.getFile(name).flipBits(offset, 0xff);
    const backup = new Simulation({ clock: simulation.clock });
    const backupReport = await simulation.clock.runUntilSettled(
      copyStore(simulation.disk, isServed, backup.disk, simulation.options),
    );
    const { report, simulation: copy } = await repairAndStart(backup);
    expect(report).toMatchObject({ wouldStart: true, maybeLostChanges: false, lost: backupReport.lost });
    expect(report.lost[0].count).toBeLessThan(20);
    expect(
      await copy.callCommands([
        ['XLEN', 's'],
        ['GET', 'k'],
      ]),
    ).toEqual([200 - report.lost[0].count, 'v']);
  },
);

test('repair preserves the seen time of a NOACK read separately from the active time', async () => {
  const simulation = await Simulation.start(NO_SNAPSHOTS);
  await simulation.callCommands([buildXadd('s', 1), buildXadd('s', 2), ['XGROUP', 'CREATE', 's', 'g', 0]]);
  await simulation.call('XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', 1, 'STREAMS', 's', '>');
  await simulation.clock.advanceTime(500);
  await simulation.call('XREADGROUP', 'GROUP', 'g', 'c', 'NOACK', 'STREAMS', 's', '>');
  await simulation.call('XGROUP', 'SETID', 's', 'g', 1, 'ENTRIESREAD', 0);
  const expected = await readState(simulation);
  await simulation.stop();
  expect(await readState((await repairAndStart(simulation)).simulation)).toEqual(expected);
});

test("IDMP records outlive the default duration if the daemon's is longer", async () => {
  const limits = { idempotencySeconds: 86_400 };
  const simulation = await Simulation.start({ limits });
  const id = await simulation.call('XADD', 's', 'IDMP', 'producer', 'token', '*', 'f', 'v');
  await simulation.stop();
  const tool = createSimulation(simulation.disk);
  tool.clock.wallOffsetMs = simulation.clock.nowMs() + 3_600_000;
  tool.clock.stepMs = 200;
  const copy = new Simulation({ limits });
  copy.disk.copyFrom(await repairDisk(tool));
  await copy.start();
  expect(await copy.call('XADD', 's', 'IDMP', 'producer', 'token', '*', 'f', 'v')).toBe(id);
  expect(await copy.call('XLEN', 's')).toBe(1);
});

test('repair leaves no scheduled entries of an expired stream', async () => {
  const simulation = await Simulation.start(NO_SNAPSHOTS);
  await simulation.callCommands([
    buildXadd('s', 1),
    ...createRange(1, 300).map((id) => buildXadd('other', id)),
    ['MR.SCHEDULE', 's', 'IN', 1e10, 'f', 'v'],
  ]);
  await simulation.call('PEXPIRE', 's', 60_000);
  await simulation.stop();
  simulation.clock.wallOffsetMs += 3_600_000;
  simulation.clock.stepMs = 200;
  const copy = new Simulation({ clock: simulation.clock });
  copy.disk.copyFrom(await repairDisk(simulation));
  await copy.start();
  await copy.clock.advanceTime(1000);
  expect(describeKeyspace(copy.storage.store.keyspace).map(({ name }) => name)).toEqual(['other']);
});
