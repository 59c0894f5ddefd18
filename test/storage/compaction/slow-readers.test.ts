import { expect, test } from 'vitest';
import { isError } from '../../../src/client/decoder.ts';
import type { Argument } from '../../../src/client/encoder.ts';
import { CLOSED } from '../../../src/tools/simulator/simulated-client.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, runInBatches } from '../../support/entries.ts';

const MAX_DISK_BYTES = 2 * 1024 * 1024;
const SEGMENT_BYTES = 32 * 1024;

async function startPausedRead(simulation: Simulation, ...command: Argument[]) {
  const reader = simulation.connect();
  reader.isReading = false;
  const reply = reader.send(...command);
  await simulation.clock.stepUntil(() => reader.hasRunAll);
  return () => {
    reader.resumeReading();
    return simulation.clock.runUntilSettled(reply);
  };
}

/** Adds entries until one is rejected, and returns that entry's ID. */
async function fillDisk(simulation: Simulation, getKey: (id: number) => string) {
  for (let id = 1; ; id += 20) {
    const replies = await simulation.callCommands(
      createRange(id, id + 19).map((each) => buildXadd(getKey(each), each)),
    );
    if (replies.some(isError)) return id + replies.findIndex(isError);
  }
}

test.each([
  ['XRANGE', '-', '+', createRange(4001, 7000)],
  ['XREVRANGE', '+', '-', createRange(4001, 7000).reverse()],
])('a paused %s pins no segment of an older or a newer stream', async (command, start, end, ids) => {
  const simulation = await Simulation.start({ limits: { workPerSlice: 2000 } });
  await runInBatches(
    simulation,
    createRange(1, 9000).map((id) => buildXadd(id > 4000 && id <= 7000 ? 'read' : 'other', id)),
  );
  const finishRead = await startPausedRead(simulation, command, 'read', start, end);
  const readBytes = simulation.storage.log.segments.commitLogBytes / 3;
  await simulation.call('DEL', 'other', 'read');
  await simulation.clock.advanceTime(10_000);
  expect(simulation.storage.log.segments.commitLogBytes).toBeLessThan(readBytes + 3 * SEGMENT_BYTES);
  expect(await finishRead()).toEqual(buildEntries(ids));
});

test('a paused reader of another stream neither keeps the disk full nor is disconnected', async () => {
  const simulation = await Simulation.start({ limits: { maxDiskBytes: MAX_DISK_BYTES, workPerSlice: 2000 } });
  const nextId = await fillDisk(simulation, (id) => (id <= 3000 ? 'read' : 'deleted'));
  const finishRead = await startPausedRead(simulation, 'XRANGE', 'read', '-', '+');
  await simulation.call('DEL', 'deleted');
  const adds = createRange(nextId, nextId + 1000).map((id) => buildXadd('new', id));
  expect((await runInBatches(simulation, adds)).find(isError)).toBeUndefined();
  await simulation.clock.advanceTime(10_000);
  expect(await finishRead()).toEqual(buildEntries(createRange(1, 3000)));
});

test.each([
  ['the deleted stream', 'deleted', () => 'deleted'],
  ['a stream that shares its segments', 'kept', (id: number) => (id % 2 ? 'kept' : 'deleted')],
])('a paused reader of %s is disconnected, so that writes resume', async (_name, key, getKey) => {
  const simulation = await Simulation.start({ limits: { maxDiskBytes: MAX_DISK_BYTES, workPerSlice: 2000 } });
  const nextId = await fillDisk(simulation, getKey);
  const finishRead = await startPausedRead(simulation, 'XRANGE', key, '-', '+');
  await simulation.call('DEL', 'deleted');
  const adds = createRange(nextId, nextId + 5000).map((id) => buildXadd('new', id));
  expect((await runInBatches(simulation, adds)).find(isError)).toBeUndefined();
  expect(await finishRead()).toEqual(CLOSED);
  expect(simulation.logLines.map(({ fields }) => fields.cause)).toContainEqual(expect.stringContaining('unread reply'));
});
