import { expect, test } from 'vitest';
import { KIB } from '../../src/base/limits.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, runInBatches } from '../support/entries.ts';

const CLOSED = { error: 'closed' };

test('a transaction whose reply exceeds the buffer limit closes its client, even without entries', async () => {
  const simulation = await Simulation.start({ limits: { clientBufferBytes: 256 * KIB } });
  await simulation.call('CLIENT', 'SETNAME', 'n'.repeat(30 * KIB));
  const replies = await simulation.callCommands([
    ['MULTI'],
    ...createRange(1, 50).map(() => ['CLIENT', 'GETNAME']),
    ['EXEC'],
  ]);
  expect(replies.at(-1)).toEqual(CLOSED);
});

test("the keys that a blocked read waits on count towards its client's limit", async () => {
  const simulation = await Simulation.start({ limits: { clientBufferBytes: 256 * KIB } });
  const keys = createRange(1, 1000);
  expect(await simulation.call('XREAD', 'BLOCK', 0, 'STREAMS', ...keys, ...keys)).toEqual(CLOSED);
});

test('the keys of one group read share its limit, and each still returns an entry', async () => {
  const simulation = await Simulation.start({ limits: { defaultDeliveries: 10 } });
  await runInBatches(simulation, [
    ...createRange(1, 30).map((id) => buildXadd('s', id)),
    ['XGROUP', 'CREATE', 's', 'g', 0],
  ]);
  const readGroup = (...args) => simulation.call('XREADGROUP', 'GROUP', 'g', 'c', ...args);
  const buildExpectedReply = (...ranges) =>
    ranges.map(([first, last]) => ['s', buildEntries(createRange(first, last))]);
  expect(await readGroup('STREAMS', 's', 's', '>', '>')).toEqual(buildExpectedReply([1, 10], [11, 11]));
  expect(await readGroup('COUNT', 15, 'STREAMS', 's', '>')).toEqual(buildExpectedReply([12, 26]));
  expect(await readGroup('COUNT', 99, 'STREAMS', 's', 's', 0, 0)).toEqual(buildExpectedReply([1, 10], [1, 1]));
});

test('a read of many streams returns every entry despite a small window per stream', async () => {
  const simulation = await Simulation.start();
  await runInBatches(
    simulation,
    createRange(1, 40).map((id) => buildXadd('s', id)),
  );
  const missing = createRange(1, 5000);
  const reply = await simulation.call('XREAD', 'STREAMS', 's', ...missing, 0, ...missing);
  expect(reply).toEqual([['s', buildEntries(createRange(1, 40))]]);
});

test.each([
  [['KEYS', '*'.repeat(1025)], 'ERR a pattern may have at most 1024 bytes'],
  [['XREAD', 'STREAMS', 'a', 'b', 'c', 0, 0, 0], 'ERR a read may name at most 2 streams'],
  [['XADD', 'k'.repeat(65_537), '*', 'f', 'v'], 'ERR a key name may have at most 65536 bytes'],
])('input above a limit is rejected with an error that names the limit (%#)', async (command, error) => {
  const simulation = await Simulation.start({ limits: { streamsPerRead: 2 } });
  expect(await simulation.callCommands([command, ['DBSIZE']])).toEqual([{ error }, 0]);
});

test('an error quotes only the start of a huge argument', async () => {
  const simulation = await Simulation.start();
  const { error } = await simulation.call('EXPIRE', 'k', 1, '\n'.repeat(100_000));
  expect(error.length).toBeLessThanOrEqual(8192);
});
