import { expect, test } from 'vitest';
import { extendParts, getFileSize, listPartObjects, type Parts } from '../../src/archive/parts.ts';
import { createSeededRandom } from '../../src/base/random.ts';
import { createRange } from '../support/entries.ts';

const PART_BYTES = 64_000;

/** Grows a segment in steps of up to `stepBytes`, and returns its parts after each. The epoch increases randomly. */
function simulateGrowth(seed: number, stepBytes: number) {
  const random = createSeededRandom(seed);
  const versions: Array<{ size: number; parts: Parts }> = [{ size: 0, parts: [] }];
  let epoch = 1;
  for (const step of createRange(1, 60)) {
    const last = versions.at(-1);
    const size = last.size + 1 + random.nextInt(stepBytes);
    if (random.isOneIn(20)) epoch++;
    versions.push({ size, parts: extendParts(last.parts, size, step === 60, epoch, PART_BYTES) });
  }
  return versions;
}

test.each([10, 1000, 20_000, 200_000])(
  'a file that grows by up to %d bytes has a bounded part count and upload amplification',
  (step) => {
    for (const seed of createRange(1, 12)) {
      const uploaded = new Map<string, number>();
      const problems: string[] = [];
      let referenced: string[] = [];
      for (const { size, parts } of simulateGrowth(seed, step)) {
        const objects = listPartObjects('file', parts);
        const small = objects.filter(({ start, end }) => end - start < PART_BYTES / 4);
        if (getFileSize(parts) !== size) problems.push(`the parts end at ${getFileSize(parts)}, not ${size}`);
        if (small.length > Math.log2(PART_BYTES)) problems.push(`${small.length} small parts`);
        for (const { object, start, end } of objects) {
          if (end <= start || end - start > PART_BYTES) problems.push(`${object} has a wrong size`);
          // The deletion of a dropped object may still be in progress, so its name must not be reused.
          if (uploaded.has(object) && !referenced.includes(object)) problems.push(`${object} was reused`);
          uploaded.set(object, end - start);
        }
        referenced = objects.map(({ object }) => object);
        if ([...uploaded.values()].reduce((sum, bytes) => sum + bytes, 0) > 8 * size)
          problems.push('too much uploaded');
      }
      expect(problems, `seed ${seed}`).toEqual([]);
    }
  },
);

test('a file that has not grown keeps the same parts', () => {
  const parts = extendParts([], 100, false, 1, PART_BYTES);
  expect(extendParts(parts, 100, true, 2, PART_BYTES)).toBe(parts);
});
