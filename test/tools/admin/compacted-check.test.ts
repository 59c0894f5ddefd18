import { expect, test } from 'vitest';
import { formatReport } from '../../../src/tools/admin/report.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { createRange } from '../../support/entries.ts';
import {
  addUniqueEntries,
  buildUniqueEntries,
  deleteOldLog,
  readIds,
  repairAndStart,
  runCheck,
  runDump,
  waitForCompaction,
} from './stores.ts';

const PAGE_BYTES = 4096;
const KEYS = ['a', 'b'];
const IDS = createRange(1, 60);

/** Creates a store whose entries are all in one compacted segment with one parity group. */
async function createCompactedStore(seed = 1, ids = IDS) {
  const simulation = await Simulation.start({ seed, limits: { segmentBytes: 65_536 } });
  await addUniqueEntries(simulation, KEYS, ids);
  await waitForCompaction(simulation);
  await deleteOldLog(simulation);
  await simulation.stop();
  const [name, ...otherNames] = simulation.listFileNames('.blocks');
  expect(otherNames).toEqual([]);
  return { simulation, name, file: simulation.getFile(name) };
}

function zeroPages(file, ...indexes: number[]) {
  for (const index of indexes) file.write(new Uint8Array(PAGE_BYTES), index * PAGE_BYTES);
}

/** Asserts that the repaired copy lacks exactly the reported entries, and returns the report. */
async function expectExactLosses(simulation: Simulation) {
  const { report, simulation: copy } = await repairAndStart(simulation);
  for (const key of KEYS) {
    const lostIds = report.lost
      .filter((run) => run.key === key)
      .flatMap(({ firstId, lastId }) => createRange(Number.parseInt(firstId, 10), Number.parseInt(lastId, 10)));
    expect(await copy.call('XRANGE', key, '-', '+')).toEqual(
      buildUniqueEntries(
        key,
        IDS.filter((id) => !lostIds.includes(id)),
      ),
    );
  }
  return report;
}

test('the report counts compacted segments apart from the commit log', async () => {
  const { simulation, file } = await createCompactedStore();
  const report = await runCheck(simulation);
  const segments = simulation.listFileNames('.log').length;
  expect(report).toMatchObject({
    findings: [],
    entries: 120,
    segments,
    compactedSegments: 1,
    compactedBytes: file.size,
  });
  expect(formatReport(report)[0]).toContain(`1 compacted segment of ${file.size} bytes`);
});

test.each([
  ['zeroed', zeroPages],
  ['unreadable', (file, index) => file.makeUnreadable(index * PAGE_BYTES, (index + 1) * PAGE_BYTES)],
])('any one %s page, of data or parity, is repairable and loses nothing', async (_description, corruptPage) => {
  const { file: original } = await createCompactedStore();
  for (const index of createRange(0, original.size / PAGE_BYTES - 1)) {
    const { simulation, name, file } = await createCompactedStore();
    corruptPage(file, index);
    expect(await expectExactLosses(simulation)).toMatchObject({
      isCorrupt: true,
      lost: [],
      findings: [{ kind: 'repairable page', file: name, offset: index * PAGE_BYTES, bytes: PAGE_BYTES }],
    });
  }
});

test('two corrupt pages of one parity group lose exactly the entries that the daemon cannot serve', async () => {
  const { simulation, name, file } = await createCompactedStore();
  zeroPages(file, 1, 5);
  const report = await expectExactLosses(simulation);
  expect(report.findings).toMatchObject(
    [1, 5].map((index) => ({ kind: 'damage', file: name, offset: index * PAGE_BYTES })),
  );
  await simulation.start();
  const failedIds = { a: [], b: [] };
  for (const key of KEYS) {
    for (const id of IDS) if ((await simulation.call('XRANGE', key, id, id)).error) failedIds[key].push(`${id}-0`);
  }
  expect(report.lost).toMatchObject(
    Object.entries(failedIds).map(([key, ids]) => ({ key, firstId: ids[0], lastId: ids.at(-1), count: ids.length })),
  );
});

test('a file without its last page is repairable, and a shorter one is reported as truncated', async () => {
  const { simulation, name, file } = await createCompactedStore();
  file.resize(file.size - PAGE_BYTES);
  expect(await runCheck(simulation)).toMatchObject({
    findings: [{ kind: 'repairable page', offset: file.size }],
    lost: [],
  });
  file.resize(file.size - 2 * PAGE_BYTES);
  expect(await expectExactLosses(simulation)).toMatchObject({
    findings: [{ file: name, problem: 'truncated file', offset: file.size }],
    lost: [{ key: 'b', lastId: '60-0' }],
  });
});

test.each([
  ['is missing', ({ simulation, name }) => simulation.disk.files.delete(name), 'is missing'],
  ['is empty', ({ file }) => file.resize(0), 'corrupt header'],
  ['has a first page that cannot be rebuilt', ({ file }) => zeroPages(file, 0, 1), 'corrupt header'],
  [
    'is of another data directory',
    async ({ simulation, name }) => simulation.disk.files.set(name, (await createCompactedStore(2)).file),
    'belongs to another data directory',
  ],
  [
    'is of a diverged copy of the directory',
    async ({ simulation, name }) =>
      simulation.disk.files.set(name, (await createCompactedStore(1, createRange(2, 61))).file),
    'does not contain entry 1-0',
  ],
])('a file that %s is reported, with all its entries', async (_description, corruptStore, problem) => {
  const store = await createCompactedStore();
  await corruptStore(store);
  const report = await expectExactLosses(store.simulation);
  expect(report).toMatchObject({ isCorrupt: true, wouldStart: true, entries: 0 });
  expect(report.findings[0].problem).toContain(problem);
});

test('a misnamed file is read at its correct position', async () => {
  const { simulation, name, file } = await createCompactedStore();
  simulation.disk.files.delete(name);
  simulation.disk.files.set('0000500000000099.1.blocks', file);
  expect(await expectExactLosses(simulation)).toMatchObject({
    findings: [{ problem: `misnamed: expected ${name}` }],
    lost: [],
  });
});

test('without snapshots, the entries that no effect names are orphans', async () => {
  const { simulation } = await createCompactedStore();
  for (const name of simulation.listFileNames('.snapshot')) simulation.disk.files.delete(name);
  const { report, simulation: copy } = await repairAndStart(simulation);
  const lines = Buffer.from(copy.getFile('lost+found.jsonl').bytes).toString().trim().split('\n');
  expect(lines.map((line) => Object.values(JSON.parse(line)))).toEqual(
    KEYS.flatMap((key) => buildUniqueEntries(key, IDS)),
  );
  expect([report.orphans, await readIds(copy, 'a')]).toEqual([120, []]);
});

const listDumpedEntries = (lines, name: string) =>
  lines.filter(({ kind, key }) => kind === 'add' && key === name).map(({ id, fields }) => [id, fields]);

test('dump prints each entry once, whether it is in a compacted segment, the commit log or both', async () => {
  const { simulation } = await createCompactedStore();
  await simulation.start();
  await addUniqueEntries(simulation, KEYS, createRange(61, 80));
  await waitForCompaction(simulation);
  await addUniqueEntries(simulation, KEYS, createRange(81, 90));
  await simulation.stop();
  const { isCorrupt, lines } = await runDump(simulation);
  expect(isCorrupt).toBe(false);
  for (const key of KEYS) expect(listDumpedEntries(lines, key)).toEqual(buildUniqueEntries(key, createRange(1, 90)));
  const endPage = expect.any(Number);
  for (const line of [
    { kind: 'end', endPage },
    { kind: 'allocatePages', endPage },
    { kind: 'relocate', key: 'b', id: '61-0', lastId: '80-0', position: expect.any(Number) },
  ])
    expect(lines).toContainEqual(expect.objectContaining(line));
});

test('dump names the key of a compacted entry after the record of its rename is deleted', async () => {
  const { simulation } = await createCompactedStore();
  await simulation.start();
  await simulation.call('RENAME', 'a', 'renamed');
  await deleteOldLog(simulation);
  await simulation.stop();
  expect(listDumpedEntries((await runDump(simulation)).lines, 'renamed')).toEqual(buildUniqueEntries('a', IDS));
});

test('dump reports corrupt blocks, and prints the entries on both sides of them', async () => {
  const { simulation, name, file } = await createCompactedStore();
  zeroPages(file, 1, 5);
  const { isCorrupt, lines } = await runDump(simulation);
  expect([isCorrupt, lines.filter(({ kind }) => kind === 'damage').map((line) => line.file)]).toEqual([
    true,
    [name, name],
  ]);
  const { simulation: copy } = await repairAndStart(simulation);
  for (const key of KEYS) expect(listDumpedEntries(lines, key)).toEqual(await copy.call('XRANGE', key, '-', '+'));
});
