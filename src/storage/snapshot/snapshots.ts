// A snapshot is the exact state at the start of a segment, without payloads. The newest two are kept, with all the log
// after the older snapshot, so recovery can start from either snapshot.
//
//   step                                      state after a crash at this step
//   1  seal the segment, capture the state    an ordinary log
//   2  write and sync the file, as *.tmp      an unfinished file, which the next start removes
//   3  rename it, and sync the directory      three snapshots; the next snapshot removes the oldest
//   4  remove the oldest snapshot             two snapshots

import { constants } from 'node:os';
import { BackgroundJob } from '../../base/background-job.ts';
import { createSystemError, getErrorMessage, isDiskFull, isSystemError } from '../../base/errors.ts';
import { writeFileAtomically } from '../../disk/files.ts';
import type { ReservedDisk } from '../../disk/reserved-disk.ts';
import { PAGE_BYTES } from '../../log/frame.ts';
import type { Log } from '../../log/log.ts';
import type { LogOptions } from '../../log/options.ts';
import type { Store } from '../../types/store.ts';
import { estimateGarbageBytes } from '../compaction/segment-usage.ts';
import { MIN_FREE_BYTES } from '../headroom.ts';
import { Capture } from './capture.ts';
import { formatSnapshotName, parseSnapshotPages, writeSnapshot } from './snapshot-file.ts';

/** Under load, a snapshot waits up to this long for the active segment to fill. */
const BUSY_MAX_DELAY_MS = 500;
const STOPPING_MESSAGE = 'the daemon is stopping';
/** The minimum log bytes between snapshots, per snapshot byte. Bounds replay time and write amplification. */
const LOG_PER_SNAPSHOT_BYTE = 6;
/** Multiplies the snapshot interval when there is no garbage for a snapshot to make reclaimable. */
const NO_GARBAGE_INTERVAL_FACTOR = 4;
/** The cost of saving and loading one record, in addition to its size. */
const RECORD_COST_BYTES = 64;
/** A snapshot rolls the segment, and must leave enough space for another roll. */
const MIN_AVAILABLE_BYTES = MIN_FREE_BYTES + 2 * PAGE_BYTES;

export class Snapshots {
  /** The wall-clock time of the last snapshot, initially the daemon's start time. */
  lastTakenAtMs: number;
  lastError: string | undefined = undefined;
  takenCount = 0;
  /** The first pages of the snapshots not known to be corrupt, oldest first. */
  retainedPages: number[];
  private isStopped = false;
  private isWriting = false;
  /**
   * The available space minus the estimated snapshot size, at the start of the last attempt that failed with ENOSPC.
   */
  private failedMarginBytes = Number.NEGATIVE_INFINITY;
  private requests: Array<(error: string | undefined) => void> = [];
  private readonly store: Store;
  private readonly log: Log;
  private readonly disk: ReservedDisk;
  private readonly options: LogOptions;
  private readonly job: BackgroundJob;

  constructor(store: Store, log: Log, disk: ReservedDisk, retainedPages: number[], options: LogOptions) {
    this.store = store;
    this.log = log;
    this.disk = disk;
    this.retainedPages = retainedPages;
    this.options = options;
    this.lastTakenAtMs = options.clock.nowMs();
    this.job = new BackgroundJob(options.clock, options.limits.workPerSlice);
    this.job.run('snapshot', options.logger, async () => {
      if (store.readOnlyReason) for (const notify of this.requests.splice(0)) notify(store.readOnlyReason);
      else if (this.requests.length > 0) await this.writeAndNotify();
      // While `isReusingBlocks`, snapshots are taken only on request, because each roll wastes reserved space.
      else if (!disk.isReusingBlocks && (this.lastError || this.isDue)) await this.writeAndNotify();
    });
  }

  get isBusy(): boolean {
    return this.isWriting || this.requests.length > 0;
  }

  /** Recovery may need every segment from this page on. With one snapshot, the fallback is the whole log. */
  get replayFromPage(): number {
    return this.retainedPages.at(-2) ?? 0;
  }

  get retainedBytes(): number {
    return this.retainedPages.reduce((sum, page) => sum + this.disk.getCachedSize(formatSnapshotName(page)), 0);
  }

  /** The log bytes that recovery would replay. */
  get bytesSinceNewest(): number {
    return this.log.segments.getBytesFrom(this.retainedPages.at(-1) ?? 0);
  }

  /** The cost of one snapshot, in equivalent log bytes. */
  get costBytes(): number {
    const { snapshotBytes, records, items } = this.store.keyspace.usage;
    return snapshotBytes + (records + items) * RECORD_COST_BYTES;
  }

  /** Takes a snapshot of the current or a later state. Resolves to an error message on failure. */
  takeSnapshot(): Promise<string | undefined> {
    if (this.isStopped) return Promise.resolve(STOPPING_MESSAGE);
    this.job.wake();
    return new Promise((resolve) => this.requests.push(resolve));
  }

  /** Discards the corrupt snapshot at `page`, and requests a replacement. */
  markCorrupt(page: number): void {
    this.retainedPages = this.retainedPages.filter((other) => other !== page);
    void this.takeSnapshot();
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    await this.job.stop();
    for (const notify of this.requests.splice(0)) notify(STOPPING_MESSAGE);
  }

  private get isDue(): boolean {
    const { segmentBytes, segmentsPerSnapshot } = this.options.limits;
    const minBytes = segmentsPerSnapshot * segmentBytes;
    // At low traffic, snapshot earlier to shorten the next recovery.
    if (this.log.writer.isLowTraffic) return this.bytesSinceNewest >= Math.max(minBytes / 2, this.costBytes);
    const hasGarbage = estimateGarbageBytes(this.log.segments, this.store.keyspace.usage) > segmentBytes / 2;
    // A snapshot is due half a segment early, and then waits for the segment to fill.
    const dueBytes = (hasGarbage ? 1 : NO_GARBAGE_INTERVAL_FACTOR) * minBytes - segmentBytes / 2;
    return this.bytesSinceNewest >= Math.max(dueBytes, LOG_PER_SNAPSHOT_BYTE * this.costBytes);
  }

  private async writeAndNotify(): Promise<void> {
    const requests = this.requests.splice(0);
    this.isWriting = true;
    try {
      await this.write(requests.length > 0 || this.log.writer.isLowTraffic ? 0 : BUSY_MAX_DELAY_MS);
      this.lastError = undefined;
    } catch (error) {
      this.lastError = isSystemError(error) ? getErrorMessage(error) : STOPPING_MESSAGE;
      throw error;
    } finally {
      this.store.capture = undefined;
      this.isWriting = false;
      for (const notify of requests) notify(this.lastError);
    }
  }

  /**
   * Returns the available space minus the estimated snapshot size, or throws ENOSPC. The estimate is an upper bound, so
   * one attempt is always allowed. Each attempt uses space for a new segment, so a retry requires a larger margin.
   */
  private requireSpace(): number {
    const { disk } = this;
    const { snapshotBytes } = this.store.keyspace.usage;
    disk.requireSpaceForFile(snapshotBytes);
    const availableBytes = disk.availableDiskBytes - this.log.writer.unwrittenBytes;
    const marginBytes = availableBytes - snapshotBytes;
    const canFit = availableBytes >= MIN_AVAILABLE_BYTES && marginBytes > this.failedMarginBytes;
    if (disk.isReusingBlocks || canFit || marginBytes >= MIN_AVAILABLE_BYTES) return marginBytes;
    throw createSystemError(constants.errno.ENOSPC, 'the disk has no space for a snapshot');
  }

  private async write(maxDelayMs: number): Promise<void> {
    const { store, job, disk } = this;
    const { clock, logger } = this.options;
    if (!(await disk.canCreateFile()))
      throw createSystemError(constants.errno.ENOSPC, 'the disk has no space for a new file');
    const marginBytes = this.requireSpace();
    const startedMs = clock.elapsedMs();
    const header = await this.log.writer.rollSegment(maxDelayMs, () => {
      store.capture = new Capture(store.keyspace);
    });
    const records = (store.capture as Capture).generateRecords();
    const name = formatSnapshotName(header.firstPage);
    // Under load a snapshot is soon replaced, and compressing it would take a tenth of the main thread's time.
    const { isLowTraffic } = this.log.writer;
    await writeFileAtomically(disk, name, (file) => writeSnapshot(file, header, records, job, isLowTraffic)).catch(
      (error) => {
        if (isDiskFull(error)) this.failedMarginBytes = marginBytes;
        throw error;
      },
    );
    this.failedMarginBytes = Number.NEGATIVE_INFINITY;
    this.retainedPages = [...this.retainedPages.slice(-1), header.firstPage];
    this.lastTakenAtMs = clock.nowMs();
    this.takenCount++;
    const files = this.log.segments.disk;
    for (const page of parseSnapshotPages(await files.list())) {
      if (!this.retainedPages.includes(page)) await files.remove(formatSnapshotName(page));
    }
    const tookMs = Math.round(clock.elapsedMs() - startedMs);
    logger.debug({ file: name, bytes: disk.getCachedSize(name), tookMs }, 'wrote a snapshot');
  }
}
