import { closeSync, constants, fdatasyncSync, openSync, writeSync } from 'node:fs';
import * as fs from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { assert, getErrorMessage, OperatorError } from '../base/errors.ts';
import { tryLock } from '../base/file-lock.ts';
import { disableCopyOnWrite } from './copy-on-write.ts';
import type { Disk, DiskFile, DiskSpace, FileStatus, OpenMode } from './disk.ts';
import { writeAll, writeAllBlocking } from './files.ts';
import { readCached } from './read-cached.ts';

const OWNER_ONLY_FILE = 0o600;
const OWNER_ONLY_DIRECTORY = 0o700;
const LOCK_NAME = 'lock';
/** `openExclusive` retries the lock this many times, because `openReadOnly` in another process holds it briefly. */
const LOCK_ATTEMPTS = 10;
const LOCK_RETRY_MS = 20;

const OPEN_FLAGS: Record<OpenMode, number> = {
  read: constants.O_RDONLY,
  write: constants.O_RDWR,
  'write-through': constants.O_RDWR | constants.O_DSYNC,
  create: constants.O_RDWR | constants.O_CREAT | constants.O_TRUNC,
};

export class RealDisk implements Disk {
  private readonly directory: string;
  /**
   * The descriptor of the lock file. It is not a `FileHandle`, because it may never be closed, and Node throws when it
   * garbage-collects an open `FileHandle`.
   */
  private lock: number | undefined;
  private readonly isWritable: boolean;
  private readonly openFiles = new Set<DiskFile>();

  /** Creates the directory if needed, and takes a kernel lock that is released when the process exits. */
  static async openExclusive(path: string): Promise<RealDisk> {
    const directory = resolve(path);
    let lock: number;
    try {
      await createDirectory(directory);
      await fs.access(directory, constants.W_OK);
      lock = openSync(join(directory, LOCK_NAME), constants.O_RDWR | constants.O_CREAT, OWNER_ONLY_FILE);
    } catch (error) {
      throw new OperatorError(`cannot write to the data directory ${directory}: ${getErrorMessage(error)}`);
    }
    for (let attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
      if (tryLock(lock)) return new RealDisk(directory, lock);
      await setTimeout(LOCK_RETRY_MS);
    }
    closeSync(lock);
    throw createInUseError(directory);
  }

  /**
   * Opens `path` without retaining the lock, so a daemon may start or stop afterwards. `isServed` is true if a daemon
   * held the lock.
   */
  static async openReadOnly(path: string): Promise<{ disk: RealDisk; isServed: boolean }> {
    const directory = resolve(path);
    const names = await fs.readdir(directory).catch((error): never => {
      throw new OperatorError(`cannot read the directory ${directory}: ${getErrorMessage(error)}`);
    });
    const disk = new RealDisk(directory, undefined);
    if (!names.includes(LOCK_NAME)) return { disk, isServed: false };
    // Without O_NONBLOCK, `openSync` would block if the lock file were a FIFO.
    const lock = openSync(join(directory, LOCK_NAME), constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      return { disk, isServed: !tryLock(lock, 'shared') };
    } finally {
      closeSync(lock);
    }
  }

  private constructor(directory: string, lock: number | undefined) {
    this.directory = directory;
    this.isWritable = lock !== undefined;
    this.lock = lock;
  }

  /** Closes each file that is still open, as after a failed recovery, and then releases the lock. */
  async close(): Promise<void> {
    await Promise.allSettled([...this.openFiles].map((file) => file.close()));
    this.releaseLock();
  }

  releaseLock(): void {
    if (this.lock !== undefined) closeSync(this.lock);
    this.lock = undefined;
  }

  getPath(name: string): string {
    return join(this.directory, name);
  }

  async list(): Promise<string[]> {
    const names: string[] = [];
    for (const entry of await fs.readdir(this.directory, { withFileTypes: true })) {
      // A symbolic link is listed if its target is a regular file. A dangling link is ignored.
      const target = entry.isSymbolicLink() ? await fs.stat(this.getPath(entry.name)).catch(() => undefined) : entry;
      if (target?.isFile() && entry.name !== LOCK_NAME) names.push(entry.name);
    }
    return names;
  }

  async getStatus(name: string): Promise<FileStatus> {
    const status = await fs.lstat(this.getPath(name));
    return { isLinked: !status.isFile() || status.nlink > 1, ownerId: status.uid, mode: status.mode };
  }

  link(from: string, to: string): Promise<void> {
    return fs.link(this.getPath(from), this.getPath(to));
  }

  async getSize(name: string): Promise<number> {
    return (await fs.stat(this.getPath(name))).size;
  }

  async open(name: string, mode: OpenMode): Promise<DiskFile> {
    assert(this.isWritable || mode === 'read', `cannot open ${name} in mode ${mode}: the directory is read-only`);
    // On macOS, O_DSYNC does not flush the drive's cache, so each write is followed by fdatasync, which libuv
    // implements as F_FULLFSYNC.
    const syncsAfterWrite = mode === 'write-through' && process.platform === 'darwin';
    const handle = await fs.open(this.getPath(name), OPEN_FLAGS[syncsAfterWrite ? 'write' : mode], OWNER_ONLY_FILE);
    // If the lock file is deleted, the lock on the active segment still excludes a second daemon.
    if (mode !== 'write' || tryLock(handle.fd)) return new RealFile(handle, syncsAfterWrite, this.openFiles);
    await handle.close();
    throw createInUseError(this.directory);
  }

  rename(from: string, to: string): Promise<void> {
    return fs.rename(this.getPath(from), this.getPath(to));
  }

  remove(name: string): Promise<void> {
    return fs.unlink(this.getPath(name));
  }

  syncDirectory(): Promise<void> {
    return syncDirectory(this.directory);
  }

  async getSpace(): Promise<DiskSpace> {
    // `bavail` and `blocks` are in units of `frsize`. `bsize` is the preferred I/O size, which may be far larger.
    const { bavail, blocks, frsize } = await fs.statfs(this.directory);
    return { freeBytes: bavail * frsize, totalBytes: blocks * frsize };
  }
}

class RealFile implements DiskFile {
  private readonly handle: fs.FileHandle;
  private readonly syncsAfterWrite: boolean;
  private readonly inProgress = new Set<Promise<unknown>>();
  private readonly openFiles: Set<DiskFile>;

  /** The file is a member of `openFiles` until it is closed. */
  constructor(handle: fs.FileHandle, syncsAfterWrite: boolean, openFiles: Set<DiskFile>) {
    this.openFiles = openFiles.add(this);
    this.handle = handle;
    this.syncsAfterWrite = syncsAfterWrite;
  }

  read(target: Uint8Array, offset: number): Promise<number> {
    return this.trackOperation(async () => {
      let readCount = 0;
      while (readCount < target.length) {
        const { bytesRead } = await this.handle.read(target, readCount, target.length - readCount, offset + readCount);
        if (bytesRead === 0) break;
        readCount += bytesRead;
      }
      return readCount;
    });
  }

  readBlocking(target: Uint8Array, offset: number): number {
    return readCached(this.handle.fd, target, offset);
  }

  write(bytes: Uint8Array, offset: number): Promise<void> {
    const writeChunk = async (remaining: Uint8Array, fileOffset: number): Promise<number> =>
      (await this.handle.write(remaining, 0, remaining.length, fileOffset)).bytesWritten;
    return this.trackOperation(async () => {
      await writeAll(bytes, offset, writeChunk);
      if (this.syncsAfterWrite) await this.sync();
    });
  }

  writeBlocking(bytes: Uint8Array, offset: number): void {
    writeAllBlocking(bytes, offset, (part, position) => writeSync(this.handle.fd, part, 0, part.length, position));
    if (this.syncsAfterWrite) fdatasyncSync(this.handle.fd);
  }

  disableCopyOnWrite(): void {
    disableCopyOnWrite(this.handle.fd);
  }

  truncate(size: number): Promise<void> {
    return this.handle.truncate(size);
  }

  sync(): Promise<void> {
    return this.handle.datasync();
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.inProgress);
    this.openFiles.delete(this);
    await this.handle.close();
  }

  /**
   * Tracks `operation` so that `close` can await it. Node's `FileHandle.close` awaits only the current system call, but
   * one read or write may make several calls.
   */
  private trackOperation<T>(operation: () => Promise<T>): Promise<T> {
    const result: Promise<T> = operation().finally(() => this.inProgress.delete(result));
    this.inProgress.add(result);
    return result;
  }
}

const createInUseError = (directory: string): OperatorError =>
  new OperatorError(`the data directory ${directory} is in use by another millrace: stop it, or use another --dir`);

/** Creates `directory` recursively, and syncs the parent of each new directory to make its name durable. */
async function createDirectory(directory: string): Promise<void> {
  const topmost = await fs.mkdir(directory, { recursive: true, mode: OWNER_ONLY_DIRECTORY });
  if (topmost === undefined) return;
  for (let created = directory; created !== dirname(topmost); created = dirname(created))
    await syncDirectory(dirname(created));
}

async function syncDirectory(directory: string): Promise<void> {
  await using handle = await fs.open(directory, constants.O_RDONLY);
  await handle.sync();
}
