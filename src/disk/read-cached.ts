// Reads from the kernel's page cache without waiting for the disk. Node has no such call, so libc's `preadv2` is used
// with `RWF_NOWAIT`. macOS and musl before 1.2.5 lack `preadv2`, and some file systems, such as tmpfs, reject the flag.
// The fallback finds the cached pages with `mincore`, which takes three more system calls but is still much faster than
// a read on the thread pool.
import { readSync } from 'node:fs';
import { constants } from 'node:os';
import koffi from 'koffi';

const RWF_NOWAIT = 8;
const PROT_READ = 1;
const MAP_SHARED = 1;
const MAP_FAILED = -1;

const libc = koffi.load(null);
const preadv2 = loadPreadv2();
const mmap = libc.func(
  'intptr_t mmap(void *address, size_t length, int protection, int flags, int fd, int64_t offset)',
);
const mincore = libc.func('int mincore(intptr_t address, size_t length, void *residency)');
const munmap = libc.func('int munmap(intptr_t address, size_t length)');
const SYSTEM_PAGE_BYTES: number = libc.func('int getpagesize()')();
/** One `struct iovec`: the address and the length. */
const vector = new BigUint64Array(2);
/**
 * The output of `mincore`: one byte per page, whose lowest bit is set if the page is cached. The array's length bounds
 * the page count of a read.
 */
const residency = new Uint8Array(256);

function loadPreadv2() {
  try {
    return libc.func('long preadv2(int fd, void *vectors, int count, int64_t offset, int flags)');
  } catch {
    return undefined;
  }
}

/** Reads `fd` from `offset` into `target`, up to the first uncached page. Returns the byte count, which may be 0. */
export function readCached(fd: number, target: Uint8Array, offset: number): number {
  if (preadv2) {
    vector[0] = koffi.address(target);
    vector[1] = BigInt(target.length);
    const count = preadv2(fd, vector, 1, offset, RWF_NOWAIT);
    if (count >= 0 || koffi.errno() !== constants.errno.EOPNOTSUPP) return Math.max(0, count);
  }
  const length = countCachedBytes(fd, offset, target.length);
  return length > 0 ? readSync(fd, target, 0, length, offset) : 0;
}

/** Returns how many of the `length` bytes at `offset` of `fd` precede the first uncached page, or 0 on an error. */
export function countCachedBytes(fd: number, offset: number, length: number): number {
  const offsetInPage = offset % SYSTEM_PAGE_BYTES;
  const mappedBytes = Math.min(offsetInPage + length, residency.length * SYSTEM_PAGE_BYTES);
  const address = mmap(null, mappedBytes, PROT_READ, MAP_SHARED, fd, offset - offsetInPage);
  if (address === MAP_FAILED) return 0;
  const isKnown = mincore(address, mappedBytes, residency) === 0;
  munmap(address, mappedBytes);
  let cachedBytes = 0;
  for (let page = 0; isKnown && cachedBytes < mappedBytes && residency[page] & 1; page++)
    cachedBytes += SYSTEM_PAGE_BYTES;
  return Math.max(0, Math.min(cachedBytes, mappedBytes) - offsetInPage);
}
