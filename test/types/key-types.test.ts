// For each registered key type: replay, snapshot restore and repair reproduce the state that random commands built.
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { END_RECORD } from '../../src/keyspace/key-type.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { ANY_KEY_TYPES, REMOVE_KEY_CODE } from '../../src/types/effects.ts';
import { KEY_TYPES } from '../../src/types/registry.ts';
import { readState } from '../support/state.ts';
import { NO_SNAPSHOTS, repairAndStart } from '../tools/admin/stores.ts';

const key = fc.constantFrom('a', 'a', 'a', 'b');
const group = fc.constantFrom('g', 'g', 'h');
const consumer = fc.constantFrom('c', 'd');
const id = fc.integer({ min: 1, max: 6 }).map((sequence) => `1-${sequence}`);
const count = fc.integer({ min: 1, max: 4 });
const bytes = fc.uint8Array({ maxLength: 3 }).map((array) => Buffer.from(array));
const DAY_MS = 86_400_000;

/** Builds a command arbitrary from `parts`, each of which is a constant or an arbitrary. */
const buildCommand = (...parts) =>
  fc.tuple(...parts.map((part) => (part instanceof fc.Arbitrary ? part : fc.constant(part))));

const ANY_TYPE_COMMAND = fc.oneof(
  buildCommand('DEL', key),
  buildCommand('RENAME', key, key),
  buildCommand('PEXPIRE', key, DAY_MS),
  buildCommand('PERSIST', key),
);

const COMMANDS: Record<keyof typeof KEY_TYPES, fc.Arbitrary<unknown[]>[]> = {
  string: [
    buildCommand('SET', key, bytes),
    buildCommand('SET', key, 'x'.repeat(70_000), 'KEEPTTL'),
    buildCommand('INCR', key),
  ],
  zset: [
    buildCommand('ZADD', key, fc.double({ noNaN: true }).map(String), bytes),
    buildCommand('ZADD', key, count, id, count, id),
    buildCommand('ZREM', key, id),
    buildCommand('ZPOPMIN', key),
  ],
  stream: [
    ...Array(5).fill(buildCommand('XADD', key, '1-*', 'f', bytes)),
    ...Array(3).fill(buildCommand('XGROUP', 'CREATE', key, group, 0, 'MKSTREAM')),
    ...Array(3).fill(buildCommand('XREADGROUP', 'GROUP', group, consumer, 'COUNT', count, 'STREAMS', key, '>')),
    buildCommand('XREADGROUP', 'GROUP', group, consumer, 'NOACK', 'STREAMS', key, '>'),
    buildCommand('XADD', 'b', 'IDMP', consumer, id, '*', 'f', 'v'),
    buildCommand('XCFGSET', key, 'IDMP-MAXSIZE', count),
    buildCommand('XDEL', key, id),
    buildCommand('XTRIM', key, 'MAXLEN', count, fc.constantFrom('KEEPREF', 'DELREF', 'ACKED')),
    buildCommand('XSETID', key, id, 'ENTRIESADDED', 100),
    buildCommand('XACK', key, group, id),
    buildCommand('XCLAIM', key, group, consumer, 0, id),
    buildCommand('XNACK', key, group, 'FAIL', 'IDS', 1, id),
    buildCommand('XGROUP', 'SETID', key, group, id),
    buildCommand('XGROUP', 'DESTROY', key, 'h'),
    buildCommand('XGROUP', 'DELCONSUMER', key, group, consumer),
    buildCommand('MR.RETAIN', key, 'MAXLEN', count),
    buildCommand('MR.POLICY', key, group, 'ACKWAIT', DAY_MS),
    buildCommand('MR.SCHEDULE', key, 'IN', DAY_MS, 'f', bytes),
  ],
};

async function observeState(simulation: Simulation) {
  const { entries, entryBytes, pendingRows, records, items, consumerBytes } = simulation.storage.store.keyspace.usage;
  return {
    keys: await readState(simulation),
    usage: { entries, entryBytes, pendingRows, records, items, consumerBytes },
  };
}

describe.each(Object.keys(KEY_TYPES))('%s', (typeName) => {
  test('has the same state after replay, snapshot restore and repair', async () => {
    const command = fc.oneof({ arbitrary: fc.oneof(...COMMANDS[typeName]), weight: 9 }, ANY_TYPE_COMMAND);
    const property = fc.asyncProperty(fc.array(command, { maxLength: 60, size: 'max' }), async (commands) => {
      const simulation = await Simulation.start(NO_SNAPSHOTS);
      // The clock is frozen, because a read that returns nothing changes `seenAtMs` without an effect.
      await simulation.callCommands([['MULTI'], ...commands, ['EXEC']]);
      const expected = await observeState(simulation);

      simulation.cutPower();
      await simulation.start();
      expect(await observeState(simulation), 'replay').toEqual(expected);

      expect(await simulation.call('SAVE')).toBe('OK');
      await simulation.stop();
      await simulation.start();
      expect(await observeState(simulation), 'snapshot').toEqual(expected);

      await simulation.stop();
      expect(await observeState((await repairAndStart(simulation)).simulation), 'repair').toEqual(expected);
      keyCount += expected.keys.filter(({ type }) => type === typeName).length;
    });
    let keyCount = 0;
    await fc.assert(property, { seed: 1, numRuns: 40 });
    expect(keyCount).toBeGreaterThan(30);
  });

  test('is registered under the type name of its keys', () => {
    expect(KEY_TYPES[typeName].createKey(1, 0, 'k').type).toBe(typeName);
  });
});

test('no two key types share an effect kind, an effect code or a snapshot record code', () => {
  const keyTypes = Object.values(ANY_KEY_TYPES);
  const effectTypes = keyTypes.flatMap(({ effects }) => Object.values(effects));
  for (const values of [
    keyTypes.flatMap(({ effects }) => Object.keys(effects)),
    [
      0,
      REMOVE_KEY_CODE,
      ...keyTypes.map(({ createCode }) => createCode),
      ...effectTypes.flatMap(({ packed }) => packed?.code ?? []),
    ],
    [String(END_RECORD), ...keyTypes.flatMap(({ snapshot }) => Object.keys(snapshot.layouts))],
  ])
    expect(values).toEqual([...new Set<unknown>(values)]);
});
