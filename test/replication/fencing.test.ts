import { expect, test } from 'vitest';
import {
  addEntryRange,
  createSimulatedArchive,
  matchError,
  runCommand,
  sendPipeline,
} from '../support/simulated-archive.ts';

const READONLY = matchError(/^READONLY/);

async function createFencedWriter(prepareWriter = async (_writer) => {}) {
  const archive = createSimulatedArchive();
  const writer = await archive.startWriter();
  const standby = await archive.startStandby();
  await prepareWriter(writer);
  expect(await runCommand(standby, 'MR.PROMOTE')).toBe('OK');
  await archive.advanceTime(1500);
  return { archive, writer, standby };
}

test('an idle writer detects its fencing and becomes read-only', async () => {
  const { writer } = await createFencedWriter();
  expect(await writer.getInfoField('archive_role')).toBe('fenced');
  for (const line of ['XADD s * a b', 'DEL s', 'MR.WAITARCHIVE 0'])
    expect(await runCommand(writer, line)).toEqual(READONLY);
  expect(await runCommand(writer, 'XLEN s')).toBe(1);
  expect(await runCommand(writer, 'MR.PROMOTE')).toEqual(matchError(/is fenced/));
});

test('a transaction that was queued before the fencing does not run after it', async () => {
  const { writer } = await createFencedWriter(async (daemon) => {
    expect(await daemon.callCommands([['MULTI'], ['DEL', 's']])).toEqual(['OK', 'QUEUED']);
  });
  expect(await runCommand(writer, 'EXEC')).toEqual(matchError(/READONLY/));
  expect(await runCommand(writer, 'XLEN s')).toBe(1);
});

test('fencing ends a blocked XREADGROUP, and leaves a blocked XREAD', async () => {
  const blocked = [];
  await createFencedWriter(async (daemon) => {
    await runCommand(daemon, 'XGROUP CREATE s g $');
    blocked.push(
      sendPipeline(daemon, 'XREADGROUP GROUP g c BLOCK 0 STREAMS s >'),
      sendPipeline(daemon, 'XREAD BLOCK 0 STREAMS s $'),
    );
  });
  expect(blocked).toEqual([{ reply: READONLY }, {}]);
});

test('a partitioned writer keeps its unarchived tail, and never starts with that archive again', async () => {
  const { archive, writer, standby } = await createFencedWriter(async (daemon) => daemon.objectStore.startOutage());
  await addEntryRange(writer, 2, 5);
  const waiting = sendPipeline(writer, 'MR.WAITARCHIVE 0');
  writer.objectStore.endOutage();
  await archive.advanceTime(6000);
  expect(waiting.reply).toEqual(READONLY);
  expect([await runCommand(writer, 'XLEN s'), await runCommand(standby, 'XLEN s')]).toEqual([5, 1]);
  await writer.stop();
  await standby.stop();
  await archive.expectStartRejected(writer, /another writer has taken/);
  writer.objectStore.startOutage();
  await archive.expectStartRejected(writer, /could not get manifest/);
  writer.isStandby = true;
  await archive.expectStartRejected(writer, /may hold writes that the archive lacks/);
});

test('of two standbys that are promoted concurrently, exactly one remains the writer', async () => {
  const archive = createSimulatedArchive();
  (await archive.startWriter()).kill();
  const standbys = [await archive.startStandby(), await archive.startStandby()];
  const waits = standbys.map((standby) => sendPipeline(standby, 'MR.PROMOTE', 'XADD s * a b', 'MR.WAITARCHIVE 0'));
  await archive.advanceTime(2000);
  expect(waits.map(({ reply }) => reply)).toEqual(expect.arrayContaining([1, READONLY]));
});

test('a writer that stopped with everything uploaded can follow its successor from the same directory', async () => {
  const archive = createSimulatedArchive();
  const writer = await archive.startWriter();
  await writer.stop();
  await addEntryRange(await archive.startRestored(), 2, 3);
  writer.isStandby = true;
  await writer.start();
  await archive.advanceTime(1500);
  expect(await runCommand(writer, 'XLEN s')).toBe(3);
  expect(writer.listFileNames('.log')).toEqual([]);
});
