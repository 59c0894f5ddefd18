import { constants } from 'node:os';
import { SerialQueue } from '../base/concurrency.ts';
import { createSystemError, isDiskFull } from '../base/errors.ts';
import { type AppendLimits, BlockReuse, REUSE_MARKER_NAME } from './block-reuse.ts';
import type { Disk, DiskFile, DiskSpace, OpenMode } from './disk.ts';
import { FileSizes } from './file-sizes.ts';
import { ignoreMissingFile, isNumberedFile, isTemporaryFile, tryWithSpace, withFile } from './files.ts';
import { hasLegacyReserve, LEGACY_RESERVE_NAME } from './legacy-reserve.ts';
import { type Handle, OpenFiles } from './open-files.ts';
import { GROWTH_STEP_BYTES, isReserveFile, RELEASE_MARGIN_BYTES, Reserve } from './reserve.ts';
import { ReserveResizer } from './reserve-resizer.ts';
import { SpaceAccounting } from './space-accounting.ts';

interface SpaceListener {
  /** Called when a write fails because the disk is full, which invalidates earlier estimates of free space. */
  onFull?(): void;
  /** Called after a file is removed. */
  onFreed?(): void;
  /** Called during block reuse when the log should start a new segment, at most once per segment. */
  onRollNeeded?(): void;
}

/**
 * A `Disk` that tracks the directory's size and maintains the reserve. A write that fails on a full disk is retried
 * with space from the reserve. This class uses `quotaBytes` only to limit the reserve's size: the caller must enforce
 * the quota by admission control.
 */
export class ReservedDisk implements Disk {
  private readonly listeners: SpaceListener[] = [];
  private readonly disk: Disk;
  private readonly reserve: Reserve;
  private readonly openFiles: OpenFiles;
  private readonly reuse: BlockReuse;
  private readonly sizes: FileSizes;
  private readonly space: SpaceAccounting;
  private readonly resizer: ReserveResizer;
  private readonly resizeQueue = new SerialQueue();

  /** `segmentPattern` matches the names of the log's segments, which sort in the order of the log. */
  static async create(disk: Disk, quotaBytes: number, segmentPattern: RegExp): Promise<ReservedDisk> {
    const reserved = new ReservedDisk(disk, quotaBytes, segmentPattern);
    await reserved.load();
    return reserved;
  }

  private constructor(disk: Disk, quotaBytes: number, segmentPattern: RegExp) {
    this.disk = disk;
    const sizes = new FileSizes(segmentPattern);
    const reserve = new Reserve(disk);
    this.openFiles = new OpenFiles(disk);
    const reuse = new BlockReuse(disk, reserve, this.openFiles);
    const space = new SpaceAccounting(quotaBytes, sizes, reserve, reuse);
    this.sizes = sizes;
    this.reserve = reserve;
    this.reuse = reuse;
    this.space = space;
    this.resizer = new ReserveResizer({ disk, sizes, space, reserve, reuse, onFull: () => this.notifyFull() });
  }

  /** The bytes allocated for the directory's files, excluding the reserve. */
  get usedBytes(): number {
    return this.sizes.usedBytes;
  }

  get capacityBytes(): number {
    return this.space.capacityBytes;
  }

  get reserveBytes(): number {
    return this.space.reserveBytes;
  }

  /** True while freed blocks cannot be allocated again, so that writes overwrite reserve files. */
  get isReusingBlocks(): boolean {
    return this.reuse.isActive;
  }

  get availableDiskBytes(): number {
    return this.space.availableDiskBytes;
  }

  get availableQuotaBytes(): number {
    return this.space.availableQuotaBytes;
  }

  get appendLimits(): AppendLimits {
    return this.space.appendLimits;
  }

  set appendLimits(limits: AppendLimits) {
    this.space.appendLimits = limits;
  }

  subscribe(listener: SpaceListener): void {
    this.listeners.push(listener);
  }

  /** Throws `ENOSPC` if a snapshot of `bytes` would use reserve files that the log needs. */
  requireSpaceForFile(bytes: number): void {
    if (!this.reuse.isActive || this.reuse.hasSpaceForSnapshot(bytes, this.appendLimits)) return;
    throw createSystemError(
      constants.errno.ENOSPC,
      `the disk is full, and the reserve has no space for ${bytes} bytes`,
    );
  }

  /**
   * Returns false if the file system is full and rejects the creation or the rename of an empty file. Call before an
   * optional segment roll, because a roll cannot be cancelled, and a failing roll would stall a log that can still
   * append.
   */
  async canCreateFile(): Promise<boolean> {
    if (!this.space.isReportedFull || this.reuse.isActive) return true;
    const { disk } = this;
    const probeDirectory = async (): Promise<void> => {
      const [from, to] = [this.reserve.allocateName(), this.reserve.allocateName()];
      await withFile(disk, from, 'create', async () => undefined);
      await disk.rename(from, to).catch(async (error) => {
        await disk.remove(from);
        throw error;
      });
      await disk.remove(to);
      this.resizer.directoryReleaseCount = 0;
    };
    return tryWithSpace(this.runWithSpace(0, probeDirectory));
  }

  /** Resizes the reserve by one step towards `targetBytes`. Returns whether the reserve or a limit changed. */
  adjustReserve(targetBytes: number): Promise<boolean> {
    return this.resizeQueue.run(() => this.resizer.adjustReserve(targetBytes));
  }

  getPath(name: string): string {
    return this.disk.getPath(name);
  }

  async list(): Promise<string[]> {
    return this.sizes.listNames();
  }

  async getSize(name: string): Promise<number> {
    return this.sizes.hasFile(name) ? this.sizes.getSize(name) : this.disk.getSize(name);
  }

  getCachedSize(name: string): number {
    return this.sizes.getSize(name);
  }

  async open(name: string, mode: OpenMode): Promise<DiskFile> {
    const openHandle = () => this.openFiles.open(name, mode);
    const handle = await (mode === 'create' ? this.runWithSpace(0, openHandle) : openHandle());
    if (mode === 'create') {
      this.untrackFile(name);
      this.sizes.setSize(name, 0);
    }
    const extendFile = (end: number): void => {
      if (end > this.getCachedSize(name)) this.sizes.setSize(name, end);
      if (this.reuse.isActive) this.requestRollIfNeeded();
    };
    return {
      read: (target, offset) => handle.file.read(target, offset),
      readBlocking: (target, offset) => handle.file.readBlocking(target, offset),
      sync: () => handle.file.sync(),
      close: () => this.close(name, handle),
      write: (bytes, offset) => {
        extendFile(offset + bytes.length);
        return this.runWithSpace(bytes.length, () => handle.file.write(bytes, offset), name);
      },
      writeBlocking: (bytes, offset) => {
        extendFile(offset + bytes.length);
        // Shrinking the reserve to fit the quota is asynchronous, so the caller must retry with `write`.
        if (this.space.excessBytes > 0)
          throw createSystemError(
            constants.errno.EDQUOT,
            `cannot write ${bytes.length} bytes to ${name}: quota exceeded`,
          );
        handle.file.writeBlocking(bytes, offset);
      },
      writeWithoutReserve: async (bytes, offset) => {
        if (this.reuse.isActive || bytes.length > Math.min(this.space.freeBytes, -this.space.excessBytes))
          throw createSystemError(constants.errno.ENOSPC, `cannot write ${bytes.length} bytes to ${name}: no space`);
        extendFile(offset + bytes.length);
        await handle.file.write(bytes, offset);
      },
      truncate: (size) => this.truncate(name, handle, size),
    };
  }

  async rename(from: string, to: string): Promise<void> {
    await this.runWithSpace(0, () => this.renameOrLink(from, to));
    this.sizes.setSize(to, this.getCachedSize(from));
    this.untrackFile(from);
    for (const name of [from, to]) this.openFiles.detach(name);
  }

  async remove(name: string): Promise<void> {
    const isRecycled = this.reuse.isActive && (await this.resizeQueue.run(() => this.reuse.recycleFile(name)));
    if (!isRecycled) await this.disk.remove(name).catch(ignoreMissingFile);
    this.untrackFile(name);
    this.openFiles.detach(name);
    for (const listener of this.listeners) listener.onFreed?.();
  }

  syncDirectory(): Promise<void> {
    return this.disk.syncDirectory();
  }

  /** Calls `statfs` and updates the limits, because other processes change the free space. */
  async getSpace(): Promise<DiskSpace> {
    const reported = await this.disk.getSpace();
    this.space.recordDiskSpace(reported);
    return { ...reported, freeBytes: this.reuse.isActive ? 0 : Math.max(0, this.space.freeBytes) };
  }

  /** Detects reserve files, and files whose names end in `suffix`, that another process deleted, and untracks them. */
  untrackDeletedFiles(suffix: string): Promise<void> {
    return this.resizeQueue.run(async () => {
      await this.reserve.untrackDeletedFiles();
      for (const name of this.sizes.listNames()) {
        if (!name.endsWith(suffix)) continue;
        if ((await this.disk.getSize(name).catch(ignoreMissingFile)) === undefined) this.untrackFile(name);
      }
    });
  }

  private async load(): Promise<void> {
    const { disk, reserve } = this;
    const names = await disk.list();
    const measureFile = async (name: string): Promise<void> => {
      const size = await disk.getSize(name).catch(ignoreMissingFile);
      if (size !== undefined) this.sizes.setSize(name, size);
    };
    await Promise.all(names.filter((name) => !isReserveFile(name) && name !== REUSE_MARKER_NAME).map(measureFile));
    await reserve.load(names);
    if (this.sizes.activeName && (await hasLegacyReserve(disk, names, this.sizes.activeName))) {
      const [name, size] = [reserve.allocateName(), this.getCachedSize(LEGACY_RESERVE_NAME)];
      await disk.rename(LEGACY_RESERVE_NAME, name);
      this.untrackFile(LEGACY_RESERVE_NAME);
      reserve.setSize(name, size);
    }
    this.reuse.isActive = names.includes(REUSE_MARKER_NAME);
    await this.getSpace();
    if (this.reuse.isActive) await this.resizer.tryEndReuse(4 * GROWTH_STEP_BYTES);
  }

  private untrackFile(name: string): void {
    this.sizes.removeFile(name);
    this.reuse.paddedSizes.delete(name);
  }

  /**
   * Renames `from` to `to`. If renaming a temporary file fails on a full disk, links `to` and removes `from` instead,
   * because on btrfs a link needs about half the metadata space of a rename. A crash after the link leaves both names,
   * and recovery removes `from`.
   */
  private async renameOrLink(from: string, to: string): Promise<void> {
    const { disk } = this;
    try {
      await disk.rename(from, to);
      this.resizer.directoryReleaseCount = 0;
    } catch (error) {
      // Only a new numbered file may be linked. After a crash, any other temporary name may be rewritten before
      // recovery removes it, which would truncate `to` through the hard link.
      const isNewFile = isTemporaryFile(from) && isNumberedFile(to) && !this.sizes.hasFile(to);
      if (!isDiskFull(error) || !disk.link || !isNewFile) throw error;
      await disk.link(from, to).catch(() => Promise.reject(error));
      await disk.remove(from);
    }
  }

  private async truncate(name: string, { file }: Handle, size: number): Promise<void> {
    const { reuse } = this;
    const oldSize = this.getCachedSize(name);
    const keepsBlocks = reuse.isActive && name === this.sizes.activeName && size <= oldSize;
    if (!keepsBlocks || !(await reuse.padFrom(name, file, size, oldSize))) {
      await file.truncate(size);
      reuse.paddedSizes.delete(name);
    }
    this.sizes.setSize(name, size);
  }

  private async close(name: string, handle: Handle): Promise<void> {
    try {
      if (handle.mode === 'read' || name === this.sizes.activeName || !this.reuse.paddedSizes.delete(name)) return;
      await handle.file.truncate(this.getCachedSize(name));
      await handle.file.sync();
    } finally {
      await this.openFiles.close(name, handle);
    }
  }

  private requestRollIfNeeded(): void {
    // No listener exists during recovery, and `rolledName` must not record a request that no listener received.
    if (!this.listeners.some((listener) => listener.onRollNeeded)) return;
    if (
      this.reuse.rolledName === this.sizes.activeName ||
      !this.reuse.shouldRoll(this.sizes.activeFile, this.appendLimits)
    )
      return;
    this.reuse.rolledName = this.sizes.activeName;
    for (const listener of this.listeners) listener.onRollNeeded?.();
  }

  /**
   * Runs `action`, which adds `bytes` to the file `name` or changes the directory, and retries it with space from
   * the reserve after each disk-full error.
   */
  private async runWithSpace<T>(bytes: number, action: () => Promise<T>, name?: string): Promise<T> {
    if (this.space.excessBytes > 0)
      await this.resizeQueue.run(() => this.reserve.release(this.space.excessBytes + RELEASE_MARGIN_BYTES));
    for (let failureCount = 0; ; failureCount++) {
      try {
        return await action();
      } catch (error) {
        if (!isDiskFull(error)) throw error;
        this.space.observedLimitBytes = this.space.allocatedBytes - bytes;
        this.notifyFull();
        const hasSpace = await this.resizeQueue.run(() => this.resizer.provideSpace(bytes, name, failureCount > 0));
        this.notifyFull();
        if (!hasSpace) throw error;
      }
    }
  }

  private notifyFull(): void {
    for (const listener of this.listeners) listener.onFull?.();
  }
}
