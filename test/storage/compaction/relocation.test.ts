import { expect, onTestFinished, test, vi } from 'vitest';
import { BackgroundJob } from '../../../src/base/background-job.ts';
import { MIB } from '../../../src/base/limits.ts';
import { Extents } from '../../../src/storage/compaction/extents.ts';
import { findLeafRanges, Relocation } from '../../../src/storage/compaction/relocation.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { buildXadd, createRange, runInBatches } from '../../support/entries.ts';

const ENTRY_COUNT = 2000;

/** Returns the steps of a compaction of one sealed segment, in which `streamCount` streams are interleaved. */
async function prepareRelocation(streamCount: number) {
  const limits = { segmentBytes: 4 * MIB, compactionDelayMs: 3_600_000, workPerSlice: 20_000 };
  const simulation = await Simulation.start({ limits });
  const adds = createRange(1, ENTRY_COUNT).map((id) => buildXadd(`s${id % streamCount}`, id));
  await runInBatches(simulation, [...adds, ['SAVE']]);
  const { clock, storage } = simulation;
  const { log } = storage;
  const { keyspace } = storage.store;
  const job = new BackgroundJob(clock, 100);
  const victims = log.segments.commitLog.slice(0, 1);
  const ranges = await clock.runUntilSettled(findLeafRanges(keyspace, victims, job));
  const listEntries = async () => {
    const relocation = new Relocation(victims, log.corruption);
    await clock.runUntilSettled(relocation.listEntries(keyspace, ranges, job));
    await clock.runUntilSettled(relocation.extents.readExtents(log, job, MIB));
    return relocation;
  };
  return { simulation, keyspace, job, file: simulation.getFile(victims[0].name), listEntries };
}

test('corrupt entries, new or known, are skipped in linear time', async () => {
  const { keyspace, file, listEntries } = await prepareRelocation(2);
  file.write(new Uint8Array(40 * 4096), 10 * 4096);
  const findExtent = vi.spyOn(Extents.prototype, 'findExtent');
  onTestFinished(() => findExtent.mockRestore());
  for (const _corruption of ['new', 'known']) {
    findExtent.mockClear();
    const effects = [...(await listEntries()).generateEffects(keyspace, 0)].filter(([effect]) => effect);
    const { calls, results } = findExtent.mock;
    const scannedCounts = calls.map(([, first, end], i) => (results[i].value < 0 ? end : results[i].value + 1) - first);
    expect(effects).toHaveLength(4);
    expect(scannedCounts.reduce((sum, count) => sum + count)).toBeLessThanOrEqual(2 * ENTRY_COUNT);
  }
});

test('skipping deleted streams counts as work, so that it yields to the event loop', async () => {
  const { simulation, keyspace, job, listEntries } = await prepareRelocation(ENTRY_COUNT);
  const relocation = await listEntries();
  await simulation.call('FLUSHALL');
  const totalWork = relocation.generateEffects(keyspace, 0).reduce((sum, [, work]) => sum + work, 0);
  expect(totalWork).toBeGreaterThanOrEqual(ENTRY_COUNT);
  const yieldToEventLoop = vi.spyOn(job, 'yieldToEventLoop');
  await listEntries();
  expect(yieldToEventLoop.mock.calls.length).toBeGreaterThanOrEqual(ENTRY_COUNT / 100);
});
