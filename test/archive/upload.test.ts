import { expect, test } from 'vitest';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import {
  addEntryRange,
  createSimulatedArchive,
  GRACE_MS,
  matchError,
  runCommand,
  sendPipeline,
  waitForUpload,
} from '../support/simulated-archive.ts';

test('a write reaches the archive in about a second without MR.WAITARCHIVE', async () => {
  const archive = createSimulatedArchive();
  const writer = await archive.startWriter();
  await addEntryRange(writer, 2, 2);
  await archive.advanceTime(1150);
  writer.kill();
  expect(await runCommand(await archive.startRestored(), 'XLEN s')).toBe(2);
});

test.each(['immediate failure', 'hang'] as const)(
  'under the fault "%s", MR.WAITARCHIVE returns 0 at its timeout or waits',
  async (fault) => {
    const archive = createSimulatedArchive();
    const writer = await archive.startWriter();
    writer.objectStore.startOutage(Number.POSITIVE_INFINITY, fault);
    await addEntryRange(writer, 2, 2);
    const [shortWait, unboundedWait] = [
      sendPipeline(writer, 'MR.WAITARCHIVE 300'),
      sendPipeline(writer, 'MR.WAITARCHIVE 0'),
    ];
    await archive.advanceTime(290);
    expect(shortWait).toEqual({});
    await archive.advanceTime(20);
    expect(shortWait).toEqual({ reply: 0 });
    await archive.advanceTime(5000);
    expect(unboundedWait).toEqual({});
    expect(await writer.getInfoField('archive_status')).toBe('failing');
    expect(Number(await writer.getInfoField('archive_lag_seconds'))).toBeGreaterThan(5);
    writer.objectStore.endOutage();
    await archive.advanceTime(5500);
    expect(unboundedWait).toEqual({ reply: 1 });
    expect(await writer.getInfoField('archive_status')).toBe('ok');
  },
);

test('MR.WAITARCHIVE rejects a bad timeout, a transaction, and a daemon with no archive', async () => {
  const writer = await createSimulatedArchive().startWriter();
  expect(await runCommand(writer, 'MR.WAITARCHIVE -1')).toEqual(matchError(/timeout is negative/));
  expect((await writer.callCommands([['MULTI'], ['MR.WAITARCHIVE', 0]]))[1]).toEqual(
    matchError(/inside a transaction/),
  );
  expect(await (await Simulation.start()).call('MR.WAITARCHIVE', 0)).toEqual(matchError(/there is no archive/));
});

test.each(['conflict', 'false conflict', 'lost response', 'delayed apply'] as const)(
  'the writer is not fenced by the fault "%s" in its own manifest writes',
  async (fault) => {
    const archive = createSimulatedArchive();
    const writer = await archive.startWriter();
    let faults = 2;
    writer.objectStore.selectFault = (request) => (request === 'put manifest' && faults-- > 0 ? fault : undefined);
    for (const id of [2, 3, 4]) await addEntryRange(writer, id, id).then(() => waitForUpload(writer));
    expect(faults).toBeLessThan(0);
    expect(await runCommand(await archive.startStandby(), 'XLEN s')).toBe(4);
  },
);

test('a clean stop uploads the log tail, and times out if the object store hangs', async () => {
  const archive = createSimulatedArchive();
  const writer = await archive.startWriter();
  await addEntryRange(writer, 2, 2);
  await writer.stop();
  expect(await runCommand(await archive.startStandby(), 'XLEN s')).toBe(2);
  writer.objectStore.startOutage(Number.POSITIVE_INFINITY, 'hang');
  await writer.start();
  await addEntryRange(writer, 3, 3);
  const startedMs = writer.clock.elapsedMs();
  await writer.stop();
  expect(writer.clock.elapsedMs() - startedMs).toBeLessThan(10_500);
});

test('objects of deleted entries are deleted after the grace period, and foreign objects are kept', async () => {
  const archive = createSimulatedArchive({ archiveManifestFiles: 2 });
  archive.bucket.objects.set('notes.txt', { bytes: Buffer.from('mine'), tag: 'mine' });
  const writer = await archive.startWriter(600);
  await archive.advanceTime(1000);
  await runCommand(writer, 'DEL s');
  await archive.advanceTime(GRACE_MS + 6000);
  expect(archive.audit.orphanObjects).toEqual(['notes.txt']);
  expect(Number(await writer.getInfoField('archive_bytes'))).toBeLessThan(20_000);
});
