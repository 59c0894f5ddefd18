// The streams `a` and `b` have the same IDs and entry lengths, so a shifted position would find a plausible entry.
import { expect, test } from 'vitest';
import { createSeededRandom } from '../../../src/base/random.ts';
import { findEntryRun } from '../../../src/tools/admin/stored-entry.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { createRange } from '../../support/entries.ts';
import {
  addUniqueEntries,
  buildUniqueEntries,
  createUniqueValue,
  NO_SNAPSHOTS,
  repairAndStart,
  runDump,
  waitForCompaction,
} from './stores.ts';

const KEYS = ['a', 'b'];
const IDS = createRange(1, 40);
const excludeIds = (ids: number[], ...excludedIds: number[]) => ids.filter((id) => !excludedIds.includes(id));

/** Starts a store with the entries `IDS` of each of `KEYS` in the first segment, followed by a snapshot. */
async function startStore() {
  const simulation = await Simulation.start(NO_SNAPSHOTS);
  await addUniqueEntries(simulation, KEYS, IDS);
  await simulation.call('SAVE');
  return simulation;
}

/** Zeroes each batch of the log that has an effect for which `isLost` is true. */
async function destroyBatches(simulation: Simulation, isLost: (line) => boolean) {
  const lines = (await runDump(simulation)).lines.filter((line) => line.offset && isLost(line));
  expect(lines).not.toEqual([]);
  const spans = lines.map(({ file, offset }) => {
    const { bytes } = simulation.getFile(file);
    return { file, offset, length: 16 + Buffer.from(bytes).readUInt16LE(offset + 4) };
  });
  for (const { file, offset, length } of spans) simulation.getFile(file).write(new Uint8Array(length), offset);
}

/** Deletes the first segment as the daemon would, repairs the store, and reads the streams `keys` from the copy. */
async function repairAndRead(simulation: Simulation, keys = KEYS) {
  simulation.disk.files.delete('0000000000000000.log');
  const { report, simulation: copy } = await repairAndStart(simulation);
  return { report, streams: await copy.callCommands(keys.map((key) => ['XRANGE', key, '-', '+'])) };
}

test('after a lost delete, a relocate shifts no entry, and the deleted entry stays deleted', async () => {
  const simulation = await startStore();
  await simulation.call('XDEL', 'a', 7, 8);
  await waitForCompaction(simulation);
  await simulation.stop();
  await destroyBatches(simulation, ({ kind }) => kind === 'delete');
  const { report, streams } = await repairAndRead(simulation);
  expect(streams).toEqual([buildUniqueEntries('a', excludeIds(IDS, 7, 8)), buildUniqueEntries('b', IDS)]);
  expect(report).toMatchObject({ lost: [], orphans: 0 });
});

test('a relocate restores entries whose add is lost, and a later delete applies to them', async () => {
  const simulation = await startStore();
  for (const id of createRange(41, 46)) await addUniqueEntries(simulation, ['a'], [id]);
  await addUniqueEntries(simulation, ['b'], createRange(41, 50));
  await waitForCompaction(simulation);
  await simulation.call('XDEL', 'a', 43);
  await simulation.stop();
  await destroyBatches(
    simulation,
    ({ kind, key, id }) => kind === 'add' && key === 'a' && ['42-0', '43-0', '46-0'].includes(id),
  );
  const { streams } = await repairAndRead(simulation);
  expect(streams).toEqual([
    buildUniqueEntries('a', excludeIds(createRange(1, 46), 43)),
    buildUniqueEntries('b', createRange(1, 50)),
  ]);
});

test.each([[['relocate']], [['relocate', 'allocatePages']]])(
  'after the loss of %s, entries are found by the stream directory, and removed ones are not',
  async (lostKinds) => {
    const simulation = await startStore();
    await waitForCompaction(simulation);
    await simulation.callCommands([
      ['XDEL', 'a', 20],
      ['XTRIM', 'b', 'MINID', 4],
      ['RENAME', 'a', 'renamed'],
    ]);
    await simulation.stop();
    await destroyBatches(simulation, ({ kind }) => lostKinds.includes(kind));
    const { report, streams } = await repairAndRead(simulation, ['renamed', 'b']);
    expect(streams).toEqual([buildUniqueEntries('a', excludeIds(IDS, 20)), buildUniqueEntries('b', IDS.slice(3))]);
    expect(report).toMatchObject({ lost: [], orphans: 0 });
  },
);

test('a lost entry does not get the bytes of a deleted entry that had its ID', async () => {
  const simulation = await startStore();
  await waitForCompaction(simulation);
  await simulation.callCommands([
    ['XDEL', 'a', 40],
    ['XSETID', 'a', '39-0', 'MAXDELETEDID', '1-0'],
    ['XTRIM', 'a', 'MAXLEN', 0],
  ]);
  await simulation.callCommands([
    ['XTRIM', 'b', 'MAXLEN', 0],
    ['XSETID', 'b', '39-0'],
  ]);
  const value = createUniqueValue('other', 40);
  expect(await simulation.call('XADD', 'b', 40, 'v', value)).toBe('40-0');
  await simulation.stop();
  await destroyBatches(simulation, ({ kind }) => kind === 'relocate');
  const file = simulation.getFile(simulation.listFileNames('.log').at(-1));
  file.flipBits(Buffer.from(file.bytes).indexOf(value), 3);
  const { report, streams } = await repairAndRead(simulation, ['b']);
  expect([streams, report.lost]).toMatchObject([[[]], [{ key: 'b', firstId: '40-0' }]]);
});

test('after random gaps, every repaired entry has its own bytes, and only lost deletes revive entries', async () => {
  for (const seed of createRange(1, 12)) {
    const random = createSeededRandom(seed);
    const simulation = await startStore();
    const deletedIds = { a: new Set(), b: new Set() };
    for (const round of createRange(1, 4)) {
      for (const id of createRange(21 + 20 * round, 40 + 20 * round)) {
        await addUniqueEntries(simulation, KEYS, [id]);
        const [key, deletedId] = [random.pickOne(KEYS), 1 + random.nextInt(id)];
        if (await simulation.call('XDEL', key, deletedId)) deletedIds[key].add(`${deletedId}-0`);
      }
      await waitForCompaction(simulation);
    }
    await simulation.stop();
    const { lines } = await runDump(simulation);
    const getBatch = ({ file, offset }) => `${file}:${offset}`;
    const effects = lines.filter(({ offset }) => offset);
    const lostBatches = new Set(
      effects.filter(({ kind }) => random.isOneIn(kind === 'relocate' ? 40 : 10)).map(getBatch),
    );
    await destroyBatches(simulation, (line) => lostBatches.has(getBatch(line)));
    const lostEffects = effects.filter((line) => lostBatches.has(getBatch(line)));
    const { streams } = await repairAndRead(simulation);
    for (const [index, key] of KEYS.entries()) {
      const isLost = (kind: string, id: string) =>
        lostEffects.some((line) => line.kind === kind && line.key === key && line.id === id);
      const actual = new Map(streams[index]);
      const expected = buildUniqueEntries(key, createRange(1, 120)).filter(([id]) =>
        deletedIds[key].has(id) ? isLost('delete', id) && actual.has(id) : !isLost('add', id) || actual.has(id),
      );
      expect(streams[index], `seed ${seed}`).toEqual(expected);
    }
  }
});

test('after a corrupt block, text in the form of an entry within a value is not an entry', () => {
  const formatEntry = (id: string, value: string) =>
    `*2\r\n$3\r\n${id}\r\n*2\r\n$1\r\nv\r\n$${value.length}\r\n${value}\r\n`;
  const next = formatEntry('2-0', 'next');
  const text = (formatEntry('1-0', `value ${formatEntry('9-0', 'embedded')}`) + next + next.slice(0, 9)).slice(5);
  expect(findEntryRun(Buffer.from(text))).toBe(text.indexOf(next));
});

test('compacted entries that were removed before a gap are not orphans', async () => {
  const simulation = await startStore();
  await waitForCompaction(simulation);
  await simulation.call('XTRIM', 'a', 'MINID', 4);
  await simulation.call('XGROUP', 'CREATE', 'a', 'g', 0);
  await simulation.stop();
  await destroyBatches(simulation, ({ kind }) => kind === 'createGroup');
  const { report, streams } = await repairAndRead(simulation, ['a']);
  expect([report.orphans, streams]).toEqual([0, [buildUniqueEntries('a', IDS.slice(3))]]);
});
