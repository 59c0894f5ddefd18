import { expect, test } from 'vitest';
import { startBroker } from '../support/broker.ts';
import { createRange } from '../support/entries.ts';

const matchError = (text: string) => ({ error: expect.stringContaining(text) });

test.each([false, true])(
  'MAXLEN counts what each group missed, also after a restart (snapshot: %s)',
  async (snapshot) => {
    const { runCommand, addEntries, listIds, readGroup, getInfo, restartDaemon } = await startBroker();
    await runCommand('XGROUP CREATE s h 0');
    await addEntries(1, 2, 3, 4, 5);
    await readGroup('COUNT 3');
    await readGroup('', 'h c');
    await runCommand('XACK s g 1 2');
    await runCommand('XACK s h 1 3 4');
    await runCommand('MR.RETAIN s MAXLEN 2');
    await addEntries(6);
    await restartDaemon(snapshot);
    expect(await listIds()).toEqual([5, 6]);
    expect(await getInfo()).toMatchObject({ dropped: 4, 'dropped-unfinished': 3, g: { missed: 2 }, h: { missed: 1 } });
    await runCommand('MR.ADD s 7-* 1 a 1 1 a 2 1 a 3');
    expect(await listIds()).toEqual([7, 7]);
    await runCommand('MR.RETAIN s');
    await restartDaemon(snapshot);
    await addEntries(8);
    expect(await getInfo()).toMatchObject({ length: 3, retention: null });
  },
);

test('MAXBYTES keeps the newest entries that fit, and rejects an entry above the limit', async () => {
  const { runCommand, addEntries, getInfo } = await startBroker();
  await addEntries(...createRange(1000, 1999));
  const entryBytes = (await getInfo()).bytes / 1000;
  await runCommand(`MR.RETAIN s MAXBYTES ${300 * entryBytes + 5}`);
  await addEntries(2000);
  expect(await getInfo()).toMatchObject({ length: 300, 'first-id': '1701-0' });
  expect(await runCommand(`XADD s * n ${'x'.repeat(300 * entryBytes)}`)).toEqual(matchError('MAXBYTES'));
  expect((await getInfo()).length).toBe(300);
});

test('REFUSE drops nothing, enforces the exact byte limit, and accepts entries again when space is freed', async () => {
  const { runCommand, addEntries, listIds, readGroup, getInfo } = await startBroker();
  await addEntries(1, 2, 3);
  await runCommand('MR.RETAIN s MAXLEN 2 WHENFULL REFUSE');
  expect(await addEntries(4)).toEqual([matchError('OOM command not allowed')]);
  await runCommand(`MR.RETAIN s MAXBYTES ${((await getInfo()).bytes / 3) * 4} WHENFULL REFUSE ACKED`);
  expect(await runCommand('MR.ADD s 4-* 1 n 4 1 n 5')).toEqual(matchError('The stream is full'));
  expect(await addEntries(4, 5)).toEqual(['4-0', matchError('The stream is full')]);
  await readGroup();
  await runCommand('XACK s g 1');
  await addEntries(5);
  expect(await listIds()).toEqual([2, 3, 4, 5]);
});

test('MAXAGE applies while idle, and only to IDs that are past timestamps', async () => {
  const { runCommand, addEntries, listIds, advanceTime, getInfo, restartDaemon, simulation } = await startBroker();
  const now = simulation.clock.nowMs();
  await addEntries(7, 20270101, Math.floor(now / 1000), now - 60_000, now, now + 3000);
  await runCommand('MR.RETAIN s MAXAGE 1000');
  const nonTimestampIds = [7, 20270101, Math.floor(now / 1000)];
  expect(await listIds()).toEqual([...nonTimestampIds, now, now + 3000]);
  await advanceTime(1100);
  expect(await listIds()).toEqual([...nonTimestampIds, now + 3000]);
  await restartDaemon();
  await advanceTime(3000);
  expect(await listIds()).toEqual(nonTimestampIds);
  await runCommand('XADD s * n 1');
  await addEntries(now * 1000);
  await advanceTime(1100);
  expect(await listIds()).toEqual([...nonTimestampIds, now * 1000]);
  expect(await getInfo()).toMatchObject({ ageless: 3, dropped: 4 });
});

test('ACKED removes an entry at its last acknowledgement, at any rank, and none without a group', async () => {
  const { runCommand, addEntries, listIds, readGroup, advanceTime } = await startBroker();
  await runCommand('XGROUP CREATE s h 0');
  await runCommand('MR.RETAIN s ACKED');
  await addEntries(1, 2, 3, 4, 5);
  await readGroup('COUNT 4');
  await runCommand('XACK s g 1 3 4');
  expect(await listIds()).toEqual([1, 2, 3, 4, 5]);
  await readGroup('', 'h c');
  await runCommand('XACK s h 1 2 3 5');
  expect(await listIds()).toEqual([2, 4, 5]);
  await runCommand('XGROUP DESTROY s h');
  await advanceTime(10);
  expect(await listIds()).toEqual([2, 5]);
  await readGroup('NOACK');
  await advanceTime(10);
  expect(await listIds()).toEqual([2]);
  await runCommand('XGROUP DESTROY s g');
  await addEntries(6);
  await advanceTime(2000);
  expect(await listIds()).toEqual([2, 6]);
});

test('setting ACKED removes all acknowledged entries among many pending ones', async () => {
  const { runCommand, addEntries, listIds, readGroup, advanceTime } = await startBroker();
  await addEntries(...createRange(1, 3000));
  await readGroup('COUNT 2900');
  await runCommand(
    `XACK s g ${createRange(1, 2900)
      .filter((id) => id % 3 !== 1)
      .join(' ')}`,
  );
  await runCommand('MR.RETAIN s ACKED');
  await advanceTime(100);
  expect(await listIds()).toEqual(createRange(1, 3000).filter((id) => id % 3 === 1 || id > 2900));
});

test('ACKED removes existing entries when the first group starts at the last ID', async () => {
  const { runCommand } = await startBroker();
  for (const command of ['MR.RETAIN t ACKED', 'XADD t 1 a 1', 'XGROUP CREATE t g $']) await runCommand(command);
  expect(await runCommand('XLEN t')).toBe(0);
});

test.each(['MAXLEN 1', 'MAXAGE 1000'])('%s drops many pending entries in steps, and counts them all', async (limit) => {
  const { runCommand, addEntries, readGroup, advanceTime, getInfo, simulation } = await startBroker();
  const now = simulation.clock.nowMs();
  await addEntries(...createRange(now - 20_000, now - 10_001), now + 60_000);
  await readGroup();
  await runCommand(`MR.RETAIN s ${limit}`);
  await advanceTime(100);
  expect(await getInfo()).toMatchObject({ length: 1, 'dropped-unfinished': 10_000, g: { missed: 10_000 } });
});

test.each([
  ['MR.RETAIN s MAXLEN 0', 'from 1'],
  ['MR.RETAIN s MAXAGE 1h', 'MAXAGE must be an integer'],
  ['MR.RETAIN s MAXLEN', 'needs a value'],
  ['MR.RETAIN s MAXLEN 1 maxlen 2', 'twice'],
  ['MR.RETAIN s MAXAGE 1 WHENFULL REFUSE', 'needs MAXLEN or MAXBYTES'],
  ['MR.RETAIN s MAXLEN 1 WHENFULL WAIT', 'DROP or REFUSE'],
  ['MR.RETAIN text ACKED', 'WRONGTYPE'],
  ['MR.POLICY s g MAXDELIVER 3', 'must be set together'],
  ['MR.POLICY s g MAXDELIVER 3 DEADLETTER s', 'its own'],
  ['MR.POLICY s g MAXDELIVER 3 DEADLETTER text', 'WRONGTYPE'],
  ['MR.POLICY s g BACKOFF 1,,2', 'BACKOFF'],
  ['MR.POLICY s g RETRY 1', "'RETRY' is not an option"],
  ['MR.POLICY s none ACKWAIT 1', 'NOGROUP'],
  ['MR.SCHEDULE s AT 1800000000000000 a 1', 'the unit is ms'],
  ['MR.SCHEDULE s IN -1 a 1', 'non-negative integer'],
  ['MR.SCHEDULE s ON 1 a 1', 'AT or IN'],
  ['MR.SCHEDULE s IN 1 a 1 b', 'wrong number'],
])('%s is rejected, and changes nothing', async (command, reason) => {
  const { runCommand, getInfo } = await startBroker();
  await runCommand('SET text x');
  const before = await getInfo();
  expect(await runCommand(command)).toEqual(matchError(reason));
  expect(await getInfo()).toEqual(before);
});
