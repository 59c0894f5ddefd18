import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdtempDisposable, open } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { countCachedBytes, readCached } from '../../src/disk/read-cached.ts';

const OFFSET = 5 * 2 ** 30 + 10;
const BYTES = randomBytes(6000);

// /dev/shm is on tmpfs, which rejects RWF_NOWAIT.
describe.each([tmpdir(), '/dev/shm'].filter(existsSync))('in %s', (parent) => {
  test('reads cached bytes at any offset, up to the end of the file', async () => {
    await using directory = await mkdtempDisposable(join(parent, 'millrace-test-'));
    await using file = await open(join(directory.path, 'sparse'), 'w+');
    await file.write(BYTES, 0, BYTES.length, OFFSET);
    const buffer = Buffer.alloc(10_000);
    expect(readCached(file.fd, buffer.subarray(100), OFFSET)).toBe(BYTES.length);
    expect(buffer.subarray(0, 6101)).toEqual(Buffer.concat([Buffer.alloc(100), BYTES], 6101));
    // The hole before `OFFSET` was never read or written, so it is not cached.
    expect([countCachedBytes(file.fd, OFFSET, 5000), countCachedBytes(file.fd, 2 ** 30, 5000)]).toEqual([5000, 0]);
  });
});

test('returns 0 for a closed descriptor', () => {
  expect([readCached(-1, new Uint8Array(4096), 0), countCachedBytes(-1, 0, 4096)]).toEqual([0, 0]);
});
