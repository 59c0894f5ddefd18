// Advisory whole-file locks that belong to an open file description. The kernel releases them when the process exits,
// and they apply across containers that share a volume. Node has no file locking API, so this module calls libc. On
// Linux, `flock` and `fcntl` locks do not exclude each other, so every version of millrace must use the same kind:
// `F_OFD_SETLK` on Linux, and `flock` elsewhere.
import koffi from 'koffi';
import { createSystemError } from './errors.ts';

type LockMode = 'shared' | 'exclusive';

const F_OFD_SETLK = 37;
const FCNTL_LOCK_TYPES: Record<LockMode, number> = { shared: 0, exclusive: 1 };
const FLOCK_OPERATIONS: Record<LockMode, number> = { shared: 1, exclusive: 2 };
const LOCK_NB = 4;
/**
 * The size of `struct flock` in 16-bit words. Word 0 is `l_type`, and zeros in the other fields lock the whole file.
 */
const FLOCK_STRUCT_WORDS = 16;

const libc = koffi.load(null);
const fcntl = libc.func('int fcntl(int fd, int command, ...)');
const flock = libc.func('int flock(int fd, int operation)');

function requestLock(fd: number, mode: LockMode): number {
  if (process.platform !== 'linux') return flock(fd, FLOCK_OPERATIONS[mode] | LOCK_NB);
  const request = new Int16Array(FLOCK_STRUCT_WORDS);
  request[0] = FCNTL_LOCK_TYPES[mode];
  return fcntl(fd, F_OFD_SETLK, 'void *', request);
}

/**
 * Locks `fd` without blocking. Returns false if another open file description holds a conflicting lock. Closing `fd`
 * releases the lock.
 */
export function tryLock(fd: number, mode: LockMode = 'exclusive'): boolean {
  if (requestLock(fd, mode) === 0) return true;
  const error = createSystemError(koffi.errno(), `cannot take the ${mode} lock on file descriptor ${fd}`);
  if (error.code === 'EAGAIN' || error.code === 'EACCES') return false;
  throw error;
}
