import { constants } from 'node:os';
import { getSystemErrorName } from 'node:util';
import type { Clock } from '../base/clock.ts';
import type { Disk, DiskFile, DiskSpace, FileStatus, OpenMode } from './disk.ts';
import { writeAll, writeAllBlocking } from './files.ts';
import { type Random, SimulatedFile } from './simulated-file.ts';

const KERNEL_PAGE_BYTES = 4096;

type Directory = Map<string, SimulatedFile>;
type DirectoryChange = (directory: Directory) => void;

/**
 * An in-memory disk with only the POSIX guarantees. A power failure loses any subset of the unsynced sectors and
 * directory changes. Each asynchronous call takes one event loop iteration of `clock`.
 */
export class SimulatedDisk implements Disk {
  files: Directory = new Map();
  capacityBytes = Number.MAX_SAFE_INTEGER;
  /**
   * The capacity available to a non-root user. While it is less than `usedBytes`, freed blocks cannot be allocated
   * again, as on a full ext4.
   */
  unprivilegedBytes = Number.MAX_SAFE_INTEGER;
  /** A user quota, which `getSpace` does not show. A write past it fails with `EDQUOT`. */
  quotaBytes = Number.MAX_SAFE_INTEGER;
  /** If true, models btrfs or ZFS with compression: zeros use no space, and an overwrite allocates new blocks. */
  isCompressing = false;
  /** Makes the next file or directory sync fail with `EIO`. */
  failNextSync = false;
  shortWriteProbability = 0;
  /** The probability that `readBlocking` simulates a page cache miss, and returns only a random number of pages. */
  cacheMissProbability = 0;
  /** After this many calls the disk halts: later calls have no effect and never complete. */
  remainingCalls = Number.POSITIVE_INFINITY;
  onCall: (call: string) => void = () => undefined;
  private readonly durableFiles: Directory = new Map();
  private unsyncedChanges: DirectoryChange[] = [];
  private readonly clock: Clock;
  private readonly random: Random;

  constructor(clock: Clock, random: Random) {
    this.clock = clock;
    this.random = random;
  }

  get usedBytes(): number {
    const files = [...new Set(this.files.values())];
    return files.reduce((sum, file) => sum + (this.isCompressing ? file.compressedSize : file.size), 0);
  }

  get isHalted(): boolean {
    return this.remainingCalls < 0;
  }

  /** Copies the visible files of `other` to this empty disk, and makes them durable. */
  copyFrom(other: SimulatedDisk): void {
    for (const [name, { bytes }] of other.files) {
      const file = new SimulatedFile();
      file.write(bytes, 0);
      file.sync();
      this.files.set(name, file);
      this.durableFiles.set(name, file);
    }
  }

  /** Drops a random subset of the unsynced changes. The caller must also discard the clock's pending tasks. */
  simulatePowerFailure(): void {
    for (const change of this.unsyncedChanges) if (this.random() < 0.5) change(this.durableFiles);
    this.unsyncedChanges = [];
    this.files = new Map(this.durableFiles);
    for (const file of this.files.values()) file.simulatePowerFailure(this.random);
  }

  getPath(name: string): string {
    return name;
  }

  list(): Promise<string[]> {
    return this.runAsyncCall('list', () => [...this.files.keys()]);
  }

  getSize(name: string): Promise<number> {
    return this.runAsyncCall(`size ${name}`, () => this.requireFile(name).size);
  }

  open(name: string, mode: OpenMode): Promise<DiskFile> {
    return this.runAsyncCall(`open ${name} to ${mode}`, () => {
      if (mode === 'create') this.files.get(name)?.resize(0);
      if (mode === 'create' && !this.files.has(name)) {
        const created = new SimulatedFile();
        this.changeDirectory((directory) => directory.set(name, created));
      }
      return this.createHandle(name, mode);
    });
  }

  rename(from: string, to: string): Promise<void> {
    return this.changeEntry(`rename ${from} to ${to}`, from, (directory, file) => directory.set(to, file).delete(from));
  }

  link(from: string, to: string): Promise<void> {
    return this.changeEntry(`link ${from} to ${to}`, from, (directory, file) => directory.set(to, file));
  }

  getStatus(name: string): Promise<FileStatus> {
    return this.runAsyncCall(`stat ${name}`, () => {
      const file = this.requireFile(name);
      const linkCount = [...this.files.values()].filter((other) => other === file).length;
      return { isLinked: linkCount > 1, ownerId: 0, mode: file.mode };
    });
  }

  remove(name: string): Promise<void> {
    return this.changeEntry(`remove ${name}`, name, (directory) => directory.delete(name));
  }

  syncDirectory(): Promise<void> {
    return this.runAsyncCall('sync the directory', () => {
      this.throwInjectedSyncError();
      for (const change of this.unsyncedChanges.splice(0)) change(this.durableFiles);
    });
  }

  getSpace(): Promise<DiskSpace> {
    return this.runAsyncCall('space', () => ({
      freeBytes: Math.max(0, this.visibleLimitBytes - this.usedBytes),
      totalBytes: this.capacityBytes,
    }));
  }

  private createHandle(name: string, mode: OpenMode): DiskFile {
    const file = this.requireFile(name);
    let isClosed = false;
    const requireOpen = (): void => {
      if (isClosed) throw createSimulatedError('EBADF');
    };
    const writeChunk = (bytes: Uint8Array, offset: number): number => {
      if (isClosed || mode === 'read') throw createSimulatedError('EBADF');
      const writableBytes = this.getWritableBytes(file, bytes, offset);
      if (writableBytes <= 0)
        throw createSimulatedError(this.quotaBytes < this.visibleLimitBytes ? 'EDQUOT' : 'ENOSPC');
      const isShort = this.shortWriteProbability > 0 && this.random() < this.shortWriteProbability;
      const count = Math.min(writableBytes, isShort ? Math.ceil(this.random() * bytes.length) : bytes.length);
      file.write(bytes.subarray(0, count), offset);
      return count;
    };
    let reportedFailureCount = file.syncFailureCount;
    const syncRange = (start?: number, end?: number): void => {
      requireOpen();
      if (this.failNextSync) file.discardUnsynced();
      // As on Linux, a failed writeback is reported once to each descriptor that was open at the time.
      const hasUnreportedFailure = reportedFailureCount < file.syncFailureCount;
      reportedFailureCount = file.syncFailureCount;
      this.throwInjectedSyncError();
      if (hasUnreportedFailure) throw createSimulatedError('EIO');
      file.sync(start, end);
    };
    const readBytes = (target: Uint8Array, offset: number): number => {
      requireOpen();
      if (!file.isReadable(offset, offset + target.length)) throw createSimulatedError('EIO');
      const found = file.bytes.subarray(offset, offset + target.length);
      target.set(found);
      return found.length;
    };
    const describeWrite = ({ length }: Uint8Array, offset: number) => `write ${length} bytes to ${name} at ${offset}`;
    const writeAsync = async (bytes: Uint8Array, offset: number): Promise<number> => {
      const count = await this.runAsyncCall(describeWrite(bytes, offset), () => writeChunk(bytes, offset));
      if (mode === 'write-through') await this.runAsyncCall('sync that write', () => syncRange(offset, offset + count));
      return count;
    };
    const writeInline = (bytes: Uint8Array, offset: number): number => {
      const count = this.runBlockingCall(describeWrite(bytes, offset), () => writeChunk(bytes, offset));
      if (mode === 'write-through') this.runBlockingCall('sync that write', () => syncRange(offset, offset + count));
      return count;
    };
    return {
      read: (target, offset) => this.runAsyncCall(`read ${name} at ${offset}`, () => readBytes(target, offset)),
      readBlocking: (target, offset) => {
        // A page cache read never fails, so a halted disk or an unreadable sector is reported as a cache miss.
        if (this.remainingCalls <= 0 || !file.isReadable(offset, offset + target.length)) return 0;
        return this.runBlockingCall(`read ${name} at ${offset}`, () =>
          readBytes(this.selectCachedPrefix(target), offset),
        );
      },
      write: (bytes, offset) => writeAll(bytes, offset, writeAsync),
      writeBlocking: (bytes, offset) => writeAllBlocking(bytes, offset, writeInline),
      truncate: (size) => this.runAsyncCall(`truncate ${name} to ${size}`, () => file.resize(size)),
      sync: () => this.runAsyncCall(`sync ${name}`, syncRange),
      close: () =>
        this.runAsyncCall(`close ${name}`, () => {
          isClosed = true;
        }),
    };
  }

  private selectCachedPrefix(target: Uint8Array): Uint8Array {
    if (this.cacheMissProbability === 0 || this.random() >= this.cacheMissProbability) return target;
    return target.subarray(0, Math.floor((this.random() * target.length) / KERNEL_PAGE_BYTES) * KERNEL_PAGE_BYTES);
  }

  private get visibleLimitBytes(): number {
    return Math.min(this.capacityBytes, this.unprivilegedBytes);
  }

  private getWritableBytes(file: SimulatedFile, bytes: Uint8Array, offset: number): number {
    const freeBytes = Math.max(0, Math.min(this.visibleLimitBytes, this.quotaBytes) - this.usedBytes);
    if (!this.isCompressing) return freeBytes + file.size - offset;
    return bytes.some(Boolean) ? freeBytes : bytes.length;
  }

  private throwInjectedSyncError(): void {
    if (!this.failNextSync) return;
    this.failNextSync = false;
    throw createSimulatedError('EIO');
  }

  private requireFile(name: string): SimulatedFile {
    const file = this.files.get(name);
    if (!file) throw createSimulatedError('ENOENT');
    return file;
  }

  private changeEntry(call: string, name: string, change: (directory: Directory, file: SimulatedFile) => void) {
    return this.runAsyncCall(call, () => {
      const file = this.requireFile(name);
      this.changeDirectory((directory) => change(directory, file));
    });
  }

  private changeDirectory(change: DirectoryChange): void {
    change(this.files);
    this.unsyncedChanges.push(change);
  }

  /** On a halted disk, a synchronous call throws instead of hanging. */
  private runBlockingCall<T>(call: string, action: () => T): T {
    if (--this.remainingCalls < 0) throw createSimulatedError('EIO');
    this.onCall(call);
    return action();
  }

  private async runAsyncCall<T>(call: string, action: () => T): Promise<T> {
    await new Promise<void>((resolve) =>
      this.clock.setImmediate(() => {
        if (this.remainingCalls > 0) resolve();
        else this.remainingCalls = -1;
      }),
    );
    return this.runBlockingCall(call, action);
  }
}

function createSimulatedError(name: keyof typeof constants.errno): Error {
  const errno = -constants.errno[name];
  return Object.assign(new Error(`${name} on the simulated disk`), { code: getSystemErrorName(errno), errno });
}
