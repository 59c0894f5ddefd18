import { expect, test } from 'vitest';
import { isError } from '../../src/client/decoder.ts';
import { addRandomEntries } from '../support/compacted-archive.ts';
import { buildEntries, createRange } from '../support/entries.ts';
import {
  addEntryRange,
  createSimulatedArchive,
  matchError,
  runCommand,
  sendPipeline,
  TIERING,
  waitForUpload,
} from '../support/simulated-archive.ts';

/** Returns a function that returns the peak size of the data directory since this call. */
function trackPeakSize({ disk }) {
  let peakBytes = 0;
  disk.onCall = () => {
    peakBytes = Math.max(peakBytes, disk.usedBytes);
  };
  return () => peakBytes;
}

test('data beyond local-max is readable on the writer and after a restore', async () => {
  const archive = createSimulatedArchive(TIERING);
  const writer = await archive.startWriter();
  const getPeakBytes = trackPeakSize(writer);
  expect((await addEntryRange(writer, 2, 2000)).filter(isError)).toEqual([]);
  expect(await runCommand(writer, 'XRANGE s - +')).toEqual(buildEntries(createRange(1, 2000)));
  expect(getPeakBytes()).toBeLessThanOrEqual(TIERING.localMaxBytes);
  await writer.stop();
  const restored = await archive.startRestored();
  expect(restored.disk.usedBytes).toBeLessThanOrEqual(TIERING.localMaxBytes);
  expect(await runCommand(restored, 'XRANGE s - +')).toEqual(buildEntries(createRange(1, 2000)));
});

test('local-max rejects adds during an object store outage', async () => {
  const archive = createSimulatedArchive(TIERING);
  const writer = await archive.startWriter();
  const getPeakBytes = trackPeakSize(writer);
  writer.objectStore.startOutage();
  const rejections = (await addRandomEntries(writer, 2, 1500)).filter(isError);
  expect(rejections.at(-1)).toEqual(matchError(/^OOM .*local-max/));
  expect(await runCommand(writer, 'XRANGE s - +')).toHaveLength(1500 - rejections.length);
  expect(await writer.getInfoField('archive_evicted_bytes')).toBe('0');
  writer.objectStore.endOutage();
  await waitForUpload(writer);
  expect((await addEntryRange(writer, 2001, 2500)).filter(isError)).toEqual([]);
  expect(getPeakBytes()).toBeLessThanOrEqual(TIERING.localMaxBytes);
});

test.each(['immediate failure', 'hang'] as const)(
  'a capped stream accepts adds under the object store fault "%s"',
  async (fault) => {
    const archive = createSimulatedArchive(TIERING);
    const writer = await archive.startWriter();
    const getPeakBytes = trackPeakSize(writer);
    writer.objectStore.startOutage(Number.POSITIVE_INFINITY, fault);
    expect((await addEntryRange(writer, 2, 2500, 's', 'MAXLEN', 10)).filter(isError)).toEqual([]);
    expect(getPeakBytes()).toBeLessThanOrEqual(TIERING.localMaxBytes);
    writer.objectStore.endOutage();
    await waitForUpload(writer);
    expect(await runCommand(await archive.startStandby(), 'XRANGE s - +')).toEqual(
      buildEntries(createRange(2491, 2500)),
    );
  },
);

test('reads that wait for the object store block no local read or write, and fail with an error', async () => {
  const archive = createSimulatedArchive(TIERING);
  const writer = await archive.startWriter(2000);
  await addEntryRange(writer, 1, 100, 'local');
  await writer.stop();
  writer.objectStore.startOutage(Number.POSITIVE_INFINITY, 'hang');
  await writer.start();
  const remote = createRange(0, 39).map((index) => sendPipeline(writer, `XRANGE s ${1 + 25 * index} + COUNT 1`));
  await archive.advanceTime(5);
  const local = [sendPipeline(writer, 'XRANGE local 99 99'), sendPipeline(writer, 'XADD s 9999 a b')];
  await archive.advanceTime(20);
  expect(local).toEqual([{ reply: buildEntries([99]) }, { reply: '9999-0' }]);
  expect(remote.filter(({ reply }) => reply)).toEqual([]);
  await archive.advanceTime(5000);
  for (const { reply } of remote) expect(reply).toEqual(matchError(/^ERR the log could not be read: could not read/));
  writer.objectStore.endOutage();
  await archive.advanceTime(5000);
  expect(await runCommand(writer, 'XRANGE s - + COUNT 1')).toEqual(buildEntries([1]));
});
