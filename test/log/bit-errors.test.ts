import { crc32 } from 'node:zlib';
import { expect, test } from 'vitest';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, runInBatches } from '../support/entries.ts';
import { FRAME_HEADER_BYTES, listFrames, PAGE_BYTES } from '../support/frames.ts';

const SEGMENT = '0000000000000000.log';
const SCRUB_MS = 4000;
const LIMITS = { segmentBytes: 1024 * 1024, segmentsPerSnapshot: Infinity };

const readAllEntries = (simulation: Simulation) => simulation.call('XRANGE', 's', '-', '+');
const getCorrections = ({ logLines }: Simulation) =>
  logLines.filter(({ message }) => message === 'corrected a flipped bit').map(({ fields }) => fields);

function copySimulation(original: Simulation) {
  const copy = new Simulation({ limits: original.limits });
  copy.disk.copyFrom(original.disk);
  return copy;
}

/**
 * Adds each of `values` in its own batch, and kills the daemon before it writes a marker, so the log does not record
 * that the last batch was synced.
 */
async function writeAndKill(values: Array<string | Buffer>) {
  const simulation = await Simulation.start({ limits: LIMITS });
  for (const [index, value] of values.entries()) await simulation.call('XADD', 's', index + 1, 'f', value);
  const entries = (await readAllEntries(simulation)) as unknown[];
  simulation.kill();
  return { simulation, entries, frames: listFrames(simulation, SEGMENT) };
}

/**
 * Flips `bit` of file `name` in a copy of `original`. Expects intact `entries`, one corruption report, and a correction
 * that survives a power failure.
 */
async function expectCorrected(original: Simulation, name: string, bit: number, entries: unknown, idleMs = 0) {
  const simulation = copySimulation(original);
  const offset = bit >> 3;
  simulation.getFile(name).flipBits(offset, 1 << (bit & 7));
  await simulation.start();
  await simulation.clock.advanceTime(idleMs);
  const served = await readAllEntries(simulation);
  const { truncatedBytes, segments } = simulation.storage.log;
  simulation.cutPower();
  expect(
    [
      served,
      truncatedBytes,
      segments.bitErrors.correctedCount,
      getCorrections(simulation),
      simulation.getFile(name).bytes[offset] ?? 0,
    ],
    `bit ${bit & 7} at offset ${offset} of ${name}`,
  ).toEqual([entries, 0, 1, [{ file: name, offset, isRewritten: true }], original.getFile(name).bytes[offset]]);
}

const listBits = (start: number, end: number, stride = 1) =>
  createRange(8 * start, 8 * end - 1).filter((bit) => bit % stride === 0);

test('after a kill, a flipped bit in the file header, any frame or the zero fill is corrected', async () => {
  const { simulation, entries, frames } = await writeAndKill(['one', 'two']);
  const { start, end } = frames[1];
  const bits = [
    ...listBits(0, 64, 7),
    ...listBits(PAGE_BYTES, end + 40, 7),
    ...listBits(start, start + FRAME_HEADER_BYTES),
  ];
  for (const bit of [...bits, 8 * simulation.getFile(SEGMENT).size - 1])
    await expectCorrected(simulation, SEGMENT, bit, entries);
});

test('every bit of a frame header is corrected in the middle of a large batch of zeros', async () => {
  const { simulation, entries } = await writeAndKill([Buffer.alloc(140_000)]);
  for (const bit of [...listBits(2 * PAGE_BYTES, 2 * PAGE_BYTES + FRAME_HEADER_BYTES), 8 * (2 * PAGE_BYTES + 1000)])
    await expectCorrected(simulation, SEGMENT, bit, entries);
});

test('a flipped bit in padding is corrected', async () => {
  const { simulation, entries, frames } = await writeAndKill(['v'.repeat(4020), 'two']);
  expect([frames[0].end < 2 * PAGE_BYTES, frames[1].start]).toEqual([true, 2 * PAGE_BYTES]);
  await expectCorrected(simulation, SEGMENT, 8 * frames[0].end, entries);
});

async function writeSnapshotsAndStop() {
  const simulation = await Simulation.start();
  await runInBatches(
    simulation,
    createRange(1, 200).map((id) => buildXadd('s', id)),
  );
  await simulation.call('SAVE');
  await simulation.call('SAVE');
  await simulation.stop();
  return { simulation, entries: buildEntries(createRange(1, 200)) };
}

test('a flipped bit in a snapshot, a chunk length included, or in last-stop is corrected', async () => {
  const { simulation, entries } = await writeSnapshotsAndStop();
  const snapshot = simulation.listFileNames('.snapshot')[1];
  const bits = [...listBits(64, 72), ...listBits(0, simulation.getFile(snapshot).size, 53)];
  for (const bit of bits) await expectCorrected(simulation, snapshot, bit, entries);
  for (const bit of listBits(0, 64, 53)) await expectCorrected(simulation, 'last-stop', bit, entries);
});

test('the scrubber corrects files that recovery does not read', async () => {
  const { simulation, entries } = await writeSnapshotsAndStop();
  for (const offset of [13, 2000, PAGE_BYTES + 4, PAGE_BYTES + 500])
    await expectCorrected(simulation, SEGMENT, 8 * offset, entries, SCRUB_MS);
  await expectCorrected(simulation, simulation.listFileNames('.snapshot')[0], 8 * 80, entries, SCRUB_MS);
});

test.each([false, true])('a read corrects a flipped bit, and reports it once (evicted: %s)', async (isEvicted) => {
  const { simulation, entries } = await writeSnapshotsAndStop();
  const [offset, file] = [PAGE_BYTES + 500, simulation.getFile(SEGMENT)];
  const correctByte = file.bytes[offset];
  file.flipBits(offset, 1);
  await simulation.start();
  simulation.storage.log.segments.disk.isRemote = (name) => isEvicted && name === SEGMENT;
  expect([await readAllEntries(simulation), await readAllEntries(simulation)]).toEqual([entries, entries]);
  await simulation.clock.advanceTime(100);
  expect(getCorrections(simulation)).toEqual([{ file: SEGMENT, offset, isRewritten: !isEvicted }]);
  expect(file.bytes[offset]).toBe(isEvicted ? correctByte ^ 1 : correctByte);
});

test('a power failure at any step of a correction loses nothing', async () => {
  const { simulation: original, entries, frames } = await writeAndKill(['one', 'two']);
  for (let step = 0, isHalted = true; isHalted; step++) {
    const simulation = copySimulation(original);
    simulation.getFile(SEGMENT).flipBits(frames[1].start + 40, 8);
    simulation.disk.remainingCalls = step;
    await simulation.clock.runUntilSettled(simulation.boot(), () => simulation.disk.isHalted);
    isHalted = simulation.disk.isHalted;
    simulation.cutPower();
    await simulation.start();
    expect(await readAllEntries(simulation)).toEqual(entries);
  }
});

test('a torn frame whose syndrome matches one flipped bit is truncated, not corrected', async () => {
  const { simulation, entries, frames } = await writeAndKill(['one', 'v'.repeat(2000)]);
  const { start, end } = frames[1];
  const bytes = Buffer.from(simulation.getFile(SEGMENT).bytes).fill(0, PAGE_BYTES + 512, PAGE_BYTES + 1024);
  bytes.writeUInt32LE(crc32(bytes.subarray(start + 4, end), (bytes.readUInt32LE(12) ^ start) >>> 0), start);
  bytes[PAGE_BYTES + 1500] ^= 1;
  simulation.getFile(SEGMENT).write(bytes, 0);
  await simulation.start();
  expect([await readAllEntries(simulation), getCorrections(simulation)]).toEqual([entries.slice(0, 1), []]);
});

test('zeros on sector boundaries do not prevent a correction once a later frame proves the sync', async () => {
  const { frames, simulation: probe } = await writeAndKill(['v'.repeat(2000)]);
  const valueOffset = Buffer.from(probe.getFile(SEGMENT).bytes).indexOf('vvvv', frames[0].start) - PAGE_BYTES;
  const value = Buffer.alloc(2000, 'v').fill(0, 512 - valueOffset, 1024 - valueOffset);
  const { simulation, entries } = await writeAndKill([value, 'two']);
  await expectCorrected(simulation, SEGMENT, 8 * (PAGE_BYTES + 1500), entries);
});

// The two page offsets differ only in bit 12 or bit 20. The resulting checksum mismatch resembles a one-bit error in
// the body length or the payload length, respectively.
test.each([1, 256])(
  'an intact page that was also written %d pages later is reported as corrupt, not corrected',
  async (distance) => {
    const simulation = await Simulation.start({ limits: { ...LIMITS, segmentBytes: 1024 * PAGE_BYTES } });
    await simulation.call('XADD', 's', 1, 'f', 'v'.repeat(300 * PAGE_BYTES));
    await simulation.callCommands([['SAVE'], ['SAVE']]);
    await simulation.stop();
    const file = simulation.getFile(SEGMENT);
    file.write(file.bytes.slice(2 * PAGE_BYTES, 3 * PAGE_BYTES), (2 + distance) * PAGE_BYTES);
    await simulation.start();
    await simulation.clock.advanceTime(SCRUB_MS);
    expect([getCorrections(simulation), await simulation.getInfoField('damaged_pages')]).toEqual([[], '1']);
  },
);
