import { expect, test, vi } from 'vitest';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { describeKeyspace } from '../support/state.ts';

const listKeyNames = (simulation: Simulation) =>
  describeKeyspace(simulation.storage.store.keyspace).map(({ name }) => name);

test.each([
  ['SET', 'k', 'new'],
  ['ZADD', 'k', 1, 'member'],
  ['XADD', 'k', 1, 'f', 'v'],
  ['RENAME', 'source', 'k'],
])('%s replaces an expired key that a full disk has kept in memory', async (...command) => {
  const simulation = await Simulation.start();
  await simulation.callCommands([
    ['SET', 'source', 'value'],
    ['SET', 'k', 'old', 'PX', 1000],
  ]);
  vi.spyOn(simulation.storage.store, 'hasSpaceForEffect').mockReturnValue(false);
  await simulation.clock.advanceTime(2000);
  expect(listKeyNames(simulation)).toEqual(['source', 'k']);
  await simulation.call(...command);
  expect(listKeyNames(simulation).filter((name) => name === 'k')).toHaveLength(1);

  simulation.cutPower();
  await simulation.start();
  await simulation.clock.advanceTime(2000);
  expect(await simulation.call('PTTL', 'k')).toBe(-1);
});

test.each([
  [['DEL', 's'], []],
  [['RENAME', 's', 't'], ['t']],
])('clearing MAXAGE and then %j leaves no add times behind', async (command, expectedNames) => {
  const simulation = await Simulation.start();
  await simulation.callCommands([
    ['MR.RETAIN', 's', 'MAXAGE', 60_000],
    ['XADD', 's', '99999999999999-0', 'f', 'v'],
    ['XADD', 's', '*', 'f', 'v'],
  ]);
  expect(listKeyNames(simulation)).toContain('added:s');
  await simulation.callCommands([['MULTI'], ['XADD', 's', '*', 'f', 'v'], ['MR.RETAIN', 's'], command, ['EXEC']]);
  await simulation.clock.advanceTime(1000);
  expect(listKeyNames(simulation).filter((name) => name !== 'clock')).toEqual(expectedNames);
});

test('listeners see each effect before it is applied, newest listener first, until they unsubscribe', async () => {
  const { store } = (await Simulation.start()).storage;
  const calls: string[] = [];
  const subscribeNamedListener = (name: string) =>
    store.subscribe({ onEffect: ({ kind }) => calls.push(`${name} ${kind} ${store.keyspace.keyCount}`) });
  subscribeNamedListener('older');
  const unsubscribe = subscribeNamedListener('newer');
  const key = store.createKey('string', 0, 'k');
  unsubscribe();
  store.commit({ kind: 'removeKey', key });
  expect(calls).toEqual(['newer createKey 0', 'older createKey 0', 'older removeKey 1']);
});
