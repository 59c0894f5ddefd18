import { constants } from 'node:os';
import { describe, expect, test } from 'vitest';
import { systemClock } from '../../src/base/clock.ts';
import { createSystemError } from '../../src/base/errors.ts';
import { KIB, MIB } from '../../src/base/limits.ts';
import { createSeededRandom } from '../../src/base/random.ts';
import { isError } from '../../src/client/decoder.ts';
import { withFile } from '../../src/disk/files.ts';
import { ReservedDisk } from '../../src/disk/reserved-disk.ts';
import { SimulatedDisk } from '../../src/disk/simulated-disk.ts';
import { SimulatedFile } from '../../src/disk/simulated-file.ts';
import { SEGMENT_NAME } from '../../src/log/segment.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, runInBatches } from '../support/entries.ts';
import { deleteReserve, listReserveFiles } from '../support/reserve.ts';

const LIMITS = { segmentBytes: 256 * KIB, workPerSlice: 2000 };
const DISK_FULL = { error: expect.stringContaining('The disk is full') };
const UNLIMITED = Number.MAX_SAFE_INTEGER;

async function startWithQueue(entryCount: number, { seed = 1, isCompressing = false } = {}) {
  const simulation = new Simulation({ seed, limits: LIMITS });
  simulation.disk.isCompressing = isCompressing;
  await simulation.start();
  await simulation.call('XGROUP', 'CREATE', 's', 'g', 0, 'MKSTREAM');
  await runInBatches(
    simulation,
    createRange(1, entryCount).map((id) => buildXadd('s', id)),
  );
  await simulation.clock.advanceTime(2000);
  return simulation;
}

/** Delivers, acknowledges and deletes each entry, and checks every reply. */
async function drainQueue(simulation: Simulation, firstId: number, lastId: number) {
  for (const id of createRange(firstId, lastId)) {
    const replies = await simulation.callCommands([
      ['XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', 1, 'STREAMS', 's', '>'],
      ['XACKDEL', 's', 'g', 'IDS', 1, id],
    ]);
    expect(replies).toEqual([[['s', buildEntries([id])]], [1]]);
    if (id % 20 === 0) await simulation.clock.advanceTime(20);
  }
}

describe.each([
  ['root has filled the file system', 'unprivilegedBytes'],
  ['the user is far over quota', 'quotaBytes'],
] as const)('when %s, and freed blocks cannot be allocated again', (_name, limit) => {
  test('a queue drains across restarts, and adds resume when space is freed', async () => {
    const simulation = await startWithQueue(3000);
    simulation.disk[limit] = 0;
    for (const [index, stop] of (['stop', 'kill', 'cutPower'] as const).entries()) {
      await drainQueue(simulation, 1000 * index + 1, 1000 * index + 1000);
      expect(await simulation.call(...buildXadd('s', 20_000))).toEqual(DISK_FULL);
      await simulation[stop]();
      await simulation.start();
    }
    expect([await simulation.call('XLEN', 's'), simulation.failures]).toEqual([0, []]);

    simulation.disk[limit] = UNLIMITED;
    await simulation.clock.advanceTime(3000);
    expect(await simulation.call(...buildXadd('s', 20_000))).toBe('20000-0');
    expect(simulation.disk.usedBytes).toBeLessThan(4 * LIMITS.segmentBytes);
  });

  test('deleted segments are recycled, so draining may log several times the reserve', async () => {
    const simulation = await startWithQueue(10_000);
    const { disk, log } = simulation.storage;
    const [{ reserveBytes }, { acceptedBytes }] = [disk, log.writer];
    simulation.disk[limit] = 0;
    for (let firstId = 1; firstId < 10_000; firstId += 20) {
      const ids = createRange(firstId, firstId + 19);
      const replies = await simulation.callCommands([
        ['XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', 20, 'STREAMS', 's', '>'],
        ...createRange(1, 8).map(() => ['XCLAIM', 's', 'g', 'c', 0, ...ids, 'JUSTID']),
        ['XACKDEL', 's', 'g', 'IDS', 20, ...ids],
      ]);
      expect(replies.find(isError)).toBeUndefined();
      await simulation.clock.advanceTime(20);
    }
    expect(log.writer.acceptedBytes - acceptedBytes).toBeGreaterThan(2 * reserveBytes);
  });

  test('exhausting the reserve rejects commands and does not stop the daemon', async () => {
    const simulation = await startWithQueue(20);
    await simulation.call('XREADGROUP', 'GROUP', 'g', 'c', 'STREAMS', 's', '>');
    simulation.disk[limit] = 0;
    let reply: unknown;
    for (let count = 0; count < 5000 && !isError(reply); count++) {
      reply = await simulation.call('XCLAIM', 's', 'g', 'c', 0, ...createRange(1, 20), 'JUSTID');
    }
    expect(reply).toEqual(DISK_FULL);
    await simulation.clock.advanceTime(15_000);
    expect([await simulation.call('XLEN', 's'), simulation.failures]).toEqual([20, []]);
  });
});

test('a power failure at any step of moving a segment into the reserve loses nothing', async () => {
  const prepared = await startWithQueue(300);
  await prepared.stop();
  let hasMoved = false;
  for (let callCount = 0; callCount < 120; callCount++) {
    const simulation = new Simulation({ seed: callCount, limits: LIMITS });
    simulation.disk.copyFrom(prepared.disk);
    await simulation.start();
    Object.assign(simulation.disk, { unprivilegedBytes: 0, remainingCalls: callCount });
    const client = simulation.connect();
    let deletedCount = 0;
    void (async () => {
      while ((await client.send('XDEL', 's', deletedCount + 1)) === 1) deletedCount++;
    })();
    await simulation.clock.stepUntil(() => simulation.disk.isHalted);
    hasMoved ||= simulation.storage.disk.isReusingBlocks;
    simulation.cutPower();
    await simulation.start();
    await simulation.call('XDEL', 's', deletedCount + 1);
    await simulation.call('XDEL', 's', 300);
    expect(await simulation.call('XRANGE', 's', '-', '+')).toEqual(buildEntries(createRange(deletedCount + 2, 299)));
  }
  expect(hasMoved).toBe(true);
});

test('a quota that statfs hides rejects adds, lets the queue drain, and is detected when raised', async () => {
  const simulation = await startWithQueue(1000);
  simulation.disk.quotaBytes = 2 * MIB;
  let lastId = 1000;
  while (!isError(await simulation.call('XADD', 's', lastId + 1, 'v', simulation.random.nextBytes(200)))) {
    if (++lastId % 20 === 0) await simulation.clock.advanceTime(20);
  }
  const { reserveBytes } = simulation.storage.disk;
  for (const _ of createRange(1, 30)) {
    await simulation.clock.advanceTime(200);
    await simulation.call(...buildXadd('other', ++lastId));
  }
  expect(await simulation.call('XADD', 'other', '*', 'v', simulation.random.nextBytes(200 * KIB))).toEqual(DISK_FULL);
  expect(simulation.storage.disk.reserveBytes).toBeGreaterThanOrEqual(reserveBytes);
  await drainQueue(simulation, 1, 500);
  simulation.disk.quotaBytes = UNLIMITED;
  await simulation.clock.advanceTime(2000);
  expect(await simulation.call('XADD', 'other', '99999-0', 'v', 'x'.repeat(8 * MIB))).toBe('99999-0');
  expect(simulation.failures).toEqual([]);
});

test('the reserve takes real space on a compressing file system', async () => {
  const simulation = await startWithQueue(1000, { isCompressing: true });
  simulation.disk.capacityBytes = simulation.disk.usedBytes;
  await drainQueue(simulation, 1, 500);
  expect(simulation.failures).toEqual([]);
});

test('the reserve is refilled when released space returns, although statfs still reports none', async () => {
  const disk = new SimulatedDisk(systemClock, createSeededRandom(1).next);
  const reserved = await ReservedDisk.create(disk, UNLIMITED, SEGMENT_NAME);
  const growReserve = async () => {
    await reserved.getSpace();
    while (await reserved.adjustReserve(MIB));
    return reserved.reserveBytes;
  };
  const completeBytes = await growReserve();
  disk.getSpace = async () => ({ freeBytes: 0, totalBytes: UNLIMITED });
  disk.capacityBytes = disk.usedBytes;
  await withFile(reserved, 'a', 'create', (file) => file.write(new Uint8Array(200 * KIB), 0));
  expect(await growReserve()).toBeLessThan(completeBytes - 200 * KIB);
  disk.capacityBytes = UNLIMITED;
  expect(await growReserve()).toBe(completeBytes);
});

test('recycled files are deleted only after new reserve files replace them', async () => {
  const disk = new SimulatedDisk(systemClock, createSeededRandom(1).next);
  const recycledNames = ['millrace-reserve.20', 'millrace-reserve.21'];
  for (const name of recycledNames)
    await withFile(disk, name, 'create', (file) => file.write(new Uint8Array(MIB / 2), 0));
  const reserved = await ReservedDisk.create(disk, UNLIMITED, SEGMENT_NAME);
  while (await reserved.adjustReserve(MIB)) expect(reserved.reserveBytes).toBeGreaterThanOrEqual((7 / 8) * MIB);
  expect(recycledNames.filter((name) => disk.files.has(name))).toEqual([]);
  expect(reserved.reserveBytes).toBeLessThanOrEqual(MIB);
});

test('shutdown succeeds with no free block for the shutdown marker', async () => {
  const simulation = await startWithQueue(10);
  deleteReserve(simulation);
  simulation.disk.unprivilegedBytes = 0;
  await simulation.stop();
  await simulation.start();
  expect([simulation.getFile('last-stop'), await simulation.call('XLEN', 's')]).toEqual([undefined, 10]);
});

describe('a file named reserve', () => {
  async function restartWithReserveFile(contents: Uint8Array, { mode = 0o600, isUpgrade = true }) {
    const simulation = await startWithQueue(10);
    await simulation.stop();
    if (isUpgrade) deleteReserve(simulation);
    const file = Object.assign(new SimulatedFile(), { mode });
    file.write(contents, 0);
    simulation.disk.files.set('reserve', file);
    await simulation.start();
    await simulation.clock.advanceTime(2000);
    return simulation;
  }

  test('from release 0.1.0 is deleted', async () => {
    const simulation = await restartWithReserveFile(new Uint8Array(2 * MIB), {});
    expect(simulation.getFile('reserve')).toBeUndefined();
    expect(listReserveFiles(simulation)).not.toEqual([]);
    expect(simulation.disk.usedBytes).toBeLessThan(MIB / 4);
  });

  test.each([
    ['has a byte that is not zero', Buffer.alloc(MIB + 9).fill(1, MIB + 8), {}],
    ["has a different mode from the store's files", Buffer.alloc(KIB), { mode: 0o644 }],
    ['coexists with a current reserve', Buffer.alloc(KIB), { isUpgrade: false }],
  ])('is left unchanged if it %s', async (_name, contents, options) => {
    const simulation = await restartWithReserveFile(contents, options);
    expect(contents.equals(simulation.getFile('reserve').bytes)).toBe(true);
  });
});

test('a queue drains while another process allocates every block that is freed', async () => {
  const simulation = await startWithQueue(3000);
  const { disk } = simulation;
  for (let firstId = 1; firstId < 3000; firstId += 20) {
    disk.capacityBytes = disk.usedBytes;
    await drainQueue(simulation, firstId, firstId + 19);
  }
  expect([await simulation.call('XLEN', 's'), simulation.failures]).toEqual([0, []]);
});

describe('when the file system has data space and no metadata space', () => {
  const rejectWithDiskFull = () => Promise.reject(createSystemError(constants.errno.ENOSPC, 'no metadata space'));

  test('a link replaces a rename that fails', async () => {
    const simulation = await startWithQueue(1000);
    simulation.disk.rename = rejectWithDiskFull;
    const { reserveBytes } = simulation.storage.disk;
    expect(await simulation.call('SAVE')).toBe('OK');
    expect(simulation.storage.disk.reserveBytes).toBeGreaterThanOrEqual(reserveBytes);
    await drainQueue(simulation, 1, 100);
    simulation.cutPower();
    await simulation.start();
    expect(await simulation.call('XRANGE', 's', '-', '+')).toEqual(buildEntries(createRange(101, 1000)));
  });

  test('no optional roll starts while files cannot be created, so a queue drains', async () => {
    const simulation = new Simulation({ seed: 1, limits: { segmentBytes: 4 * MIB } });
    await simulation.start();
    await simulation.call('XGROUP', 'CREATE', 's', 'g', 0, 'MKSTREAM');
    await runInBatches(
      simulation,
      createRange(1, 4000).map((id) => buildXadd('s', id)),
    );
    await simulation.clock.advanceTime(1000);
    const { disk } = simulation;
    const { open, getSpace } = disk;
    disk.open = (name, mode) => (mode === 'create' ? rejectWithDiskFull() : open.call(disk, name, mode));
    disk.getSpace = async () => ({ freeBytes: 0, totalBytes: UNLIMITED });
    await simulation.clock.advanceTime(500);
    expect(await simulation.call('SAVE')).toEqual({ error: expect.stringContaining('no space for a new file') });
    await drainQueue(simulation, 1, 3000);
    await simulation.clock.advanceTime(15_000);
    await drainQueue(simulation, 3001, 4000);
    Object.assign(disk, { open, getSpace });
    expect([await simulation.call('SAVE'), simulation.failures]).toEqual(['OK', []]);
  });
});

test('a segment is relocated when a write into its preallocated range fails, as on btrfs', async () => {
  const disk = new SimulatedDisk(systemClock, createSeededRandom(1).next);
  const open = disk.open.bind(disk);
  const inPlaceFiles = new Set<SimulatedFile | undefined>();
  let isFull = false;
  disk.open = async (name, mode) => {
    const [handle, file] = [await open(name, mode), disk.files.get(name)];
    return {
      ...handle,
      disableCopyOnWrite: () => void (file?.size === 0 && inPlaceFiles.add(file)),
      async write(bytes, offset) {
        if (isFull && !inPlaceFiles.has(file)) throw createSystemError(constants.errno.ENOSPC, 'overwriting allocates');
        await handle.write(bytes, offset);
      },
    };
  };
  const reserved = await ReservedDisk.create(disk, UNLIMITED, SEGMENT_NAME);
  while (await reserved.adjustReserve(MIB));
  const name = '0000000000000000.log';
  await withFile(reserved, name, 'create', async (file) => {
    await file.write(Buffer.alloc(64 * KIB).fill('a', 0, 2), 0);
    isFull = true;
    await file.write(Buffer.from('bb'), 2);
  });
  expect(Buffer.from(disk.files.get(name)?.bytes ?? []).toString('latin1', 0, 5)).toBe('aabb\0');
  expect(reserved.reserveBytes).toBeGreaterThan(0.9 * MIB);
});
