import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { copyStore } from '../../src/tools/admin/backup.ts';
import { repairStore } from '../../src/tools/admin/repair.ts';
import { Bucket } from '../../src/tools/simulator/archive/bucket.ts';
import { Machine } from '../../src/tools/simulator/archive/machine.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { getDaemonCommand } from '../support/daemon.ts';
import { runProgram } from '../support/program.ts';
import { createTempDirectory } from '../support/temp-directory.ts';
import { GOLDEN_DIRECTORY, loadFixture, loadObjects, OPEN_TIME_MS, observeStore } from './fixtures.ts';

const readExpectedOutput = (name: string) => readFileSync(join(GOLDEN_DIRECTORY, name), 'utf8');
const parseLines = (text: string) => JSON.parse(`[${text.trim().replaceAll('\n', ',')}]`);

async function expectState(simulation: Simulation, name: string) {
  await simulation.start();
  expect(await observeStore(simulation)).toEqual(JSON.parse(readExpectedOutput(`${name}.state.json`)));
  expect(simulation.failures).toEqual([]);
}

async function loadSimulation(name: string) {
  const simulation = new Simulation();
  await loadFixture(simulation, name);
  return simulation;
}

/** Runs a subcommand on a copy of the fixture. */
function runTool(tool: string, name: string, ...flags: string[]) {
  const cwd = createTempDirectory();
  cpSync(join(GOLDEN_DIRECTORY, name), join(cwd, name), { recursive: true });
  return runProgram([...getDaemonCommand(), tool, name, ...flags], { cwd });
}

describe.each(['crash', 'clean-stop', 'backup'])('%s', (name) => {
  test('opens with the state that the release had', async () => {
    await expectState(await loadSimulation(name), name);
  });

  test('keeps that state through a new snapshot and a restart', async () => {
    const simulation = await loadSimulation(name);
    await simulation.start();
    expect(await simulation.call('SAVE')).toBe('OK');
    await simulation.stop();
    await expectState(simulation, name);
  });

  test('is restored with that state', async () => {
    const { clock, disk, options } = await loadSimulation(name);
    const copy = new Simulation({ clock });
    await clock.runUntilSettled(copyStore(disk, false, copy.disk, options));
    await expectState(copy, name);
  });

  test('is repaired with that state', async () => {
    const { clock, disk, options } = await loadSimulation(name);
    const copy = new Simulation({ clock });
    await clock.runUntilSettled(repairStore(disk, copy.disk, options));
    await expectState(copy, name);
  });

  test('gets the report of the release from check --json', async () => {
    const expected = JSON.parse(readExpectedOutput(`${name}.check.json`));
    expect(JSON.parse(await runTool('check', name, '--json'))).toEqual({
      ...expected,
      compactedSegments: 0,
      compactedBytes: 0,
      folder: expect.stringContaining(name),
      findings: expected.findings.map((finding) => ({ ...finding, problem: expect.any(String) })),
    });
  });
});

test('dump prints every record and effect as the release did', async () => {
  const expected = parseLines(readExpectedOutput('crash.dump.jsonl'));
  // The version 1 release printed `deadLetterKey` as Latin-1, instead of base64 as documented.
  for (const { policy } of expected.filter(({ policy }) => policy?.deadLetterKey)) {
    policy.deadLetterKey = { base64: Buffer.from(policy.deadLetterKey, 'latin1').toString('base64') };
  }
  expect(parseLines(await runTool('dump', 'crash'))).toEqual(
    expected.map((line) => (line.problem ? { ...line, problem: expect.any(String) } : line)),
  );
});

describe('archive', () => {
  function createMachine() {
    const machine = new Machine(new Bucket());
    machine.clock.wallOffsetMs = OPEN_TIME_MS;
    loadObjects(machine.bucket);
    return machine;
  }

  test('its data directory opens, reads evicted segments and resumes uploading', async () => {
    const machine = createMachine();
    await loadFixture(machine, 'archive-directory');
    await expectState(machine, 'archive');
    expect(await machine.call('MR.WAITARCHIVE', 20_000)).toBe(1);
  });

  test('is restored from its objects alone', async () => {
    const machine = createMachine();
    await machine.clock.runUntilSettled(machine.restore());
    await expectState(machine, 'archive');
  });
});
