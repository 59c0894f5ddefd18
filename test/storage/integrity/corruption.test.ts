import { expect, test } from 'vitest';
import { isError } from '../../../src/client/decoder.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, createValue, runInBatches } from '../../support/entries.ts';

const FIRST_SEGMENT = '0000000000000000.log';
const SCRUB_MS = 4000;

function corruptEntry(simulation: Simulation, id: number) {
  for (const name of simulation.listFileNames('.log')) {
    const offset = Buffer.from(simulation.getFile(name).bytes).indexOf(`\n${createValue(id).slice(0, 20)}`);
    if (offset < 0) continue;
    simulation.getFile(name).flipBits(offset + 10, 3);
    return name;
  }
  throw new Error(`The entry ${id} is not in the log`);
}

/** Returns a restarted daemon with undetected corruption in a segment that recovery does not read. */
async function startWithOldCorruption(
  injectCorruption = (simulation: Simulation): unknown => corruptEntry(simulation, 50),
) {
  const simulation = await Simulation.start();
  await runInBatches(simulation, [
    ...createRange(1, 600).map((id) => buildXadd('s', id)),
    ['XGROUP', 'CREATE', 's', 'g', 0],
  ]);
  await simulation.callCommands([['SAVE'], ['SAVE']]);
  await simulation.stop();
  injectCorruption(simulation);
  await simulation.start();
  return simulation;
}

const parseErrorIds = (reply) =>
  reply.error
    .split(': ')
    .at(-1)
    .split(' ')
    .map((id) => Number.parseInt(id, 10));

test('a read of undetected corruption returns an error, and keeps the connection open', async () => {
  const simulation = await startWithOldCorruption();
  const replies = await simulation.callCommands([['PING'], ['XRANGE', 's', 45, 55], ['XRANGE', 's', 500, 501]]);
  expect(replies).toEqual(['PONG', { error: expect.stringContaining(FIRST_SEGMENT) }, buildEntries([500, 501])]);
});

test('the scrubber detects corruption, and reports it in the log and in INFO', async () => {
  const simulation = await startWithOldCorruption();
  await simulation.clock.advanceTime(SCRUB_MS);
  const ids = parseErrorIds(await simulation.call('XRANGE', 's', '-', '+'));
  expect([ids.includes(50), ids.length < 20]).toEqual([true, true]);
  expect([await simulation.getInfoField('damaged_pages'), await simulation.getInfoField('damaged_entries')]).toEqual([
    '1',
    `${ids.length}`,
  ]);
  expect(simulation.logLines.filter(({ level }) => level === 'error').map(({ fields }) => fields)).toMatchObject([
    { place: expect.stringContaining(FIRST_SEGMENT) },
    { key: 's', firstId: `${ids[0]}-0`, lastId: `${ids.at(-1)}-0` },
  ]);
});

test('rejects known corrupt entries before delivery, serves the others, and deletes them with XDEL', async () => {
  const simulation = await startWithOldCorruption();
  await simulation.clock.advanceTime(SCRUB_MS);
  const read = ['XREADGROUP', 'GROUP', 'g', 'c', 'STREAMS', 's', '>'];
  const [before, rejection, summary] = await simulation.callCommands([read, read, ['XPENDING', 's', 'g']]);
  const ids = parseErrorIds(rejection);
  expect(before).toEqual([['s', buildEntries(createRange(1, ids[0] - 1))]]);
  expect(summary[0]).toBe(ids[0] - 1);
  const others = [
    ['XREAD', 'STREAMS', 's', ids[0] - 1],
    ['XREVRANGE', 's', 60, 1],
    ['XCLAIM', 's', 'g', 'c', 0, 1, ids[0], 'FORCE'],
    ['XINFO', 'STREAM', 's', 'FULL', 'COUNT', 0],
  ];
  expect(await simulation.callCommands(others)).toEqual(others.map(() => rejection));

  expect(await simulation.callCommands([['XDEL', 's', ...ids], read])).toEqual([
    ids.length,
    [['s', buildEntries(createRange(ids.at(-1) + 1, 600))]],
  ]);
  await simulation.clock.advanceTime(SCRUB_MS);
  expect(await simulation.getInfoField('damaged_entries')).toBe('0');
});

test('a corrupt pending entry is neither read again nor claimed', async () => {
  const simulation = await startWithOldCorruption(() => {});
  await simulation.call('XREADGROUP', 'GROUP', 'g', 'c', 'STREAMS', 's', '>');
  corruptEntry(simulation, 50);
  await simulation.clock.advanceTime(SCRUB_MS);
  const rejection = await simulation.call('XREADGROUP', 'GROUP', 'g', 'c', 'STREAMS', 's', 0);
  const [firstId] = parseErrorIds(rejection);
  const claimed = await simulation.call('XAUTOCLAIM', 's', 'g', 'other', 0, 0);
  expect(claimed).toEqual([`${firstId}-0`, buildEntries(createRange(1, firstId - 1)), []]);
  expect(await simulation.call('XAUTOCLAIM', 's', 'g', 'other', 0, firstId)).toEqual(rejection);
  expect(await simulation.call('XPENDING', 's', 'g', firstId, '+', 1)).toEqual([
    [`${firstId}-0`, 'c', expect.anything(), 1],
  ]);
});

test('compaction never writes corrupt bytes with a valid checksum, and frees their segment after a trim', async () => {
  const simulation = await startWithOldCorruption();
  await simulation.call('XDEL', 's', ...createRange(1, 590).filter((id) => id !== 50 && id !== 100));
  await simulation.clock.advanceTime(SCRUB_MS);
  simulation.kill();
  await simulation.start();
  expect(isError(await simulation.call('XRANGE', 's', 50, 50))).toBe(true);
  expect(await simulation.call('XRANGE', 's', 51, 591)).toEqual(buildEntries([100, 591]));
  await simulation.clock.advanceTime(SCRUB_MS);
  await simulation.call('XTRIM', 's', 'MINID', 51);
  await simulation.clock.advanceTime(SCRUB_MS);
  expect(simulation.listFileNames('.log')).not.toContain(FIRST_SEGMENT);
  expect(await simulation.getInfoField('damaged_pages')).toBe('0');
});

test.each([
  ['is deleted', (simulation: Simulation) => simulation.disk.files.delete(FIRST_SEGMENT)],
  ['is truncated', (simulation: Simulation) => simulation.getFile(FIRST_SEGMENT).resize(10_000)],
  ['has a corrupt header', (simulation: Simulation) => simulation.getFile(FIRST_SEGMENT).flipBits(13, 3)],
])('an old segment that %s is detected, and loses only its own entries', async (_name, injectCorruption) => {
  const simulation = await startWithOldCorruption(injectCorruption);
  await simulation.clock.advanceTime(SCRUB_MS);
  const lostCount = Number(await simulation.getInfoField('damaged_entries'));
  const replies = await runInBatches(
    simulation,
    createRange(1, 600).map((id) => ['XRANGE', 's', id, id]),
  );
  expect([lostCount > 50, replies.filter(isError).length]).toEqual([true, lostCount]);
  expect(replies.slice(200).flat()).toEqual(buildEntries(createRange(201, 600)));
});

test('detected corruption in the recent log does not prevent the next start', async () => {
  const simulation = await Simulation.start({ limits: { segmentsPerSnapshot: Infinity } });
  await runInBatches(
    simulation,
    createRange(1, 100).map((id) => buildXadd('s', id)),
  );
  corruptEntry(simulation, 50);
  await simulation.clock.advanceTime(SCRUB_MS);
  simulation.kill();
  await simulation.start();
  expect(await simulation.call('XRANGE', 's', 90, '+')).toEqual(buildEntries(createRange(90, 100)));
});

test('a snapshot that is corrupted while the daemon runs is replaced', async () => {
  const simulation = await startWithOldCorruption(() => {});
  const [, newest] = simulation.listFileNames('.snapshot');
  simulation.getFile(newest).flipBits(80, 3);
  await simulation.clock.advanceTime(SCRUB_MS);
  expect(simulation.listFileNames('.snapshot')).toHaveLength(2);
  expect(simulation.listFileNames('.snapshot')).not.toContain(newest);
});

test('an unreadable sector invalidates only its own page', async () => {
  const badOffset = 10_000;
  const simulation = await startWithOldCorruption((simulation) => {
    const open = simulation.disk.open.bind(simulation.disk);
    simulation.disk.open = async (name, mode) => {
      const file = await open(name, mode);
      const wrapWithReadError = (read) => (target: Uint8Array, offset: number) => {
        const isBad = name === FIRST_SEGMENT && offset <= badOffset && badOffset < offset + target.length;
        if (isBad) throw Object.assign(new Error('input/output error'), { code: 'EIO' });
        return read(target, offset);
      };
      return {
        ...file,
        read: async (...call) => wrapWithReadError(file.read)(...call),
        readBlocking: wrapWithReadError(file.readBlocking),
      };
    };
  });
  await simulation.clock.advanceTime(SCRUB_MS);
  expect(await simulation.getInfoField('damaged_pages')).toBe('1');
});
