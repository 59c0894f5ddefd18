// Tests that command costs grow linearly, by counting internal calls instead of measuring time.
import * as fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { RowTable } from '../../src/index/row-table.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { Store } from '../../src/types/store.ts';
import { createRange } from '../support/entries.ts';

const STREAM_COUNT = 300;
const KEYS = createRange(1, STREAM_COUNT).map((index) => `s${index}`);

afterEach(() => vi.restoreAllMocks());

test('adds that do not satisfy an XREAD over many streams cost O(1) lookups each', async () => {
  const simulation = await Simulation.start();
  const reader = simulation.connect();
  const reply = reader.send('XREAD', 'BLOCK', 0, 'STREAMS', ...KEYS, 's7', ...KEYS.map(() => '9-0'), '4-0');
  const lookups = vi.spyOn(Store.prototype, 'find');
  await simulation.callCommands(KEYS.map((key) => ['XADD', key, '1-0', 'f', 'v']));
  expect(lookups.mock.calls.length).toBeLessThan(10 * STREAM_COUNT);
  await simulation.call('XADD', 's7', '5-0', 'f', 'v');
  expect(await reply).toEqual([['s7', [['5-0', ['f', 'v']]]]]);
});

test('a transaction that adds to every stream of two blocked group readers costs O(streams) lookups', async () => {
  const simulation = await Simulation.start();
  await simulation.callCommands(KEYS.map((key) => ['XGROUP', 'CREATE', key, 'g', '$', 'MKSTREAM']));
  const [first, second] = ['first', 'second'].map((name) =>
    simulation.connect().send('XREADGROUP', 'GROUP', 'g', name, 'BLOCK', 0, 'STREAMS', ...KEYS, ...KEYS.map(() => '>')),
  );
  const lookups = vi.spyOn(Store.prototype, 'find');
  await simulation.callCommands([['MULTI'], ...KEYS.map((key) => ['XADD', key, '1-0', 'f', 'v']), ['EXEC']]);
  expect(lookups.mock.calls.length).toBeLessThan(10 * STREAM_COUNT);
  await simulation.call('XADD', 's9', '2-0', 'f', 'v');
  expect(await first).toHaveLength(STREAM_COUNT);
  expect(await second).toEqual([['s9', [['2-0', ['f', 'v']]]]]);
});

test('an ACKED trim is O(pending entries + groups)', async () => {
  const [entryCount, groupCount] = [500, 100];
  const simulation = await Simulation.start();
  await simulation.callCommands([
    ...createRange(1, entryCount).map((ms) => ['XADD', 's', `${ms}-0`, 'f', 'v']),
    ...createRange(1, groupCount).map((index) => ['XGROUP', 'CREATE', 's', `g${index}`, 0]),
    ...createRange(1, groupCount).map((index) => ['XREADGROUP', 'GROUP', `g${index}`, 'c', 'STREAMS', 's', '>']),
  ]);
  const searches = [vi.spyOn(RowTable.prototype, 'seek'), vi.spyOn(RowTable.prototype, 'find')];
  expect(await simulation.call('XTRIM', 's', 'MAXLEN', 0, 'ACKED')).toBe(0);
  expect(searches.flatMap(({ mock }) => mock.calls).length).toBeLessThan(3 * (entryCount + groupCount));
});

test('an ACKED trim keeps exactly the entries that are pending in some group', async () => {
  const ids = createRange(1, 30).map((ms) => `${ms}-0`);
  const property = fc.asyncProperty(
    fc.array(fc.subarray(ids), { minLength: 1, maxLength: 5 }),
    async (pendingLists) => {
      const simulation = await Simulation.start();
      await simulation.callCommands([
        ...ids.map((id) => ['XADD', 's', id, 'f', 'v']),
        ...pendingLists.flatMap((pendingIds, group) => [
          ['XGROUP', 'CREATE', 's', group, 0],
          ['XREADGROUP', 'GROUP', group, 'c', 'STREAMS', 's', '>'],
          ['XACK', 's', group, '0-1', ...ids.filter((id) => !pendingIds.includes(id))],
        ]),
        ['XTRIM', 's', 'MAXLEN', 0, 'ACKED'],
      ]);
      const retainedIds = (await simulation.call('XRANGE', 's', '-', '+')).map(([id]) => id);
      expect(retainedIds).toEqual(ids.filter((id) => pendingLists.flat().includes(id)));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 40 });
});
