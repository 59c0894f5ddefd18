import { expect, test } from 'vitest';
import { KIB } from '../../src/base/limits.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, runInBatches } from '../support/entries.ts';
import { PAGE_BYTES } from '../support/frames.ts';

const IDS = createRange(1, 5000);
const COMPACTION_DELAY_MS = 60_000;

const getInfoNumber = async (simulation: Simulation, name: string) => Number(await simulation.getInfoField(name));
const sumFileBytes = (simulation: Simulation, suffix: string) =>
  simulation.listFileNames(suffix).reduce((sum, name) => sum + simulation.getFile(name).bytes.length, 0);

async function startWithEntries(): Promise<Simulation> {
  const limits = { segmentBytes: 128 * KIB, compactionDelayMs: COMPACTION_DELAY_MS };
  const simulation = await Simulation.start({ limits });
  await runInBatches(
    simulation,
    IDS.map((id) => buildXadd('s', id)),
  );
  return simulation;
}

test('INFO reports the compaction backlog, and then the compacted files, which the log totals include', async () => {
  const simulation = await startWithEntries();
  const getField = (name: string) => getInfoNumber(simulation, name);
  // Take two snapshots, because recovery replays the commit log from the older of the last two.
  for (const command of ['SAVE', 'SAVE']) await simulation.call(command);
  const liveBytes = await getField('live_entry_bytes');
  expect(await getField('compaction_backlog_bytes')).toBeGreaterThan(liveBytes / 2);
  expect(await getField('compression_ratio')).toBe(0);

  await simulation.clock.advanceTime(2 * COMPACTION_DELAY_MS);
  const compactedCount = simulation.listFileNames('.blocks').length;
  const compactedBytes = sumFileBytes(simulation, '.blocks');
  const totalBytes = compactedBytes + sumFileBytes(simulation, '.log');
  const expected = {
    compacted_segments: compactedCount,
    compacted_bytes: compactedBytes,
    compaction_backlog_bytes: 0,
    log_segments: compactedCount + simulation.listFileNames('.log').length,
    log_bytes: totalBytes,
    aof_current_size: totalBytes,
  };
  for (const [name, value] of Object.entries(expected)) expect(await getField(name), name).toBe(value);
  expect(await getField('compaction_written_bytes')).toBeGreaterThanOrEqual(compactedBytes);
  expect(((await getField('compression_ratio')) * compactedBytes) / liveBytes).toBeCloseTo(1, 1);
});

test('INFO counts a rebuilt page as a repair, not as corruption', async () => {
  const simulation = await startWithEntries();
  await simulation.clock.advanceTime(2 * COMPACTION_DELAY_MS);
  await simulation.stop();
  const file = simulation.getFile(simulation.listFileNames('.blocks')[0]);
  for (const offset of createRange(100, 200)) file.flipBits(PAGE_BYTES + offset, 0xff);
  await simulation.start();
  expect(await simulation.call('XRANGE', 's', '-', '+')).toEqual(buildEntries(IDS));
  expect(await getInfoNumber(simulation, 'rebuilt_pages')).toBe(1);
  expect(await getInfoNumber(simulation, 'damaged_pages')).toBe(0);
});
