import { ok, deepStrictEqual as same } from 'node:assert';
import { test } from 'vitest';
import { type Int64, MAX_INT64 } from '../../src/base/int64.ts';
import { createSeededRandom, type SeededRandom } from '../../src/base/random.ts';
import { NO_CONSUMER, PendingList } from '../../src/index/pending-list.ts';
import { ID_WORDS, type RowLeaf } from '../../src/index/row-leaf.ts';
import { RowTable } from '../../src/index/row-table.ts';
import { StreamId } from '../../src/index/stream-id.ts';
import { generateSortedIds, getRank, pickNearbyId, runWithSeeds, toId, toNumber } from './id-model.ts';

type Row = [consumer: number, deliveredAtMs: number, deliveries: Int64];
const START_MS = 1_800_000_000_000;

/** Adds or removes a run of IDs in both the table and the model, which fills, splits, shrinks and empties leaves. */
function applyRandomChange(
  table: RowTable,
  ids: bigint[],
  idPool: bigint[],
  random: SeededRandom,
  onRow = (_id: bigint) => {},
) {
  const count = random.pickOne([1, 3, 130, 260]);
  const isAdding = random.nextInt(5) < 3;
  const source = isAdding ? idPool : ids;
  const atEnd = isAdding ? getRank(idPool, ids.at(-1) ?? 0n) : Math.max(0, ids.length - count);
  const start = random.pickOne([0, atEnd, random.nextInt(source.length)]);
  const density = random.pickOne([1, 1, 0.95, 0.5]);
  const run = source.slice(start, start + count).filter(() => random.next() < density);
  for (const id of random.nextInt(3) ? run : run.reverse()) {
    const rank = getRank(ids, id);
    const exists = ids[rank] === id;
    same(table.find(toId(id)), exists);
    if (isAdding) {
      if (!exists) table.insert(toId(id));
      ids.splice(rank, Number(exists), id);
      onRow(id);
    } else {
      table.remove();
      ids.splice(rank, 1);
    }
  }
}

function readLeaves<T>(leaves: Iterable<RowLeaf>, readRow: (leaf: RowLeaf, row: number) => T): T[] {
  return [...leaves].flatMap((leaf) =>
    Array.from({ length: leaf.count }, (_, index) => readRow(leaf, leaf.start + index * leaf.width)),
  );
}

test('a row table, and its frozen leaves, match a sorted array through inserts and removals', async () => {
  await runWithSeeds(12, (seed) => {
    const random = createSeededRandom(seed);
    const idPool = generateSortedIds(random, 1500, random.pickOne([3, 300]));
    const table = new RowTable(ID_WORDS);
    const ids: bigint[] = [];
    const views: [Iterable<RowLeaf>, bigint[]][] = [];
    for (let step = 0; step < 80; step++) {
      applyRandomChange(table, ids, idPool, random);
      if (random.nextInt(15) === 0) views.push([table.freezeLeaves(), [...ids]]);
      same([table.size, table.getLastId()], [ids.length, ids.slice(-1).map(toId)[0]]);
      const from = pickNearbyId(random, idPool);
      const visited: bigint[] = [];
      for (let found = table.seek(toId(from)); found && visited.length < 150; found = table.advance()) {
        visited.push(toNumber(table.id));
      }
      same(visited, ids.slice(getRank(ids, from)).slice(0, 150));
    }
    views.push([table.freezeLeaves(), ids]);
    for (const [leaves, expected] of views) {
      const found = readLeaves(leaves, (leaf, row) => toNumber(leaf.getId(row)));
      same(found, expected);
    }
  });
});

test('a search by delivery time finds exactly the rows delivered by that time, and frozen leaves keep their rows', async () => {
  await runWithSeeds(12, (seed) => {
    const random = createSeededRandom(seed);
    const idPool = generateSortedIds(random, 1200, 100);
    const list = new PendingList();
    const ids: bigint[] = [];
    const rows = new Map<bigint, Row>();
    const getRow = (id: bigint) => rows.get(id) as Row;
    const views: [Iterable<RowLeaf>, Row[]][] = [];
    for (let step = 0; step < 60; step++) {
      const assignRow = (id: bigint) => {
        const atMs = random.nextInt(60) ? START_MS + step : random.pickOne([0, START_MS + random.nextInt(step)]);
        const row: Row = [1 + random.nextInt(9), atMs, random.pickOne([0, 1, 2 ** 31, 2 ** 53 - 1, MAX_INT64])];
        rows.set(id, row);
        list.assign(toId(id), ...row);
      };
      applyRandomChange(list, ids, idPool, random, assignRow);
      if (random.nextInt(8) === 0) views.push([list.freezeLeaves(), ids.map(getRow)]);
      const from = random.nextInt(2) ? 0n : pickNearbyId(random, idPool);
      const latestMs = START_MS + random.nextInt(step + 1);
      const expected = ids.filter((id) => id >= from && getRow(id)[1] <= latestMs);
      const isClaiming = random.nextInt(4) === 0;
      const found: bigint[] = [];
      for (let more = list.seek(toId(from)); more && list.skipToDeliveredBy(latestMs); more = list.advance()) {
        const id = toNumber(list.id);
        found.push(id);
        same([list.consumerNumber, list.deliveredAtMs, list.deliveries], getRow(id));
        if (isClaiming) assignRow(id);
      }
      same(found, expected);
    }
    const readRow = (leaf: RowLeaf, row: number) => {
      const copy = new PendingList();
      copy.restore(leaf.getId(row), leaf.words.subarray(row));
      return [copy.consumerNumber, copy.deliveredAtMs, copy.deliveries];
    };
    for (const [leaves, expected] of views) same(readLeaves(leaves, readRow), expected);
  });
});

test('delivery order is released rows first, then by time, then by assignment order', async () => {
  await runWithSeeds(12, (seed) => {
    const random = createSeededRandom(seed);
    const idPool = generateSortedIds(random, 900, 100);
    const list = new PendingList();
    const ids: bigint[] = [];
    const rows = new Map<bigint, { atMs: number; order: number }>();
    let order = 0;
    // Few rows are assigned out of order, so the delivery sequence does not wrap.
    for (let step = 0; list.deliverySequence < 700 && step < 60; step++) {
      const [consumer, atMs] = random.nextInt(4) ? [1, START_MS + random.nextInt(4)] : [NO_CONSUMER, -1];
      applyRandomChange(list, ids, idPool, random, (id) => {
        rows.set(id, { atMs, order: order++ });
        list.assign(toId(id), consumer, atMs, 1);
      });
      if (random.nextInt(5) === 0) list.freezeLeaves();
      const latestMs = random.pickOne([0, START_MS + 1, Number.POSITIVE_INFINITY]);
      const count = random.pickOne([1, 7, 200, 5000]);
      const isEligible = (id: bigint) => id % 7n !== 0n;
      const expected = ids
        .filter((id) => isEligible(id) && rows.get(id).atMs <= latestMs)
        .sort((a, b) => rows.get(a).atMs - rows.get(b).atMs || rows.get(a).order - rows.get(b).order);
      same(
        list.selectInDeliveryOrder(latestMs, count, (id) => isEligible(toNumber(id))).map(toNumber),
        expected.slice(0, count),
      );
    }
  });
});

test('finding the first row in delivery order visits few rows of a long list, even with equal times', () => {
  const list = new PendingList();
  const assignRow = (id: StreamId, atMs: number) => {
    if (!list.find(id)) list.insert(id);
    list.assign(id, 1, atMs, 1);
  };
  for (let ms = 1; ms <= 50_000; ms++) assignRow(StreamId.of(ms, 0), START_MS);
  let visitedCount = 0;
  for (let ms = 1; ms <= 1000; ms++) {
    const [first] = list.selectInDeliveryOrder(Number.POSITIVE_INFINITY, 1, () => ++visitedCount > 0);
    same(first.ms, ms);
    assignRow(first, START_MS + 1);
  }
  ok(visitedCount < 4000, `looked at ${visitedCount}`);
});
