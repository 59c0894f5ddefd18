// Keeps the data directory within `local-max` by deleting archived segments, oldest first. Compacted segments are
// evicted before commit log segments, which compaction would have to download again. Snapshots and the log after the
// newest snapshot stay local, so that recovery does not depend on the object store.
//
//   step                          state after a crash at this step
//   1  verify and repair objects  objects equal the local files
//   2  record them as evicted     both copies exist, and reads use the local one
//   3  delete the files           only the archived copy exists
import { BackgroundJob } from '../base/background-job.ts';
import { sleep } from '../base/clock.ts';
import { SerialQueue } from '../base/concurrency.ts';
import { isCompactedPage, type Segment } from '../log/segment.ts';
import type { Storage } from '../storage/storage.ts';
import type { ArchiveContext } from './archive-context.ts';
import type { ArchiveUploader } from './archive-uploader.ts';
import { Backoff } from './backoff.ts';
import type { Parts } from './parts.ts';
import type { Verifier } from './verifier.ts';

/** Eviction starts when the free disk space is below this many segments. The quota is at least 32 segments. */
const MIN_FREE_SEGMENTS = 6;
const TARGET_FREE_SEGMENTS = 8;

export class Evictor {
  readonly backoff: Backoff;
  private readonly context: ArchiveContext;
  private readonly storage: Storage;
  private readonly uploader: ArchiveUploader;
  private readonly verifier: Verifier;
  private readonly job: BackgroundJob;
  /** Serializes changes to the data directory. */
  private readonly diskQueue = new SerialQueue();
  private isStopped = false;

  constructor(context: ArchiveContext, storage: Storage, uploader: ArchiveUploader, verifier: Verifier) {
    this.context = context;
    this.storage = storage;
    this.uploader = uploader;
    this.verifier = verifier;
    this.backoff = new Backoff('verify segments before their eviction', context);
    this.job = new BackgroundJob(context.clock, context.limits.workPerSlice);
    this.job.run('eviction', context.logger, () => this.runStep());
  }

  wake(): void {
    this.job.wake();
  }

  /** Whether a write that lacks disk space should wait for an eviction. Wakes the eviction job. */
  canFreeSpace(): boolean {
    if (!this.isTiering) return false;
    this.job.wake();
    return this.uploader.isHealthy && this.backoff.error === undefined && this.listLocalSealedSegments().length > 0;
  }

  /** Stops eviction without waiting for a verification in progress. */
  stop(): Promise<void> {
    this.isStopped = true;
    void this.job.stop();
    return this.diskQueue.run(() => this.updateRecord());
  }

  private get isTiering(): boolean {
    return Number.isFinite(this.context.limits.localMaxBytes) && !this.storage.store.readOnlyReason;
  }

  private listLocalSealedSegments(): Segment[] {
    const { segments, writer } = this.storage.log;
    const activePage = writer.activeSegment.firstPage;
    return [...segments.compacted, ...segments.commitLog.filter(({ firstPage }) => firstPage < activePage)].filter(
      (segment) => !segment.isRemoved && !segments.isRemote(segment),
    );
  }

  private async runStep(): Promise<void> {
    const { capacity, snapshots } = this.storage;
    const { segmentBytes } = this.context.limits;
    await this.diskQueue.run(() => this.updateRecord());
    if (!this.isTiering || capacity.freeDiskBytes >= MIN_FREE_SEGMENTS * segmentBytes) return;
    let bytesToFree = TARGET_FREE_SEGMENTS * segmentBytes - capacity.freeDiskBytes;
    let replayedBytes = 0;
    const victims: Segment[] = [];
    for (const segment of this.listLocalSealedSegments().filter((segment) => this.uploader.isEvictable(segment))) {
      if (bytesToFree <= 0) break;
      if (!isCompactedPage(segment.firstPage) && segment.firstPage >= (snapshots.retainedPages.at(-1) ?? 0)) {
        replayedBytes += segment.fileBytes;
      } else {
        victims.push(segment);
        bytesToFree -= segment.fileBytes;
      }
    }
    if (victims.length > 0) await this.verifyAndEvict(victims);
    else if (replayedBytes >= segmentBytes / 2 && !snapshots.isBusy)
      void snapshots.takeSnapshot().then((failure) => failure ?? this.job.wake());
  }

  private async verifyAndEvict(victims: readonly Segment[]): Promise<void> {
    const verified: Segment[] = [];
    try {
      for (const segment of victims) if (await this.verifier.verifyFile(segment.name)) verified.push(segment);
      await this.verifier.verifyDocuments();
      this.backoff.recordSuccess();
    } catch (error) {
      if (this.isStopped) return;
      await sleep(this.context.clock, this.backoff.recordFailure(error));
      return this.job.wake();
    }
    // The manifest may have dropped a reclaimed segment during the verification.
    const evictable = verified.filter((segment) => this.uploader.isArchived(segment));
    if (!this.isStopped && this.isTiering) await this.diskQueue.run(() => this.evictSegments(evictable));
  }

  private async evictSegments(victims: readonly Segment[]): Promise<void> {
    const { disk, record } = this.context;
    const { log, capacity, reclaimer } = this.storage;
    const partsByName = new Map(victims.map(({ name }) => [name, this.uploader.manifest?.files.get(name) as Parts]));
    const evicted = Object.fromEntries([...disk.remote, ...partsByName]);
    await record.update({ evicted, evictedSequence: this.uploader.manifest?.sequence });
    for (const segment of victims) {
      // Skips a segment with a queued local read, which would otherwise block the local read queue on the object store.
      if (segment.isRemoved || log.reader.isLoadingFrom(segment)) continue;
      disk.remote.set(segment.name, partsByName.get(segment.name) as Parts);
      await log.segments.closeHandle(segment);
      await disk.local.remove(segment.name);
    }
    capacity.invalidateCredit();
    reclaimer.notifyProgress();
  }

  /**
   * Removes reclaimed files from `evicted` in the directory record. One update covers many files, because compaction
   * can delete thousands of files at once.
   */
  private async updateRecord(): Promise<void> {
    const { disk, record } = this.context;
    if (record.evictedCount === disk.remote.size) return;
    const evictedSequence = this.uploader.manifest?.sequence ?? record.fields.evictedSequence;
    await record.update({ evicted: Object.fromEntries(disk.remote), evictedSequence });
  }
}
