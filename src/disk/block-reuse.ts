// Freed blocks cannot always be allocated again: on a full ext4 they go to root's reserved blocks, and a user who is
// over quota cannot allocate at all. Overwriting needs no allocation, so a file that cannot grow is moved into a larger
// reserve file, and deleted files are recycled into the reserve.
//
//   step                                             a crash just after it leaves
//   1  overwrite a reserve file: the data, then 0s   an ordinary reserve file
//   2  link the old file under a reserve name        a reserve file with two names, which the next start removes
//   3  rename the copy over the old file, and sync   the same data, followed by zeros
//
// The zeros are the file's *padding*. The format allows them only in the last segment, so any other file is truncated
// before it is closed. The caller serializes the asynchronous methods.
import { isSystemError } from '../base/errors.ts';
import { MIB } from '../base/limits.ts';
import { BLOCK_BYTES } from './blocks.ts';
import type { Disk, DiskFile } from './disk.ts';
import { ignoreDiskFull, ignoreMissingFile, tryWithSpace, withFile } from './files.ts';
import type { OpenFiles } from './open-files.ts';
import { RESERVE_PREFIX, type Reserve, type SizedFile } from './reserve.ts';

/**
 * The name of an empty marker file that exists during block reuse, so that a restarted daemon resumes block reuse
 * instead of freeing blocks.
 */
export const REUSE_MARKER_NAME = `${RESERVE_PREFIX}reusing`;
/** A roll uses two reserve files: one for the new segment's header, and one into which that segment is relocated. */
const FILES_PER_ROLL = 2;
/** A snapshot uses one reserve file for its contents, plus `FILES_PER_ROLL` because it rolls the active segment. */
const FILES_PER_SNAPSHOT = 1 + FILES_PER_ROLL;
const MIN_RESERVE_FILES = 6;
const MAX_RESERVE_FILES = 24;

export interface AppendLimits {
  /** The log starts a new segment at this size. */
  readonly segmentBytes: number;
  /** The maximum bytes that the log writes in addition to a batch, for a sync marker or a seal. */
  readonly overheadBytes: number;
}

export class BlockReuse {
  isActive = false;
  /** The name of the last segment for which a roll was requested during this period of block reuse, or ''. */
  rolledName = '';
  /** The size on disk of each file that has padding. */
  readonly paddedSizes = new Map<string, number>();
  private readonly disk: Disk;
  private readonly reserve: Reserve;
  private readonly openFiles: OpenFiles;

  constructor(disk: Disk, reserve: Reserve, openFiles: OpenFiles) {
    this.disk = disk;
    this.reserve = reserve;
    this.openFiles = openFiles;
  }

  /** Returns the bytes that the log can append to `active`, or to its successor, without allocating blocks. */
  getAppendableBytes(active: SizedFile, limits: AppendLimits): number {
    const rollBytes = this.canRoll(limits) ? this.maxFileBytes : limits.segmentBytes - active.size;
    return Math.min(this.getGrowthBytes(active), rollBytes) - limits.overheadBytes;
  }

  /** Whether the active segment is nearly full, or nearly as large as the largest reserve file. */
  shouldRoll(active: SizedFile, limits: AppendLimits): boolean {
    const thresholdBytes = limits.overheadBytes + Math.min(2 * limits.overheadBytes, this.maxFileBytes / 2);
    const remainingBytes = Math.min(this.getGrowthBytes(active), limits.segmentBytes - active.size);
    return this.canRoll(limits) && remainingBytes < thresholdBytes;
  }

  /**
   * Returns whether a snapshot of `bytes` fits in the second largest reserve file. The largest is reserved for the log.
   */
  hasSpaceForSnapshot(bytes: number, limits: AppendLimits): boolean {
    const { files } = this.reserve;
    return this.canRoll(limits) && files.length >= FILES_PER_SNAPSHOT && files[1].size >= bytes;
  }

  /**
   * Moves the file `name`, which must grow to `size` bytes, into the smallest reserve file that fits both `size` and
   * `finalSize`. `finalSize` is capped at the size of the largest reserve file, which only the active segment or a
   * one-block file may use. Returns false if no reserve file is large enough, or if the copy or the rename fails on a
   * full disk.
   */
  async relocateFile(name: string, size: number, finalSize: number, isActiveFile: boolean): Promise<boolean> {
    const { disk, reserve } = this;
    const candidates = isActiveFile || size <= BLOCK_BYTES ? reserve.files : reserve.files.slice(1);
    const minSize = Math.max(size, Math.min(finalSize, this.maxFileBytes));
    const target = candidates.findLast((file) => file.size >= minSize);
    if (!target) return false;
    const oldSize = await disk.getSize(name);
    // On a copy-on-write file system, an overwrite below `oldSize` can also fail. A file that was already relocated is
    // not relocated again for such a write.
    const isRelocated = oldSize > size || (oldSize === size && this.paddedSizes.has(name));
    if (isRelocated || !(await this.tryCopy(name, oldSize, target))) return false;
    const wasActive = this.isActive;
    await this.activate();
    const recycledName = oldSize > 0 ? await this.tryLink(name) : undefined;
    try {
      await disk.rename(target.name, name);
    } catch (error) {
      if (recycledName) await disk.remove(recycledName);
      ignoreDiskFull(error);
      if (!wasActive) await this.deactivate();
      return false;
    }
    reserve.setSize(target.name, 0);
    this.paddedSizes.set(name, target.size);
    await this.openFiles.reopen(name);
    await disk.syncDirectory();
    if (recycledName) reserve.setSize(recycledName, oldSize);
    return true;
  }

  /** Renames `name` into the reserve instead of deleting it. Returns false if the caller must delete it. */
  async recycleFile(name: string): Promise<boolean> {
    const { disk, reserve } = this;
    const size = await disk.getSize(name).catch(ignoreMissingFile);
    if (!size || this.openFiles.hasReaders(name) || (await disk.getStatus?.(name))?.isLinked) return false;
    const recycledName = reserve.allocateName();
    if (!(await tryWithSpace(disk.rename(name, recycledName)))) return false;
    // A crash must not restore the old name with new contents.
    await disk.syncDirectory();
    reserve.setSize(recycledName, size);
    return true;
  }

  /**
   * Deletes one reserve file if the reserve has too many files or far exceeds `targetBytes`. Returns whether a file was
   * deleted.
   */
  async removeSurplusFile(targetBytes: number): Promise<boolean> {
    const { files, totalBytes } = this.reserve;
    const isOversized = files.length > MIN_RESERVE_FILES && totalBytes - files[0].size >= 2 * targetBytes;
    if (!isOversized && files.length <= MAX_RESERVE_FILES) return false;
    await this.reserve.remove(files[isOversized ? 0 : files.length >> 1].name);
    return true;
  }

  /**
   * Overwrites offsets `size` to `oldSize` of `file` with zeros, and records them as padding. Returns false on a full
   * copy-on-write file system.
   */
  async padFrom(name: string, file: DiskFile, size: number, oldSize: number): Promise<boolean> {
    if (!(await tryWithSpace(writeZeros(file, size, oldSize)))) return false;
    this.paddedSizes.set(name, Math.max(oldSize, this.paddedSizes.get(name) ?? 0));
    return true;
  }

  async deactivate(): Promise<void> {
    this.isActive = false;
    await this.disk.remove(REUSE_MARKER_NAME).catch(ignoreMissingFile);
  }

  private async activate(): Promise<void> {
    if (this.isActive) return;
    this.isActive = true;
    await withFile(this.disk, REUSE_MARKER_NAME, 'create', () => this.disk.syncDirectory()).catch(ignoreDiskFull);
  }

  private get maxFileBytes(): number {
    return this.reserve.files[0]?.size ?? 0;
  }

  private canRoll({ overheadBytes }: AppendLimits): boolean {
    return this.reserve.files.length >= FILES_PER_ROLL && this.maxFileBytes > 2 * overheadBytes;
  }

  private getGrowthBytes({ name, size }: SizedFile): number {
    return Math.max(this.paddedSizes.get(name) ?? 0, this.maxFileBytes, size) - size;
  }

  /**
   * Copies `size` bytes of `name` into `target`, and zeros the remainder. Returns false if `target` was deleted, or if
   * overwriting needs free blocks, as on a copy-on-write file system.
   */
  private async tryCopy(name: string, size: number, target: SizedFile): Promise<boolean> {
    const copying = withFile(this.disk, target.name, 'write', async (copy) => {
      await withFile(this.disk, name, 'read', async (source) => {
        const chunk = new Uint8Array(Math.min(MIB, size));
        for (let offset = 0; offset < size; offset += MIB)
          await copy.write(chunk.subarray(0, await source.read(chunk, offset)), offset);
      });
      await writeZeros(copy, size, target.size);
      await copy.sync();
    });
    return (await tryWithSpace(copying).catch(ignoreMissingFile)) ?? false;
  }

  /**
   * Creates a hard link to `name` under a reserve file name, and returns that name. Returns undefined on failure, in
   * which case replacing `name` frees its blocks.
   */
  private async tryLink(name: string): Promise<string | undefined> {
    const { disk } = this;
    if (!disk.link || (await disk.getStatus?.(name))?.isLinked) return undefined;
    const recycledName = this.reserve.allocateName();
    try {
      await disk.link(name, recycledName);
      return recycledName;
    } catch (error) {
      if (!isSystemError(error)) throw error;
      return undefined;
    }
  }
}

async function writeZeros(file: DiskFile, start: number, end: number): Promise<void> {
  const zeros = new Uint8Array(Math.min(MIB, end - start));
  for (let offset = start; offset < end; offset += MIB) await file.write(zeros.subarray(0, end - offset), offset);
}
