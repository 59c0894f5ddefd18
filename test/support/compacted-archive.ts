import { expect } from 'vitest';
import { KIB, type Limits } from '../../src/base/limits.ts';
import { createSeededRandom } from '../../src/base/random.ts';
import { isError } from '../../src/client/decoder.ts';
import type { Machine } from '../../src/tools/simulator/archive/machine.ts';
import { createRange, runInBatches } from './entries.ts';
import { createSimulatedArchive, waitForUpload } from './simulated-archive.ts';

/** Long enough for the simulated daemon to compact its commit log, and to delete it. */
export const COMPACTION_MS = 5000;

/** Returns 200 random characters. They do not compress to half their size, so their blocks are stored raw. */
const createRandomValue = (id: number) => createSeededRandom(id).nextBytes(150).toString('base64');

export const buildRandomEntries = (ids: number[]) => ids.map((id) => [`${id}-0`, ['v', createRandomValue(id)]]);

/** Adds the entries `first` to `last`, each to the stream that `getKey` returns for its ID. */
export const addRandomEntries = (machine: Machine, first: number, last: number, getKey = (_id: number) => 's') =>
  runInBatches(
    machine,
    createRange(first, last).map((id) => ['XADD', getKey(id), id, 'v', createRandomValue(id)]),
  );

export async function expectRandomEntries(machine: Machine, lastId: number) {
  expect(await machine.call('XRANGE', 's', '-', '+')).toEqual(buildRandomEntries(createRange(1, lastId)));
}

/** Starts a writer whose `entryCount` entries are all in archived compacted segments. */
export async function startCompactedWriter(
  entryCount: number,
  limits: Partial<Limits> = {},
  getKey?: (id: number) => string,
) {
  const archive = createSimulatedArchive({ segmentBytes: 256 * KIB, workPerSlice: 5000, ...limits });
  const writer = archive.createMachine();
  await writer.start();
  expect((await addRandomEntries(writer, 1, entryCount, getKey)).filter(isError)).toEqual([]);
  await archive.advanceTime(COMPACTION_MS);
  await waitForUpload(writer);
  expect(writer.listFileNames('.log')).not.toContain('0000000000000000.log');
  return { archive, writer };
}
