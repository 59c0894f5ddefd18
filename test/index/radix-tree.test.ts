import { deepStrictEqual as same } from 'node:assert';
import { expect, test } from 'vitest';
import { createSeededRandom, type SeededRandom } from '../../src/base/random.ts';
import { type Leaf, RadixTree } from '../../src/index/radix-tree.ts';
import { generateSortedIds, getRank, pickNearbyId, runWithSeeds, toId, toNumber } from './id-model.ts';

function createLeaf(key: bigint, random: SeededRandom): Leaf {
  const [count, bytes, packedBytes, earliestMs] = [4, 99, 99, 99].map((limit) => 1 + random.nextInt(limit));
  return { key: toId(key), epoch: 0, count, bytes, packedBytes, earliestMs };
}

const sumField = (leaves: Leaf[], field: 'count' | 'bytes' | 'packedBytes') =>
  leaves.reduce((total, leaf) => total + leaf[field], 0);

function checkTree(tree: RadixTree<Leaf>, keys: bigint[], leaves: Leaf[], random: SeededRandom) {
  same([tree.getFirst(), tree.getLast(), tree.leafCount], [leaves[0], leaves.at(-1), leaves.length]);
  for (const field of ['count', 'bytes', 'packedBytes'] as const) same(tree.totals[field], sumField(leaves, field));
  same(tree.totals.earliestMs, Math.min(...leaves.map(({ earliestMs }) => earliestMs)));
  const id = pickNearbyId(random, keys);
  const [below, through] = [getRank(keys, id), getRank(keys, id + 1n)];
  const latestMs = random.nextInt(30);
  const firstEarly = leaves.slice(through).find(({ earliestMs }) => earliestMs <= latestMs);
  same([tree.findFloor(toId(id)), tree.findAfter(toId(id))], [leaves[through - 1], leaves[through]]);
  same(tree.findAfter(toId(id), latestMs), firstEarly);
  const countBelow = sumField(leaves.slice(0, below), 'count');
  same(tree.countBelow(toId(id)), countBelow);
  if (below === leaves.length) return;
  const rankInLeaf = random.nextInt(leaves[below].count);
  same(tree.findByRank(countBelow + rankInLeaf), [leaves[below], rankInLeaf]);
}

test('the tree, and each frozen view of it, matches a sorted array through puts and removals', async () => {
  await runWithSeeds(20, (seed) => {
    const random = createSeededRandom(seed);
    const idPool = generateSortedIds(random, 300, random.pickOne([1, 20]));
    const tree = new RadixTree<Leaf>();
    const keys: bigint[] = [];
    const leaves: Leaf[] = [];
    const views: [RadixTree<Leaf>, bigint[], Leaf[]][] = [];
    for (let step = 0; step < 400; step++) {
      const roll = random.nextInt(100);
      const key = pickNearbyId(random, idPool);
      const rank = getRank(keys, key);
      if (roll < 75) {
        const leaf = createLeaf(key, random);
        tree.put(leaf);
        leaves.splice(rank, keys.splice(rank, Number(keys[rank] === key), key).length, leaf);
      } else if (roll < 95) {
        keys.splice(rank, 1);
        for (const leaf of leaves.splice(rank, 1)) tree.remove(leaf);
      } else if (roll < 97) {
        tree.removeBelow(toId(key));
        leaves.splice(0, keys.splice(0, rank).length);
      } else {
        views.push([tree.freeze(), [...keys], [...leaves]]);
      }
      checkTree(tree, keys, leaves, random);
    }
    for (const [view, viewKeys, viewLeaves] of [...views, [tree, keys, leaves] as const]) {
      same([...view.iterateLeaves()], viewLeaves);
      checkTree(view, viewKeys, viewLeaves, random);
    }
  });
});

test('a branch exists only where keys differ, down to the last digit', () => {
  const random = createSeededRandom(1);
  const keys = [0n, ...Array.from({ length: 32 }, (_, digit) => 1n << BigInt(4 * digit))];
  const leaves = keys.map((key) => createLeaf(key, random));
  const tree = new RadixTree<Leaf>();
  for (const leaf of leaves) tree.put(leaf);
  expect([...tree.iterateLeaves()].map(({ key }) => toNumber(key))).toEqual(keys);
  for (const [removed, leaf] of leaves.entries()) {
    expect(tree.branchCount).toBe(32 - removed);
    checkTree(tree, keys.slice(removed), leaves.slice(removed), random);
    tree.remove(leaf);
  }
  expect(tree.leafCount).toBe(0);
});
