import { mkdirSync, statSync, writeFileSync } from 'node:fs';
import { appendFile, rm, statfs } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { assert, getErrorCode, isDiskFull, OperatorError } from '../../../base/errors.ts';
import { KIB, MIB } from '../../../base/limits.ts';
import { Subprocess } from '../../../base/subprocess.ts';
import { waitUntil } from '../../../base/wait-until.ts';
import { LIMITS } from '../limits.ts';

/** Maps each required program to its package. */
const PROGRAMS = {
  fallocate: 'util-linux',
  'mkfs.ext4': 'e2fsprogs',
  mount: 'util-linux',
  umount: 'util-linux',
  xfs_io: 'xfsprogs',
} as const;
/** The space that `fallocate` leaves free for file system metadata and concurrent writes. */
const UNALLOCATED_BYTES = MIB;
const UNMOUNT_TIMEOUT_MS = 10_000;

/** An ext4 file system on a loop-mounted image in the work directory. */
export class Volume {
  readonly root: string;
  private readonly image: string;
  private readonly fillerFile: string;

  constructor(workDirectory: string) {
    this.root = join(workDirectory, 'volume');
    this.image = join(workDirectory, 'volume.img');
    this.fillerFile = join(this.root, 'filler');
  }

  async create(): Promise<void> {
    if (process.platform !== 'linux' || process.getuid?.() !== 0) {
      throw new OperatorError('this fault mounts a file system, so it needs root on Linux');
    }
    mkdirSync(this.root);
    writeFileSync(this.image, '', { mode: 0o600 });
    // Preallocate the image, so that the host disk cannot run out of space during the test.
    await runProgram('fallocate', '--length', String(LIMITS.imageBytes), this.image);
    await runProgram('mkfs.ext4', '-q', '-F', '-b', '4096', '-m', '0', '-E', 'nodiscard', this.image);
    await this.mount();
  }

  /** Shuts the file system down without flushing its journal or page cache, and remounts it. */
  async cutPower(): Promise<void> {
    // xfs_io shuts down whichever file system contains `root`, which is the host's unless the volume is mounted.
    assert(this.isMounted, `cutPower requires ${this.root} to be mounted`);
    await runProgram('xfs_io', '-x', '-c', 'shutdown', this.root);
    await this.unmount();
    await this.mount();
  }

  async allocateFreeSpace(): Promise<void> {
    assert(this.isMounted, `allocateFreeSpace requires ${this.root} to be mounted`);
    try {
      await appendFile(this.fillerFile, '');
      const { bavail, bsize } = await statfs(this.root);
      const bytes = bavail * bsize - UNALLOCATED_BYTES;
      const offset = statSync(this.fillerFile).size;
      if (bytes > 0)
        await runProgram('fallocate', '--offset', String(offset), '--length', String(bytes), this.fillerFile);
      for (;;) await appendFile(this.fillerFile, Buffer.alloc(256 * KIB));
    } catch (error) {
      if (!isDiskFull(error) && !String(error).includes('No space left')) throw error;
    }
  }

  releaseSpace(): Promise<void> {
    return rm(this.fillerFile, { force: true });
  }

  async unmount(): Promise<void> {
    if (!this.isMounted) return;
    // A program that scans all mounts, such as `df`, can make umount fail briefly with EBUSY.
    const tryUnmount = async () => (await startCommand(['umount', this.root]).exited).code === 0;
    if (!(await waitUntil(tryUnmount, { timeoutMs: UNMOUNT_TIMEOUT_MS }))) await runProgram('umount', this.root);
  }

  private get isMounted(): boolean {
    try {
      return statSync(this.root).dev !== statSync(dirname(this.root)).dev;
    } catch (error) {
      // A file system that was shut down may return EIO.
      return getErrorCode(error) === 'EIO';
    }
  }

  private mount(): Promise<void> {
    return runProgram('mount', '-t', 'ext4', '-o', 'loop', this.image, this.root);
  }
}

/** Starts `command` in a new session, so that Ctrl-C cannot interrupt it. */
function startCommand(command: string[]): Subprocess {
  return new Subprocess(command, { env: { ...process.env, LC_ALL: 'C' }, detached: true });
}

async function runProgram(program: keyof typeof PROGRAMS, ...args: string[]): Promise<void> {
  const { child, exited } = startCommand([program, ...args]);
  const { code, stderr } = await exited;
  if (!child.pid && stderr.includes('ENOENT'))
    throw new OperatorError(`this fault needs ${program} on PATH: install ${PROGRAMS[program]}`);
  if (code !== 0) throw new OperatorError(`${program} ${args.join(' ')} failed: ${stderr.trim()}`);
}
