import { expect, test } from 'vitest';
import { KIB, type Limits, MIB } from '../../src/base/limits.ts';
import { SPARSE_INTERVAL } from '../../src/log/compacted/block-table-cache.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, createValue, runInBatches } from '../support/entries.ts';
import { restartWithReadCounters } from '../support/read-counters.ts';

const ENTRIES = 8000;
const SCATTERED_IDS = createRange(1, 40).map((step) => 1 + ((step * 3571) % ENTRIES));
const NO_COMPACTION = { compactionDelayMs: Number.POSITIVE_INFINITY };

/** Returns a restarted daemon with `entryCount` entries of 240 bytes in the stream `s`. */
async function startRestartedDaemon(limits: Partial<Limits>, entryCount = ENTRIES) {
  const simulation = await Simulation.start({
    limits: { segmentBytes: 8 * MIB, cacheBytes: 64 * KIB, scrubBytesPerSecond: 1, workPerSlice: 5000, ...limits },
  });
  await runInBatches(
    simulation,
    createRange(1, entryCount).map((id) => buildXadd('s', id)),
  );
  await simulation.clock.advanceTime(10_000);
  const disk = await restartWithReadCounters(simulation);
  const readScatteredEntries = async (ids = SCATTERED_IDS) => {
    for (const id of ids) {
      expect(await simulation.call('XRANGE', 's', id, id)).toEqual(buildEntries([id]));
    }
  };
  return { simulation, disk, readScatteredEntries };
}

test.each([
  ['the commit log', NO_COMPACTION],
  ['a compacted segment', {}],
])("reads %s inline exactly while it is in the kernel's cache", async (_name, limits) => {
  const { disk, readScatteredEntries } = await startRestartedDaemon({ ...limits, cacheBytes: 16 * KIB });
  Object.assign(disk, { isCached: false, readMs: 20 });
  await readScatteredEntries();
  expect(disk.asyncReadCount).toBeGreaterThanOrEqual(SCATTERED_IDS.length);
  Object.assign(disk, { isCached: true, asyncReadCount: 0 });
  await readScatteredEntries();
  expect(disk.asyncReadCount).toBe(0);
});

test('locates blocks without their evicted table, and reloads the table of a segment that is read often', async () => {
  const { simulation, disk, readScatteredEntries } = await startRestartedDaemon({ cacheBytes: 16 * KIB }, 2 * ENTRIES);
  const { blockTables, compacted } = simulation.storage.log.segments;
  const [segment] = compacted;
  expect(segment.blockCount).toBeGreaterThan(SPARSE_INTERVAL);
  await readScatteredEntries([1]);
  disk.asyncReadCount = 0;
  for (const id of createRange(0, 159).map((step) => 1 + 100 * step)) {
    blockTables.evictTable(segment);
    expect(await simulation.call('XRANGE', 's', id, id + 99)).toEqual(buildEntries(createRange(id, id + 99)));
    if (id === 1) expect(segment.blockTable).toBeUndefined();
  }
  await readScatteredEntries();
  expect([segment.blockTable?.offsets.length, disk.asyncReadCount]).toEqual([segment.blockCount + 1, 0]);
});

test('continues a large read in later event loop iterations, after the small reads of other clients', async () => {
  const { simulation, disk, readScatteredEntries } = await startRestartedDaemon({
    inlineReadPages: 2,
    replyChunkBytes: MIB,
  });
  await readScatteredEntries([1]);
  disk.asyncReadCount = disk.inlineReadCount = 0;
  const [large] = simulation.connect().sendPipeline([['XREVRANGE', 's', 4000, '-']]);
  expect(await simulation.call('XRANGE', 's', 7000, 7000)).toEqual(buildEntries([7000]));
  expect(disk.inlineReadCount).toBeLessThan(40);
  expect(await simulation.clock.runUntilSettled(large)).toEqual(buildEntries(createRange(1, 4000).reverse()));
  expect([disk.inlineReadCount > 200, disk.asyncReadCount]).toEqual([true, 0]);
});

test.each([1, 4])('a small read is not queued behind the disk reads of %i large ones', async (clientCount) => {
  const { simulation, disk, readScatteredEntries } = await startRestartedDaemon({ replyChunkBytes: 256 * KIB });
  await readScatteredEntries([1]);
  Object.assign(disk, { isCached: false, readMs: 100 });
  for (const client of createRange(1, clientCount))
    void simulation.connect().sendPipeline([['XREVRANGE', 's', 1500 * client, '-', 'COUNT', 1000]]);
  await simulation.clock.advanceTime(10);
  const startedMs = simulation.clock.elapsedMs();
  await readScatteredEntries([7000]);
  expect(Math.round((simulation.clock.elapsedMs() - startedMs) / disk.readMs)).toBe(clientCount === 1 ? 1 : 2);
});

test('reports corruption that an inline read detects, and does not serve it', async () => {
  const { simulation, disk, readScatteredEntries } = await startRestartedDaemon(NO_COMPACTION);
  await readScatteredEntries();
  const [name] = simulation.listFileNames('.log');
  const file = simulation.getFile(name);
  file.flipBits(Buffer.from(file.bytes).indexOf(`\n${createValue(77)}`) + 10, 3);
  disk.inlineReadCount = 0;
  expect(await simulation.call('XRANGE', 's', 77, 77)).toEqual({ error: expect.stringContaining(name) });
  expect(disk.inlineReadCount).toBeGreaterThan(0);
  expect(await simulation.getInfoField('damaged_pages')).toBe('1');
});

test('grows the cache for random reads, but not for a sequential scan', async () => {
  const { simulation, readScatteredEntries } = await startRestartedDaemon({ ...NO_COMPACTION, cacheBytes: 2 * MIB });
  const { cache } = simulation.storage.log;
  expect(await simulation.call('XRANGE', 's', '-', '+')).toEqual(buildEntries(createRange(1, ENTRIES)));
  expect(cache.usedBytes).toBeLessThanOrEqual(MIB / 2);
  await readScatteredEntries(createRange(1, 1000).map((index) => 1 + ((index * 7919) % ENTRIES)));
  expect(cache.usedBytes).toBeGreaterThan(MIB);
});
