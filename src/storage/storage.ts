import type { BackgroundJob } from '../base/background-job.ts';
import { KIB, type Limits } from '../base/limits.ts';
import type { Disk } from '../disk/disk.ts';
import { requireCompleteDirectory } from '../disk/files.ts';
import { ReservedDisk } from '../disk/reserved-disk.ts';
import { PAGE_BYTES } from '../log/frame.ts';
import { closeLog, type Log } from '../log/log.ts';
import { SEGMENT_NAME } from '../log/segment.ts';
import type { RandomBytes } from '../log/segments.ts';
import { Store } from '../types/store.ts';
import { Capacity } from './capacity.ts';
import type { CompactionOptions } from './compaction/compactor.ts';
import { Reclaimer } from './compaction/reclaimer.ts';
import { getUncompressedBytes } from './compaction/segment-usage.ts';
import { startBackgroundExpiry } from './expiry.ts';
import { CorruptionMonitor } from './integrity/corruption-monitor.ts';
import { Scrubber } from './integrity/scrubber.ts';
import { type RecoveredStore, recoverStore } from './recovery.ts';
import { Snapshots } from './snapshot/snapshots.ts';

/**
 * The segment size is lowered so that the disk holds at least this many segments, because space is reclaimed in whole
 * segments and the reserve takes more than one segment.
 */
const MIN_SEGMENTS_PER_DISK = 32;
const MIN_SEGMENT_BYTES = 32 * KIB;

export interface StorageOptions extends CompactionOptions {
  readonly randomBytes: RandomBytes;
}

export type StorageStats = ReturnType<Storage['getStats']>;

/** The facade of the storage engine: a recovered data directory, open for writing, with its background jobs. */
export class Storage {
  /** `options.limits`, shared by all components so that CONFIG SET reaches them. */
  readonly limits: Limits;
  readonly store: Store;
  readonly log: Log;
  readonly disk: ReservedDisk;
  readonly snapshots: Snapshots;
  readonly reclaimer: Reclaimer;
  readonly capacity: Capacity;
  readonly scrubber: Scrubber;
  readonly corruptionMonitor: CorruptionMonitor;
  private readonly expiryJob: BackgroundJob;

  constructor(disk: ReservedDisk, recovered: RecoveredStore, options: StorageOptions) {
    const { keyspace, log, retainedSnapshots, skippedSnapshots } = recovered;
    const store = new Store(keyspace, log.writer, options.clock, () => this.capacity.hasSpaceForEffect);
    this.limits = options.limits;
    this.store = store;
    this.log = log;
    this.disk = disk;
    this.expiryJob = startBackgroundExpiry(store, options);
    const snapshots = new Snapshots(store, log, disk, retainedSnapshots, options);
    this.snapshots = snapshots;
    if (skippedSnapshots > 0) void snapshots.takeSnapshot();
    disk.subscribe({ onRollNeeded: () => this.rollSegment() });
    const reclaimer = new Reclaimer(store, log, disk, snapshots, options);
    this.reclaimer = reclaimer;
    this.capacity = new Capacity({ keyspace, disk, writer: log.writer, snapshots, reclaimer }, options);
    this.scrubber = new Scrubber(log, snapshots, options);
    this.corruptionMonitor = new CorruptionMonitor(keyspace, log, snapshots, reclaimer, options);
  }

  /** The values behind the storage fields of INFO and the storage metrics. */
  getStats() {
    const { store, log, disk, snapshots, capacity } = this;
    const { usage, keyCount } = store.keyspace;
    const { commitLog, commitLogBytes, compacted, compactedBytes } = log.segments;
    const uncompressedBytes = compacted.reduce((sum, segment) => sum + getUncompressedBytes(segment), 0);
    return {
      keyCount,
      entryCount: usage.entries,
      pendingEntryCount: usage.pendingRows,
      liveEntryBytes: usage.entryBytes,
      memoryBytes: usage.memoryBytes,
      addedEntryCount: store.entriesAdded,
      expiredKeyCount: store.expiredKeys,
      /** The exhausted resource for which new entries are rejected, if any. */
      exhaustedResource: capacity.findCapacityError('grow', KIB)?.resource,
      diskUsedBytes: disk.usedBytes + disk.reserveBytes,
      diskReserveBytes: disk.reserveBytes,
      diskFreeBytes: Math.min(disk.availableDiskBytes, disk.availableQuotaBytes),
      reclaimedBytes: this.reclaimer.freedBytes,
      /** `segmentCount` and `logBytes` cover both kinds of segment. */
      segmentCount: commitLog.length + compacted.length,
      logBytes: commitLogBytes + compactedBytes,
      compactedSegmentCount: compacted.length,
      compactedBytes,
      /** The decoded size of the compacted segments per byte of their files, or 0 if there are none. */
      compressionRatio: uncompressedBytes / Math.max(1, compactedBytes),
      /** The size of the commit log that recovery no longer needs and that compaction has not yet deleted. */
      compactionBacklogBytes: commitLogBytes - log.segments.getBytesFrom(snapshots.replayFromPage),
      compactionWrittenBytes: this.reclaimer.compactor.writtenBytes,
      unwrittenBytes: log.writer.unwrittenBytes,
      truncatedBytes: log.truncatedBytes,
      cacheBytes: log.cache.usedBytes + log.segments.blockTables.usedBytes,
      commitCount: log.writer.committedBatch,
      syncDurations: log.writer.syncDurations,
      isSnapshotInProgress: snapshots.isBusy,
      hasSnapshotFailed: Boolean(snapshots.lastError),
      snapshotCount: snapshots.takenCount,
      lastSnapshotAtMs: snapshots.lastTakenAtMs,
      bytesSinceSnapshot: snapshots.bytesSinceNewest,
      corruptPageCount: log.corruption.pageCount,
      corruptEntryCount: this.corruptionMonitor.corruptEntryCount,
      correctedBitErrorCount: log.segments.bitErrors.correctedCount,
      rebuiltPageCount: log.segments.bitErrors.rebuiltPageCount,
      scrubPassCount: this.scrubber.passCount,
    };
  }

  async close(): Promise<void> {
    const jobs = [this.expiryJob, this.snapshots, this.reclaimer, this.capacity, this.scrubber, this.corruptionMonitor];
    await Promise.all(jobs.map((job) => job.stop()));
    await closeLog(this.log);
  }

  /**
   * Rolls the active segment by taking a snapshot, which also makes older segments reclaimable. Rolls it directly if
   * the snapshot did not.
   */
  private async rollSegment(): Promise<void> {
    const { writer } = this.log;
    const { activeSegment } = writer;
    await this.snapshots.takeSnapshot();
    if (writer.activeSegment === activeSegment) void writer.rollSegment(0);
  }
}

export async function openStorage(directory: Disk, requestedOptions: StorageOptions): Promise<Storage> {
  const { disk, options } = await measureDirectory(directory, requestedOptions);
  return new Storage(disk, await recoverStore(disk, options), options);
}

/** Measures the disk usage of `directory`, and lowers `limits` to fit its capacity. */
export async function measureDirectory(
  directory: Disk,
  requestedOptions: StorageOptions,
): Promise<{ disk: ReservedDisk; options: StorageOptions }> {
  await requireCompleteDirectory(directory);
  const quotaBytes = Math.min(requestedOptions.limits.maxDiskBytes, requestedOptions.limits.localMaxBytes);
  const disk = await ReservedDisk.create(directory, quotaBytes, SEGMENT_NAME);
  const maxSegmentBytes = Math.max(MIN_SEGMENT_BYTES, Math.floor(disk.capacityBytes / MIN_SEGMENTS_PER_DISK));
  const segmentBytes = Math.min(requestedOptions.limits.segmentBytes, maxSegmentBytes);
  // A batch never spans segments, so it must be small enough for the reserve to cover it.
  const unwrittenBytes = Math.min(requestedOptions.limits.unwrittenBytes, segmentBytes / 4);
  // `overheadBytes` covers a sync marker or a seal, plus a margin for commands that run before a roll. Each roll wastes
  // three times `overheadBytes`.
  disk.appendLimits = { segmentBytes, overheadBytes: segmentBytes / 128 + 2 * PAGE_BYTES };
  return {
    disk,
    options: { ...requestedOptions, limits: { ...requestedOptions.limits, segmentBytes, unwrittenBytes } },
  };
}
