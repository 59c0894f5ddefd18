import { describe, expect, test } from 'vitest';
import { isError } from '../../src/client/decoder.ts';
import { SimulatedFile } from '../../src/disk/simulated-file.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, runInBatches } from '../support/entries.ts';
import { deleteReserve } from '../support/reserve.ts';

const CAPACITY_BYTES = 1024 * 1024;
const BATCH_SIZE = 10;
const OOM = "OOM command not allowed when used memory > 'maxmemory'.";
const filterErrors = (replies) => replies.filter(isError);

/** Adds entries until one is rejected. Returns the accepted count and the error. */
async function fillUntilRejected(
  simulation: Simulation,
  createCommand = (id: number) => buildXadd('s', id),
  afterEach = () => {},
) {
  // Add in batches for speed while capacity is ample, and then one entry at a time to find the first rejection.
  for (let count = 0; count < 100_000;) {
    const hasFreeCapacity =
      !simulation.storage.capacity.findCapacityError('grow', 50_000) &&
      simulation.limits.maxMemoryBytes > CAPACITY_BYTES;
    const replies = await simulation.callCommands(
      createRange(count + 1, count + (hasFreeCapacity ? BATCH_SIZE : 1)).map(createCommand),
    );
    afterEach();
    if (isError(replies[0])) return { count, error: replies[0].error };
    count += replies.length;
  }
  throw new Error('no add was rejected');
}

describe.for([
  [
    'a full disk',
    'The disk is full.',
    (simulation) => Object.assign(simulation.disk, { capacityBytes: CAPACITY_BYTES }),
  ],
  [
    'a full quota',
    `The disk quota (max-disk ${CAPACITY_BYTES}) is full.`,
    (simulation) => Object.assign(simulation.limits, { maxDiskBytes: CAPACITY_BYTES }),
  ],
] as const)('%s', ([, reason, applyLimit]) => {
  async function startFullDatabase() {
    const simulation = new Simulation();
    applyLimit(simulation);
    await simulation.start();
    const expectWithinLimit = () => expect(simulation.disk.usedBytes).toBeLessThanOrEqual(CAPACITY_BYTES);
    await simulation.callCommands([
      ['XGROUP', 'CREATE', 's', 'g', 0, 'MKSTREAM'],
      ...createRange(1, 5).map((id) => buildXadd('capped', id)),
    ]);
    return {
      simulation,
      expectWithinLimit,
      ...(await fillUntilRejected(simulation, undefined, expectWithinLimit)),
    };
  }

  test('rejects new entries and changes nothing, once most of the space is used', async () => {
    const { simulation, count, error } = await startFullDatabase();
    expect(error).toBe(`${OOM} ${reason}`);
    const { commitLogBytes, compactedBytes } = simulation.storage.log.segments;
    expect(commitLogBytes + compactedBytes).toBeGreaterThan(0.75 * CAPACITY_BYTES);
    const large = ['XADD', 'new', '*', 'v', 'x'.repeat(50_000)];
    const replies = await simulation.callCommands([
      large,
      ['MULTI'],
      ['XDEL', 's', 1],
      large,
      ['EXEC'],
      ['EXISTS', 'new'],
    ]);
    expect(replies).toMatchObject([
      { error },
      'OK',
      'QUEUED',
      { error },
      { error: expect.stringMatching(/^EXECABORT/) },
      0,
    ]);
    expect(await simulation.call('XRANGE', 's', '-', '+')).toEqual(buildEntries(createRange(1, count)));
  });

  test('rejects an entry only after compaction has finished', async () => {
    const { simulation } = await startFullDatabase();
    const { compactionWrittenBytes } = simulation.storage.getStats();
    await simulation.clock.advanceTime(1000);
    expect(simulation.storage.getStats().compactionWrittenBytes).toBe(compactionWrittenBytes);
  });

  test('lets every entry be delivered and acknowledged, and restarts', async () => {
    const { simulation, expectWithinLimit, count } = await startFullDatabase();
    const work = createRange(1, count).flatMap((id) => [
      ['XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', 1, 'STREAMS', 's', '>'],
      ['XACK', 's', 'g', id],
    ]);
    expect(filterErrors(await runInBatches(simulation, work, expectWithinLimit))).toEqual([]);
    simulation.cutPower();
    await simulation.start();
    expect(
      await simulation.callCommands([
        ['XLEN', 's'],
        ['XPENDING', 's', 'g'],
      ]),
    ).toEqual([count, [0, null, null, null]]);
  });

  test.each([
    ['a trim', () => [['XTRIM', 's', 'MAXLEN', 1000]]],
    ['deleting every other entry', (count) => createRange(1, count >> 1).map((half) => ['XDEL', 's', 2 * half])],
  ])('accepts entries immediately after %s', async (_name, createRemovals) => {
    const { simulation, expectWithinLimit, count } = await startFullDatabase();
    const adds = createRange(count + 1, count + 1000).map((id) => buildXadd('s', id));
    expect(
      filterErrors(await runInBatches(simulation, [...createRemovals(count), ...adds], expectWithinLimit)),
    ).toEqual([]);
  });

  test('lets a capped stream keep accepting entries', async () => {
    const { simulation, expectWithinLimit } = await startFullDatabase();
    const adds = createRange(6, 3000).map((id) => buildXadd('capped', id, 'MAXLEN', 5));
    expect(filterErrors(await runInBatches(simulation, adds, expectWithinLimit))).toEqual([]);
    expect(await simulation.call('XRANGE', 'capped', '-', '+')).toEqual(buildEntries(createRange(2996, 3000)));
  });
});

test('when another program fills the disk, the daemon runs on its reserve until space is freed', async () => {
  const simulation = new Simulation();
  simulation.disk.capacityBytes = 4 * CAPACITY_BYTES;
  await simulation.start();
  await runInBatches(
    simulation,
    createRange(1, 2000).map((id) => buildXadd('s', id)),
  );
  await simulation.clock.advanceTime(2000);
  const exhaustFreeSpace = () => {
    simulation.disk.capacityBytes = simulation.disk.usedBytes;
  };
  exhaustFreeSpace();
  const { count, error } = await fillUntilRejected(simulation, (id) => buildXadd('s', 2000 + id));
  expect(error).toBe(`${OOM} The disk is full.`);
  expect(await simulation.call('XDEL', 's', ...createRange(1, 100))).toBe(100);
  exhaustFreeSpace();
  simulation.cutPower();
  await simulation.start();
  expect(await simulation.call('XRANGE', 's', '-', '+')).toEqual(buildEntries(createRange(101, 2000 + count)));
  simulation.disk.capacityBytes = 4 * CAPACITY_BYTES;
  await simulation.clock.advanceTime(500);
  expect([await simulation.call(...buildXadd('s', 9000)), simulation.failures]).toEqual(['9000-0', []]);
});

test('a directory that is over its quota opens, and can be trimmed back under it', async () => {
  const simulation = await Simulation.start();
  await runInBatches(
    simulation,
    createRange(1, 6000).map((id) => ['XADD', 's', id, 'v', simulation.random.nextBytes(200)]),
  );
  await simulation.stop();
  simulation.limits = { ...simulation.limits, maxDiskBytes: CAPACITY_BYTES };
  await simulation.start();
  const replies = await simulation.callCommands([
    buildXadd('s', 7000),
    ['XTRIM', 's', 'MAXLEN', 10],
    buildXadd('s', 7001),
  ]);
  expect(replies).toEqual([{ error: expect.stringContaining(OOM) }, 5990, '7001-0']);
});

test('a copy of a truncated log tail stops counting against the quota once it is deleted', async () => {
  const simulation = new Simulation({ limits: { maxDiskBytes: CAPACITY_BYTES } });
  const copy = new SimulatedFile();
  copy.resize(CAPACITY_BYTES);
  simulation.disk.files.set('0000000000000000.log.4096.cut', copy);
  await simulation.start();
  expect(await simulation.call(...buildXadd('s', 1))).toEqual({ error: expect.stringContaining(OOM) });
  simulation.disk.files.delete('0000000000000000.log.4096.cut');
  await simulation.clock.advanceTime(500);
  expect(await simulation.call(...buildXadd('s', 1))).toBe('1-0');
});

test('at maxmemory only growth is rejected, across a restart, until keys are deleted', async () => {
  const simulation = await Simulation.start({ limits: { maxMemoryBytes: 200_000 } });
  await simulation.callCommands([buildXadd('s', 1), ['XGROUP', 'CREATE', 's', 'g', 0]]);
  const { count, error } = await fillUntilRejected(simulation, (id) => buildXadd(`k${id}`, 1));
  expect(error).toBe(`${OOM} Keys, the index and pending entries fill the 200000 bytes of maxmemory.`);
  expect(Number(await simulation.getInfoField('used_memory'))).toBeLessThan(202_000);
  const replies = await simulation.callCommands([
    ['XREADGROUP', 'GROUP', 'g', 'c', 'STREAMS', 's', '>'],
    ['XACK', 's', 'g', 1],
    buildXadd('s', 2, 'MAXLEN', 1),
    buildXadd('s', 3),
  ]);
  expect(replies).toEqual([[['s', buildEntries([1])]], 1, '2-0', { error }]);
  simulation.cutPower();
  await simulation.start();
  expect(await simulation.call('DBSIZE')).toBe(count + 1);
  expect(
    await simulation.callCommands([['DEL', ...createRange(1, 10).map((id) => `k${id}`)], buildXadd('s', 3)]),
  ).toEqual([10, '3-0']);
});

test('once pending entries fill their share of memory, a worker can still read and claim them', async () => {
  const simulation = await Simulation.start({ limits: { maxMemoryBytes: 100_000, segmentBytes: 4 * CAPACITY_BYTES } });
  const groups = createRange(1, 40);
  await simulation.callCommands([
    ...createRange(1, 5000).map((id) => ['XADD', 's', id, 'f', 'v']),
    ...groups.map((group) => ['XGROUP', 'CREATE', 's', group, 0]),
  ]);
  const reads = await simulation.callCommands(
    groups.map((group) => ['XREADGROUP', 'GROUP', group, 'c', 'STREAMS', 's', '>']),
  );
  expect(reads.at(-1)).toEqual({ error: expect.stringContaining('maxmemory.') });
  expect(Number(await simulation.getInfoField('used_memory'))).toBeLessThan(100_000 + 8.1 * CAPACITY_BYTES);
  const replies = await simulation.callCommands([
    ['XREADGROUP', 'GROUP', 1, 'c', 'COUNT', 1, 'STREAMS', 's', 0],
    ['XAUTOCLAIM', 's', 1, 'other', 0, 0, 'COUNT', 1, 'JUSTID'],
  ]);
  expect(replies).toEqual([[['s', [['1-0', ['f', 'v']]]]], ['2-0', ['1-0'], []]]);
});

test('a torn write is truncated even without space for its copy, and a trim then frees the disk', async () => {
  const simulation = await Simulation.start({ limits: { segmentsPerSnapshot: Infinity } });
  await runInBatches(
    simulation,
    createRange(1, 500).map((id) => buildXadd('s', id)),
  );
  await simulation.clock.advanceTime(2000);
  simulation.kill();
  const tail = simulation.getFile(simulation.listFileNames('.log').at(-1));
  tail.write(new Uint8Array(200_000).fill(1), tail.size);
  deleteReserve(simulation);
  simulation.disk.capacityBytes = simulation.disk.usedBytes;
  await simulation.start();
  expect(simulation.logLines.at(-1)?.message).toContain('no space to save a copy');
  simulation.disk.capacityBytes = simulation.disk.usedBytes + 10_000;
  await simulation.clock.advanceTime(300);
  expect(await simulation.call('XTRIM', 's', 'MAXLEN', 1)).toBe(499);
});

test('the usage counters return to zero when everything is removed', async () => {
  const simulation = await Simulation.start();
  await runInBatches(simulation, [
    ...createRange(1, 900).map((id) => buildXadd('s', id)),
    ...['a', 'b', 'c'].flatMap((group) => [
      ['XGROUP', 'CREATE', 's', group, 0],
      ['XREADGROUP', 'GROUP', group, 'ann', 'COUNT', 400, 'STREAMS', 's', '>'],
      ['XREADGROUP', 'GROUP', group, 'bob', 'STREAMS', 's', '>'],
    ]),
    ['XAUTOCLAIM', 's', 'a', 'cy', 0, 0],
    ['XACK', 's', 'a', ...createRange(100, 500)],
    ['XGROUP', 'DELCONSUMER', 's', 'b', 'bob'],
    ['XGROUP', 'DESTROY', 's', 'c'],
    ['XDEL', 's', ...createRange(200, 800)],
    ['XTRIM', 's', 'MAXLEN', 150],
  ]);
  await simulation.clock.advanceTime(3000);
  expect(simulation.storage.store.keyspace.usage).toMatchObject({ entries: 150, pendingRows: 899, records: 7 });
  await simulation.call('DEL', 's');
  expect(new Set(Object.values(simulation.storage.store.keyspace.usage))).toEqual(new Set([0]));
});
