import { expect, test } from 'vitest';
import { BLOCK_BYTES } from '../../../src/log/compacted/layout.ts';
import { FIRST_COMPACTED_PAGE } from '../../../src/log/segment.ts';
import { getUncompressedBytes } from '../../../src/storage/compaction/segment-usage.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, runInBatches } from '../../support/entries.ts';
import { deleteReserve, listReserveFiles } from '../../support/reserve.ts';

const SEGMENT_BYTES = 32 * 1024;
/** Returns the uncompressed size of the commit log and compacted segments, so that compression hides no garbage. */
const getLogBytes = ({ storage }: Simulation) =>
  storage.log.segments.listAll().reduce((sum, segment) => sum + getUncompressedBytes(segment), 0);

test.each([
  ['a trim', [['XTRIM', 's', 'MAXLEN', 0]]],
  ['deleting the key', [['DEL', 's']]],
  ['a flush', [['FLUSHALL']]],
  ['expiry', [['PEXPIRE', 's', 500]]],
  [
    'acknowledging and deleting each entry',
    [
      ['XGROUP', 'CREATE', 's', 'g', 0],
      ['XREADGROUP', 'GROUP', 'g', 'c', 'STREAMS', 's', '>'],
      ['XACK', 's', 'g', ...createRange(1, 2000)],
      ['XDEL', 's', ...createRange(1, 2000)],
    ],
  ],
])('an idle daemon reclaims the space after %s', async (_name, commands) => {
  const simulation = await Simulation.start();
  await runInBatches(
    simulation,
    createRange(1, 2000).map((id) => buildXadd('s', id)),
  );
  expect(getLogBytes(simulation)).toBeGreaterThan(12 * SEGMENT_BYTES);
  await simulation.callCommands(commands);
  await simulation.clock.advanceTime(4000);
  expect(getLogBytes(simulation)).toBeLessThan(SEGMENT_BYTES);
  simulation.cutPower();
  await simulation.start();
  expect(await simulation.call('XLEN', 's')).toBe(0);
});

test('a slow stream does not pin the segments that it shares with a busy one, and keeps all its entries', async () => {
  const simulation = await Simulation.start({ limits: { workPerSlice: 2000 } });
  const slowIds = createRange(1, 6000).filter((id) => id % 20 === 0);
  let peakBytes = 0;
  for (const slowId of slowIds) {
    await simulation.callCommands([
      ...createRange(slowId - 19, slowId).map((id) => buildXadd('busy', id, 'MAXLEN', 10)),
      buildXadd('slow', slowId),
    ]);
    await simulation.clock.advanceTime(10);
    peakBytes = Math.max(peakBytes, getLogBytes(simulation));
  }
  const { entryBytes } = simulation.storage.store.keyspace.usage;
  expect(peakBytes).toBeLessThan(2 * entryBytes + 9 * SEGMENT_BYTES);
  await simulation.clock.advanceTime(4000);
  expect(getLogBytes(simulation)).toBeLessThan(1.5 * entryBytes + SEGMENT_BYTES);
  simulation.cutPower();
  await simulation.start();
  expect(await simulation.call('XRANGE', 'slow', '-', '+')).toEqual(buildEntries(slowIds));
});

test("beside a busy stream, a slow one's entries are not copied over and over", async () => {
  const simulation = await Simulation.start({ limits: { segmentBytes: 8 * SEGMENT_BYTES, workPerSlice: 20_000 } });
  const slowIds = createRange(1, 1200).map((iteration) => 50 * iteration);
  for (const slowId of slowIds) {
    await simulation.callCommands([
      ...createRange(slowId - 49, slowId).map((id) => buildXadd('busy', id, 'MAXLEN', 10)),
      buildXadd('slow', slowId),
    ]);
    await simulation.clock.advanceTime(10);
  }
  const { keyspace } = simulation.storage.store;
  const copiedBytes = (keyspace.compactedEndPage - FIRST_COMPACTED_PAGE) * BLOCK_BYTES;
  expect([copiedBytes > 0, copiedBytes / keyspace.usage.entryBytes < 4]).toEqual([true, true]);
  expect(await simulation.call('XRANGE', 'slow', '-', '+')).toEqual(buildEntries(slowIds));
});

test('an entry larger than one read is copied completely', async () => {
  const simulation = await Simulation.start({ limits: { segmentBytes: 2_000_000 } });
  const large = simulation.random.nextBytes(300_000).toString('hex');
  await simulation.callCommands([
    ['XADD', 'gone', 1, 'v', large.repeat(3)],
    ['XADD', 'kept', 1, 'v', large],
    ['DEL', 'gone'],
  ]);
  await simulation.clock.advanceTime(4000);
  expect(simulation.listFileNames('.log')).not.toContain('0000000000000000.log');
  expect(await simulation.call('XRANGE', 'kept', '-', '+')).toEqual([['1-0', ['v', large]]]);
});

test('an idle daemon writes nothing once no space is reclaimable', async () => {
  const simulation = await Simulation.start();
  await runInBatches(
    simulation,
    createRange(1, 3000).map((id) => ['XADD', `k${id % 3}`, `${id}-${id}`, '', '']),
  );
  await simulation.call('DEL', 'k0');
  await simulation.clock.advanceTime(5000);
  const idleState = [simulation.listFileNames(''), simulation.storage.log.writer.committedBatch];
  await simulation.clock.advanceTime(60_000);
  expect([simulation.listFileNames(''), simulation.storage.log.writer.committedBatch]).toEqual(idleState);
});

test('a reply in progress pins its segments, and no later ones', async () => {
  const simulation = await Simulation.start();
  await runInBatches(
    simulation,
    createRange(1, 3000).map((id) => buildXadd('s', id)),
  );
  const reader = simulation.connect();
  reader.isReading = false;
  const reply = reader.send('XRANGE', 's', '-', '+');
  await simulation.clock.stepUntil(() => reader.hasRunAll);
  await simulation.call('DEL', 's');
  await simulation.clock.advanceTime(3000);
  const pinnedBytes = getLogBytes(simulation);
  await runInBatches(
    simulation,
    createRange(1, 2000).map((id) => buildXadd('later', id, 'MAXLEN', 1)),
  );
  await simulation.clock.advanceTime(3000);
  expect(getLogBytes(simulation)).toBeLessThan(pinnedBytes + 2 * SEGMENT_BYTES);

  reader.resumeReading();
  expect(await simulation.clock.runUntilSettled(reply)).toEqual(buildEntries(createRange(1, 3000)));
  await simulation.clock.advanceTime(1000);
  expect(getLogBytes(simulation)).toBeLessThan(2 * SEGMENT_BYTES);
});

test.for(['always', 'no'] as const)(
  'with %s, a power failure at any step of compaction loses no entry and restores no deleted one',
  async (policy) => {
    const retainedIds = createRange(1, 300).filter((id) => id % 10 === 0);
    let isFinished = false;
    for (let steps = 0; !isFinished; steps += 3) {
      const simulation = await Simulation.start({ seed: steps, policy, limits: { workPerSlice: 500 } });
      await runInBatches(
        simulation,
        createRange(1, 300).map((id) => buildXadd(id % 10 === 0 ? 'kept' : 'gone', id)),
      );
      await simulation.call('DEL', 'gone');
      await simulation.clock.runUntilSettled(simulation.storage.log.writer.waitForSync());
      for (let step = 0; step < steps; step++) await simulation.clock.step();
      isFinished = getLogBytes(simulation) < SEGMENT_BYTES;
      simulation.cutPower();
      await simulation.start();
      expect(await simulation.call('KEYS', '*')).toEqual(['kept']);
      expect(await simulation.call('XRANGE', 'kept', '-', '+')).toEqual(buildEntries(retainedIds));
    }
  },
);

test('open files stay bounded however many segments are read', async () => {
  const simulation = new Simulation();
  let openFiles = 0;
  const open = simulation.disk.open.bind(simulation.disk);
  simulation.disk.open = async (name, mode) => {
    const file = await open(name, mode);
    openFiles++;
    return { ...file, close: () => file.close().then(() => void openFiles--) };
  };
  await simulation.start();
  await runInBatches(
    simulation,
    createRange(1, 3000).map((id) => buildXadd('s', id)),
  );
  await simulation.clock.advanceTime(3000);
  await simulation.call('XRANGE', 's', '-', '+');
  expect(simulation.storage.log.segments.listAll().length).toBeGreaterThan(20);
  expect(openFiles).toBeLessThanOrEqual(simulation.limits.openSegments + 2);
});

test('while a slow reader pins dead segments, compaction pauses below the quota, and resumes afterwards', async () => {
  const maxDiskBytes = 1_100_000;
  const simulation = await Simulation.start({ limits: { maxDiskBytes, workPerSlice: 2000 } });
  await runInBatches(
    simulation,
    createRange(1, 3400).map((id) => buildXadd(id % 10 < 7 ? 'kept' : 'gone', id)),
  );
  const reader = simulation.connect();
  reader.isReading = false;
  void reader.send('XRANGE', 'kept', '-', '+');
  await simulation.call('DEL', 'gone');
  await simulation.clock.advanceTime(5000);
  expect(simulation.disk.usedBytes).toBeLessThanOrEqual(maxDiskBytes);
  reader.resumeReading();
  await simulation.clock.advanceTime(5000);
  expect(getLogBytes(simulation)).toBeLessThan(1.35 * simulation.storage.store.keyspace.usage.entryBytes);
});

test('an idle daemon with a small quota takes a bounded number of snapshots', async () => {
  const simulation = await Simulation.start({ limits: { maxDiskBytes: 1024 * 1024 } });
  await runInBatches(
    simulation,
    createRange(1, 500).map((id) => buildXadd('s', id, 'MAXLEN', 1)),
  );
  await simulation.clock.advanceTime(3000);
  const { takenCount } = simulation.storage.snapshots;
  await simulation.clock.advanceTime(3000);
  expect(simulation.storage.snapshots.takenCount).toBe(takenCount);
});

test.each([
  ['a snapshot fails once', (simulation: Simulation) => failNextOpen(simulation, '.snapshot.tmp')],
  ['the reserve is deleted', deleteReserve],
  [
    'an old segment is deleted',
    (simulation: Simulation) => simulation.disk.files.delete(simulation.listFileNames('.log')[0]),
  ],
])('space is still reclaimed if %s', async (_name, injectFault) => {
  const simulation = await Simulation.start({ limits: { maxDiskBytes: 1024 * 1024 } });
  await runInBatches(
    simulation,
    createRange(1, 1000).map((id) => buildXadd('s', id)),
  );
  await simulation.clock.advanceTime(2000);
  injectFault(simulation);
  await simulation.callCommands([...createRange(1001, 1200).map((id) => buildXadd('s', id)), ['DEL', 's']]);
  await simulation.clock.advanceTime(12_000);
  expect(getLogBytes(simulation)).toBeLessThan(SEGMENT_BYTES);
  expect([simulation.failures, listReserveFiles(simulation).length > 0]).toEqual([[], true]);
});

function failNextOpen(simulation: Simulation, suffix: string) {
  const open = simulation.disk.open.bind(simulation.disk);
  simulation.disk.open = async (name, mode) => {
    if (!name.endsWith(suffix)) return open(name, mode);
    simulation.disk.open = open;
    throw Object.assign(new Error('too many open files'), { code: 'EMFILE' });
  };
}

test('streams that are renamed during compaction keep their entries', async () => {
  const simulation = await Simulation.start({ limits: { workPerSlice: 20 } });
  const slow = createRange(1, 12);
  for (const id of createRange(1, 40)) {
    await simulation.callCommands(
      createRange(1, 48).map((n) => (n % 4 ? buildXadd('junk', 48 * id + n) : buildXadd(`${n / 4}:0`, id))),
    );
  }
  await simulation.call('DEL', 'junk');
  const bytesBefore = getLogBytes(simulation);
  for (const iteration of createRange(1, 1500)) {
    await simulation.callCommands(slow.map((n) => ['RENAME', `${n}:${iteration - 1}`, `${n}:${iteration}`]));
    await simulation.clock.advanceTime(1);
  }
  expect(simulation.storage.reclaimer.freedBytes).toBeGreaterThan(bytesBefore / 2);
  simulation.cutPower();
  await simulation.start();
  for (const n of slow)
    expect(await simulation.call('XRANGE', `${n}:1500`, '-', '+')).toEqual(buildEntries(createRange(1, 40)));
});
