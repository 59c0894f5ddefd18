import { expect, test } from 'vitest';
import { BufferPool } from '../../src/base/buffer-pool.ts';
import { ByteBuffer } from '../../src/base/byte-buffer.ts';

test('reuses a released buffer once, and empties it', () => {
  const pool = new BufferPool(10, 20, 100);
  const buffer = pool.acquire();
  buffer.appendText('abc');
  pool.release(buffer);
  expect(pool.acquire()).toBe(buffer);
  expect([buffer.length, buffer.capacity, pool.tryAcquire()]).toEqual([0, 10, undefined]);
});

test('keeps only buffers within its size range and total limit', () => {
  const pool = new BufferPool(10, 20, 35);
  const releaseBuffer = (capacity: number) => pool.release(new ByteBuffer(capacity));
  expect([9, 21, 20, 10, 10].map(releaseBuffer)).toEqual([false, false, true, true, false]);
  pool.acquire();
  expect(releaseBuffer(15)).toBe(true);
});
