// Preallocated disk space. The reserve files contain random bytes, because a compressing file system allocates no
// blocks for zeros. A write obtains space either from `release`, which frees blocks, or by relocation into a reserve
// file (see block-reuse.ts). A *slot* is a reserve file with a fixed index and a planned size; the sizes differ, so
// that relocation can choose a close fit. The caller serializes the asynchronous methods.
import { randomBytes } from 'node:crypto';
import { getErrorCode } from '../base/errors.ts';
import { KIB, MIB } from '../base/limits.ts';
import { BLOCK_BYTES, roundDownToBlock } from './blocks.ts';
import type { Disk, OpenMode } from './disk.ts';
import { type FileAction, ignoreDiskFull, ignoreMissingFile, tryWithSpace, withFile } from './files.ts';

export const RESERVE_PREFIX = 'millrace-reserve.';
export const GROWTH_STEP_BYTES = MIB;
/** The bytes released in addition to the size of a write, for the file system's metadata. */
export const RELEASE_MARGIN_BYTES = 64 * KIB;
/**
 * The fractions of the reserve in slots 1 to 4. Slot 0 has the remainder, which must exceed the size of the active
 * segment.
 */
const SLOT_FRACTIONS = [0.18, 0.07, 0.03, 0.01];
/** The number of one-block slots, which hold segment headers and other small files. */
const SMALL_SLOT_COUNT = 4;
/**
 * A file whose index is `SLOT_COUNT` or higher is a recycled file, which is never extended and may contain any bytes.
 */
const SLOT_COUNT = 1 + SLOT_FRACTIONS.length + SMALL_SLOT_COUNT;

export interface SizedFile {
  readonly name: string;
  readonly size: number;
}

export const isReserveFile = (name: string): boolean =>
  name.startsWith(RESERVE_PREFIX) && /^\d+$/.test(name.slice(RESERVE_PREFIX.length));
const parseIndex = (name: string): number => Number(name.slice(RESERVE_PREFIX.length));

function planSlots(totalBytes: number, segmentBytes: number): SizedFile[] {
  const smallBytes = totalBytes >= 16 * SMALL_SLOT_COUNT * BLOCK_BYTES ? BLOCK_BYTES : 0;
  const sizes = SLOT_FRACTIONS.map((fraction) => roundDownToBlock(fraction * totalBytes));
  sizes.push(...Array<number>(SMALL_SLOT_COUNT).fill(smallBytes));
  sizes.unshift(roundDownToBlock(sizes.reduce((remainder, size) => remainder - size, totalBytes)));
  // Slot 0 is limited to 1.2 segments, and slot 1 gets the excess, because sealing a relocated segment truncates its
  // file.
  const excessBytes = roundDownToBlock(sizes[0] - 1.2 * segmentBytes);
  sizes[0] -= excessBytes;
  sizes[1] += excessBytes;
  return sizes.map((size, index) => ({ name: RESERVE_PREFIX + index, size }));
}

export class Reserve {
  totalBytes = 0;
  segmentBytes = Number.POSITIVE_INFINITY;
  /** The reserve files, in descending order of size. */
  files: readonly SizedFile[] = [];
  private readonly disk: Disk;
  private nextIndex = SLOT_COUNT;
  private checkCount = 0;
  private probeName: string | undefined = undefined;

  constructor(disk: Disk) {
    this.disk = disk;
  }

  /**
   * Loads the sizes of the reserve files in `names`. Removes each reserve file that is empty, or is a hard link left by
   * a crash during relocation.
   */
  async load(names: readonly string[]): Promise<void> {
    for (const name of names.filter(isReserveFile)) {
      this.nextIndex = Math.max(this.nextIndex, parseIndex(name) + 1);
      const size = await this.disk.getSize(name);
      if (size === 0 || (await this.disk.getStatus?.(name))?.isLinked) await this.disk.remove(name);
      else this.setSize(name, size);
    }
  }

  get recycledFiles(): SizedFile[] {
    return this.files.filter(({ name }) => parseIndex(name) >= SLOT_COUNT);
  }

  allocateName(): string {
    return RESERVE_PREFIX + this.nextIndex++;
  }

  /** Records the `size` of the reserve file `name`. A `size` of 0 untracks the file without deleting it. */
  setSize(name: string, size: number): void {
    const others = this.files.filter((file) => file.name !== name);
    this.files = size > 0 ? [...others, { name, size }].sort((a, b) => b.size - a.size) : others;
    this.totalBytes = this.files.reduce((sum, file) => sum + file.size, 0);
  }

  /**
   * Appends up to `maxBytes` to the slot that is furthest below its share of `targetBytes`. Returns whether a slot
   * grew. Throws if the disk is full.
   */
  async grow(targetBytes: number, maxBytes: number): Promise<boolean> {
    const getFillRatio = (slot: SizedFile): number => this.getSize(slot.name) / slot.size;
    const slots = planSlots(targetBytes, this.segmentBytes).filter(({ size }) => size > 0);
    const [slot] = slots.sort((a, b) => getFillRatio(a) - getFillRatio(b) || a.size - b.size);
    if (!slot) return false;
    const size = this.getSize(slot.name);
    const bytes = roundDownToBlock(Math.min(GROWTH_STEP_BYTES, maxBytes, slot.size - size));
    if (bytes === 0) return false;
    this.setSize(slot.name, size + bytes);
    try {
      await this.modifyFile(slot.name, size === 0 ? 'create' : 'write', (file) => {
        // Disables copy-on-write, because block reuse must overwrite this file on a full disk without allocating
        // blocks.
        if (size === 0) file.disableCopyOnWrite?.();
        return file.write(randomBytes(bytes), size);
      });
      return true;
    } catch (error) {
      await this.truncate(slot.name, size);
      throw error;
    }
  }

  async shrink(targetBytes: number): Promise<void> {
    for (const { name, size } of planSlots(targetBytes, this.segmentBytes))
      if (this.getSize(name) > size) await this.truncate(name, size);
  }

  /** Frees up to `bytes`. Returns false if the reserve was empty. */
  async release(bytes: number): Promise<boolean> {
    if (this.totalBytes === 0) return false;
    const targetBytes = Math.max(0, this.totalBytes - bytes);
    while (this.totalBytes > targetBytes) {
      const [{ name, size }] = this.files;
      await this.truncate(name, roundDownToBlock(size - (this.totalBytes - targetBytes)));
    }
    return true;
  }

  async remove(name: string): Promise<void> {
    await this.disk.remove(name).catch(ignoreMissingFile);
    this.setSize(name, 0);
  }

  /**
   * Returns whether a temporary file of `bytes` can be written. A write is needed because `statfs` does not report
   * every quota.
   */
  async probeSpace(bytes: number): Promise<boolean> {
    this.probeName ??= this.allocateName();
    const name = this.probeName;
    try {
      return await tryWithSpace(this.modifyFile(name, 'create', (file) => file.write(randomBytes(bytes), 0)));
    } finally {
      // Truncates and syncs the probe file before its removal, so that a power failure can restore only an empty file.
      await this.modifyFile(name, 'write', (file) => file.truncate(0));
      await this.remove(name);
    }
  }

  /**
   * Untracks reserve files that another process deleted. Each call checks one file, and checks all files if that one is
   * missing.
   */
  async untrackDeletedFiles(): Promise<void> {
    const isMissing = async (name: string) => (await this.disk.getSize(name).catch(ignoreMissingFile)) === undefined;
    const sample = this.files[this.checkCount++ % this.files.length];
    if (!sample || !(await isMissing(sample.name))) return;
    for (const { name } of this.files) if (await isMissing(name)) this.setSize(name, 0);
  }

  private getSize(name: string): number {
    return this.files.find((file) => file.name === name)?.size ?? 0;
  }

  private async truncate(name: string, size: number): Promise<void> {
    await this.modifyFile(name, 'write', async (file) => {
      // A backup may have a recycled file open under its former name. Zeroing the first block lets the backup detect
      // the change.
      if (parseIndex(name) >= SLOT_COUNT) await file.write(new Uint8Array(BLOCK_BYTES), 0).catch(ignoreDiskFull);
      await file.truncate(size);
    });
    if (size === 0) await this.remove(name);
    else this.setSize(name, Math.min(size, this.getSize(name)));
  }

  /**
   * Runs `applyChange` on the file `name`, and then syncs the file. The sync is needed because a journaling file system
   * reuses freed blocks only after a journal commit, and because accumulated dirty pages would delay the log's syncs.
   */
  private async modifyFile(name: string, mode: OpenMode, applyChange: FileAction): Promise<void> {
    try {
      await withFile(this.disk, name, mode, async (file) => {
        await applyChange(file);
        await file.sync();
      });
    } catch (error) {
      // ENOENT is not an error, because an operator may delete reserve files to free space.
      if (getErrorCode(error) !== 'ENOENT') throw error;
      this.setSize(name, 0);
    }
  }
}
