import { expect, test } from 'vitest';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { createRange, runInBatches } from '../support/entries.ts';

const getUsedMemory = (simulation: Simulation) => simulation.storage.store.keyspace.usage.memoryBytes;

test.each([
  ['RENAME', 'k1', 'k20'],
  ['SET', 'k20', 'a string now'],
])('SCAN returns a name that existed throughout, although %s replaced its key', async (...command) => {
  const simulation = await Simulation.start();
  await runInBatches(
    simulation,
    createRange(1, 20).map((n) => ['ZADD', `k${n}`, 1, 'm']),
  );
  const [cursor] = await simulation.call('SCAN', 0, 'COUNT', 5);
  await simulation.call(...command);
  expect((await simulation.call('SCAN', cursor, 'COUNT', 100))[1]).toContain('k20');
});

test('an idle daemon expires idempotency records, frees their memory and logs the expiry', async () => {
  const simulation = await Simulation.start();
  const buildIdempotentXadd = (producer) => ['XADD', 's', 'IDMP', producer, 'token', 'MAXLEN', 0, '*', 'f', 'v'];
  await simulation.callCommands([
    ['XADD', 's', 'MAXLEN', 0, '*', 'f', 'v'],
    ['XCFGSET', 's', 'IDMP-DURATION', 5],
  ]);
  const emptyBytes = getUsedMemory(simulation);
  const [first] = await runInBatches(simulation, createRange(1, 300).map(buildIdempotentXadd));
  await simulation.clock.advanceTime(4000);
  expect(await simulation.call(...buildIdempotentXadd(1))).toBe(first);
  expect(getUsedMemory(simulation)).toBeGreaterThan(emptyBytes);
  await simulation.clock.advanceTime(1500);
  expect(getUsedMemory(simulation)).toBe(emptyBytes);
  simulation.cutPower();
  simulation.clock.wallOffsetMs -= 60_000;
  await simulation.start();
  expect(await simulation.call(...buildIdempotentXadd(1))).not.toBe(first);
});

test('an expired idempotency record is ignored before background expiry removes it', async () => {
  const simulation = await Simulation.start();
  const buildIdempotentXadd = () => simulation.call('XADD', 's', 'IDMP', 'producer', 'token', '*', 'f', 'v');
  const first = await buildIdempotentXadd();
  simulation.clock.wallOffsetMs += 100_000;
  const second = await buildIdempotentXadd();
  expect(second).not.toBe(first);
  expect(await buildIdempotentXadd()).toBe(second);
});

test('strings and sorted sets count towards maxmemory, and existing strings can be updated at the limit', async () => {
  const simulation = await Simulation.start({ limits: { maxMemoryBytes: 200_000 } });
  await simulation.callCommands([
    ['SET', 'position', '100-0'],
    ['INCR', 'count'],
  ]);
  const replies = await runInBatches(
    simulation,
    createRange(1, 400).map((n) => (n % 2 ? ['SET', n, 'x'.repeat(999)] : ['ZADD', 'z', n, `${n}`.repeat(333)])),
  );
  expect(replies.slice(-2)).toEqual(Array(2).fill({ error: expect.stringMatching(/^OOM/) }));
  expect(getUsedMemory(simulation)).toBeLessThan(220_000);
  expect(
    await simulation.callCommands([
      ['SET', 'position', '101-0'],
      ['INCR', 'count'],
    ]),
  ).toEqual(['OK', 2]);
  await simulation.callCommands([
    ['ZPOPMIN', 'z', 1000],
    ['DEL', 'position', 'count', ...createRange(1, 400)],
  ]);
  expect(getUsedMemory(simulation)).toBe(0);
});

test.each(['everysec', 'no'])(
  'after a change from %s to always, a reply implies that all earlier writes are durable',
  async (policy) => {
    for (const seed of createRange(1, 8)) {
      const simulation = await Simulation.start({ seed, policy });
      await simulation.call('SET', 'before', 1);
      simulation.storage.log.writer.policy = 'always';
      await simulation.call('SET', 'after', 'x'.repeat(seed * 3000));
      simulation.cutPower();
      await simulation.start();
      expect(await simulation.call('EXISTS', 'before', 'after')).toBe(2);
    }
  },
);

test.each([3, 2000])('INFO reports the mean TTL of %d keys', async (count) => {
  const simulation = await Simulation.start();
  await simulation.callCommands([
    ['SET', 'persistent', 1],
    ...createRange(1, count).map((n) => ['SET', n, 1, 'EX', 1000 * n]),
  ]);
  const meanMs = Number(/avg_ttl=(\d+)/.exec(await simulation.getInfoField('db0'))[1]);
  expect(meanMs / (500_000 * (count + 1))).toBeCloseTo(1, 1);
});
