// The bytes that the data directory occupies, and the three limits on them: the configured quota, the free space that
// `statfs` reports, and the size at which a write last failed. `statfs` does not report every file system quota.

import type { AppendLimits, BlockReuse } from './block-reuse.ts';
import { BLOCK_BYTES } from './blocks.ts';
import type { DiskSpace } from './disk.ts';
import type { FileSizes } from './file-sizes.ts';
import { RELEASE_MARGIN_BYTES, type Reserve } from './reserve.ts';

/** The estimated size of the directory inode's own blocks, which `du` includes in its total. */
const DIRECTORY_BYTES = 4 * BLOCK_BYTES;

export class SpaceAccounting {
  appendLimits: AppendLimits = { segmentBytes: Number.POSITIVE_INFINITY, overheadBytes: 0 };
  /** The `allocatedBytes` at which a write last failed, or Infinity if only the other limits apply. */
  observedLimitBytes = Number.POSITIVE_INFINITY;
  /** Whether the last `statfs` call reported no free space. btrfs also reports this when it has no metadata space. */
  isReportedFull = false;
  /** `allocatedBytes` plus the free space, at the last `statfs` call. */
  private reportedLimitBytes = 0;
  private fileSystemBytes = 0;
  private readonly quotaBytes: number;
  private readonly sizes: FileSizes;
  private readonly reserve: Reserve;
  private readonly reuse: BlockReuse;

  constructor(quotaBytes: number, sizes: FileSizes, reserve: Reserve, reuse: BlockReuse) {
    this.quotaBytes = quotaBytes;
    this.sizes = sizes;
    this.reserve = reserve;
    this.reuse = reuse;
  }

  get capacityBytes(): number {
    return Math.min(this.quotaBytes, this.fileSystemBytes);
  }

  /** The total size of the reserve files and of the padding in relocated files. */
  get reserveBytes(): number {
    let bytes = this.reserve.totalBytes;
    for (const [name, size] of this.reuse.paddedSizes) bytes += Math.max(0, size - this.sizes.getSize(name));
    return bytes;
  }

  get allocatedBytes(): number {
    return this.sizes.usedBytes + this.reserveBytes;
  }

  /** The free space on the file system, excluding the reserve. Negative if `allocatedBytes` exceeds a limit. */
  get freeBytes(): number {
    return this.limitBytes - this.allocatedBytes;
  }

  /** The free space on the file system, including the reserve. During block reuse, the bytes that the log can append. */
  get availableDiskBytes(): number {
    if (this.reuse.isActive) return this.reuse.getAppendableBytes(this.sizes.activeFile, this.appendLimits);
    return this.limitBytes - this.sizes.usedBytes;
  }

  /** The free space under `quotaBytes`, including the reserve. */
  get availableQuotaBytes(): number {
    return this.quotaBytes - this.sizes.usedBytes - DIRECTORY_BYTES;
  }

  /** The bytes of the reserve that exceed `quotaBytes`. A negative value is the unused quota. */
  get excessBytes(): number {
    if (this.reuse.isActive) return 0;
    const { totalBytes } = this.reserve;
    return Math.min(totalBytes, totalBytes - this.availableQuotaBytes);
  }

  /** The maximum `allocatedBytes` under `quotaBytes` and `reportedLimitBytes`, ignoring `observedLimitBytes`. */
  get knownLimitBytes(): number {
    return Math.min(this.reportedLimitBytes, this.quotaBytes - DIRECTORY_BYTES);
  }

  /** Updates the limits from a `statfs` result. */
  recordDiskSpace({ freeBytes, totalBytes }: DiskSpace): void {
    this.fileSystemBytes = totalBytes;
    this.isReportedFull = freeBytes === 0;
    this.reportedLimitBytes = this.allocatedBytes + freeBytes;
    // If the limit that `statfs` reports is about `observedLimitBytes` or lower, `statfs` will also report when space
    // is freed, so `observedLimitBytes` is no longer needed.
    const isLimitReported = this.reportedLimitBytes < this.observedLimitBytes + RELEASE_MARGIN_BYTES || freeBytes === 0;
    if (isLimitReported) this.observedLimitBytes = Number.POSITIVE_INFINITY;
  }

  private get limitBytes(): number {
    return Math.min(this.reportedLimitBytes, this.observedLimitBytes);
  }
}
