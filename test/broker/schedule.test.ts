import { expect, test, vi } from 'vitest';
import { startBroker } from '../support/broker.ts';
import { runFailingStart } from '../support/daemon.ts';
import { buildXadd, createRange } from '../support/entries.ts';
import { startHttp } from '../support/http.ts';

const readValues = async (runCommand, key = 's') =>
  (await runCommand(`XRANGE ${key} - +`)).map(([, [, value]]) => value);

test('entries are added once, when due and in order, across restarts, unless they are cancelled', async () => {
  const { runCommand, advanceTime, startBlockedRead, restartDaemon, getInfo, simulation } = await startBroker();
  const now = simulation.clock.nowMs();
  const scheduleIds = [];
  for (const [name, ms] of Object.entries({ d: 5000, a: 500, x: 1000, b: 1000, c: 1000 })) {
    scheduleIds.push(await runCommand(`MR.SCHEDULE s AT ${now + ms} v ${name}`));
  }
  expect(await runCommand(`MR.UNSCHEDULE s ${scheduleIds[2]} ${scheduleIds[2]}`)).toBe(1);
  expect(await runCommand(`MR.SCHEDULED s COUNT 1 AFTER ${scheduleIds[1]}`)).toEqual([[scheduleIds[3], now + 1000]]);
  expect(await getInfo()).toMatchObject({ length: 0, scheduled: 4, 'next-due': now + 500 });
  const reader = await startBlockedRead();
  await advanceTime(600);
  expect(reader.ids).toEqual([expect.toSatisfy((ms) => ms >= now + 500 && ms < now + 505)]);
  expect(await runCommand(`MR.UNSCHEDULE s ${scheduleIds[1]}`)).toBe(0);
  await restartDaemon(true, 1000);
  await advanceTime(20);
  await restartDaemon();
  expect(await readValues(runCommand)).toEqual(['a', 'b', 'c']);
  simulation.clock.wallOffsetMs += 3_600_000;
  await advanceTime(1100);
  expect(await readValues(runCommand)).toEqual(['a', 'b', 'c', 'd']);
});

test('scheduled entries are hidden from key listings, follow a rename, and are deleted with their stream', async () => {
  const { runCommand, advanceTime, simulation } = await startBroker();
  for (const key of ['s', 'gone', 'expired', 'replaced']) await runCommand(`MR.SCHEDULE ${key} IN 1000 v ${key}`);
  expect([
    await runCommand('DBSIZE'),
    (await runCommand('KEYS *')).length,
    await simulation.getInfoField('db16'),
  ]).toEqual([4, 4, undefined]);
  for (const command of ['DEL gone', 'PEXPIRE expired 500', 'RENAME s replaced']) await runCommand(command);
  await advanceTime(1100);
  expect([await runCommand('KEYS *'), await readValues(runCommand, 'replaced')]).toEqual([['replaced'], ['s']]);
});

test('a full stream delays only its own scheduled entries', async () => {
  const { runCommand, advanceTime, getInfo } = await startBroker();
  await runCommand('MR.RETAIN s MAXLEN 1 WHENFULL REFUSE');
  for (const [key, value] of ['sa', 'sb', 'tc']) await runCommand(`MR.SCHEDULE ${key} IN 10 v ${value}`);
  await advanceTime(1000);
  expect([await readValues(runCommand), await readValues(runCommand, 't')]).toEqual([['a'], ['c']]);
  expect(await getInfo()).toMatchObject({ scheduled: 1, 'schedule-error': expect.stringContaining('full') });
  await runCommand('XTRIM s MAXLEN 0');
  await advanceTime(300);
  expect([await readValues(runCommand), (await getInfo())['schedule-error']]).toEqual([['b'], null]);
});

test('compaction moves scheduled entries, and a corrupt one blocks no other', async () => {
  const { runCommand, advanceTime, simulation, getInfo, restartDaemon } = await startBroker();
  const values = createRange(1, 30).map(() => simulation.random.nextBytes(750).toString('base64url'));
  for (const [index, value] of values.entries()) {
    await runCommand(`MR.SCHEDULE s IN 60000 v ${value}`);
    await simulation.callCommands(createRange(1, 40).map((n) => buildXadd('busy', 40 * index + n, 'MAXLEN', 1)));
  }
  await advanceTime(5000);
  expect(simulation.listFileNames('.log')).not.toContain('0000000000000000.log');
  await runCommand('SAVE');
  await runCommand('SAVE');
  // Parity cannot rebuild two pages of one group.
  const file = simulation.getFile(simulation.listFileNames('.blocks')[0]);
  expect(file.size).toBeGreaterThan(3 * 4096);
  for (const offset of [4096, file.size - 1]) file.flipBits(offset, 3);
  await restartDaemon();
  await advanceTime(75_000);
  const added = await readValues(runCommand);
  // Compares sorted values: an intact entry in a corrupt block may be added on a retry, out of schedule order.
  expect(added.toSorted()).toEqual(values.filter((value) => added.includes(value)).toSorted());
  expect(added.length).toBeGreaterThan(15);
  expect(await getInfo()).toMatchObject({
    scheduled: 30 - added.length,
    'schedule-error': expect.stringContaining('corrupt'),
  });
});

test('applies configured rules by pattern to new streams and groups, and counts their actions in metrics', async () => {
  const { resp, http } = await startHttp(
    ...['--retain', 'jobs:*', 'MAXLEN', '2', '--retain', 'jobs:all'],
    ...['--policy', 'jobs:* w* ACKWAIT 1 MAXDELIVER 1 DEADLETTER dead:{key}'],
  );
  for (const key of ['jobs:a', 'jobs:all']) for (const id of [1, 2, 3]) await resp.call('XADD', key, id, 'a', 1);
  for (const group of ['workers', 'audit']) await resp.call('XGROUP', 'CREATE', 'jobs:a', group, 0);
  await resp.call('XREADGROUP', 'GROUP', 'workers', 'c', 'STREAMS', 'jobs:a', '>');
  await vi.waitUntil(async () => (await resp.call('XLEN', 'dead:jobs:a')) === 2);
  expect((await http.get('/v1/streams/jobs:all')).body).toMatchObject({ length: 3, retention: null });
  expect((await http.get('/v1/streams/jobs:a')).body).toMatchObject({
    retention: { maxlen: 2, whenfull: 'drop' },
    groups: [{ policy: null }, { policy: { ackwait: 1, maxdeliver: 1, deadletter: 'dead:jobs:a' } }],
  });
  const metrics = (await http.get('/metrics')).body;
  expect(metrics).toContain('millrace_stream_dropped_total{db="0",stream="jobs:a"} 1\n');
  expect(metrics).toContain('millrace_group_dead_lettered_total{db="0",stream="jobs:a",group="workers"} 2\n');
  expect((await http.post('/v1/streams/dead:jobs:a/redrive', { count: 1 })).body).toEqual({ redriven: 1 });
  expect((await runFailingStart({ args: ['--retain', 'a* MAXLEN x'] })).stderr).toContain('retain a*: MAXLEN must be');
});
