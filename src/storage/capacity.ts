// Admission control for disk space and memory; `headroom.ts` has the rules. A measurement sums every database, so it
// also grants a credit: a number of log bytes within which writes are admitted without another measurement. Space for
// consumers and compaction is preallocated in the reserve, where other programs cannot allocate it.

import { BackgroundJob } from '../base/background-job.ts';
import { KIB, type Limits, MIB } from '../base/limits.ts';
import type { Logger } from '../base/logger.ts';
import type { ReservedDisk } from '../disk/reserved-disk.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import type { LogWriter } from '../log/log-writer.ts';
import type { LogOptions } from '../log/options.ts';
import { TRUNCATED_TAIL_SUFFIX } from '../log/recovery.ts';
import type { Reclaimer } from './compaction/reclaimer.ts';
import {
  type CapacityError,
  Headroom,
  MIN_FREE_BYTES,
  SNAPSHOT_COPY_COUNT,
  type SpaceUsageClass,
  WriteCost,
} from './headroom.ts';
import type { Snapshots } from './snapshot/snapshots.ts';

/** Disk space counts as ample if the available bytes exceed this multiple of the reserve's target size. */
const AMPLE_RESERVE_MULTIPLE = 32;
const MAX_CREDIT_BYTES = 256 * KIB;
/** Worst-case memory and disk usage, snapshots included, per logged byte. Creating a key is the worst case. */
const MEMORY_PER_LOG_BYTE = 64;
const DISK_PER_LOG_BYTE = 32;
const MAX_CLIENT_RESERVE_BYTES = 24 * MIB;

interface CapacityDependencies {
  readonly keyspace: Keyspace;
  readonly disk: ReservedDisk;
  readonly writer: LogWriter;
  readonly snapshots: Snapshots;
  readonly reclaimer: Reclaimer;
}

export class Capacity {
  private readonly dependencies: CapacityDependencies;
  private readonly limits: Limits;
  private readonly logger: Logger;
  private readonly job: BackgroundJob;
  /** Writes need no measurement while `writer.acceptedBytes` is below this value. */
  private creditUntil = 0;
  /** The last credit, before `MAX_CREDIT_BYTES` was applied. */
  private uncappedCreditBytes = 0;
  private lastCapacityError: CapacityError | undefined;

  constructor(dependencies: CapacityDependencies, { clock, limits, logger }: LogOptions) {
    this.dependencies = dependencies;
    this.limits = limits;
    this.logger = logger;
    this.job = new BackgroundJob(clock, limits.workPerSlice);
    // The job refills the reserve from freed space before another program can allocate it.
    dependencies.disk.subscribe({ onFull: () => this.invalidateCredit(), onFreed: () => this.job.wake() });
    this.job.run('capacity', logger, () => this.checkCapacity());
  }

  /** Forces a measurement before the next write. Call when free space or a limit changes. */
  invalidateCredit(): void {
    this.creditUntil = 0;
  }

  /**
   * Whether a background effect, such as an expiry, fits on the disk. Always true during an admitted write, which
   * leaves `MIN_FREE_BYTES` free.
   */
  get hasSpaceForEffect(): boolean {
    const { disk, writer } = this.dependencies;
    return this.hasCredit(0) || disk.availableDiskBytes - writer.unwrittenBytes > MIN_FREE_BYTES / 2;
  }

  /** Disk space available to new entries. */
  get freeDiskBytes(): number {
    const { disk, writer } = this.dependencies;
    if (disk.isReusingBlocks) return 0;
    const { reclaimBytes, clientBytes } = this.computeReserves();
    return (
      Math.min(disk.availableDiskBytes, disk.availableQuotaBytes) - writer.unwrittenBytes - reclaimBytes - clientBytes
    );
  }

  /** Whether the credit covers a write of `logBytes` whose other costs are proportional to `logBytes`. */
  hasCredit(logBytes: number): boolean {
    return this.dependencies.writer.acceptedBytes + logBytes < this.creditUntil;
  }

  /** Like `hasCredit`, but measures again if the credit is too small. */
  hasAmpleCapacity(logBytes: number): boolean {
    if (this.hasCredit(logBytes)) return true;
    this.measureHeadroom(new WriteCost());
    return logBytes < this.uncappedCreditBytes;
  }

  /** Like `hasCredit`, but first debits `memoryBytes`, for a write such as a delivery that logs less than it adds. */
  tryDebit(logBytes: number, memoryBytes: number): boolean {
    // `memoryBytes` also bounds the growth of a snapshot: state is smaller in a snapshot than in memory, except for
    // strings, which `logBytes` covers.
    this.creditUntil -= Math.ceil(memoryBytes / DISK_PER_LOG_BYTE);
    return this.hasCredit(logBytes);
  }

  /** Returns the limit that a write of at most `logBytes` and `memoryBytes` would exceed, if any. */
  findCapacityError(usageClass: SpaceUsageClass, logBytes: number, memoryBytes = 0): CapacityError | undefined {
    if (this.tryDebit(logBytes, memoryBytes)) return undefined;
    const cost = Object.assign(new WriteCost(), { logBytes, memoryBytes });
    return this.measureHeadroom(cost).findCapacityError(usageClass, cost);
  }

  /** Measures the headroom, and renews the credit minus `cost`. */
  measureHeadroom(cost: WriteCost): Headroom {
    const { writer, keyspace, disk, reclaimer } = this.dependencies;
    const { limits, freeDiskBytes } = this;
    const { usage } = keyspace;
    const freeMemoryBytes = limits.maxMemoryBytes - usage.memoryBytes - cost.memoryBytes;
    const diskCredit = (freeDiskBytes - cost.snapshotBytes * SNAPSHOT_COPY_COUNT) / DISK_PER_LOG_BYTE;
    this.uncappedCreditBytes = Math.min(diskCredit, freeMemoryBytes / MEMORY_PER_LOG_BYTE);
    this.creditUntil = writer.acceptedBytes + Math.min(this.uncappedCreditBytes, MAX_CREDIT_BYTES);
    reclaimer.isLowOnSpace = freeDiskBytes - cost.logBytes < 2 * limits.segmentBytes;
    const diskHeadroom = {
      availableBytes: disk.availableDiskBytes - writer.unwrittenBytes,
      freeBytes: freeDiskBytes,
      clientReserveBytes: this.computeReserves().clientBytes,
      isLimitedByQuota: !disk.isReusingBlocks && disk.availableQuotaBytes <= disk.availableDiskBytes,
      isReusingBlocks: disk.isReusingBlocks,
    };
    return new Headroom(diskHeadroom, usage, limits);
  }

  stop(): Promise<void> {
    return this.job.stop();
  }

  /**
   * Returns the disk space reserved for compaction and for clients. Both amounts grow with the stored data, so a small
   * database reserves little.
   */
  private computeReserves(): { reclaimBytes: number; clientBytes: number } {
    const { keyspace, disk, snapshots } = this.dependencies;
    const { segmentBytes } = this.limits;
    const { snapshotBytes, entryBytes } = keyspace.usage;
    // The largest reserve file must be able to hold a copy of the active segment.
    const oneSegmentBytes = Math.min(segmentBytes, segmentBytes / 16 + Math.max(disk.usedBytes, entryBytes));
    // Reserves space for two new snapshots, which replace the two retained snapshots one at a time.
    const snapshotReserveBytes = Math.max(snapshotBytes, SNAPSHOT_COPY_COUNT * snapshotBytes - snapshots.retainedBytes);
    return {
      reclaimBytes: snapshotReserveBytes + 1.25 * oneSegmentBytes,
      clientBytes: Math.min(1.5 * oneSegmentBytes, MAX_CLIENT_RESERVE_BYTES),
    };
  }

  private async checkCapacity(): Promise<void> {
    const { disk, writer, reclaimer } = this.dependencies;
    await disk.untrackDeletedFiles(TRUNCATED_TAIL_SUFFIX);
    await disk.getSpace();
    this.invalidateCredit();
    const found = this.findCapacityError('grow', KIB);
    // If eviction can free space, writes wait instead of being rejected.
    const capacityError = found?.resource === 'disk' && reclaimer.archiveHooks?.canFreeSpace() ? undefined : found;
    if (capacityError && !this.lastCapacityError)
      this.logger.warn({ cause: capacityError.reason }, 'rejecting new entries');
    if (!capacityError && this.lastCapacityError) this.logger.info('accepting new entries again');
    this.lastCapacityError = capacityError;
    const { reclaimBytes, clientBytes } = this.computeReserves();
    const targetBytes = reclaimBytes + clientBytes;
    const hasChanged = await disk.adjustReserve(targetBytes);
    // Under write load with ample space, the reserve grows by one step per check. It grows without delay up to half of
    // `targetBytes`, because `statfs` may not report a quota.
    const isAmple =
      disk.availableDiskBytes > AMPLE_RESERVE_MULTIPLE * targetBytes && disk.reserveBytes > targetBytes / 2;
    if (hasChanged && (writer.isLowTraffic || !isAmple)) this.job.wake();
  }
}
