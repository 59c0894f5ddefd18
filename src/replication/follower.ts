// Keeps a standby up to date by replaying the log that each manifest adds. Entries are read from the object store and
// no file is local, so the data directory cannot be stale, and promotion downloads only one segment.

import type { ArchiveContext } from '../archive/archive-context.ts';
import { Backoff } from '../archive/backoff.ts';
import { downloadFiles } from '../archive/download.ts';
import type { Manifest } from '../archive/manifest.ts';
import type { Ownership } from '../archive/ownership.ts';
import { parsePageNumber } from '../archive/parts.ts';
import { requireFilesArchived } from '../archive/redundant-files.ts';
import {
  createCorruptLogError,
  getSnapshotPages,
  loadLiveReplica,
  type ReplayCursor,
  registerManifestFiles,
  requireCompleteManifest,
} from '../archive/replica.ts';
import { BackgroundJob } from '../base/background-job.ts';
import { SerialQueue } from '../base/concurrency.ts';
import { getErrorMessage, isSystemError, OperatorError } from '../base/errors.ts';
import { getPageNumber, PAGE_BYTES } from '../log/frame.ts';
import { isPinned, type Pin } from '../log/pins.ts';
import { SEGMENT_NAME, type Segment } from '../log/segment.ts';
import { createReplayer } from '../storage/recovery.ts';
import type { Storage } from '../storage/storage.ts';

const CONTACT_TIMEOUT_MS = 1000;

/** A `relocate` effect refers to a compacted segment that is in none of the manifests that this standby has read. */
class UnlistedSegmentError extends Error {}

export class Follower {
  readonly backoff: Backoff;
  /** The last fully applied manifest. */
  manifest: Manifest;
  /** The start time of the last successful poll. */
  caughtUpAtMs: number;
  private readonly context: ArchiveContext;
  private readonly storage: Storage;
  private readonly job: BackgroundJob;
  /** Maps each file that the manifest dropped to the pins of replies that may still read it. */
  private readonly droppedFiles = new Map<string, readonly Pin[]>();
  private readonly workQueue = new SerialQueue();
  private cursor: ReplayCursor;
  /** True from an `UnlistedSegmentError`, which leaves a batch partly applied, until a reload replaces the keyspace. */
  private needsReload = false;
  private isStopped = false;

  constructor(context: ArchiveContext, storage: Storage, manifest: Manifest, cursor: ReplayCursor) {
    this.context = context;
    this.storage = storage;
    this.manifest = manifest;
    this.cursor = cursor;
    this.caughtUpAtMs = context.clock.elapsedMs();
    this.backoff = new Backoff('follow the archive', context);
    this.job = new BackgroundJob(context.clock, context.limits.workPerSlice);
    this.job.run('archivePoll', context.logger, () =>
      this.workQueue.run(() => this.pollManifest()).catch((error) => this.job.sleep(this.backoff.recordFailure(error))),
    );
  }

  get hasRecentContact(): boolean {
    return this.context.clock.elapsedMs() < this.caughtUpAtMs + CONTACT_TIMEOUT_MS;
  }

  get lagBytes(): number {
    return Math.max(0, (this.context.manifest.current?.logEnd ?? 0) - this.cursor.logBytes);
  }

  /**
   * Claims the archive, replays the rest of it and starts the log writer. On failure, keeps following. The directory
   * record has `isRedundant` set until the last step, so after a crash the daemon restarts as a standby.
   */
  promoteToWriter(ownership: Ownership): Promise<void> {
    return this.workQueue.run(async () => {
      // Polls first, so that a standby that cannot follow does not fence a healthy writer.
      await this.pollManifest();
      const manifest = await ownership.claimForPromotion(this.manifest.storeId);
      await this.startWriting(manifest).catch((error) => {
        if (!isSystemError(error) && !(error instanceof OperatorError)) throw error;
        throw new OperatorError(`${getErrorMessage(error)}. The old writer is fenced already, so promote again`);
      });
      this.stop();
    });
  }

  /** Stops polling without waiting for requests in progress. */
  stop(): void {
    this.isStopped = true;
    void this.job.stop();
  }

  private async startWriting(manifest: Manifest): Promise<void> {
    const { context } = this;
    const { segments, writer } = this.storage.log;
    await this.applyManifest(manifest);
    if (this.manifest.owner !== manifest.owner) throw new OperatorError('another standby has been promoted meanwhile');
    const segment = this.cursor.segment as Segment;
    const header = await segments.getHeader(segment);
    if (!header) throw createCorruptLogError(context, this.cursor);
    // A failed promotion may have left a local segment, which recovery would prefer to the longer archived one.
    const staleNames = (await context.disk.local.list()).filter(
      (name) => SEGMENT_NAME.test(name) && context.disk.isRemote(name),
    );
    await requireFilesArchived(context, staleNames, manifest);
    for (const name of staleNames) await context.disk.local.remove(name);
    const evicted = Object.fromEntries([...context.disk.remote].filter(([name]) => name !== segment.name));
    await context.record.replace({
      location: context.location,
      tokens: [manifest.owner],
      isRedundant: true,
      evicted,
      evictedSequence: manifest.sequence,
    });
    if (segments.isRemote(segment)) await downloadFiles(context, [segment.name]);
    await segments.closeHandle(segment);
    await context.record.update({ isRedundant: false, wasPromoted: true });
    await writer.start({ segment, header, offset: segment.fileBytes, truncatedBytes: 0 });
  }

  private async pollManifest(): Promise<void> {
    if (this.isStopped) return;
    const startedMs = this.context.clock.elapsedMs();
    await this.applyManifest(requireCompleteManifest(this.context, await this.context.manifest.read()));
    this.caughtUpAtMs = startedMs;
    this.backoff.recordSuccess();
    await this.removeDroppedFiles();
  }

  private async applyManifest(manifest: Manifest): Promise<void> {
    if (manifest === this.manifest) return;
    const { context } = this;
    const { log } = this.storage;
    if (manifest.storeId !== this.manifest.storeId || manifest.logEnd < this.cursor.logBytes) {
      throw new OperatorError(`${context.objectStore.url} was replaced or rolled back to an earlier state`);
    }
    registerManifestFiles(context, log.segments, manifest);
    this.followLogEnd(manifest);
    const isReplayed = !this.needsReload && (await this.replayLog(manifest));
    this.manifest = isReplayed ? manifest : await this.reloadReplica(manifest);
    this.recordDroppedFiles(this.manifest);
  }

  /**
   * Replays the log that `manifest` adds, and returns false if the replay stops early. It stops before a `relocate`
   * effect that refers to a deleted compacted segment, because clients read entries between batches.
   */
  private async replayLog(manifest: Manifest): Promise<boolean> {
    const { store, log } = this.storage;
    const replayBatch = createReplayer(store.keyspace, (effect) => {
      if (effect.kind === 'relocate' && !log.segments.findContaining(getPageNumber(effect.position)))
        throw new UnlistedSegmentError();
      store.notifyEffect(effect);
    });
    try {
      return await this.cursor.advance(manifest, (effects) => {
        replayBatch(effects);
        this.serveReaders();
      });
    } catch (error) {
      if (!(error instanceof UnlistedSegmentError)) throw error;
      this.needsReload = true;
      return false;
    }
  }

  private followLogEnd(manifest: Manifest): void {
    const { log, snapshots } = this.storage;
    log.writer.followSegment(log.segments.findStartingAt(parsePageNumber(manifest.lastSegment as string)) as Segment);
    snapshots.retainedPages = getSnapshotPages(manifest);
  }

  /** Loads a snapshot to skip a gap or corruption in the log. Clients see the previous keyspace until it completes. */
  private async reloadReplica(first: Manifest): Promise<Manifest> {
    const { context } = this;
    const { store, log } = this.storage;
    // Clears the block cache, in case the corruption occurred in transit.
    context.disk.blockCache.evictExpiredBlocks(0);
    if (!this.needsReload && (getSnapshotPages(first).at(-1) ?? 0) * PAGE_BYTES < this.cursor.logBytes)
      throw createCorruptLogError(context, this.cursor);
    const { keyspace, cursor, manifest } = await loadLiveReplica(context, log.segments, first);
    this.followLogEnd(manifest);
    this.cursor = cursor;
    this.needsReload = false;
    store.replaceKeyspace(keyspace);
    this.serveReaders();
    context.logger.debug('loaded a snapshot, to skip a gap in the archived log');
    return manifest;
  }

  private serveReaders(): void {
    const { store } = this.storage;
    store.readClock();
    store.serveBlockedClients();
  }

  /**
   * Adds the registered files that `files` lacks to `droppedFiles`. Call after the manifest is fully applied, so that
   * no later reply can reference a dropped file.
   */
  private recordDroppedFiles({ files }: Manifest): void {
    const readers = this.storage.log.pins.pinActiveReads(Number.POSITIVE_INFINITY);
    for (const name of this.context.disk.remote.keys())
      if (!files.has(name) && !this.droppedFiles.has(name)) this.droppedFiles.set(name, readers);
  }

  private async removeDroppedFiles(): Promise<void> {
    const { segments, reader, corruption } = this.storage.log;
    for (const [name, readers] of this.droppedFiles) {
      const segment = segments.findByName(name);
      if (segment && (isPinned(segment, readers) || reader.isLoadingFrom(segment))) continue;
      if (!segment) this.context.disk.remote.delete(name);
      else await segments.remove(segment).then(() => corruption.clear(segment.firstPage, segment.endPage));
      this.droppedFiles.delete(name);
    }
  }
}
