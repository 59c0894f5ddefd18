import { expect, test } from 'vitest';
import { MANIFEST_NAME } from '../../src/archive/manifest.ts';
import { Bucket } from '../../src/tools/simulator/archive/bucket.ts';
import { Machine } from '../../src/tools/simulator/archive/machine.ts';
import { loadFixture, loadObjects, OPEN_TIME_MS, readFixture } from '../golden/fixtures.ts';
import { waitForUpload } from '../support/simulated-archive.ts';

const LIMITS = { archiveGraceMs: 1000, workPerSlice: 2000 };
const CONVERSION_MS = 12_000;

function createMachine(bucket: Bucket, isStandby = false) {
  const machine = Object.assign(new Machine(bucket, { limits: LIMITS }), { isStandby });
  machine.clock.wallOffsetMs += OPEN_TIME_MS - machine.clock.nowMs();
  return machine;
}

/** Returns the entries of each stream in database 0. */
async function readEntries(machine: Machine) {
  const [, keys] = (await machine.call('SCAN', 0, 'COUNT', 10_000, 'TYPE', 'stream')) as [string, string[]];
  return machine.callCommands(keys.sort().map((key) => ['XRANGE', key, '-', '+']));
}

test.each(['its directory', 'a restore', 'a promotion'])(
  'a version 1 archive is converted after %s starts the writer, while a standby follows',
  async (origin) => {
    const bucket = new Bucket();
    loadObjects(bucket);
    const standby = createMachine(bucket, true);
    await standby.start();
    const expected = await readEntries(standby);
    expect(expected.flat().length).toBe(94);
    const writer = createMachine(bucket, origin === 'a promotion');
    if (origin === 'its directory') await loadFixture(writer, 'archive-directory');
    if (origin === 'a restore') await writer.clock.runUntilSettled(writer.restore());
    await writer.start();
    if (origin === 'a promotion') expect(await writer.call('MR.PROMOTE')).toBe('OK');
    await bucket.clock.advanceTime(CONVERSION_MS);
    await waitForUpload(writer);
    const oldFileObjects = [...readFixture('archive-objects').keys()].filter((name) => /\.(log|snapshot)\./.test(name));
    expect(oldFileObjects.filter((name) => bucket.objects.has(name))).toEqual([]);
    expect(Buffer.from(bucket.objects.get(MANIFEST_NAME).bytes).toString()).toMatch(/^\{"format":2,.*\.blocks"/);
    expect(await readEntries(writer)).toEqual(expected);
    expect(await readEntries(standby)).toEqual(expected);
    writer.kill();
    const restored = createMachine(bucket);
    await restored.clock.runUntilSettled(restored.restore());
    await restored.start();
    expect(await readEntries(restored)).toEqual(expected);
    expect([writer, standby, restored].flatMap(({ failures }) => failures)).toEqual([]);
  },
);
