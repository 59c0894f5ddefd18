import { expect, test } from 'vitest';
import { DEFAULT_LIMITS, KIB } from '../../src/base/limits.ts';
import type { Argument } from '../../src/client/encoder.ts';
import { NameSearch } from '../../src/execution/glob.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { buildXadd, createRange, runInBatches } from '../support/entries.ts';

const HUGE = '9223372036854775807';
const STEP_LIMIT_ERROR = 'ERR pattern matching exceeded its step limit; use a simpler pattern';
const WORST_CASE_PATTERNS = [`*${'a'.repeat(1000)}b`, `*[${'b'.repeat(1000)}]`, `*${'?'.repeat(1000)}b`];

test.each(WORST_CASE_PATTERNS)('a worst-case pattern hits the step limit within one long name (%#)', (pattern) => {
  const search = new NameSearch(pattern, DEFAULT_LIMITS);
  expect(() => search.matchesName('a'.repeat(64 * KIB))).toThrow(STEP_LIMIT_ERROR);
  expect(search.steps).toBeLessThan(1.1 * DEFAULT_LIMITS.patternStepsPerSearch);
});

test.each(['*:done', 'job:*:*7', '*[0-9][0-9]:*', '*-????-*x'])(
  '%s stays within the step limit for any number of names',
  (pattern) => {
    const search = new NameSearch(pattern, { ...DEFAULT_LIMITS, patternStepsPerSearch: 0 });
    expect(() =>
      createRange(1, 1000).map((n) => search.matchesName(`job:${n}:6f9619ff-8b86-d011-b42d-00c04fc964ff`)),
    ).not.toThrow();
  },
);

test('long names allow a simple pattern, but not one that backtracks at every byte', () => {
  const searchAllNames = (pattern: string) => {
    const search = new NameSearch(pattern, DEFAULT_LIMITS);
    return createRange(1, 100).filter(() => search.matchesName(`${'a'.repeat(60 * KIB)}:done`));
  };
  expect(searchAllNames('*:done')).toHaveLength(100);
  expect(() => searchAllNames('*a*a*ab')).toThrow(STEP_LIMIT_ERROR);
});

test('KEYS fails at the cumulative step limit, while SCAN continues with smaller pages', async () => {
  const simulation = await Simulation.start({ limits: { patternStepsPerSearch: 100_000 } });
  const names = createRange(1, 40).map((n) => `${n}${'a'.repeat(200)}b`);
  await simulation.callCommands(names.map((name) => ['SET', name, 'v']));
  const pattern = `*${'a'.repeat(100)}b`;
  expect(await simulation.call('KEYS', pattern)).toEqual({ error: STEP_LIMIT_ERROR });

  const pages: string[][] = [];
  let cursor = '0';
  do {
    const reply = (await simulation.call('SCAN', cursor, 'MATCH', pattern, 'COUNT', HUGE)) as [string, string[]];
    cursor = reply[0];
    pages.push(reply[1]);
  } while (cursor !== '0');
  expect(pages.flat()).toEqual(names);
  expect(Math.max(...pages.map(({ length }) => length))).toBeLessThanOrEqual(10);
});

test.each([
  ['XRANGE s - + COUNT #', 30],
  ['XREVRANGE s + - COUNT #', 30],
  ['XREAD COUNT # STREAMS s 0', 30],
  ['XREADGROUP GROUP g c COUNT # STREAMS s >', 5],
  ['XREADGROUP GROUP g c COUNT # STREAMS s 0', 10],
  ['XREADGROUP GROUP g c COUNT # CLAIM 0 STREAMS s >', 10],
  ['XPENDING s g - + #', 25],
  // The reply has three IDs for the stream and one for the group, and lists each pending entry twice.
  ['XINFO STREAM s FULL COUNT #', 4 + 30 + 2 * 25],
  // The reply's cursor counts as one more ID.
  ['XAUTOCLAIM s g c 0 0 COUNT 576460752303423487', 1 + 10],
  ['ZRANGE z -inf +inf BYSCORE LIMIT 0 #', 1],
  ['ZPOPMIN z #', 1],
])('%s is bounded by the data or by a limit, not by the count', async (line, idCount) => {
  const simulation = await Simulation.start({ limits: { defaultDeliveries: 10 } });
  await runInBatches(simulation, [
    ...createRange(1, 30).map((id) => buildXadd('s', id)),
    ['XGROUP', 'CREATE', 's', 'g', 0],
    ['XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', 25, 'STREAMS', 's', '>'],
    ['ZADD', 'z', 1, '1-0'],
  ]);
  const reply = await simulation.call(...line.replace('#', HUGE).split(' '));
  expect(JSON.stringify(reply).match(/"\d+-0"/g)).toHaveLength(idCount);
});

const WAITERS = 10_000;
const HOUR_MS = 3_600_000;
const buildGroupRead = (n: number, ...options: Argument[]) => [
  ...['XREADGROUP', 'GROUP', 'g', n, 'COUNT', 1, 'BLOCK', 0],
  ...[...options, 'STREAMS', 's', '>'],
];

/** Blocks `WAITERS` clients, and returns a function that counts a command's key lookups and unblocked clients. */
async function blockClients(buildRead: (n: number) => Argument[]) {
  const simulation = await Simulation.start({ limits: { segmentBytes: DEFAULT_LIMITS.segmentBytes } });
  await simulation.call('XGROUP', 'CREATE', 's', 'g', 0, 'MKSTREAM');
  const clients = createRange(1, WAITERS).map(() => simulation.connect());
  for (const [index, client] of clients.entries()) void client.send(...buildRead(index + 1));
  await simulation.clock.advanceTime(1);
  const { store } = simulation.storage;
  const findKey = store.find.bind(store);
  let lookupCount = 0;
  store.find = (database, name) => {
    lookupCount++;
    return findKey(database, name);
  };
  return async (...command: Argument[]) => {
    const blocked = Number(await simulation.getInfoField('blocked_clients'));
    lookupCount = 0;
    await simulation.call(...command);
    return { lookupCount, served: blocked - Number(await simulation.getInfoField('blocked_clients')) };
  };
}

test.each([
  ['new entries', (n: number) => buildGroupRead(n)],
  ['idle entries, with decreasing idle times', (n: number) => buildGroupRead(n, 'CLAIM', HOUR_MS - n)],
])('an add serves one of 10,000 clients that wait in a group for %s, and retries few others', async (_, buildRead) => {
  const measureCost = await blockClients(buildRead);
  for (const id of createRange(1, 3)) {
    const { lookupCount, served } = await measureCost(...buildXadd('s', id));
    expect(served).toBe(1);
    expect(lookupCount).toBeLessThan(10);
  }
});

test('a released entry serves one of 10,000 clients that claim, and retries few others', async () => {
  const measureCost = await blockClients((n) => buildGroupRead(n, 'CLAIM', HOUR_MS - n));
  await measureCost(...buildXadd('s', 1));
  const { lookupCount, served } = await measureCost('XNACK', 's', 'g', 'FAIL', 'IDS', 1, 1);
  expect(served).toBe(1);
  expect(lookupCount).toBeLessThan(10);
});

test('10,000 XREAD clients are each retried once per add to their stream, and by no other command', async () => {
  const measureCost = await blockClients(() => ['XREAD', 'BLOCK', 0, 'STREAMS', 's', 1]);
  expect((await measureCost(...buildXadd('other', 1))).lookupCount).toBeLessThan(10);
  expect((await measureCost(...buildXadd('s', 1))).lookupCount).toBeLessThan(WAITERS + 10);
  expect((await measureCost(...buildGroupRead(1, 'CLAIM', 0))).lookupCount).toBeLessThan(10);
  expect((await measureCost(...buildXadd('s', 2))).served).toBe(WAITERS);
});
