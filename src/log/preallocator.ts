// Extends the active segment with synced zeros, in the background and ahead of the writer. A synced write into
// allocated space needs no journal commit, and takes about half as long. Every byte is written twice, so only small
// batches trigger preallocation. Files are not recycled, because recovery recognizes a torn write by its sectors of
// zeros.
import { isSystemError } from '../base/errors.ts';
import { KIB, type Limits } from '../base/limits.ts';
import type { Disk } from '../disk/disk.ts';
import { ignoreDiskFull } from '../disk/files.ts';
import { PAGE_BYTES } from './frame.ts';
import type { Segment } from './segment.ts';

/**
 * The target length of the zeros ahead of the writer is this multiple of the batch size, within the two limits below.
 */
const BATCHES_AHEAD = 256;
const MIN_BYTES_AHEAD = 256 * KIB;
const MAX_SEGMENT_FRACTION_AHEAD = 1 / 32;
/** Preallocation starts when the zeros ahead of the writer fall below this fraction of their target length. */
const LOW_WATER_FRACTION = 1 / 4;

const roundUpToPage = (bytes: number): number => Math.ceil(bytes / PAGE_BYTES) * PAGE_BYTES;

export class Preallocator {
  /** The offset of the zeros that are being written. A write of frames past it must wait for `completion`. */
  activeOffset = Number.POSITIVE_INFINITY;
  /** Settles when the current write of zeros ends. Stays rejected after an I/O error. */
  completion: Promise<void> = Promise.resolve();
  private readonly disk: Disk;
  private readonly limits: Limits;

  constructor(disk: Disk, limits: Limits) {
    this.disk = disk;
    this.limits = limits;
  }

  /**
   * Starts to write zeros if too few remain after `endOffset`. Call after writing a batch of `batchBytes` that ends at
   * `endOffset`.
   */
  extendIfNeeded(segment: Segment, endOffset: number, batchBytes: number): void {
    if (batchBytes >= this.limits.preallocatingBatchBytes || this.activeOffset < Number.POSITIVE_INFINITY) return;
    const { segmentBytes } = this.limits;
    const bytesAhead = Math.min(
      Math.max(MIN_BYTES_AHEAD, BATCHES_AHEAD * batchBytes),
      MAX_SEGMENT_FRACTION_AHEAD * segmentBytes,
    );
    if (segment.fileBytes >= Math.min(endOffset + LOW_WATER_FRACTION * bytesAhead, segmentBytes)) return;
    this.activeOffset = segment.fileBytes;
    segment.fileBytes = roundUpToPage(endOffset + bytesAhead);
    this.completion = this.writeZeros(segment.name, this.activeOffset, segment.fileBytes);
    // After a failure, `activeOffset = 0` makes the next write of frames await the rejected `completion`, which stops
    // the log.
    this.completion.catch(() => {
      this.activeOffset = 0;
    });
  }

  /**
   * Writes zeros from `start` to `end` through a separate file descriptor, because the kernel reports a failed
   * writeback only once per descriptor.
   */
  private async writeZeros(fileName: string, start: number, end: number): Promise<void> {
    // A failed open, such as with `EMFILE`, has written nothing, so the log continues without the zeros.
    const file = await this.disk
      .open(fileName, 'write-through')
      .catch((error) => (isSystemError(error) ? undefined : Promise.reject(error)));
    if (file) {
      const zeros = new Uint8Array(end - start);
      const writing = file.writeWithoutReserve ? file.writeWithoutReserve(zeros, start) : file.write(zeros, start);
      await writing.finally(() => file.close()).catch(ignoreDiskFull);
    }
    this.activeOffset = Number.POSITIVE_INFINITY;
  }
}
