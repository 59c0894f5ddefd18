// Readers correct a flipped bit, or rebuild a page from parity, in memory, and queue the result here to be logged and
// rewritten. A crash during the rewrite leaves the same fault or the correct bytes, since no other byte is written.
import { SerialQueue } from '../base/concurrency.ts';
import { getErrorMessage, isSystemError } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';
import type { Disk } from '../disk/disk.ts';
import { ignoreMissingFile, withFile } from '../disk/files.ts';
import { isSingleBit } from './crc-syndrome.ts';

export interface BitError {
  readonly fileName: string;
  readonly offset: number;
  /** One byte that had a flipped bit, or a rebuilt page. */
  readonly correctBytes: Uint8Array;
}

export type CorrectionListener = (offset: number, correctByte: number) => void;

interface BitErrorListener {
  onAdded(): void;
  onRewriteFailed(fileName: string, error: unknown): void;
}

const getKey = ({ fileName, offset }: BitError): string => `${fileName}:${offset}`;

export const isRebuiltPage = ({ correctBytes }: BitError): boolean => correctBytes.length > 1;

/** The correctable errors found in the files of one data directory. */
export class BitErrors {
  correctedCount = 0;
  rebuiltPageCount = 0;
  /** The errors that are not yet logged or rewritten. Read-only tools report this list. */
  readonly pending: BitError[] = [];
  /** Called for an error in an evicted file, which `flush` cannot rewrite. */
  onRemoteError: ((fileName: string) => void) | undefined = undefined;
  private listener: BitErrorListener | undefined = undefined;
  /** The keys of the errors that are not yet rewritten, so that repeated reads count each error once. */
  private readonly knownKeys = new Set<string>();
  private readonly rewrites = new SerialQueue();
  private readonly disk: Disk;

  constructor(disk: Disk) {
    this.disk = disk;
  }

  /** Registers `listener`, and calls its `onAdded` immediately if errors are already pending. */
  subscribe(listener: BitErrorListener): void {
    this.listener = listener;
    if (this.pending.length > 0) listener.onAdded();
  }

  createListener(fileName: string): CorrectionListener {
    return (offset, correctByte) => this.addError({ fileName, offset, correctBytes: Uint8Array.of(correctByte) });
  }

  addRebuiltPage(fileName: string, offset: number, page: Uint8Array): void {
    this.addError({ fileName, offset, correctBytes: page });
  }

  /** Records a flipped bit in `bytes`, which start at `fileOffset` and were written as zeros. */
  checkZeros(fileName: string, bytes: Uint8Array, fileOffset: number): void {
    const index = findOnlySetBit(bytes);
    if (index !== undefined) this.createListener(fileName)(fileOffset + index, 0);
  }

  /** Logs and rewrites every pending error. A failed rewrite is retried after the next read of that byte. */
  flush(logger: Logger): Promise<void> {
    return this.rewrites.run(async () => {
      for (const error of this.pending.splice(0)) {
        const fields = { file: this.disk.getPath(error.fileName), offset: error.offset };
        try {
          const isRewritten = await this.rewriteBytes(error);
          if (isRewritten) this.knownKeys.delete(getKey(error));
          logger.warn(
            { ...fields, isRewritten },
            isRebuiltPage(error) ? 'rebuilt a page from parity' : 'corrected a flipped bit',
          );
        } catch (failure) {
          if (!isSystemError(failure)) throw failure;
          this.knownKeys.delete(getKey(error));
          logger.error({ ...fields, cause: getErrorMessage(failure) }, 'could not rewrite corrected bytes');
          this.listener?.onRewriteFailed(error.fileName, failure);
        }
      }
    });
  }

  /** Waits for the rewrites in progress. Errors that are added later trigger no rewrite. */
  stop(): Promise<void> {
    this.listener &&= { ...this.listener, onAdded() {} };
    return this.rewrites.run(async () => undefined);
  }

  private addError(error: BitError): void {
    if (this.knownKeys.has(getKey(error))) return;
    this.knownKeys.add(getKey(error));
    this.pending.push(error);
    if (isRebuiltPage(error)) this.rebuiltPageCount++;
    else this.correctedCount++;
    if (this.disk.isRemote?.(error.fileName)) this.onRemoteError?.(error.fileName);
    this.listener?.onAdded();
  }

  /** Returns false if the file is evicted or deleted. */
  private async rewriteBytes(error: BitError): Promise<boolean> {
    const { fileName, offset, correctBytes } = error;
    const { disk } = this;
    if (disk.isRemote?.(fileName)) return false;
    const isRewritten = await withFile(disk, fileName, 'write-through', async (file) => {
      // Skips the write if the file was truncated, evicted or deleted while it was being opened.
      const isTruncated = offset >= (await disk.getSize(fileName)) && !isRebuiltPage(error);
      if (isTruncated || disk.isRemote?.(fileName)) return false;
      await file.write(correctBytes, offset);
      return true;
    }).catch(ignoreMissingFile);
    return isRewritten ?? false;
  }
}

/** Returns the index of the byte that holds the only set bit of `bytes`, if exactly one is set. */
export function findOnlySetBit(bytes: Uint8Array): number | undefined {
  const index = bytes.findIndex((byte) => byte !== 0);
  const isOnlyByte = index >= 0 && index === bytes.findLastIndex((byte) => byte !== 0);
  return isOnlyByte && isSingleBit(bytes[index]) ? index : undefined;
}
