import { ok, deepStrictEqual as same } from 'node:assert';
import { test } from 'vitest';
import { createSeededRandom } from '../../src/base/random.ts';
import { RankedTree } from '../../src/index/ranked-tree.ts';
import { runWithSeeds } from './id-model.ts';

test('a ranked tree, and its frozen views, match a sorted array', async () => {
  await runWithSeeds(20, (seed) => {
    const random = createSeededRandom(seed);
    const tree = new RankedTree<[number, number]>((a, b) => a[0] - b[0]);
    const model = new Map<number, [number, number]>();
    const getSortedItems = () => [...model.values()].sort((a, b) => a[0] - b[0]);
    const views = [];
    for (let step = 0; step < 600; step++) {
      const item: [number, number] = [random.nextInt(3) ? random.nextInt(200) : step, step];
      same(tree.find(item), model.get(item[0]));
      const isAdding = random.nextInt(5) < 3;
      same(isAdding ? tree.put(item) : tree.remove(item), model.get(item[0]));
      if (isAdding) model.set(item[0], item);
      else model.delete(item[0]);
      const items = getSortedItems();
      const start = random.nextInt(items.length + 2);
      same([tree.size, tree.slice(start, start + 9)], [items.length, items.slice(start, start + 9)]);
      same(
        tree.countWhile(([key]) => key < item[0]),
        items.filter(([key]) => key < item[0]).length,
      );
      if (random.nextInt(40) === 0) views.push([tree.freeze(), items]);
    }
    for (const [view, items] of views) same(view.slice(0, Number.POSITIVE_INFINITY), items);
  });
});

test.each([1, -1])('a queue of items in order (%d) keeps the tree shallow', (direction) => {
  let comparisons = 0;
  const tree = new RankedTree<number>((a, b) => {
    comparisons++;
    return a - b;
  });
  for (let item = 0; item < 20_000; item++) {
    tree.put(direction * item);
    tree.remove(direction * (item - 10_000));
  }
  ok(comparisons < 40_000 * 2 * Math.log2(10_000), `${comparisons} comparisons`);
});
