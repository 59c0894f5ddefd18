import { describe, expect, test } from 'vitest';
import { SimulatedDisk } from '../../../src/disk/simulated-disk.ts';
import { copyStore } from '../../../src/tools/admin/backup.ts';
import { type DumpLine, dumpStore } from '../../../src/tools/admin/dump.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { findTextLocation, NO_SNAPSHOTS, repairAndStart, runCheck, startOnCopy } from './stores.ts';

const HOUR_MS = 3_600_000;
const parseCommands = (...lines: string[]) => lines.map((line) => line.split(' '));
const PROBE_COMMANDS = parseCommands('MR.INFO jobs', 'MR.SCHEDULED jobs', 'XPENDING jobs g', 'XRANGE dead - +');

/** Creates a store in which entry 1 is redriven and trimmed, entry 2 is a dead letter, and one entry is scheduled. */
async function createStoppedBroker(hasSnapshot: boolean) {
  const simulation = await Simulation.start(NO_SNAPSHOTS);
  const runCommands = (...lines: string[]) => simulation.callCommands(parseCommands(...lines));
  await runCommands('XGROUP CREATE old g 0 MKSTREAM', 'RENAME old jobs', 'MR.RETAIN jobs MAXLEN 2');
  await runCommands('MR.POLICY jobs g BACKOFF 90000000,7 MAXDELIVER 3 DEADLETTER dead', 'XADD jobs 1 task first');
  await runCommands('XADD jobs 2 task second', 'XREADGROUP GROUP g c STREAMS jobs >', 'XNACK jobs g FATAL IDS 2 1 2');
  await simulation.clock.advanceTime(100);
  await runCommands('XADD jobs 3 task third', 'MR.REDRIVE dead COUNT 1');
  await runCommands(`MR.SCHEDULE jobs IN ${HOUR_MS} task later`);
  if (hasSnapshot) await runCommands('SAVE');
  const observed = await simulation.callCommands(PROBE_COMMANDS);
  await simulation.stop();
  return { simulation, observed };
}

async function expectStatePreserved(copy: Simulation, observed: unknown) {
  expect(await copy.callCommands(PROBE_COMMANDS)).toEqual(observed);
  copy.clock.wallOffsetMs += 2 * HOUR_MS;
  await copy.clock.advanceTime(1500);
  const [[, entries]] = await copy.call(...'XREADGROUP GROUP g c STREAMS jobs >'.split(' '));
  expect(entries.map(([, [, task]]) => task)).toEqual(['first', 'third', 'later']);
}

describe.each([
  ['the log', false],
  ['a snapshot', true],
])('rules, counters, and scheduled and redriven entries in %s', (_location, hasSnapshot) => {
  test('pass the check', async () => {
    const { simulation } = await createStoppedBroker(hasSnapshot);
    expect(await runCheck(simulation)).toMatchObject({ isCorrupt: false, wouldStart: true, findings: [], lost: [] });
  });

  test('are in a dump', async () => {
    const { simulation } = await createStoppedBroker(hasSnapshot);
    const lines: DumpLine[] = [];
    await simulation.clock.runUntilSettled(
      dumpStore(simulation.disk, (line) => void lines.push(JSON.parse(JSON.stringify(line))), simulation.options),
    );
    const retention = expect.objectContaining({ maxLength: 2 });
    const policy = expect.objectContaining({ backoffMs: [90_000_000, 7], deadLetterKey: 'dead' });
    const rules = hasSnapshot
      ? [
          { kind: 'retention', key: 'jobs', retention, counters: { dropped: 1 } },
          { kind: 'policy', group: 'g', policy, counters: { 'dead-lettered': 2, redriven: 1 } },
        ]
      : [
          { kind: 'setRetention', key: 'jobs', retention },
          { kind: 'setPolicy', group: 'g', policy },
          { kind: 'drop', key: 'jobs', id: '1-0' },
          { kind: 'count', group: 'g', counter: 'redriven', amount: 1 },
        ];
    const internalEntries = [
      { kind: 'add', key: 'scheduled:jobs', fields: ['task', 'later'] },
      { kind: 'add', key: '1:jobs', fields: ['task', 'first'] },
    ];
    for (const line of [...rules, ...internalEntries]) expect(lines).toContainEqual(expect.objectContaining(line));
  });

  test('are preserved by a repair', async () => {
    const { simulation, observed } = await createStoppedBroker(hasSnapshot);
    await expectStatePreserved((await repairAndStart(simulation)).simulation, observed);
  });

  test('are preserved by a backup', async () => {
    const { simulation, observed } = await createStoppedBroker(hasSnapshot);
    const target = new SimulatedDisk(simulation.clock, simulation.random.next);
    await simulation.clock.runUntilSettled(copyStore(simulation.disk, false, target, simulation.options));
    await expectStatePreserved(await startOnCopy(target), observed);
  });
});

test('a corrupt scheduled entry is reported as lost, and repair preserves the other state', async () => {
  const { simulation, observed } = await createStoppedBroker(true);
  const { name, offset } = findTextLocation(simulation, 'later');
  simulation.getFile(name).flipBits(offset, 3);
  const { report, simulation: copy } = await repairAndStart(simulation);
  expect(report.lost).toMatchObject([{ key: 'scheduled:jobs', count: 1 }]);
  expect((await copy.callCommands(PROBE_COMMANDS)).slice(1)).toEqual([[], ...observed.slice(2)]);
});
