import { expect, test } from 'vitest';
import { buildEntries, createRange } from '../support/entries.ts';
import {
  addEntryRange,
  createSimulatedArchive,
  GRACE_MS,
  matchError,
  runCommand,
  sendPipeline,
  waitForUpload,
} from '../support/simulated-archive.ts';

const POLL_WAIT_MS = 350;

async function startWriterAndStandby(count = 1) {
  const archive = createSimulatedArchive();
  const writer = await archive.startWriter(count);
  const standby = await archive.startStandby();
  const waitForReplication = () => waitForUpload(writer).then(() => archive.advanceTime(POLL_WAIT_MS));
  /** Runs `work` and reclaims its log on the writer while the standby cannot reach the object store. */
  async function runDuringOutage(work: () => Promise<unknown>) {
    standby.objectStore.startOutage();
    await work();
    await addEntryRange(writer, 1, 300, 'filler');
    for (const line of ['DEL filler', 'SAVE', 'SAVE']) await runCommand(writer, line);
    await archive.advanceTime(3000);
    standby.objectStore.endOutage();
    await archive.advanceTime(5500);
    expect(standby.logLines.map(({ message }) => message)).toContainEqual(expect.stringMatching(/^loaded a snapshot/));
  }
  return { archive, writer, standby, waitForReplication, runDuringOutage };
}

test('a standby rejects every kind of write, and keeps no log', async () => {
  const { writer, standby, waitForReplication } = await startWriterAndStandby();
  await runCommand(writer, 'XGROUP CREATE s g 0');
  await waitForReplication();
  const writes = ['XADD s * a b', 'XREADGROUP GROUP g c STREAMS s >', 'XACK s g 1', 'XAUTOCLAIM s g c 0 0', 'SET k v'];
  for (const line of [
    ...writes,
    'PEXPIRE s 5',
    'FLUSHALL',
    'MR.SCHEDULE s IN 5 a b',
    'MR.REDRIVE s',
    'MR.WAITARCHIVE 0',
  ])
    expect(await runCommand(standby, line), line).toEqual(matchError(/^READONLY/));
  expect((await standby.callCommands([['MULTI'], ['DEL', 's'], ['EXEC']]))[2]).toEqual(matchError(/^EXECABORT/));
  expect(await standby.callCommands([['MULTI'], ['XLEN', 's'], ['EXEC']])).toEqual(['OK', 'QUEUED', [1]]);
  expect(await runCommand(standby, 'SAVE')).toEqual(matchError(/standby/));
  expect([...standby.listFileNames('.log'), ...standby.listFileNames('.snapshot')]).toEqual([]);
});

test('a blocked XREAD on a standby is woken by what the writer adds', async () => {
  const { writer, standby, waitForReplication } = await startWriterAndStandby();
  const blocked = sendPipeline(standby, 'XREAD BLOCK 0 STREAMS s $');
  await addEntryRange(writer, 2, 2);
  await waitForReplication();
  expect(blocked.reply).toEqual([['s', buildEntries([2])]]);
});

test('a standby that skips a log gap wakes blocked readers and aborts transactions with WATCH', async () => {
  const { writer, standby, runDuringOutage } = await startWriterAndStandby();
  const blocked = [
    sendPipeline(standby, 'XREAD BLOCK 0 STREAMS s $'),
    sendPipeline(standby, 'XREAD BLOCK 0 STREAMS new $'),
  ];
  await runCommand(standby, 'WATCH s');
  await runDuringOutage(() => addEntryRange(writer, 2, 2).then(() => addEntryRange(writer, 7, 7, 'new')));
  expect(blocked).toEqual([{ reply: [['s', buildEntries([2])]] }, { reply: [['new', buildEntries([7])]] }]);
  expect((await standby.callCommands([['MULTI'], ['XLEN', 's'], ['EXEC']]))[2]).toBe(null);
});

test('a standby hides an expired key, and leaves its deletion to the writer', async () => {
  const { archive, writer, standby, waitForReplication } = await startWriterAndStandby();
  await runCommand(writer, 'PEXPIRE s 1000');
  await waitForReplication();
  standby.objectStore.startOutage(1200);
  await runCommand(writer, 'PERSIST s');
  await archive.advanceTime(1000);
  expect([await runCommand(standby, 'EXISTS s'), await runCommand(standby, 'KEYS *')]).toEqual([0, []]);
  await archive.advanceTime(3000);
  expect(await runCommand(standby, 'XRANGE s - +')).toEqual(buildEntries([1]));
});

test('MR.SCHEDULED on a standby matches the writer, also after a log gap', async () => {
  const { archive, writer, standby, waitForReplication, runDuringOutage } = await startWriterAndStandby();
  const expectSameSchedule = async (count: number) => {
    const listed = await runCommand(standby, 'MR.SCHEDULED s');
    expect(listed).toEqual(await runCommand(writer, 'MR.SCHEDULED s'));
    expect(listed).toHaveLength(count);
  };
  for (const [index, delayMs] of [90_000, 1500].entries()) {
    await runCommand(writer, `MR.SCHEDULE s IN ${delayMs} a b`);
    await waitForReplication();
    await expectSameSchedule(index + 1);
  }
  await archive.advanceTime(1500).then(waitForReplication);
  await expectSameSchedule(1);
  await runDuringOutage(() => runCommand(writer, 'MR.SCHEDULE s IN 80000 a b'));
  await expectSameSchedule(2);
});

test('broker tasks are suspended on a standby, and all resume at promotion', async () => {
  const { archive, writer, standby, waitForReplication } = await startWriterAndStandby();
  for (const line of [
    'XGROUP CREATE s g 0',
    'MR.POLICY s g ACKWAIT 1000 MAXDELIVER 1 DEADLETTER dead',
    'XREADGROUP GROUP g c STREAMS s >',
    'MR.SCHEDULE later IN 1000 a b',
    'XADD aging * a b',
    'MR.RETAIN aging MAXAGE 1000',
    'SET brief v PX 1000',
  ])
    expect(await runCommand(writer, line), line).not.toHaveProperty('error');
  await waitForReplication();
  writer.kill();
  const getStreamLengths = () =>
    standby.callCommands([
      ['XLEN', 'dead'],
      ['XLEN', 'later'],
      ['XLEN', 'aging'],
    ]);
  await runCommand(standby, 'MR.SCHEDULED later');
  await archive.advanceTime(2000);
  expect(await getStreamLengths()).toEqual([0, 0, 1]);
  expect(await runCommand(standby, 'MR.PROMOTE')).toBe('OK');
  await archive.advanceTime(1100);
  expect(await getStreamLengths()).toEqual([1, 1, 0]);
  expect(await standby.getInfoField('expired_keys')).toBe('1');
});

test('a read in progress succeeds when the manifest drops its segment', async () => {
  const archive = createSimulatedArchive();
  const writer = await archive.startWriter(300);
  // With a snapshot, the standby never replays the first segment, so a read must fetch its header first.
  const uploadWithSnapshots = () =>
    waitForUpload(writer)
      .then(() => archive.advanceTime(300))
      .then(() => waitForUpload(writer));
  await runCommand(writer, 'SAVE').then(uploadWithSnapshots);
  const standby = await archive.startStandby();
  standby.objectStore.startOutage();
  for (const line of ['DEL s', 'SAVE', 'SAVE']) await runCommand(writer, line).then(uploadWithSnapshots);
  writer.kill();
  const { read } = standby.objectStore;
  standby.objectStore.endOutage();
  standby.objectStore.read = async (name, ...rest) => {
    if (name.startsWith('0000000000000000.log'))
      await new Promise<void>((resolve) => standby.clock.setTimeout(2000, resolve));
    return read.call(standby.objectStore, name, ...rest);
  };
  const reading = sendPipeline(standby, 'XRANGE s - + COUNT 1');
  await archive.advanceTime(1900);
  expect([await runCommand(standby, 'EXISTS s'), reading]).toEqual([0, {}]);
  await archive.advanceTime(5000);
  expect(reading.reply).toEqual(buildEntries([1]));
});

test('a standby releases dropped segments even if some reply is always in progress', async () => {
  const { archive, writer, standby } = await startWriterAndStandby(300);
  const { segments, pins } = standby.storage.log;
  let pin = pins.acquirePin();
  for (const line of ['DEL s', 'SAVE', 'SAVE']) await runCommand(writer, line);
  for (const _ of createRange(1, 30)) {
    await archive.advanceTime(100);
    pin.referenceCount--;
    pin = pins.acquirePin();
  }
  expect(segments.findStartingAt(0)).toBeUndefined();
});

test('a promotion that fails during an outage keeps the standby role, and can be retried', async () => {
  const { writer, standby, waitForReplication } = await startWriterAndStandby();
  standby.objectStore.startOutage();
  expect(await runCommand(standby, 'MR.PROMOTE')).toEqual(matchError(/^ERR not promoted: could not/));
  standby.objectStore.endOutage();
  await addEntryRange(writer, 2, 2).then(waitForReplication);
  for (const _ of [1, 2]) expect(await runCommand(standby, 'MR.PROMOTE')).toBe('OK');
  expect(await runCommand(standby, 'XADD s 3 a b')).toBe('3-0');
  expect(await runCommand(standby, 'XLEN s')).toBe(3);
});

test('the segment that a failed promotion fetched does not hide the longer one of a later writer', async () => {
  const { archive, writer, standby } = await startWriterAndStandby();
  writer.kill();
  standby.disk.onCall = (call) => {
    standby.disk.failNextSync = call === 'sync millrace-archive.tmp' && standby.listFileNames('.log').length > 0;
  };
  expect(await runCommand(standby, 'MR.PROMOTE')).toEqual(matchError(/^ERR not promoted: EIO/));
  standby.disk.onCall = () => {};
  const other = await archive.startRestored();
  await addEntryRange(other, 2, 300);
  await other.stop();
  expect(await runCommand(standby, 'MR.PROMOTE')).toBe('OK');
  await archive.advanceTime(GRACE_MS);
  standby.cutPower();
  await standby.start();
  expect(await runCommand(standby, 'XRANGE s - +')).toEqual(buildEntries(createRange(1, 300)));
});
