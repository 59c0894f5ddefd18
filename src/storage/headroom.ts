// The free disk space and memory at one instant, and how much of each a `SpaceUsageClass` may use.
//
//   | data ... | any write | capped adds, dead letters | deliveries | claims | compaction; acks, trims and deletions |
//                          '----------- the client reserve ------------------'
//
// Each usage class is rejected before it reaches the share of the next class, so producers cannot prevent consumers
// from draining a queue.
import { KIB, type Limits, MIB } from '../base/limits.ts';
import type { UsageStats } from '../keyspace/usage-stats.ts';

/** The two snapshots that are kept, and the one that is being written. */
export const SNAPSHOT_COPY_COUNT = 3;
/** Frame headers take 16 bytes of each 4 KB page. */
const FRAMING_FACTOR = 1 + 1 / 128;
/** The space needed to start a segment. */
export const MIN_FREE_BYTES = 8 * KIB;
/** The fractions of the client reserve that capped adds and deliveries, respectively, may use. */
const SPACE_NEUTRAL_RESERVE_FRACTION = 2 / 3;
const DELIVERY_RESERVE_FRACTION = 5 / 6;
/**
 * As in Redis, small writes are accepted until `maxmemory` is exceeded. A write may exceed it by at most this many
 * bytes.
 */
const MAX_OVERSHOOT_BYTES = 32 * KIB;
/** Pending entries may exceed `maxmemory` by this fraction, so that a full database can still be drained. */
const DELIVERY_MEMORY_FRACTION = 0.25;
const MIN_DELIVERY_MEMORY_BYTES = 8 * MIB;
/** Memory guaranteed to pending entries and to consumers each, even after `maxmemory` is lowered. */
const GUARANTEED_MEMORY_BYTES = MIB;

/**
 * A command's effect on stored data. `spaceNeutral` adds and removes equal amounts, `drain` delivers or claims entries, and
 * `discard` frees much space with one small effect.
 */
export type SpaceUsageClass = 'grow' | 'spaceNeutral' | 'drain' | 'shrink' | 'discard';

export interface CapacityError {
  readonly resource: 'disk' | 'memory';
  readonly reason: string;
}

/** Upper bounds on the bytes that a command or transaction adds. Freed bytes are not subtracted. */
export class WriteCost {
  logBytes = 0;
  /** The growth of one snapshot. */
  snapshotBytes = 0;
  memoryBytes = 0;
  /** The parts of `memoryBytes` that pending entries and consumers take. */
  pendingBytes = 0;
  consumerBytes = 0;
}

interface DiskHeadroom {
  /** Free file system space after the open batch is written, including the reserve. */
  readonly availableBytes: number;
  /** Free space within the quota, excluding the reserve. Negative while the reserve is in use. */
  readonly freeBytes: number;
  readonly clientReserveBytes: number;
  readonly isLimitedByQuota: boolean;
  /** True while the log overwrites reserve files. Commands that consume or delete entries may then use all of them. */
  readonly isReusingBlocks: boolean;
}

const DISK_FULL: CapacityError = { resource: 'disk', reason: 'The disk is full' };

export class Headroom {
  private readonly disk: DiskHeadroom;
  private readonly usage: UsageStats;
  private readonly limits: Limits;

  constructor(disk: DiskHeadroom, usage: UsageStats, limits: Limits) {
    this.disk = disk;
    this.usage = usage;
    this.limits = limits;
  }

  /** The limit that `cost` would exceed, if any. */
  findCapacityError(usageClass: SpaceUsageClass, cost: WriteCost): CapacityError | undefined {
    const { maxMemoryBytes, maxDiskBytes, localMaxBytes } = this.limits;
    if (!this.canFitInMemory(usageClass, cost)) {
      return {
        resource: 'memory',
        reason: `Keys, the index and pending entries fill the ${maxMemoryBytes} bytes of maxmemory`,
      };
    }
    if (cost.logBytes > this.maxBatchBytes) {
      return {
        resource: 'memory',
        reason: `It could log ${cost.logBytes} bytes at once, and the limit is ${this.maxBatchBytes}`,
      };
    }
    const diskBytes = cost.logBytes * FRAMING_FACTOR + cost.snapshotBytes * SNAPSHOT_COPY_COUNT;
    if (diskBytes <= this.getFreeDiskBytes(usageClass, cost)) return undefined;
    if (usageClass === 'shrink' || usageClass === 'discard' || !this.disk.isLimitedByQuota) return DISK_FULL;
    const quota = localMaxBytes < maxDiskBytes ? `local-max ${localMaxBytes}` : `max-disk ${maxDiskBytes}`;
    return { resource: 'disk', reason: `The disk quota (${quota}) is full` };
  }

  /**
   * The maximum size of a batch, which is limited because a whole batch is buffered in memory for writing and for
   * replay.
   */
  private get maxBatchBytes(): number {
    const { clientBufferBytes, entryBytes } = this.limits;
    return 2 * Math.max(clientBufferBytes, entryBytes, 16 * MIB);
  }

  private getFreeDiskBytes(usageClass: SpaceUsageClass, { snapshotBytes }: WriteCost): number {
    const { availableBytes, freeBytes, clientReserveBytes } = this.disk;
    if (this.disk.isReusingBlocks) {
      if (usageClass === 'grow') return Number.NEGATIVE_INFINITY;
      return availableBytes - MIN_FREE_BYTES - (usageClass === 'spaceNeutral' ? this.limits.segmentBytes / 32 : 0);
    }
    switch (usageClass) {
      case 'grow':
        return freeBytes;
      case 'spaceNeutral':
        return freeBytes + clientReserveBytes * SPACE_NEUTRAL_RESERVE_FRACTION;
      case 'drain':
        return freeBytes + clientReserveBytes * (snapshotBytes > 0 ? DELIVERY_RESERVE_FRACTION : 1);
      // The quota never rejects a deletion, so that a data directory can shrink below it.
      case 'shrink':
        return availableBytes - MIN_FREE_BYTES - this.usage.snapshotBytes - this.limits.segmentBytes / 8;
      case 'discard':
        return availableBytes - MIN_FREE_BYTES;
    }
  }

  private canFitInMemory(usageClass: SpaceUsageClass, cost: WriteCost): boolean {
    const { memoryBytes, pendingBytes, consumerBytes } = cost;
    const { usage } = this;
    const { maxMemoryBytes } = this.limits;
    const freeBytes = maxMemoryBytes - usage.memoryBytes;
    if (usageClass === 'grow') return freeBytes >= 0 && memoryBytes <= freeBytes + MAX_OVERSHOOT_BYTES;
    const deliveryBytes = freeBytes + Math.max(MIN_DELIVERY_MEMORY_BYTES, maxMemoryBytes * DELIVERY_MEMORY_FRACTION);
    if (memoryBytes <= deliveryBytes) return true;
    if (pendingBytes > 0 && usage.pendingBytes + pendingBytes > GUARANTEED_MEMORY_BYTES) return false;
    // New consumers are still admitted when pending entries fill their share, so that a new consumer can claim those
    // entries.
    if (memoryBytes === pendingBytes || memoryBytes <= deliveryBytes + GUARANTEED_MEMORY_BYTES) return true;
    return (
      memoryBytes === pendingBytes + consumerBytes && usage.consumerBytes + consumerBytes <= GUARANTEED_MEMORY_BYTES
    );
  }
}
