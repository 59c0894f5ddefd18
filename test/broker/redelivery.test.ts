import { expect, test } from 'vitest';
import { startBroker } from '../support/broker.ts';
import { createRange } from '../support/entries.ts';

test.each(['MR.RETAIN s ACKED', 'MR.POLICY s g ACKWAIT 60000'])(
  'after %s, DELCONSUMER releases pending entries for redelivery',
  async (rule) => {
    const { runCommand, addEntries, readGroup, startBlockedRead, advanceTime, listIds, restartDaemon } =
      await startBroker();
    await runCommand(rule);
    await addEntries(1, 2, 3);
    await readGroup();
    const reader = await startBlockedRead('second');
    expect(await runCommand('XGROUP DELCONSUMER s g c')).toBe(3);
    await advanceTime(5);
    expect(reader.ids).toEqual([1, 2, 3]);
    await runCommand('XGROUP DELCONSUMER s g second');
    await restartDaemon();
    await advanceTime(100);
    expect([await listIds(), await readGroup('', 'g third')]).toEqual([
      [1, 2, 3],
      [1, 2, 3],
    ]);
  },
);

test('without rules, DELCONSUMER drops pending rows and sets no policy', async () => {
  const { runCommand, addEntries, readGroup, getInfo } = await startBroker();
  await addEntries(1);
  await readGroup();
  await runCommand('XGROUP DELCONSUMER s g c');
  expect((await getInfo()).g).toMatchObject({ pending: 0, policy: null });
});

test('ACKED keeps entries that are added below the last delivered ID of every group, also after a restart', async () => {
  const { runCommand, addEntries, readGroup, advanceTime, listIds, restartDaemon } = await startBroker();
  await runCommand('MR.RETAIN s ACKED');
  await runCommand('XGROUP SETID s g 100');
  await addEntries(1, 2);
  await restartDaemon();
  await advanceTime(100);
  expect(await listIds()).toEqual([1, 2]);
  await runCommand('XGROUP SETID s g 1');
  expect([await listIds(), await readGroup()]).toEqual([[2], [2]]);
  await runCommand('XGROUP SETID s g 100');
  await addEntries(3, 101);
  await advanceTime(100);
  expect(await listIds()).toEqual([2, 101]);
  await restartDaemon();
  await advanceTime(100);
  expect(await listIds()).toEqual([2, 101]);
});

test.each([
  ['full', ['MR.RETAIN dead MAXLEN 1 WHENFULL REFUSE', 'XADD dead * n 0']],
  ['of another type', ['SET dead text']],
  ['too small for them', ['MR.RETAIN dead MAXBYTES 10']],
])('dead letters hold no MAXPENDING slot while their stream is %s', async (_state, commands) => {
  const { runCommand, addEntries, readGroup, startBlockedRead, advanceTime, getInfo } = await startBroker();
  await runCommand('MR.POLICY s g ACKWAIT 100 MAXDELIVER 1 DEADLETTER dead MAXPENDING 2');
  for (const command of commands) await runCommand(command);
  await addEntries(...createRange(1, 6));
  await readGroup();
  const reader = await startBlockedRead();
  await advanceTime(110);
  expect([reader.ids, await readGroup()]).toEqual([[3, 4], []]);
  await runCommand('XACK s g 3 4');
  await runCommand('DEL dead');
  await advanceTime(5100);
  expect((await getInfo()).g).toMatchObject({ pending: 0, 'dead-lettered': 2, 'dead-letter-error': null });
});

test.each(['XDEL s 1 2', 'XTRIM s MINID 3', 'MR.RETAIN s MAXLEN 3'])(
  '%s frees MAXPENDING slots and wakes a blocked reader',
  async (command) => {
    const { runCommand, addEntries, readGroup, startBlockedRead, advanceTime } = await startBroker();
    await runCommand('MR.POLICY s g MAXPENDING 2');
    await addEntries(...createRange(1, 5));
    await readGroup();
    const reader = await startBlockedRead();
    await runCommand(command);
    await advanceTime(5);
    expect(reader.ids).toEqual([3, 4]);
  },
);

test('a policy drops the rows of entries that were removed before it was set, in steps', async () => {
  const { runCommand, addEntries, readGroup, advanceTime, getInfo } = await startBroker();
  await addEntries(...createRange(1, 9000));
  await readGroup();
  await runCommand('XTRIM s MAXLEN 1');
  await runCommand('MR.POLICY s g MAXPENDING 2');
  await advanceTime(50);
  expect((await getInfo()).g.pending).toBe(1);
});

test.each(['ACKWAIT 30000 BACKOFF 1000,2000', 'BACKOFF 1000,2000'])(
  'under %s, XNACK FAIL waits for each backoff, also across a restart',
  async (options) => {
    const { runCommand, addEntries, readGroup, advanceTime, restartDaemon } = await startBroker();
    await runCommand(`MR.POLICY s g ${options} MAXDELIVER 3 DEADLETTER dead`);
    await addEntries(1);
    await readGroup();
    for (const backoffMs of [1000, 2000]) {
      await advanceTime(500);
      await runCommand('XNACK s g FAIL IDS 1 1');
      await restartDaemon(backoffMs === 1000, backoffMs - 200);
      expect(await readGroup()).toEqual([]);
      await advanceTime(200);
      expect(await readGroup()).toEqual([1]);
    }
    await runCommand('XNACK s g FAIL IDS 1 1');
    await advanceTime(10);
    expect(await runCommand('XLEN dead')).toBe(1);
  },
);

test('claims and history reads skip an entry in its backoff, and XNACK SILENT has none', async () => {
  const { runCommand, addEntries, readGroup } = await startBroker();
  await runCommand('MR.POLICY s g ACKWAIT 30000 BACKOFF 30000');
  await addEntries(1, 2);
  await readGroup();
  await runCommand('XNACK s g FAIL IDS 1 1');
  await runCommand('XNACK s g SILENT IDS 1 2');
  expect(await readGroup('CLAIM 1000')).toEqual([2]);
  expect(await runCommand('XAUTOCLAIM s g d 1000 0 JUSTID')).toEqual(['0-0', [], []]);
  expect(await runCommand('XREADGROUP GROUP g c STREAMS s 0')).toEqual([['s', [['2-0', ['n', '2']]]]]);
  expect(await runCommand('XCLAIM s g d 0 1 JUSTID')).toEqual(['1-0']);
});

test.each([
  'XCLAIM s g d 50 1',
  'XAUTOCLAIM s g d 50 0',
  'XREADGROUP GROUP g d CLAIM 50 STREAMS s >',
  'XREADGROUP GROUP g d BLOCK 200 CLAIM 50 STREAMS s >',
])('a loop of %s stops at MAXDELIVER', async (command) => {
  const { runCommand, addEntries, readGroup, advanceTime } = await startBroker();
  await runCommand('MR.POLICY s g MAXDELIVER 3 DEADLETTER dead');
  await addEntries(1);
  await readGroup();
  const deliveries = [];
  for (let iteration = 0; iteration < 3; iteration++) {
    if (!command.includes('BLOCK')) await advanceTime(60);
    deliveries.push(JSON.stringify(await runCommand(command)).includes('["n","1"]'));
  }
  await advanceTime(10);
  expect(deliveries).toEqual([true, true, false]);
  expect((await runCommand('XRANGE dead - +')).map(([, fields]) => fields.at(-1))).toEqual(['3']);
});

test('lag includes entries that are due again, but not removed entries or dead letters', async () => {
  const { runCommand, addEntries, readGroup, advanceTime, getInfo, restartDaemon } = await startBroker();
  const getLags = async () => [
    (await getInfo()).g.lag,
    (await runCommand('XINFO GROUPS s'))[0].at(-1),
    (await runCommand('XINFO STREAM s FULL')).at(-1)[0][7],
  ];
  await runCommand('MR.POLICY s g ACKWAIT 500 MAXDELIVER 2 DEADLETTER dead');
  await runCommand('SET dead text');
  await addEntries(...createRange(1, 5));
  await readGroup('COUNT 4');
  expect(await getLags()).toEqual([1, 1, 1]);
  await advanceTime(500);
  expect(await getLags()).toEqual([5, 5, 5]);
  await runCommand('XDEL s 4');
  await readGroup('COUNT 1');
  await advanceTime(600);
  expect(await getLags()).toEqual([3, 3, 3]);
  await restartDaemon();
  expect((await getInfo()).g).toMatchObject({ lag: 3, 'entries-read': 4 });
});

test('a scheduled entry that is postponed is listed in order, and can be cancelled', async () => {
  const { runCommand, advanceTime, getInfo } = await startBroker();
  const postponed = await runCommand(`MR.SCHEDULE s IN 10 v ${'x'.repeat(600)}`);
  const later = await runCommand('MR.SCHEDULE s IN 60000 n 1');
  await runCommand('MR.RETAIN s MAXBYTES 500');
  await advanceTime(100);
  const listScheduleIds = async (options = '') =>
    (await runCommand(`MR.SCHEDULED s${options}`)).map(([scheduleId]) => scheduleId);
  expect([await listScheduleIds(), await listScheduleIds(` AFTER ${postponed}`)]).toEqual([
    [postponed, later],
    [later],
  ]);
  await runCommand(`MR.UNSCHEDULE s ${postponed}`);
  await advanceTime(10);
  expect([await listScheduleIds(), (await getInfo())['schedule-error']]).toEqual([[later], null]);
});
