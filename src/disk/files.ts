import { getErrorCode, isDiskFull, OperatorError } from '../base/errors.ts';
import { KIB } from '../base/limits.ts';
import type { Disk, DiskFile, OpenMode } from './disk.ts';

/** Matches the name of a segment, a snapshot or a copy of a truncated tail. A user's file is assumed not to match. */
const NUMBERED_NAME = /^\d{16}\.(log|snapshot|\d+\.blocks|log(\.\d+)+\.cut)$/;
const TEMPORARY_SUFFIX = '.tmp';
/**
 * The prefix of a temporary file whose target does not match `NUMBERED_NAME`. The prefix distinguishes the file from a
 * user's file such as `archive.tmp`.
 */
const TEMPORARY_PREFIX = 'millrace-';
const READ_BYTES = 64 * KIB;

/** The name of a marker file that exists while a backup, restore or repair writes the directory. */
export const INCOMPLETE_NAME = 'incomplete';

type PartialWriter<Count> = (remaining: Uint8Array, offset: number) => Count;

/** Writes all of `bytes` at `offset`, calling `write` again for the remainder after each short write. */
export async function writeAll(bytes: Uint8Array, offset: number, write: PartialWriter<Promise<number>>) {
  for (let count = 0; count < bytes.length;)
    count += await write(count ? bytes.subarray(count) : bytes, offset + count);
}

export function writeAllBlocking(bytes: Uint8Array, offset: number, write: PartialWriter<number>): void {
  for (let count = 0; count < bytes.length;) count += write(count ? bytes.subarray(count) : bytes, offset + count);
}

/**
 * Throws if `disk` contains `INCOMPLETE_NAME`, because the daemon would otherwise start with part of the data missing.
 */
export async function requireCompleteDirectory(disk: Disk): Promise<void> {
  if (!(await disk.list()).includes(INCOMPLETE_NAME)) return;
  const reason = 'the backup, restore or repair that wrote this directory did not finish';
  const hint = 'delete the directory, and repeat the operation';
  throw new OperatorError(`${disk.getPath(INCOMPLETE_NAME)} shows that ${reason}: ${hint}`);
}

export function ignoreMissingFile(error: unknown): undefined {
  if (getErrorCode(error) !== 'ENOENT') throw error;
  return undefined;
}

export function ignoreDiskFull(error: unknown): void {
  if (!isDiskFull(error)) throw error;
}

/** Resolves to false if `operation` fails because the disk is full. */
export const tryWithSpace = async (operation: Promise<void>) =>
  (await operation.then(() => true, ignoreDiskFull)) === true;

export type FileAction<T = void> = (file: DiskFile) => Promise<T>;

export async function withFile<T>(disk: Disk, name: string, mode: OpenMode, useFile: FileAction<T>): Promise<T> {
  const file = await disk.open(name, mode);
  try {
    return await useFile(file);
  } finally {
    await file.close();
  }
}

/** Whether every byte of the file `name` from `startOffset` on is zero. */
export function hasOnlyZeros(disk: Disk, name: string, startOffset: number): Promise<boolean> {
  const [chunk, zeros] = [Buffer.alloc(READ_BYTES), Buffer.alloc(READ_BYTES)];
  return withFile(disk, name, 'read', async (file) => {
    for (let offset = startOffset; (await file.read(chunk, offset)) > 0; offset += READ_BYTES)
      if (!chunk.equals(zeros)) return false;
    return true;
  });
}

/** Whether `name` is a segment, a snapshot or a copy of a truncated tail. */
export const isNumberedFile = (name: string): boolean => NUMBERED_NAME.test(name);

/** Whether `name` is a temporary file of `writeFileAtomically`, which is safe to delete. */
export function isTemporaryFile(name: string): boolean {
  if (!name.endsWith(TEMPORARY_SUFFIX)) return false;
  return name.startsWith(TEMPORARY_PREFIX) || NUMBERED_NAME.test(name.slice(0, -TEMPORARY_SUFFIX.length));
}

/**
 * Returns whether `name` exists and was not written by the daemon, whose file has `size` bytes and starts with `magic`.
 * A corrupt file counts as the daemon's if it starts with `magic`, or has `size` bytes that include a zero byte.
 */
export async function isForeignFile(disk: Disk, name: string, magic: string, size: number): Promise<boolean> {
  const foundSize = await disk.getSize(name).catch(ignoreMissingFile);
  if (foundSize === undefined) return false;
  if (!(await disk.list()).includes(name)) return true;
  const start = Buffer.alloc(Math.min(size, foundSize));
  await withFile(disk, name, 'read', (file) => file.read(start, 0));
  return !magic.startsWith(start.toString('latin1', 0, magic.length)) && !(foundSize === size && start.includes(0));
}

/**
 * Writes `name` through a temporary file and a rename. After a crash, `name` has either its previous state or the
 * complete new contents.
 */
export async function writeFileAtomically(disk: Disk, name: string, writeContents: FileAction): Promise<void> {
  const temporaryName = (NUMBERED_NAME.test(name) ? '' : TEMPORARY_PREFIX) + name + TEMPORARY_SUFFIX;
  await withFile(disk, temporaryName, 'create', async (file) => {
    try {
      await writeContents(file);
      await file.sync();
    } catch (error) {
      await disk.remove(temporaryName);
      throw error;
    }
  });
  await disk.rename(temporaryName, name).catch(async (error) => {
    await disk.remove(temporaryName).catch(ignoreMissingFile);
    throw error;
  });
  await disk.syncDirectory();
}
