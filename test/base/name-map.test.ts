import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { NameMap } from '../../src/base/name-map.ts';

test.each([0, 16_382, 16_383, 60_000])('names that differ only after %d characters are distinct keys', (shared) => {
  const [a, b, c] = ['a', 'ÿ', 'c'].map((last) => 'x'.repeat(shared) + last);
  const map = new NameMap<number>().set(a, 1).set(b, 2).set(a, 3);
  expect([map.size, map.get(a), map.get(b), map.get(c)]).toEqual([2, 3, 2, undefined]);
  map.delete(a);
  expect([map.size, ...map]).toEqual([1, [b, 2]]);
});

test('a large map matches a Map through insertions and deletions', async () => {
  const steps = fc.array(fc.tuple(fc.boolean(), fc.nat(30)), { minLength: 200, maxLength: 400 });
  const property = fc.property(fc.integer({ min: 240, max: 300 }), steps, (size, changes) => {
    const map = new NameMap<number>();
    const model = new Map<string, number>();
    for (let index = 0; index < size; index++) for (const target of [map, model]) target.set(`n${index}`, index);
    for (const [step, [isInsert, index]] of changes.entries()) {
      const name = `n${index}`;
      for (const target of [map, model]) isInsert ? target.set(name, step) : target.delete(name);
      expect([map.size, map.get(name)]).toEqual([model.size, model.get(name)]);
    }
    expect([...map].sort()).toEqual([...model].sort());
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});
