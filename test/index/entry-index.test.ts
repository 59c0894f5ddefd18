import { deepStrictEqual as same } from 'node:assert';
import { expect, test } from 'vitest';
import type { Position } from '../../src/base/position.ts';
import { createSeededRandom, type SeededRandom } from '../../src/base/random.ts';
import { EntryCursor, EntryIndex } from '../../src/index/entry-index.ts';
import type { Entry } from '../../src/index/entry-record.ts';
import { Selection } from '../../src/index/selection.ts';
import { StreamId } from '../../src/index/stream-id.ts';
import { generateSortedIds, getRank, MAX_ID, pickNearbyId, runWithSeeds, toId } from './id-model.ts';

/** An index, and its reference model as sorted arrays. */
interface IndexWithModel {
  index: EntryIndex;
  ids: bigint[];
  entries: Entry[];
}

class IndexFixture implements IndexWithModel {
  readonly index = new EntryIndex();
  readonly ids: bigint[] = [];
  readonly entries: Entry[] = [];
  readonly random: SeededRandom;
  readonly #supply: bigint[];
  #logEnd = 0;

  constructor(seed: number, initialCount: number) {
    this.random = createSeededRandom(seed);
    this.#supply = generateSortedIds(this.random, initialCount + 3000, this.random.pickOne([3, 60, 900]));
    this.append(initialCount);
  }

  append(count: number) {
    for (const id of this.#supply.splice(0, count)) {
      const length = this.random.nextInt(4) ? 40 : 1 + this.random.nextInt(2 ** this.random.nextInt(27));
      const entry = { id: toId(id), position: this.#allocatePosition(length), length };
      this.index.append(entry);
      this.ids.push(id);
      this.entries.push(entry);
    }
  }

  applyRandomChange() {
    const { random, index, ids, entries } = this;
    const kind =
      ids.length === 0
        ? 'append'
        : random.pickOne(['append', 'append', 'delete', 'delete', 'move', 'trim', 'cut', 'insert']);
    const count = random.pickOne([1, 1, 5, 300]);
    const rank = random.pickOne([0, Math.max(0, ids.length - count), random.nextInt(ids.length)]);
    if (kind === 'append') {
      this.append(count);
    } else if (kind === 'delete') {
      ids.splice(rank, count);
      const removedEntries = entries.splice(rank, count);
      for (const { id } of random.nextInt(2) ? removedEntries : removedEntries.reverse()) index.delete(id);
    } else if (kind === 'insert') {
      for (let remaining = Math.min(count, 20); remaining > 0; remaining--) {
        const id = pickNearbyId(random, ids);
        const offset = getRank(ids, id);
        if (id === 0n || ids[offset] === id || id >= (this.#supply[0] ?? 0n)) continue;
        entries.splice(offset, 0, { id: toId(id), position: this.#allocatePosition(40), length: 40 });
        ids.splice(offset, 0, id);
        index.insert(entries[offset]);
      }
    } else if (kind === 'cut') {
      ids.splice(rank, count);
      const removedEntries = entries.splice(rank, count);
      index.deleteRange(removedEntries[0].id, removedEntries.at(-1).id);
    } else if (kind === 'move') {
      const moved = entries.slice(rank, rank + count);
      const movedBytes = moved.reduce((sum, { length }) => sum + length, 0);
      // Half of the moves go to the positions of compacted segments, which need more than 32 bits.
      let position = this.#allocatePosition(movedBytes) + random.nextInt(2) * 4.4e15;
      index.relocateRange(moved[0].id, moved.at(-1).id, position);
      for (const [offset, entry] of moved.entries()) {
        entries[rank + offset] = { ...entry, position };
        position += entry.length;
      }
    } else {
      const id = random.nextInt(10)
        ? (ids[Math.min(ids.length - 1, random.nextInt(count))] ?? 0n)
        : pickNearbyId(random, ids);
      index.trimThrough(toId(id));
      entries.splice(0, ids.splice(0, getRank(ids, id + 1n)).length);
    }
  }

  freeze(): IndexWithModel {
    return { index: this.index.freeze(), ids: [...this.ids], entries: [...this.entries] };
  }

  #allocatePosition(length: number) {
    if (this.random.nextInt(5) === 0) this.#logEnd += this.random.nextInt(2 ** this.random.nextInt(41));
    this.#logEnd += length;
    return (this.#logEnd - length) as Position;
  }
}

function checkLookups({ index, ids, entries }: IndexWithModel, random: SeededRandom) {
  same([index.length, index.getFirst(), index.getLast()], [ids.length, entries[0], entries.at(-1)]);
  const bytes = entries.reduce((sum, { length }) => sum + length, 0);
  same(index.bytes, bytes);
  for (let probe = 0; probe < 6; probe++) {
    const id = pickNearbyId(random, probe < 2 ? ids.slice(-3) : ids);
    const rank = getRank(ids, id);
    const exists = ids[rank] === id;
    same(index.find(toId(id)), exists ? entries[rank] : undefined);
    same([index.countBelow(toId(id)), index.countThrough(toId(id))], [rank, rank + Number(exists)]);
    if (rank < ids.length) same(index.getIdAtRank(rank), entries[rank].id);
    const cursor = new EntryCursor(index);
    same(cursor.seek(toId(id)) ? cursor.toEntry() : undefined, entries[rank]);
  }
}

function checkIteration({ index, entries }: IndexWithModel) {
  const formatEntry = ({ id, position, length }: Entry) => `${id} ${position} ${length}`;
  const visited: string[] = [];
  const cursor = new EntryCursor(index);
  for (let found = cursor.seek(StreamId.MIN); found; found = cursor.advance())
    visited.push(formatEntry(cursor.toEntry()));
  same(visited, entries.map(formatEntry));
  same(index.leafCount, [...index.iterateLeaves()].length);
}

/** Merges contiguous runs, so that window boundaries do not affect comparisons. */
function mergeRuns(runs: number[]): number[] {
  const result: number[] = [];
  for (let offset = 0; offset < runs.length; offset += 2) {
    const last = result.length - 1;
    if (last > 0 && result[last - 1] + result[last] === runs[offset]) result[last] += runs[offset + 1];
    else result.push(runs[offset], runs[offset + 1]);
  }
  return result;
}

test('lookups, ranks and cursors match a sorted array through appends, deletes, range deletes, moves and trims', async () => {
  await runWithSeeds(16, (seed) => {
    const fixture = new IndexFixture(seed, [0, 256, 700, 4000][seed % 4]);
    for (let step = 0; step < 80; step++) {
      fixture.applyRandomChange();
      checkLookups(fixture, fixture.random);
    }
    checkIteration(fixture);
  });
});

test('a tree of a hundred leaves matches a sorted array', () => {
  const fixture = new IndexFixture(7, 26_000);
  expect(fixture.index.leafCount).toBeGreaterThan(100);
  for (let step = 0; step < 30; step++) {
    checkLookups(fixture, fixture.random);
    if (step % 15 === 0) checkIteration(fixture);
    fixture.applyRandomChange();
  }
});

test('a frozen view is unaffected by changes to the index', async () => {
  await runWithSeeds(8, (seed) => {
    const fixture = new IndexFixture(seed, [100, 300, 2000][seed % 3]);
    const views: IndexWithModel[] = [];
    for (let step = 0; step < 50; step++) {
      if (step % 10 === 0) views.push(fixture.freeze());
      fixture.applyRandomChange();
      checkLookups(fixture.random.pickOne(views), fixture.random);
    }
    for (const pair of [...views, fixture]) checkIteration(pair);
  });
});

test.each(['ascending', 'descending'] as const)(
  'a selection, %s, is a consistent snapshot across all its windows',
  async (order) => {
    let maxWindowCount = 0;
    await runWithSeeds(8, (seed) => {
      const fixture = new IndexFixture(seed, 3000);
      const { random, index, ids, entries } = fixture;
      for (const limit of [Number.POSITIVE_INFINITY, 0, 1, 511, 512, 513, 1024, 1025, 2000, random.nextInt(3000)]) {
        const start = random.nextInt(2) ? 0n : pickNearbyId(random, ids);
        const end = random.nextInt(2) ? MAX_ID : pickNearbyId(random, ids);
        const inRange = entries.slice(getRank(ids, start), getRank(ids, end + 1n));
        const expectedEntries = (order === 'ascending' ? inRange : inRange.reverse()).slice(0, limit);
        const selection = Selection[order === 'ascending' ? 'selectAscending' : 'selectDescending'](
          index,
          toId(start),
          toId(end),
          limit,
        );
        const runs: number[] = [];
        let bytes = 0;
        let windows = 0;
        do {
          fixture.applyRandomChange();
          runs.push(...selection.runs);
          bytes += selection.runBytes;
          maxWindowCount = Math.max(maxWindowCount, ++windows);
          same(selection.count, expectedEntries.length);
          if (expectedEntries.length > 0)
            same(selection.lastId, expectedEntries.at(order === 'ascending' ? -1 : 0)?.id);
        } while (selection.advanceWindow());
        same(mergeRuns(runs), mergeRuns(expectedEntries.flatMap(({ position, length }) => [position, length])));
        expect(bytes).toBe(expectedEntries.reduce((sum, { length }) => sum + length, 0));
      }
    });
    expect(maxWindowCount).toBeGreaterThan(3);
  },
);
