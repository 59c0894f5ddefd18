import { totalmem } from 'node:os';
import { expect, test } from 'vitest';
import { ByteBuffer } from '../../src/base/byte-buffer.ts';
import { GIB, MIB } from '../../src/base/limits.ts';
import { PAGE_BYTES } from '../../src/log/frame.ts';
import { PageCache } from '../../src/log/page-cache.ts';
import { FIRST_COMPACTED_PAGE } from '../../src/log/segment.ts';

test.runIf(totalmem() > 8 * GIB)('a cache above 4 GB uses no memory until it fills, and serves its last slot', () => {
  const residentBytes = process.memoryUsage.rss();
  const cache = new PageCache(5 * GIB);
  expect(process.memoryUsage.rss() - residentBytes).toBeLessThan(8 * MIB);
  cache.grow(cache.slotCount);
  const [page, copy] = [new ByteBuffer(PAGE_BYTES), new ByteBuffer(PAGE_BYTES)];
  page.appendText('0123456789abcdef'.repeat(PAGE_BYTES / 16));
  cache.storePage(FIRST_COMPACTED_PAGE, page, 0, PAGE_BYTES);
  cache.copyRange(FIRST_COMPACTED_PAGE, 0, 100, copy, 0);
  cache.copyRange(FIRST_COMPACTED_PAGE, 100, PAGE_BYTES, copy, 100);
  expect(copy.bytes).toEqual(page.bytes);
});
