import { expect, test } from 'vitest';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { buildXadd, createRange, runInBatches } from '../support/entries.ts';

async function createStoppedStore(seed: number, count: number) {
  const simulation = await Simulation.start({ seed, limits: { segmentsPerSnapshot: Number.POSITIVE_INFINITY } });
  await runInBatches(simulation, [...createRange(1, count).map((id) => buildXadd('s', seed * 1000 + id)), ['SAVE']]);
  await simulation.stop();
  return simulation;
}

async function createStoreWithForeignFile(suffix: string, count: number) {
  const [own, other] = [await createStoppedStore(1, 50), await createStoppedStore(2, count)];
  const [name] = other.listFileNames(suffix);
  own.disk.files.set(name, other.getFile(name));
  return { own, name };
}

test('an old segment of another data directory is reported as corrupt, although its checksums are valid', async () => {
  const { own, name } = await createStoreWithForeignFile('.log', 50);
  await own.start();
  expect(await own.call('XRANGE', 's', '-', '+')).toEqual({
    error: expect.stringMatching(`${name}.*has the data ID of another directory`),
  });
});

test.each(['.snapshot', 'last-stop'])("another data directory's %s is named in the startup error", async (suffix) => {
  const { own, name } = await createStoreWithForeignFile(suffix, 400);
  await expect(own.start()).rejects.toThrow(`${name} has another data ID`);
});
