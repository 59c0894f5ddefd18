import { constants } from 'node:os';
import { expect, test } from 'vitest';
import { createSystemError } from '../../../src/base/errors.ts';
import { KIB } from '../../../src/base/limits.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, runInBatches } from '../../support/entries.ts';

const SETTLE_MS = 5000;
/** A duration that covers several retries of a failed background job. */
const RETRY_MS = 30_000;
const FIRST_LOG = '0000000000000000.log';

const addEntries = (simulation: Simulation, key: string, firstId: number, lastId: number) =>
  runInBatches(
    simulation,
    createRange(firstId, lastId).map((id) => buildXadd(key, id)),
  );

function failCalls(simulation: Simulation, errno: number, shouldFail: (call: string) => boolean): void {
  simulation.disk.onCall = (call) => {
    if (shouldFail(call)) throw createSystemError(errno, call);
  };
}

test.each([
  ['rename', (call: string) => /^rename \S+blocks/.test(call)],
  ['directory sync', (_call: string, previousCall: string) => /^rename \S+blocks/.test(previousCall)],
])('a failed %s of a compacted segment leaves no file behind', async (_name, matchesCall) => {
  const simulation = await Simulation.start({ limits: { workPerSlice: 5000 } });
  await addEntries(simulation, 's', 1, 100);
  let [previousCall, failureCount] = ['', 0];
  failCalls(simulation, constants.errno.EIO, (call) => {
    if (!/^rename|^sync the directory/.test(call)) return false;
    const isMatch = matchesCall(call, previousCall);
    previousCall = call;
    return isMatch && ++failureCount <= 3;
  });
  await simulation.clock.advanceTime(RETRY_MS);
  const registered = simulation.storage.log.segments.compacted.map(({ name }) => name);
  expect([failureCount, registered.length]).toEqual([4, 1]);
  expect(simulation.listFileNames('').filter((name) => name.includes('blocks'))).toEqual(registered);
  expect(await simulation.call('XRANGE', 's', '-', '+')).toEqual(buildEntries(createRange(1, 100)));
});

test.each([
  ['opened', `open ${FIRST_LOG} to read`],
  ['deleted', `remove ${FIRST_LOG}`],
])('a segment that cannot be %s does not prevent the compaction of others', async (_name, failingCall) => {
  const simulation = await Simulation.start({ limits: { workPerSlice: 5000 } });
  failCalls(simulation, constants.errno.EACCES, (call) => call === failingCall);
  await addEntries(simulation, 's', 1, 2000);
  await simulation.clock.advanceTime(RETRY_MS);
  expect(simulation.listFileNames('.log')).toContain(FIRST_LOG);
  expect(simulation.storage.log.segments.commitLogBytes).toBeLessThan(3 * 32 * KIB);
  simulation.disk.onCall = () => undefined;
  await simulation.clock.advanceTime(RETRY_MS);
  expect(simulation.listFileNames('.log')).not.toContain(FIRST_LOG);
  expect(await simulation.call('XRANGE', 's', '-', '+')).toEqual(buildEntries(createRange(1, 2000)));
});

test('while the encoder fails, segments without live entries are still deleted', async () => {
  const simulation = new Simulation({ limits: { segmentBytes: 256 * KIB, workPerSlice: 5000 } });
  simulation.encodeSegment = () => Promise.reject(createSystemError(constants.errno.EAGAIN, 'no thread'));
  await simulation.start();
  await addEntries(simulation, 'kept', 1, 10);
  await simulation.call('SAVE');
  await simulation.clock.advanceTime(SETTLE_MS);
  await addEntries(simulation, 'gone', 1, 400);
  await simulation.call('DEL', 'gone');
  await simulation.clock.advanceTime(RETRY_MS);
  expect(simulation.storage.log.segments.commitLogBytes).toBeLessThan(32 * KIB);
});

test('small segments whose corrupt entries cannot be moved are not merged forever', async () => {
  const simulation = await Simulation.start({ limits: { segmentBytes: 256 * KIB, workPerSlice: 5000 } });
  const addSmallSegment = async (id: number) => {
    await simulation.callCommands([buildXadd('s', id), ['SAVE']]);
    await simulation.clock.advanceTime(3000);
  };
  for (const id of createRange(1, 7)) await addSmallSegment(id);
  await simulation.stop();
  expect(simulation.listFileNames('.blocks')).toHaveLength(7);
  for (const name of simulation.listFileNames('.blocks')) simulation.getFile(name).write(new Uint8Array(8 * KIB), 0);
  await simulation.start();
  await addSmallSegment(8);
  const { compactionWrittenBytes } = simulation.storage.getStats();
  expect(compactionWrittenBytes).toBeLessThanOrEqual(24 * KIB);
  expect(await simulation.call('XRANGE', 's', 8, 8)).toEqual(buildEntries([8]));
}, 10_000);

test('the scrub continues past a file that cannot be opened', async () => {
  const simulation = await Simulation.start({ limits: { workPerSlice: 5000 } });
  await addEntries(simulation, 's', 1, 500);
  await simulation.clock.advanceTime(SETTLE_MS);
  await simulation.stop();
  const names = simulation.listFileNames('.blocks');
  simulation.getFile(names.at(-1)).write(new Uint8Array(4 * KIB), 0);
  failCalls(simulation, constants.errno.EACCES, (call) => call === `open ${names[0]} to read`);
  await simulation.start();
  await simulation.clock.advanceTime(SETTLE_MS);
  expect(simulation.storage.getStats().rebuiltPageCount).toBe(1);
  expect(simulation.logLines.filter(({ level }) => level === 'error')).toMatchObject([{ fields: { file: names[0] } }]);
});
