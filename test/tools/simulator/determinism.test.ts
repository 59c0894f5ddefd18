import { expect, test, vi } from 'vitest';
import { createRun } from '../../../src/tools/simulator/seeds.ts';
import { createRange } from '../../support/entries.ts';

const unseededRandom = vi.hoisted(() => ({ byte: 0 }));
vi.mock('node:crypto', async (importOriginal) => ({
  ...(await importOriginal()),
  randomBytes: (count: number) => Buffer.alloc(count, unseededRandom.byte),
}));

async function traceBitFlips(byte: number): Promise<string[]> {
  unseededRandom.byte = byte;
  const runs = createRange(1, 9).map((seed) => createRun(seed));
  for (const run of runs) await run.runRounds();
  return runs.flatMap(({ trace }) => trace.filter((line) => line.includes('bit flips')));
}

test('the offsets of bit flips do not depend on the unseeded bytes of the reserve files', async () => {
  const flips = await traceBitFlips(1);
  expect(flips.join()).toContain('millrace-reserve');
  expect(await traceBitFlips(0)).toEqual(flips);
});
