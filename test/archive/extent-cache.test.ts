import { expect, test } from 'vitest';
import { ExtentCache } from '../../src/archive/extent-cache.ts';
import { createSeededRandom } from '../../src/base/random.ts';
import { PAGE_BYTES } from '../../src/log/frame.ts';
import { SimulatedClock } from '../../src/tools/simulator/clock.ts';

/** The name of a compacted segment with 8000 blocks, whose block table ends in the fourth page. */
const NAME = '0000500000000000.8000.blocks';
const PAGE_COUNT = 1024;
const MAX_READ_AHEAD_PAGES = 64;
const FILE = createSeededRandom(1).nextBytes(PAGE_COUNT * PAGE_BYTES);

function createCache() {
  const state = { isFailing: false, requests: [] as Array<[firstPage: number, pageCount: number]> };
  const fetchRange = async (_name: string, _parts: unknown, target: Uint8Array, offset: number) => {
    state.requests.push([offset / PAGE_BYTES, target.length / PAGE_BYTES]);
    if (state.isFailing) throw new Error('the request failed');
    target.set(FILE.subarray(offset, offset + target.length));
  };
  const cache = new ExtentCache(fetchRange, new SimulatedClock(), MAX_READ_AHEAD_PAGES * PAGE_BYTES);
  async function readPages(firstPage: number, pageCount: number) {
    const target = Buffer.alloc(pageCount * PAGE_BYTES);
    const offset = firstPage * PAGE_BYTES;
    await Promise.all(cache.startCopies(NAME, [[FILE.length, 1]], target, offset));
    expect(target.equals(FILE.subarray(offset, offset + target.length))).toBe(true);
  }
  const countFetchedPages = () => state.requests.reduce((sum, [, pageCount]) => sum + pageCount, 0);
  return Object.assign(state, { readPages, countFetchedPages });
}

test('the header and the block table take one request, and a range takes one of its own size', async () => {
  const { readPages, requests } = createCache();
  await readPages(0, 1);
  await readPages(0, 4);
  await Promise.all([readPages(500, 3), readPages(501, 1)]);
  expect(requests).toEqual([
    [0, 4],
    [500, 3],
  ]);
});

test('contiguous reads fetch each page once, in growing requests, and at most half as many beyond their end', async () => {
  const { readPages, requests, countFetchedPages } = createCache();
  for (let page = 100; page < 900; page += 2) {
    await readPages(page, 2);
    expect(countFetchedPages()).toBeLessThanOrEqual(1.5 * (page + 2 - 100));
  }
  expect(countFetchedPages()).toBeLessThanOrEqual(800 + MAX_READ_AHEAD_PAGES);
  expect(requests.length).toBeLessThan(50);
});

test('a failed request is not cached', async () => {
  const cache = createCache();
  cache.isFailing = true;
  await expect(cache.readPages(10, 2)).rejects.toThrow('the request failed');
  cache.isFailing = false;
  await cache.readPages(10, 2);
});

test('concurrent random reads return the right bytes while extents are evicted', async () => {
  const { readPages, countFetchedPages } = createCache();
  const random = createSeededRandom(2);
  const readRandomRange = () => readPages(random.nextInt(PAGE_COUNT - 20), 1 + random.nextInt(20));
  for (let round = 0; round < 100; round++) await Promise.all(Array.from({ length: 8 }, readRandomRange));
  expect(countFetchedPages()).toBeGreaterThan(2 * PAGE_COUNT);
});
