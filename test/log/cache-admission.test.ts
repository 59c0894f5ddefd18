import { expect, test } from 'vitest';
import { KIB, MIB } from '../../src/base/limits.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { createRange, runInBatches } from '../support/entries.ts';
import { restartWithReadCounters } from '../support/read-counters.ts';

const ENTRY_COUNT = 1000;

/** Starts a daemon with one compacted segment of about 1 MB in raw blocks, and a full cache of 15 pages. */
async function startWithFullCache() {
  const limits = { segmentBytes: 4 * MIB, cacheBytes: 64 * KIB, replyChunkBytes: 256 * KIB, scrubBytesPerSecond: 1 };
  const simulation = await Simulation.start({ limits: { ...limits, workPerSlice: 5000 } });
  const { random } = simulation;
  const adds = createRange(1, ENTRY_COUNT).map((id) => ['XADD', 's', id, 'v', random.nextBytes(500 + id)]);
  await runInBatches(simulation, adds);
  const entries = (await simulation.call('XRANGE', 's', '-', '+')) as unknown[];
  await simulation.clock.advanceTime(10_000);
  const disk = await restartWithReadCounters(simulation);
  const checkRange = async (id: number, count: number) =>
    expect(await simulation.call('XRANGE', 's', id, '+', 'COUNT', count)).toEqual(
      entries.slice(id - 1, id - 1 + count),
    );
  for (const step of createRange(0, 39)) await checkRange(ENTRY_COUNT - 10 * step, 1);
  return { simulation, disk, checkRange };
}

test('serves ranges at every alignment past a full cache', async () => {
  const { checkRange } = await startWithFullCache();
  for (const step of createRange(1, ENTRY_COUNT)) await checkRange(1 + ((step * 337) % ENTRY_COUNT), 1 + (step % 13));
  await checkRange(1, ENTRY_COUNT);
});

test('a full cache admits a raw block on its second miss', async () => {
  const { disk, checkRange } = await startWithFullCache();
  const readCounts = [];
  for (const _attempt of createRange(1, 3)) {
    disk.inlineReadCount = 0;
    await checkRange(100, 1);
    readCounts.push(disk.inlineReadCount);
  }
  expect(readCounts).toEqual([1, 1, 0]);
});

test('a read past the cache rebuilds a corrupt page', async () => {
  const { simulation, checkRange } = await startWithFullCache();
  simulation.getFile(simulation.listFileNames('.blocks')[0]).write(new Uint8Array(100), 10 * 4096);
  await checkRange(1, 200);
  await simulation.clock.advanceTime(1000);
  expect(simulation.storage.getStats().rebuiltPageCount).toBe(1);
});
