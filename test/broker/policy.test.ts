import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { ENTRIES_PER_STEP } from '../../src/broker/task.ts';
import { StreamId } from '../../src/index/stream-id.ts';
import { Consumer, Group } from '../../src/types/stream/group.ts';
import { MINIMAL_POLICY } from '../../src/types/stream/rules.ts';
import { startBroker } from '../support/broker.ts';
import { createRange } from '../support/entries.ts';

test('redelivers an entry after ACKWAIT, before new entries, and only under a policy', async () => {
  const { runCommand, addEntries, readGroup, advanceTime, getInfo, restartDaemon } = await startBroker();
  await addEntries(1, 2, 3);
  await readGroup('COUNT 2');
  await advanceTime(1000);
  expect(await readGroup()).toEqual([3]);
  await runCommand('MR.POLICY s g ACKWAIT 500');
  await runCommand('XACK s g 2');
  await addEntries(4, 5);
  expect(await readGroup('COUNT 2', 'g other')).toEqual([1, 4]);
  await restartDaemon(true, 600);
  expect(await readGroup()).toEqual([1, 3, 4, 5]);
  expect((await getInfo()).g.redelivered).toBe(4);
  await runCommand('MR.POLICY s g');
  await advanceTime(1000);
  expect(await readGroup()).toEqual([]);
});

test('wakes a blocked reader after each backoff, and dead-letters the entry after the last', async () => {
  const { runCommand, addEntries, readGroup, startBlockedRead, advanceTime, listIds, getInfo, simulation } =
    await startBroker();
  await runCommand('XGROUP CREATE s h 0');
  await runCommand('MR.POLICY s g ACKWAIT 100 BACKOFF 200,1000 MAXDELIVER 4 DEADLETTER dead');
  await addEntries(1);
  await readGroup();
  let lastMs = simulation.clock.nowMs();
  for (const waitMs of [300, 1100, 1100]) {
    const reader = await startBlockedRead();
    await simulation.clock.stepUntil(() => reader.ids);
    expect([reader.ids, Math.round((reader.atMs - lastMs) / 10) * 10]).toEqual([[1], waitMs]);
    lastMs = reader.atMs;
  }
  await advanceTime(90);
  expect(await listIds('dead')).toEqual([]);
  await advanceTime(20);
  const fields = 'n 1 mr.source s mr.group g mr.id 1-0 mr.deliveries 4'.split(' ');
  expect(await runCommand('XRANGE dead - +')).toEqual([[expect.any(String), fields]]);
  expect(await getInfo()).toMatchObject({ length: 1, g: { pending: 0, 'dead-lettered': 1 }, h: { lag: 1 } });
});

test('XNACK makes an entry due immediately, and XCLAIM JUSTID restarts its ACKWAIT', async () => {
  const { runCommand, addEntries, readGroup, startBlockedRead, advanceTime, listIds } = await startBroker();
  await runCommand('MR.POLICY s g ACKWAIT 100 MAXDELIVER 2 DEADLETTER dead');
  await addEntries(1, 2, 3);
  await readGroup();
  const reader = await startBlockedRead('other');
  await runCommand('XNACK s g FATAL IDS 1 3');
  await runCommand('XNACK s g FAIL IDS 1 2');
  await runCommand('XACK s g 2');
  expect(reader.ids).toEqual([2]);
  for (let iteration = 0; iteration < 5; iteration++) {
    await advanceTime(60);
    await runCommand('XCLAIM s g c 0 1 JUSTID');
    expect(await readGroup()).toEqual([]);
  }
  await advanceTime(100);
  expect([await readGroup(), (await listIds('dead')).length]).toEqual([[1], 1]);
});

test('keeps an entry pending and undelivered while the dead-letter stream rejects it', async () => {
  const { runCommand, addEntries, readGroup, advanceTime, getInfo } = await startBroker();
  await runCommand('MR.RETAIN dead MAXLEN 1 WHENFULL REFUSE');
  await runCommand('MR.POLICY s g ACKWAIT 10 MAXDELIVER 1 DEADLETTER dead');
  await addEntries(1, 2);
  await readGroup();
  await advanceTime(1000);
  expect([await readGroup(), await readGroup('CLAIM 0')]).toEqual([[], []]);
  expect((await getInfo()).g).toMatchObject({ pending: 1, 'dead-letter-error': expect.stringContaining('full') });
  await runCommand('XTRIM dead MAXLEN 0');
  await advanceTime(300);
  expect((await getInfo()).g).toMatchObject({ pending: 0, 'dead-lettered': 2, 'dead-letter-error': null });
});

test('MAXPENDING blocks new entries but not redeliveries, and an acknowledgement wakes a reader', async () => {
  const { runCommand, addEntries, readGroup, startBlockedRead, advanceTime } = await startBroker();
  await runCommand('MR.POLICY s g MAXPENDING 2 ACKWAIT 500');
  await addEntries(1, 2, 3, 4);
  expect(await readGroup()).toEqual([1, 2]);
  await advanceTime(500);
  expect(await readGroup()).toEqual([1, 2]);
  const reader = await startBlockedRead();
  expect(reader.ids).toBeUndefined();
  await runCommand('XACK s g 1');
  await advanceTime(1);
  expect(reader.ids).toEqual([3]);
  const next = await startBlockedRead();
  await runCommand('XDEL s 2 3');
  await advanceTime(510);
  expect(next.ids).toEqual([4]);
});

test('removes an idle consumer and releases its entries, but does not count polling, blocking, acknowledging or downtime as idle time', async () => {
  const { runCommand, addEntries, readGroup, startBlockedRead, advanceTime, restartDaemon } = await startBroker();
  const listConsumers = async () => (await runCommand('XINFO CONSUMERS s g')).map((parts) => parts[1]);
  await runCommand('MR.POLICY s g CONSUMERTTL 1000');
  await addEntries(...createRange(1, 1200));
  await readGroup('COUNT 5', 'g acker');
  await readGroup('', 'g idle');
  await restartDaemon(false, 5000);
  const blocked = await startBlockedRead('blocked');
  for (const id of [1, 2, 3]) {
    await advanceTime(id === 1 ? 900 : 700);
    if (id === 1) expect(await listConsumers()).toContain('idle');
    await runCommand(`XACK s g ${id}`);
    await runCommand('XREADGROUP GROUP g poller STREAMS s 0');
    if (id === 1) await advanceTime(150);
  }
  expect(blocked.ids).toEqual(createRange(6, 5 + ENTRIES_PER_STEP));
  expect(await listConsumers()).toEqual(['acker', 'poller']);
  expect((await readGroup('', 'g last')).length).toBe(1195);
  await runCommand(`XACK s g ${createRange(1, 1200).join(' ')}`);
  await startBlockedRead('patient', 3900);
  await advanceTime(4700);
  expect(await listConsumers()).toEqual(['patient']);
  await advanceTime(400);
  expect(await listConsumers()).toEqual([]);
});

test('retry timers match a linear scan of the rows', async () => {
  const step = fc.record({
    action: fc.constantFrom('deliver', 'deliver', 'assign', 'release', 'acknowledge', 'ask', 'count', 'rebuild'),
    id: fc.integer({ min: 1, max: 12 }),
    deliveries: fc.integer({ min: 0, max: 4 }),
    passedMs: fc.integer({ min: -5, max: 20 }),
  });
  const settings = fc.record({
    ackWaitMs: fc.constantFrom(null, 10),
    backoffMs: fc.constantFrom([], [30, 5]),
    maxDeliveries: fc.constantFrom(null, 1, 3),
  });
  const property = fc.property(settings, fc.array(step, { maxLength: 60, size: 'max' }), (overrides, steps) => {
    const { ackWaitMs, backoffMs, maxDeliveries } = overrides;
    const group = new Group(undefined, 1, 'g', StreamId.MIN);
    const consumer = new Consumer(group, 1, 'c', 0);
    const rows = new Map();
    let [nowMs, lastId] = [10_000, 0];
    group.consumers.add(consumer);
    group.setPolicy({ ...MINIMAL_POLICY, ...overrides });
    const setRow = (id, atMs, deliveries) => {
      const isLast = maxDeliveries !== null && deliveries >= maxDeliveries;
      const backoff = isLast && ackWaitMs ? 0 : backoffMs[deliveries >= 2 ? 1 : 0];
      const waitMs = backoffMs.length > 0 ? (ackWaitMs ?? 0) + backoff : (ackWaitMs ?? Infinity);
      rows.set(id, { action: isLast ? 'dead letter' : 'retry', dueMs: atMs && atMs + waitMs });
      group.assign(StreamId.of(id, 0), atMs ? consumer : undefined, atMs, deliveries);
    };
    for (const { action, id, deliveries, passedMs } of steps) {
      nowMs += passedMs;
      if (action === 'deliver') setRow(++lastId, nowMs, 1);
      if (action === 'assign' || action === 'release') setRow(id, action === 'assign' ? nowMs : 0, deliveries);
      if (action === 'acknowledge' && rows.delete(id)) group.acknowledge(StreamId.of(id, 0));
      for (const retryAction of action === 'count' ? ['retry', 'dead letter'] : []) {
        const dueRows = [...rows.values()].filter((row) => row.action === retryAction && row.dueMs <= nowMs);
        expect(group.timers.countDue(retryAction, nowMs)).toBe(dueRows.length);
      }
      if (action === 'rebuild') group.setPolicy(group.policy);
      for (const retryAction of action === 'ask' ? ['retry', 'dead letter'] : []) {
        const expected = [...rows].filter(([, row]) => row.action === retryAction).sort(([a], [b]) => a - b);
        expect(group.timers.getNextDueMs(retryAction)).toBe(Math.min(...expected.map(([, { dueMs }]) => dueMs)));
        const due = expected.filter(([, { dueMs }]) => dueMs <= nowMs).map(([id]) => id);
        expect(group.timers.countDue(retryAction, nowMs)).toBe(due.length);
        expect(group.timers.getDueIds(retryAction, nowMs, 100).map(({ ms }) => ms)).toEqual(due);
      }
    }
  });
  await fc.assert(property, { seed: 8, numRuns: 3000 });
});

test('history reads deliver an entry at most MAXDELIVER times', async () => {
  const { runCommand, addEntries, readGroup, advanceTime, listIds } = await startBroker();
  await runCommand('MR.POLICY s g MAXDELIVER 2 DEADLETTER dead');
  await addEntries(1, 2);
  await readGroup();
  const readHistory = async () =>
    (await runCommand('XREADGROUP GROUP g c COUNT 1 STREAMS s 0'))[0][1].map(([id]) => id);
  expect([await readHistory(), await readHistory()]).toEqual([['1-0'], ['2-0']]);
  await advanceTime(10);
  expect(await listIds('dead')).toHaveLength(1);
});

test('redelivers and dead-letters pending entries at maxmemory', async () => {
  const { runCommand, addEntries, readGroup, advanceTime, simulation } = await startBroker({
    limits: { segmentBytes: 2 ** 22 },
  });
  await runCommand('MR.POLICY s g ACKWAIT 1000 MAXDELIVER 2 DEADLETTER dead');
  await addEntries(...createRange(1, 60_000));
  simulation.storage.limits.maxMemoryBytes = 1;
  simulation.storage.capacity.invalidateCredit();
  let reply = await runCommand('XREADGROUP GROUP g c STREAMS s >');
  while (Array.isArray(reply)) reply = await runCommand('XREADGROUP GROUP g c STREAMS s >');
  expect(reply.error).toContain('OOM');
  await advanceTime(1000);
  expect(await readGroup('COUNT 2')).toEqual([1, 2]);
  await advanceTime(1100);
  expect(await runCommand('XLEN dead')).toBe(2);
});

test('an entry too large for the dead-letter stream blocks no other entry', async () => {
  const { runCommand, addEntries, readGroup, advanceTime, getInfo } = await startBroker();
  await runCommand('MR.RETAIN dead MAXBYTES 500');
  await runCommand('MR.POLICY s g ACKWAIT 10 MAXDELIVER 1 DEADLETTER dead');
  await runCommand(`XADD s 1 v ${'x'.repeat(600)}`);
  await addEntries(2, 3);
  await readGroup();
  await advanceTime(100);
  expect((await getInfo()).g).toMatchObject({ pending: 1, 'dead-letter-error': expect.stringContaining('MAXBYTES') });
  await runCommand('MR.RETAIN dead');
  await advanceTime(5000);
  expect((await getInfo()).g).toMatchObject({ pending: 0, 'dead-letter-error': null });
});

test('setting an unchanged policy does not reset CONSUMERTTL, and a rename does not expire a blocked consumer', async () => {
  const { runCommand, readGroup, startBlockedRead, advanceTime } = await startBroker();
  await runCommand('XGROUP CREATE t g 0 MKSTREAM');
  await runCommand('MR.POLICY t g CONSUMERTTL 300');
  await startBlockedRead('blocked');
  await runCommand('RENAME t s');
  await readGroup('', 'g idle');
  for (let iteration = 0; iteration < 3; iteration++) {
    await runCommand('MR.POLICY s g CONSUMERTTL 300');
    await advanceTime(200);
  }
  expect((await runCommand('XINFO CONSUMERS s g')).map((parts) => parts[1])).toEqual(['blocked']);
});
