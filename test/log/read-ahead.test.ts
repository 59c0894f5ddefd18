import { expect, test } from 'vitest';
import { KIB, MIB } from '../../src/base/limits.ts';
import type { Entry } from '../../src/index/entry-record.ts';
import { StreamId } from '../../src/index/stream-id.ts';
import { getPageNumber } from '../../src/log/frame.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, runInBatches } from '../support/entries.ts';
import { restartWithReadCounters } from '../support/read-counters.ts';

const STREAM_COUNT = 4;
const IDS = createRange(1, 4000);
const PAGE_ENTRIES = 20;
const READ_MS = 100;

/**
 * Starts a daemon with interleaved streams of about 1 MB each, in about 60 compacted segments that are not in the
 * kernel's page cache.
 */
async function startColdDaemon() {
  const limits = { segmentBytes: 64 * KIB, cacheBytes: 32 * MIB, openSegments: 256, scrubBytesPerSecond: 1 };
  const simulation = await Simulation.start({ limits: { ...limits, workPerSlice: 5000 } });
  const adds = IDS.flatMap((id) => createRange(1, STREAM_COUNT).map((stream) => buildXadd(`s${stream}`, id)));
  await runInBatches(simulation, [...adds, ['XGROUP', 'CREATE', 's2', 'g', 0]]);
  await simulation.clock.advanceTime(10_000);
  const disk = await restartWithReadCounters(simulation);
  Object.assign(disk, { isCached: false, readMs: READ_MS });
  return { simulation, disk };
}

type ReadPage = (simulation: Simulation, lastId: number) => Promise<unknown>;
const getFirstStreamEntries = (reply: unknown) => (reply as unknown[][])[0][1];

test.each<[string, number, ReadPage]>([
  ['XRANGE', PAGE_ENTRIES, (simulation, id) => simulation.call('XRANGE', 's2', `(${id}-0`, '+', 'COUNT', PAGE_ENTRIES)],
  ['one XRANGE', IDS.length, (simulation) => simulation.call('XRANGE', 's2', '-', '+')],
  [
    'XREAD',
    PAGE_ENTRIES,
    (simulation, id) =>
      simulation.call('XREAD', 'COUNT', PAGE_ENTRIES, 'STREAMS', 's2', id).then(getFirstStreamEntries),
  ],
  [
    'XREADGROUP',
    PAGE_ENTRIES,
    (simulation) =>
      simulation
        .call('XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', PAGE_ENTRIES, 'STREAMS', 's2', '>')
        .then(getFirstStreamEntries),
  ],
])('a replay with %s overlaps its disk reads, and loads only its own stream', async (_name, pageEntries, readPage) => {
  const { simulation, disk } = await startColdDaemon();
  const { cache, segments } = simulation.storage.log;
  const startedMs = simulation.clock.elapsedMs();
  for (let lastId = 0; lastId < IDS.length; lastId += pageEntries)
    expect(await readPage(simulation, lastId)).toEqual(buildEntries(IDS.slice(lastId, lastId + pageEntries)));
  expect(simulation.clock.elapsedMs() - startedMs).toBeLessThan((disk.asyncReadCount * READ_MS) / 3);
  const sharedBlockBytes = 2 * 4096 * segments.compacted.length;
  expect(cache.usedBytes).toBeLessThan(simulation.storage.store.find(0, 's2').entries.bytes + sharedBlockBytes);
});

test('reads at distant IDs load only their own blocks', async () => {
  const { simulation } = await startColdDaemon();
  const { cache } = simulation.storage.log;
  const { usedBytes } = cache;
  const ids = [2000, 1000, 3000, 3900, 10];
  for (const id of ids) expect(await simulation.call('XRANGE', 's2', id, '+', 'COUNT', 1)).toEqual(buildEntries([id]));
  await simulation.clock.advanceTime(10 * READ_MS);
  expect(cache.usedBytes - usedBytes).toBeLessThanOrEqual(2 * 4096 * ids.length);
});

test('deleting a stream during its read-ahead reports no corruption, and frees its segments', async () => {
  const { simulation } = await startColdDaemon();
  for (const id of createRange(0, 9)) await simulation.call('XRANGE', 's2', 1 + 100 * id, '+', 'COUNT', 100);
  await simulation.call('FLUSHALL');
  await simulation.clock.advanceTime(30_000);
  expect([simulation.listFileNames('.blocks'), simulation.storage.getStats().corruptPageCount]).toEqual([[], 0]);
});

test("decodes a paging client's next page before it is requested", async () => {
  const { simulation, disk } = await startColdDaemon();
  Object.assign(disk, { isCached: true, readMs: 0 });
  // Opens every segment, so that no later read waits for the disk.
  await simulation.call('XRANGE', 's4', '-', '+');
  const missCounts = [];
  for (const page of createRange(0, 19)) {
    const ids = IDS.slice(100 * page, 100 * page + 100);
    const hasPage = ({ position }: Entry) => simulation.storage.log.cache.has(getPageNumber(position));
    const { entries } = simulation.storage.store.find(0, 's2');
    const isCached = (id: number) => hasPage(entries.find(new StreamId(0, id, 0, 0)));
    missCounts.push(ids.filter((id) => !isCached(id)).length);
    if (page === 19) expect(isCached(IDS.length - 100)).toBe(false);
    expect(await simulation.call('XRANGE', 's2', ids[0], '+', 'COUNT', 100)).toEqual(buildEntries(ids));
    await simulation.clock.advanceTime(500);
  }
  expect(missCounts.slice(0, 2).every((count) => count > 0)).toBe(true);
  expect(missCounts.slice(3)).toEqual(Array(17).fill(0));
});
