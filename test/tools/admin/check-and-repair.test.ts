import { expect, test } from 'vitest';
import { createSeededRandom } from '../../../src/base/random.ts';
import { KeyWorkload } from '../../../src/tools/simulator/key-workload.ts';
import { readState } from '../../../src/tools/simulator/read-state.ts';
import { SimulationRun } from '../../../src/tools/simulator/run.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, createValue, runInBatches } from '../../support/entries.ts';
import { createTwoStreamStore, findTextLocation, NO_SNAPSHOTS, readIds, repairAndStart, runCheck } from './stores.ts';

const excludeIds = (ids: number[], ...missingIds: number[]) => ids.filter((id) => !missingIds.includes(id));

function flipBitsInText(simulation: Simulation, text: string, matchIndex = 0) {
  const { name, offset } = findTextLocation(simulation, text, matchIndex);
  simulation.getFile(name).flipBits(offset + 5, 3);
  return name;
}

function zeroRange(simulation: Simulation, name: string, start: number, end: number) {
  simulation.getFile(name).write(new Uint8Array(end - start), start);
}

test('check reports no corruption after a crash, and repair produces the recovered state', async () => {
  for (const seed of createRange(1, 15)) {
    const run = SimulationRun.fromSeed(seed);
    run.workloadFactory = KeyWorkload;
    await run.recover(false);
    await run.runWorkload(120, false);
    await run.crash(true);
    const { simulation } = run;
    const calls: string[] = [];
    simulation.disk.onCall = (call) => calls.push(call);
    const report = await runCheck(simulation);
    expect(report).toMatchObject({ isCorrupt: false, wouldStart: true, lost: [], maybeLost: [] });
    expect(calls.filter((call) => !/^(list|space|size|read|close|open \S+ to read)/.test(call))).toEqual([]);
    const copy = await repairAndStart(simulation);
    await simulation.start();
    expect(await readState(copy.simulation)).toEqual(await readState(simulation));
    expect(report.findings.length > 0).toBe(simulation.storage.log.truncatedBytes > 0);
  }
});

test('corruption in a small batch loses only that batch, and reports its exact IDs', async () => {
  const simulation = await createTwoStreamStore(150, 1);
  const file = flipBitsInText(simulation, '\n40\\.x');
  const report = await runCheck(simulation);
  expect(report).toMatchObject({
    isCorrupt: true,
    wouldStart: true,
    findings: [{ file, preventsStartup: false }],
    maybeLost: [],
    entries: 298,
  });
  expect(report.lost).toEqual(
    ['a', 'b'].map((key) => ({ database: 0, key, firstId: '40-0', lastId: '40-0', count: 1 })),
  );
  const copy = await repairAndStart(simulation);
  expect(await copy.simulation.call('XRANGE', 'a', '-', '+')).toEqual(
    buildEntries(excludeIds(createRange(1, 150), 40)),
  );
  expect(await copy.simulation.call(...buildXadd('b', 151))).toBe('151-0');
});

test('the ID of a lost last entry is not reused', async () => {
  const simulation = await createTwoStreamStore(20, 1);
  flipBitsInText(simulation, '\n20\\.x');
  const copy = await repairAndStart(simulation);
  expect(await readIds(copy.simulation, 'a')).toEqual(createRange(1, 19));
  expect(await copy.simulation.callCommands([buildXadd('a', 20), buildXadd('a', 21)])).toEqual([
    { error: expect.stringContaining('equal or smaller') },
    '21-0',
  ]);
});

test.each([
  ['from the clock', '1-0'],
  ['ahead of the clock', '99999999999999-0'],
])('IDs %s that were assigned in a zeroed range are not reused', async (_name, firstId) => {
  const simulation = await Simulation.start(NO_SNAPSHOTS);
  await simulation.call('XADD', 's', firstId, 'v', 'first');
  const ids = [];
  for (const n of createRange(1, 30)) ids.push(await simulation.call('XADD', 's', '*', 'v', createValue(n)));
  await simulation.stop();
  const { name, offset } = findTextLocation(simulation, '\n25\\.x');
  zeroRange(simulation, name, offset, simulation.getFile(name).size);
  const { report, simulation: copy } = await repairAndStart(simulation);
  expect(report.maybeLost).toEqual([{ database: 0, key: 's', afterId: ids[23], beforeId: null }]);
  const next = await copy.call('XADD', 's', '*', 'v', 'next');
  expect(await copy.call('XRANGE', 's', `(${ids.at(-1)}`, '+')).toEqual([[next, ['v', 'next']]]);
});

test('corruption in the payloads of a large batch loses only the entries in that page', async () => {
  const simulation = await createTwoStreamStore(100, 100);
  flipBitsInText(simulation, '\n50\\.x');
  const { report, simulation: copy } = await repairAndStart(simulation);
  expect(report).toMatchObject({ maybeLostChanges: false, maybeLost: [], orphans: 0, raisedLastIds: [] });
  const [{ firstId, lastId, count }] = report.lost;
  const lost = createRange(Number.parseInt(firstId, 10), Number.parseInt(lastId, 10));
  expect([lost.includes(50), lost.length, count < 12]).toEqual([true, count, true]);
  expect(await copy.call('XRANGE', 'a', '-', '+')).toEqual(buildEntries(excludeIds(createRange(1, 100), ...lost)));
});

test('entries whose effects are zeroed go to lost+found, and the others stay in their streams', async () => {
  const simulation = await createTwoStreamStore(600, 600);
  const [name] = simulation.listFileNames('.log');
  const start = 4096 * (Math.floor(findTextLocation(simulation, '\n600\\.x', 1).offset / 4096) + 2);
  zeroRange(simulation, name, start, start + 4096);
  const { report, simulation: copy } = await repairAndStart(simulation);
  const orphans = Buffer.from(copy.getFile('lost+found.jsonl').bytes)
    .toString()
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const retainedIds = [...(await readIds(copy, 'a')), ...(await readIds(copy, 'b'))];
  expect([...retainedIds, ...orphans.map(({ id }) => Number.parseInt(id, 10))].sort((a, b) => a - b)).toEqual(
    createRange(1, 600).flatMap((id) => [id, id]),
  );
  expect(retainedIds).toEqual(expect.arrayContaining([1, 600]));
  expect(orphans[0].fields).toEqual(['v', createValue(Number.parseInt(orphans[0].id, 10))]);
  expect(report).toMatchObject({ orphans: orphans.length, maybeLost: [{ key: 'a' }, { key: 'b' }], raisedLastIds: [] });
});

test('for any corrupt byte of a batch, each entry is kept or reported in its own stream, and no ID is reused', {
  timeout: 600_000,
}, async () => {
  const source = await Simulation.start(NO_SNAPSHOTS);
  const buildAddCommand = (key: string, id: number) => ['XADD', key, `${id}-0`, 'v', key];
  await source.callCommands(['a', 'b', 'c'].map((key) => buildAddCommand(key, 1)));
  await source.callCommands([['MULTI'], buildAddCommand('b', 7), ['EXEC']]);
  await source.stop();
  const { name, offset } = findTextLocation(source, '\\*2\r\n\\$3\r\n7-0');
  for (const flipOffset of createRange(offset - 16, offset + 40)) {
    const simulation = new Simulation();
    simulation.disk.copyFrom(source.disk);
    simulation.getFile(name).flipBits(flipOffset, 3);
    const { report, simulation: copy } = await repairAndStart(simulation);
    const reportedKeys = [...report.lost, ...report.maybeLost].map(({ key }) => key);
    expect([reportedKeys.includes('b'), report.lost.every(({ key }) => key === 'b')], `at ${flipOffset}`).toEqual([
      true,
      true,
    ]);
    expect(await copy.call(...buildAddCommand('b', 7))).toEqual({ error: expect.stringContaining('equal or smaller') });
  }
});

test('corruption in the effects of a large batch loses no entry with an intact payload', async () => {
  const simulation = await createTwoStreamStore(100, 100);
  const { name, offset } = findTextLocation(simulation, '\n100\\.x', 1);
  simulation.getFile(name).flipBits(offset + 1500, 3);
  const { report, simulation: copy } = await repairAndStart(simulation);
  expect(report).toMatchObject({ orphans: 0, maybeLost: [] });
  const firstLost = Number.parseInt(report.lost[0]?.firstId ?? '101', 10);
  expect(firstLost).toBeGreaterThan(85);
  expect(await copy.call('XRANGE', 'a', '-', '+')).toEqual(buildEntries(createRange(1, firstLost - 1)));
});

test('a lost first entry is reported, although its batch also created the stream', async () => {
  const simulation = await Simulation.start(NO_SNAPSHOTS);
  await simulation.call(...buildXadd('s', 40));
  await simulation.stop();
  flipBitsInText(simulation, '\n40\\.x');
  expect((await runCheck(simulation)).lost).toMatchObject([{ key: 's', firstId: '40-0' }]);
});

test('a stream created in a zeroed range is reported, and its last ID is raised', async () => {
  const simulation = await Simulation.start(NO_SNAPSHOTS);
  await simulation.call(...buildXadd('s', 40));
  await simulation.call('XGROUP', 'CREATE', 's', 'g', 0);
  await simulation.stop();
  const { name, offset } = findTextLocation(simulation, '\n40\\.x');
  zeroRange(simulation, name, 4096, offset + 20);
  const key = 'millrace-recovered-1';
  expect((await repairAndStart(simulation)).report).toMatchObject({
    maybeLost: [{ key, afterId: '0-0' }],
    raisedLastIds: [{ key }],
  });
});

test('a zeroed segment header loses nothing, because the salt is recovered', async () => {
  const simulation = await createTwoStreamStore(150, 5);
  zeroRange(simulation, simulation.listFileNames('.log')[1], 0, 512);
  const { report, simulation: copy } = await repairAndStart(simulation);
  expect(report).toMatchObject({ findings: [{ problem: 'corrupt header' }], lost: [], entries: 300 });
  expect(await readIds(copy, 'b')).toEqual(createRange(1, 150));
});

test.each([0, 1, -1])('a missing segment (%d) is reported with the adjacent IDs', async (index) => {
  const simulation = await createTwoStreamStore(200, 5);
  const file = simulation.listFileNames('.log').at(index);
  await simulation.clock.runUntilSettled(simulation.disk.remove(file));
  const { report, simulation: copy } = await repairAndStart(simulation);
  expect(report).toMatchObject({ wouldStart: false, findings: [{ file, problem: 'missing segment' }] });
  if (index === 0) {
    expect(report.placeholders.map(({ key }) => key)).toEqual(['millrace-recovered-1', 'millrace-recovered-2']);
    expect((await readIds(copy, 'millrace-recovered-1')).at(-1)).toBe(200);
    return;
  }
  const [{ afterId, beforeId }] = report.maybeLost;
  const missingIds = createRange(Number.parseInt(afterId, 10) + 1, Number.parseInt(beforeId ?? '201', 10) - 1);
  expect(await readIds(copy, 'a')).toEqual(excludeIds(createRange(1, 200), ...missingIds));
});

test('corruption before the newest snapshot allows startup, and preserves group state', async () => {
  const simulation = await createTwoStreamStore(150, 1);
  await simulation.start();
  await simulation.callCommands([['XREADGROUP', 'GROUP', 'g', 'ann', 'COUNT', 50, 'STREAMS', 'a', '>'], ['SAVE']]);
  await simulation.stop();
  flipBitsInText(simulation, '\n40\\.x');
  await simulation.clock.runUntilSettled(simulation.disk.remove(simulation.listFileNames('.log')[1]));
  const { report, simulation: copy } = await repairAndStart(simulation);
  expect(report).toMatchObject({ isCorrupt: true, wouldStart: true, maybeLostChanges: false });
  const lost = report.lost
    .filter(({ key }) => key === 'a')
    .flatMap((run) => createRange(Number.parseInt(run.firstId, 10), Number.parseInt(run.lastId, 10)));
  expect([lost[0], lost.length > 30]).toEqual([40, true]);
  expect(await readIds(copy, 'a')).toEqual(excludeIds(createRange(1, 150), ...lost));
  expect(await copy.call('XPENDING', 'a', 'g')).toEqual([50, '1-0', '50-0', [['ann', '50']]]);
});

test('with a corrupt snapshot and no first segment, check predicts a failed startup and repair recovers the rest', async () => {
  const simulation = await Simulation.start(NO_SNAPSHOTS);
  await runInBatches(simulation, [...createRange(1, 200).map((id) => buildXadd('s', id)), ['SAVE'], buildXadd('t', 1)]);
  await simulation.stop();
  simulation.getFile(simulation.listFileNames('.snapshot')[0]).flipBits(80, 3);
  await simulation.clock.runUntilSettled(simulation.disk.remove(simulation.listFileNames('.log')[0]));
  const { report, simulation: copy } = await repairAndStart(simulation);
  expect(report.wouldStart).toBe(false);
  expect([await readIds(copy, 't'), (await readIds(copy, 'millrace-recovered-1')).at(-1)]).toEqual([[1], 200]);
});

test('for random corruption, check predicts startup, and repair neither adds nor alters entries', {
  timeout: 600_000,
}, async () => {
  for (const seed of createRange(1, 12)) {
    const run = SimulationRun.fromSeed(seed);
    run.workloadFactory = KeyWorkload;
    await run.recover(false);
    await run.runWorkload(100, false);
    await run.stop();
    await run.crash(false);
    const addedEntries = new Set(
      run.workload.history.states
        .flatMap((state) => [...state.values()].flatMap((json) => JSON.parse(json).entries ?? []))
        .map(String),
    );
    const random = createSeededRandom(seed);
    for (const _attempt of createRange(1, 10)) {
      const simulation = new Simulation();
      simulation.disk.copyFrom(run.simulation.disk);
      for (let corruptionCount = 1 + random.nextInt(3); corruptionCount > 0; corruptionCount--) {
        const file = simulation.getFile(
          random.pickOne([...simulation.listFileNames('.log').slice(-4), ...simulation.listFileNames('.snapshot')]),
        );
        const start = random.nextInt(file.size);
        if (random.isOneIn(6)) file.resize(start);
        else file.write(random.nextBytes(Math.min(file.size - start, random.pickOne([1, 40, 5000]))), start);
      }
      const { report, simulation: copy } = await repairAndStart(simulation);
      const { state, errors } = await readState(copy);
      expect(errors).toEqual(new Map());
      state.delete('unknown keys');
      const entries = [...state.values()].flatMap((json) => JSON.parse(json).entries ?? []);
      expect(entries.filter((entry) => !addedEntries.has(String(entry)))).toEqual([]);
      expect(
        await simulation.start().then(
          () => true,
          () => false,
        ),
        `seed ${seed}: ${JSON.stringify(report.findings)}`,
      ).toBe(report.wouldStart);
    }
  }
});
