import { expect, test } from 'vitest';
import { isError } from '../../../src/client/decoder.ts';
import { encodeCompactedSegment } from '../../../src/log/compacted/layout.ts';
import { createThreadedEncoder } from '../../../src/storage/compaction/encoder-thread.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, runInBatches } from '../../support/entries.ts';

const KIB = 1024;
const PAGE_BYTES = 4096;
const SETTLE_MS = 5000;

const listCompacted = (simulation: Simulation) => simulation.listFileNames('.blocks');
const getIds = (stream: number, streamCount: number, lastId: number) =>
  createRange(1, lastId).filter((id) => id % streamCount === stream);

async function startInterleaved(streamCount: number, lastId: number, limits = {}) {
  const simulation = await Simulation.start({ limits: { segmentBytes: 256 * KIB, workPerSlice: 5000, ...limits } });
  const adds = createRange(1, lastId).map((id) => buildXadd(`s${id % streamCount}`, id));
  await runInBatches(simulation, adds);
  return simulation;
}

/** Starts a daemon with one compacted segment of 400 KB of random bytes, which has four parity groups. */
async function startIncompressible() {
  const simulation = await Simulation.start({ limits: { segmentBytes: 1024 * KIB, workPerSlice: 5000 } });
  const adds = createRange(1, 400).map((id) => ['XADD', 's', id, 'v', simulation.random.nextBytes(1000)]);
  await runInBatches(simulation, adds);
  const entries = await simulation.call('XRANGE', 's', '-', '+');
  await simulation.clock.advanceTime(SETTLE_MS);
  await simulation.stop();
  expect(listCompacted(simulation)).toHaveLength(1);
  const file = simulation.getFile(listCompacted(simulation)[0]);
  return { simulation, entries, file, original: Buffer.from(file.bytes.subarray(0, file.size)) };
}

test('history is compressed and grouped by stream, and the commit log that held it is deleted', async () => {
  const simulation = await startInterleaved(20, 4000);
  const rawBytes = simulation.storage.getStats().liveEntryBytes;
  await simulation.clock.advanceTime(SETTLE_MS);
  const { commitLogBytes, compactedBytes } = simulation.storage.log.segments;
  expect(commitLogBytes + compactedBytes).toBeLessThan(rawBytes / 8);
  simulation.cutPower();
  await simulation.start();
  const { entries } = simulation.storage.store.find(0, 's3');
  const positions = [...entries.iterateLeaves()].flatMap((leaf) => leaf.decodeEntries());
  const runStarts = positions.filter(
    (entry, i) => entry.position !== positions[i - 1]?.position + positions[i - 1]?.length,
  );
  expect(runStarts.length).toBeLessThanOrEqual(listCompacted(simulation).length);
  for (const stream of createRange(0, 19))
    expect(await simulation.call('XRANGE', `s${stream}`, '-', '+')).toEqual(buildEntries(getIds(stream, 20, 4000)));
});

test('entries that are deleted within the compaction delay are never rewritten', async () => {
  const simulation = await Simulation.start({ limits: { workPerSlice: 5000 } });
  for (const batch of createRange(0, 499)) {
    await simulation.callCommands(createRange(1, 20).map((n) => buildXadd('s', 20 * batch + n, 'MAXLEN', 500)));
    await simulation.clock.advanceTime(20);
  }
  const { compactionWrittenBytes, reclaimedBytes } = simulation.storage.getStats();
  expect([compactionWrittenBytes, reclaimedBytes > 2_000_000]).toEqual([0, true]);
});

test('a capped stream that outlives the compaction delay is rewritten once', async () => {
  const simulation = new Simulation({ limits: { segmentBytes: 256 * KIB, workPerSlice: 20_000 } });
  let encodedBytes = 0;
  simulation.encodeSegment = (contents) => {
    encodedBytes += contents.payloads.length;
    return encodeCompactedSegment(contents);
  };
  await simulation.start();
  for (const batch of createRange(0, 599)) {
    await simulation.callCommands(createRange(1, 20).map((n) => buildXadd('s', 20 * batch + n, 'MAXLEN', 2000)));
    await simulation.clock.advanceTime(200);
  }
  expect(encodedBytes / simulation.storage.store.entryBytesAdded).toBeLessThanOrEqual(1);
  await simulation.clock.advanceTime(SETTLE_MS);
  const { compacted } = simulation.storage.log.segments;
  const compactedBytes = compacted.reduce((sum, { blockCount }) => sum + blockCount * PAGE_BYTES, 0);
  expect(compactedBytes).toBeLessThan((4 / 3) * simulation.storage.getStats().liveEntryBytes);
});

test('with no compaction delay, entries that are added after an idle period are compacted too', async () => {
  const simulation = await Simulation.start({ limits: { compactionDelayMs: 0 } });
  await simulation.clock.advanceTime(SETTLE_MS);
  await simulation.callCommands(createRange(1, 50).map((id) => buildXadd('s', id)));
  await simulation.clock.advanceTime(SETTLE_MS);
  expect(listCompacted(simulation)).toHaveLength(1);
});

test('scattered reads start compaction before the delay, and contiguous reads do not', async () => {
  for (const streamCount of [1, 20]) {
    const simulation = await startInterleaved(streamCount, 4000, { compactionDelayMs: 3_600_000 });
    await simulation.call('XRANGE', 's0', '-', '+');
    await simulation.clock.advanceTime(1000);
    expect(listCompacted(simulation).length > 0).toBe(streamCount > 1);
  }
});

test('entries that are deleted, trimmed or renamed at any step of a compaction stay that way', async () => {
  const deletedIds = [40, 42, 100, 200];
  const expected = buildEntries(getIds(0, 2, 200).filter((id) => id > 10 && !deletedIds.includes(id)));
  for (let stepCount = 0, isCompacted = false; !isCompacted; stepCount += 2) {
    const simulation = await startInterleaved(2, 200, { compactionDelayMs: 3_600_000, workPerSlice: 100 });
    await simulation.call('SAVE');
    await simulation.clock.advanceTime(200);
    simulation.storage.limits.compactionDelayMs = 0;
    for (let step = 0; step < stepCount; step++) await simulation.clock.step();
    isCompacted = !simulation.disk.files.has('0000000000000000.log');
    await simulation.callCommands([
      ['XDEL', 's0', ...deletedIds],
      ['XTRIM', 's0', 'MINID', 11],
      ['RENAME', 's0', 'renamed'],
      ['DEL', 's1'],
    ]);
    await simulation.clock.advanceTime(1000);
    expect(await simulation.call('XRANGE', 'renamed', '-', '+')).toEqual(expected);
    simulation.cutPower();
    await simulation.start();
    expect([await simulation.call('KEYS', '*'), await simulation.call('XRANGE', 'renamed', '-', '+')]).toEqual([
      ['renamed'],
      expected,
    ]);
  }
});

test('the logical pages of a deleted segment are not used again after a restart', async () => {
  const simulation = await startInterleaved(1, 1000);
  await simulation.clock.advanceTime(SETTLE_MS);
  const { endPage } = simulation.storage.log.segments.compacted.at(-1);
  await simulation.call('FLUSHALL');
  await simulation.clock.advanceTime(SETTLE_MS);
  expect(listCompacted(simulation)).toEqual([]);
  await simulation.callCommands([['SAVE'], ['SAVE']]);
  simulation.cutPower();
  await simulation.start();
  await runInBatches(
    simulation,
    createRange(1, 1000).map((id) => buildXadd('s', id)),
  );
  await simulation.clock.advanceTime(SETTLE_MS);
  expect(simulation.storage.log.segments.compacted[0].firstPage).toBe(endPage);
});

test('a write that exceeds the quota waits for compression instead of failing', async () => {
  const simulation = await Simulation.start({
    limits: { maxDiskBytes: 2048 * KIB, compactionDelayMs: 3_600_000, workPerSlice: 5000 },
  });
  const replies = await runInBatches(
    simulation,
    createRange(1, 12_000).map((id) => buildXadd('s', id)),
  );
  expect(replies.filter(isError)).toEqual([]);
  expect(simulation.storage.getStats().liveEntryBytes).toBeGreaterThan(2048 * KIB);
});

test.each<[string, (pageCount: number) => number[]]>([
  ['the header page', () => [0]],
  ['four consecutive pages', () => [17, 18, 19, 20]],
  ['the last data page and the parity pages after it', (pageCount) => createRange(pageCount - 5, pageCount - 2)],
])('zeros in %s are served from parity, and rewritten', async (_name, listPages) => {
  const { simulation, entries, file, original } = await startIncompressible();
  const pages = listPages(file.size / PAGE_BYTES);
  for (const page of pages) file.write(new Uint8Array(PAGE_BYTES), page * PAGE_BYTES);
  await simulation.start();
  expect(await simulation.call('XRANGE', 's', '-', '+')).toEqual(entries);
  await simulation.clock.advanceTime(SETTLE_MS);
  expect(original.equals(file.bytes.subarray(0, file.size))).toBe(true);
  const { rebuiltPageCount, corruptPageCount } = simulation.storage.getStats();
  expect([rebuiltPageCount, corruptPageCount]).toEqual([pages.length, 0]);
});

test('the scrub restores the truncated end of a compacted segment', async () => {
  const { simulation, file, original } = await startIncompressible();
  file.resize(file.size - 3 * PAGE_BYTES - 100);
  await simulation.start();
  await simulation.clock.advanceTime(SETTLE_MS);
  expect(original.equals(file.bytes.subarray(0, file.size))).toBe(true);
});

test('two corrupt pages of one parity group lose only their own entries, and are reported', async () => {
  const { simulation, entries, file } = await startIncompressible();
  for (const page of [10, 14]) file.write(new Uint8Array(PAGE_BYTES), page * PAGE_BYTES);
  await simulation.start();
  await simulation.clock.advanceTime(SETTLE_MS);
  const { corruptEntryCount } = simulation.storage.getStats();
  const replies = await runInBatches(
    simulation,
    createRange(1, 400).map((id) => ['XRANGE', 's', id, id]),
  );
  const served = entries.filter((_entry, index) => !isError(replies[index]));
  expect(replies.filter((reply) => !isError(reply)).flat()).toEqual(served);
  expect([400 - served.length, corruptEntryCount >= 8, corruptEntryCount <= 20]).toEqual([
    corruptEntryCount,
    true,
    true,
  ]);
});

test('the worker thread encodes the same file as the main thread', async () => {
  const header = { storeId: 'ab'.repeat(16), epoch: 1, salt: 7, firstPage: 500_000_000_000 };
  const createContents = () => ({
    header,
    payloads: new Uint8Array(Buffer.from(createRange(1, 5000).join(' entry '))),
    streamDirectory: [0, 1, 50_000],
  });
  const encodeOnThread = createThreadedEncoder();
  const expected = encodeCompactedSegment(createContents());
  for (const _attempt of [1, 2]) expect(expected.equals(await encodeOnThread(createContents()))).toBe(true);
});
