// Offsets and layouts here come from docs/format.md, not from the code under test.
import { crc32 } from 'node:zlib';
import { expect, test } from 'vitest';
import { OperatorError } from '../../src/base/errors.ts';
import { SimulatedFile } from '../../src/disk/simulated-file.ts';
import { Simulation, type SimulationOptions } from '../../src/tools/simulator/simulation.ts';
import { FRAME_HEADER_BYTES, listFrames, PAGE_BYTES } from '../support/frames.ts';

const getFile = (simulation: Simulation, name: string) => simulation.disk.files.get(name) as SimulatedFile;
const getFileBytes = (simulation: Simulation, name: string) => Buffer.from(getFile(simulation, name).bytes);
const trimTrailingZeros = (bytes: Buffer) => bytes.subarray(0, bytes.findLastIndex((byte) => byte !== 0) + 1);
const checksumDirectory = (simulation: Simulation) =>
  simulation.listFileNames('').map((name) => [name, crc32(trimTrailingZeros(getFileBytes(simulation, name)))]);
const readAllEntries = (simulation: Simulation) => simulation.call('XRANGE', 's', '-', '+');
const getTruncationLogs = (simulation: Simulation) =>
  simulation.logLines.filter(({ message }) => message.startsWith('truncated '));
const formatSegmentName = (page: number) => `${String(page).padStart(16, '0')}.log`;

function injectFile(simulation: Simulation, name: string, bytes: Uint8Array) {
  const file = new SimulatedFile();
  file.write(bytes, 0);
  file.sync();
  simulation.disk.files.set(name, file);
}

function editHeader(segment: Buffer, edit: (header: Buffer) => void) {
  edit(segment);
  segment.writeUInt32LE(crc32(segment.subarray(0, 60)), 60);
  return segment;
}

/** Adds each value in a batch of its own. The daemon is left running. */
async function writeEntries(values: (string | Buffer)[], options: SimulationOptions = {}) {
  const simulation = await Simulation.start({
    ...options,
    limits: { ...options.limits, segmentsPerSnapshot: Infinity },
  });
  for (const [index, value] of values.entries()) await simulation.call('XADD', 's', `${index + 1}-0`, 'f', value);
  const entries = (await readAllEntries(simulation)) as unknown[];
  expect(entries).toHaveLength(values.length);
  return { simulation, entries, names: simulation.listFileNames('.log') };
}

/** Creates a log of three segments, the last unsealed, and kills the daemon after it has written a marker. */
async function createThreeSegmentLog(seed = 1) {
  const log = await writeEntries(Array(10).fill('v'.repeat(1100)), { seed, limits: { segmentBytes: 2 * PAGE_BYTES } });
  await log.simulation.clock.advanceTime(300);
  log.simulation.kill();
  expect(log.names).toHaveLength(3);
  return log;
}

async function expectWritable(simulation: Simulation, entries: unknown[]) {
  expect(await readAllEntries(simulation)).toEqual(entries);
  await simulation.call('XADD', 's', '99-0', 'f', 'later');
  simulation.kill();
  await simulation.start();
  expect(await readAllEntries(simulation)).toEqual([...entries, ['99-0', ['f', 'later']]]);
}

/** Each case corrupts the directory, and returns the expected error text. */
const REJECTION_CASES: Record<string, (simulation: Simulation, names: string[]) => string | Promise<string>> = {
  'corrupt effects before a marker'(simulation, [, , last]) {
    const { start, end } = listFrames(simulation, last).at(-2) ?? { start: 0, end: 0 };
    getFile(simulation, last).flipBits(end - 1, 3);
    return `${last} is corrupt at offset ${start}`;
  },
  'a corrupt length that hides the later frames'(simulation, [, , last]) {
    getFile(simulation, last).flipBits(PAGE_BYTES + 5, 0xc0);
    return `${last} is corrupt at offset ${PAGE_BYTES}`;
  },
  'a synced sector that reads as zeros'(simulation, [, , last]) {
    getFile(simulation, last).write(new Uint8Array(512), PAGE_BYTES);
    return `${last} is corrupt at offset ${PAGE_BYTES}`;
  },
  'a lost seal before a segment that holds frames'(simulation, [, middle]) {
    const { start } = listFrames(simulation, middle).at(-1) ?? { start: 0 };
    getFile(simulation, middle).resize(start);
    return `${middle} is corrupt at offset ${start}`;
  },
  'an empty last segment file'(simulation, [, , last]) {
    getFile(simulation, last).resize(0);
    return `${last} is corrupt at offset 0`;
  },
  'a segment under the name of another'(simulation, [first, middle]) {
    injectFile(simulation, middle, getFileBytes(simulation, first));
    return `${middle} is corrupt at offset 0`;
  },
  'a missing first segment': (simulation, names) => removeFile(simulation, names[0]),
  'a missing middle segment': (simulation, names) => removeFile(simulation, names[1]),
  'a missing last segment': (simulation, names) => removeFile(simulation, names[2]),
  'a newer format'(simulation, [, , last]) {
    const newer = editHeader(getFileBytes(simulation, last), (header) => header.writeUInt32LE(99, 8));
    injectFile(simulation, last, newer);
    return `${last} has format version 99`;
  },
  async "another data directory's segment"(simulation, [, middle]) {
    injectFile(simulation, middle, getFileBytes((await createThreeSegmentLog(2)).simulation, middle));
    return `${middle} has another data ID`;
  },
};

function removeFile(simulation: Simulation, name: string) {
  simulation.disk.files.delete(name);
  return `${name} is missing`;
}

test.each(Object.keys(REJECTION_CASES))('%s fails startup with the file name, and changes no data', async (name) => {
  const { simulation, names } = await createThreeSegmentLog();
  const message = await REJECTION_CASES[name](simulation, names);
  const before = checksumDirectory(simulation);
  const starting = simulation.start();
  await expect(starting).rejects.toThrow(message);
  await expect(starting).rejects.toBeInstanceOf(OperatorError);
  expect(checksumDirectory(simulation)).toEqual(before);
});

test('recovers an intact log without truncation', async () => {
  const { simulation, entries } = await createThreeSegmentLog();
  await simulation.start();
  await expectWritable(simulation, entries);
  expect([getTruncationLogs(simulation), simulation.listFileNames('.cut')]).toEqual([[], []]);
});

const TORN_WRITE_CASES: Record<string, (file: SimulatedFile, start: number, end: number) => void> = {
  'its end': (file, _start, end) => file.resize(end - 3),
  'its first header': (file, start) => file.write(new Uint8Array(FRAME_HEADER_BYTES), start),
  'a page in its middle': (file) => file.write(new Uint8Array(PAGE_BYTES), 2 * PAGE_BYTES),
  'the rest of a sector after a short write': (file) => file.write(new Uint8Array(100), 3 * PAGE_BYTES - 100),
  'its entire last frame': (file) => file.resize(3 * PAGE_BYTES),
};

test.each(Object.keys(TORN_WRITE_CASES))(
  'a last batch that lost %s is truncated, copied and reported',
  async (name) => {
    const { simulation, entries, names } = await writeEntries(['kept', 'v'.repeat(9000)]);
    simulation.kill();
    const [segment] = names;
    const [, { start }, , { end }] = listFrames(simulation, segment);
    TORN_WRITE_CASES[name](getFile(simulation, segment), start, end);
    const tail = trimTrailingZeros(getFileBytes(simulation, segment)).subarray(start);
    await simulation.start();
    const copy = `${segment}.${start}.cut`;
    expect(getFileBytes(simulation, copy).equals(tail)).toBe(true);
    await expectWritable(simulation, entries.slice(0, 1));
    expect(getTruncationLogs(simulation)).toMatchObject([
      { level: 'warn', fields: { file: segment, offset: start, bytes: tail.length, copy } },
    ]);
  },
);

test('a second truncation at the same offset keeps the first copy', async () => {
  const { simulation, names } = await writeEntries(['kept']);
  const [{ end }] = listFrames(simulation, names[0]);
  for (const garbage of ['first', 'second']) {
    simulation.kill();
    getFile(simulation, names[0]).write(Buffer.from(garbage), end);
    await simulation.start();
  }
  const copies = simulation.listFileNames('.cut').map((name) => getFileBytes(simulation, name).toString());
  expect(copies.sort()).toEqual(['first', 'second']);
});

test('an empty successor of an unsealed segment is removed', async () => {
  const { simulation, entries, names } = await writeEntries(['kept']);
  simulation.kill();
  const header = getFileBytes(simulation, names[0]).subarray(0, PAGE_BYTES);
  editHeader(header, () => header.writeBigUInt64LE(2n, 32));
  injectFile(simulation, formatSegmentName(2), header);
  await simulation.start();
  expect(simulation.listFileNames('.log')).toEqual(names);
  await expectWritable(simulation, entries);
});

test.each([
  ['its last page reads as zeros', (file: SimulatedFile) => file.write(new Uint8Array(PAGE_BYTES), PAGE_BYTES)],
  ['it is truncated at a batch boundary', (file: SimulatedFile) => file.resize(PAGE_BYTES)],
])('after a clean stop, startup fails if %s', async (_name, corruptFile) => {
  const { simulation, names } = await writeEntries(['one', 'two']);
  await simulation.stop();
  corruptFile(getFile(simulation, names[0]));
  await expect(simulation.start()).rejects.toThrow(`${names[0]} is corrupt at offset ${PAGE_BYTES}`);
});

test('after a clean stop, startup fails if the directory has no log', async () => {
  const { simulation, names } = await writeEntries(['one']);
  await simulation.stop();
  simulation.disk.files.delete(names[0]);
  await expect(simulation.start()).rejects.toThrow(`${names[0]} is missing`);
});

test('an empty successor of a sealed segment receives the next write', async () => {
  const { simulation, entries, names } = await createThreeSegmentLog();
  getFile(simulation, names[2]).resize(PAGE_BYTES);
  await simulation.start();
  await expectWritable(simulation, entries.slice(0, 8));
  expect(simulation.listFileNames('.log')).toEqual(names);
});

test.each([
  ['without the salt do not turn a torn tail into corruption', false],
  ['are accepted as one only with both the salt and the offset', true],
])('entry bytes that imitate a frame %s', async (_name, knowsSalt) => {
  const { simulation, entries, names } = await writeEntries(['kept']);
  const [segment] = names;
  const [{ end: start }] = listFrames(simulation, segment);
  const offset = start + FRAME_HEADER_BYTES + '*2\r\n$3\r\n2-0\r\n*2\r\n$1\r\nf\r\n$16\r\n'.length;
  const salt = knowsSalt ? getFileBytes(simulation, segment).readUInt32LE(12) : 0;
  const marker = Buffer.alloc(FRAME_HEADER_BYTES);
  marker.writeUInt32LE(offset, 8);
  marker[12] = 1;
  marker.writeUInt32LE(crc32(marker.subarray(4), (salt ^ offset) >>> 0));
  await simulation.call('XADD', 's', '2-0', 'f', marker);
  simulation.kill();
  expect(getFileBytes(simulation, segment).indexOf(marker)).toBe(offset);
  getFile(simulation, segment).flipBits(start + 5, 0xc0);
  if (knowsSalt) return expect(simulation.start()).rejects.toThrow(`corrupt at offset ${start}`);
  await simulation.start();
  await expectWritable(simulation, entries);
});
