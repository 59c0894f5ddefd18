// Uploads the log in cycles: about every second, when a segment is sealed, and when a client waits.
//
//   step                                   state after a crash or failure at this step
//   1  sync the log and create a SyncView  the archive is unchanged
//   2  upload the missing parts            orphan objects, which `OrphanObjectCollector` deletes
//   3  replace the manifest conditionally  the archive equals the database at step 1
import { BackgroundJob } from '../base/background-job.ts';
import type { Cancel } from '../base/clock.ts';
import type { DiskFile } from '../disk/disk.ts';
import { ignoreMissingFile } from '../disk/files.ts';
import { isCompactedPage, parseSegmentName, type Segment } from '../log/segment.ts';
import type { Storage } from '../storage/storage.ts';
import type { ArchiveContext } from './archive-context.ts';
import { Backoff } from './backoff.ts';
import { diffFiles, type Manifest, type ManifestContents } from './manifest.ts';
import { ObjectStoreError } from './object-store.ts';
import { OrphanObjectCollector } from './orphan-object-collector.ts';
import { createRollbackError, NotOwnerError, type Ownership } from './ownership.ts';
import { PartUploader } from './part-uploader.ts';
import { getFileSize, type Parts } from './parts.ts';
import { SnapshotUploads } from './snapshot-uploads.ts';
import { SyncView } from './sync-view.ts';

const CYCLE_MS = 1000;
const CONCURRENT_UPLOADS = 3;
/** Ownership is reconfirmed before an upload if the last confirmation is older than this TTL. */
const OWNERSHIP_TTL_MS = 2 * CYCLE_MS;
/**
 * While the upload backlog is below this many segments, a dead segment is kept until it is uploaded, because a gap in
 * the archived log forces standbys to load a snapshot.
 */
const MAX_BACKLOG_SEGMENTS = 8;

interface UploadListener {
  onUploaded(): void;
  onFenced(error: NotOwnerError): void;
}

export class ArchiveUploader {
  readonly backoff: Backoff;
  readonly orphanCollector: OrphanObjectCollector;
  /** The archive's current manifest, or undefined until the ownership claim succeeds. */
  manifest: Manifest | undefined;
  /** The start time of the last successful cycle. */
  caughtUpAtMs: number;
  private readonly listener: UploadListener;
  private readonly context: ArchiveContext;
  private readonly storage: Storage;
  private readonly ownership: Ownership;
  private readonly partUploader: PartUploader;
  private readonly snapshotUploads: SnapshotUploads;
  private readonly job: BackgroundJob;
  /** Each waiter is called at the end of the first successful cycle that started after it was added. */
  private readonly waiters = new Set<() => void>();
  private view: SyncView | undefined;
  private uploadedPage = -1;
  /** The `compactedEndPage` of the last view that was committed in full. */
  private archivedCompactedEndPage = 0;
  private confirmedAtMs = Number.NEGATIVE_INFINITY;
  private retryAtMs = 0;
  private isStopped = false;

  constructor(context: ArchiveContext, storage: Storage, ownership: Ownership, listener: UploadListener) {
    this.listener = listener;
    this.context = context;
    this.storage = storage;
    this.ownership = ownership;
    this.caughtUpAtMs = context.clock.elapsedMs();
    this.backoff = new Backoff('upload to the archive', context);
    this.orphanCollector = new OrphanObjectCollector(
      context,
      (name) => this.snapshotUploads.canBeReferenced(name) || !!this.view?.snapshots.includes(name),
    );
    this.partUploader = new PartUploader(context, CONCURRENT_UPLOADS, (object) => this.addDeletionCandidate(object));
    this.snapshotUploads = new SnapshotUploads(context, storage, this);
    this.job = new BackgroundJob(context.clock, context.limits.workPerSlice);
    this.job.wake();
    this.job.run('archiveUpload', context.logger, () => this.runStep());
  }

  get lagBytes(): number {
    const { readableBytes, unwrittenBytes } = this.storage.log.writer;
    const { manifest, record } = this.context;
    // Until a manifest is read, the lag is measured from the log end at startup.
    const archivedEnd = (this.manifest ?? manifest.current)?.logEnd ?? record.fields.sharedEnd ?? 0;
    const { compacted } = this.storage.log.segments;
    const isUploaded = (segment: Segment): boolean =>
      !this.manifest || this.isArchived(segment) || this.context.disk.isRemote(segment.name);
    const pending = compacted.slice(compacted.findLastIndex(isUploaded) + 1);
    return pending.reduce((sum, { fileBytes }) => sum + fileBytes, readableBytes + unwrittenBytes - archivedEnd);
  }

  get isHealthy(): boolean {
    return !this.isStopped && this.backoff.error === undefined;
  }

  get uploadedBytes(): number {
    return this.partUploader.uploadedBytes + this.snapshotUploads.partUploader.uploadedBytes;
  }

  /** The current manifest, or undefined if ownership was not confirmed recently. */
  get confirmedManifest(): Manifest | undefined {
    const isRecent = this.context.clock.elapsedMs() < this.confirmedAtMs + OWNERSHIP_TTL_MS;
    return isRecent && !this.isStopped ? this.manifest : undefined;
  }

  /** Registers `object` for orphan collection. Call before uploading `object`. */
  addDeletionCandidate(object: string): void {
    this.requireRunning();
    this.orphanCollector.addDeletionCandidate(object);
  }

  isArchived({ name, fileBytes }: Segment): boolean {
    return getFileSize(this.manifest?.files.get(name)) >= fileBytes;
  }

  /**
   * Whether the local file of `segment` may be evicted. An intermediate manifest can list a compacted segment before
   * the `relocate` effects that refer to it. A promoted standby would delete that segment as dead, so a compacted
   * segment stays local until the whole backlog is committed.
   */
  isEvictable(segment: Segment): boolean {
    const { firstPage } = segment;
    return this.isArchived(segment) && (!isCompactedPage(firstPage) || firstPage < this.archivedCompactedEndPage);
  }

  /**
   * Whether compaction must keep `segment` for upload. During an outage, only the current cycle's segments are kept.
   */
  isSegmentNeeded(segment: Segment): boolean {
    if (this.isArchived(segment) || this.context.disk.isRemote(segment.name)) return false;
    if (this.view?.hasSegment(segment)) return true;
    return this.isHealthy && this.lagBytes < MAX_BACKLOG_SEGMENTS * this.context.limits.segmentBytes;
  }

  /** Calls `waiter` asynchronously when all earlier writes are archived. */
  notifyWhenUploaded(waiter: () => void): Cancel {
    this.waiters.add(waiter);
    this.job.wake();
    return () => this.waiters.delete(waiter);
  }

  /** Stops the uploader without waiting for requests in progress. */
  stop(): void {
    this.isStopped = true;
    this.orphanCollector.stop();
    this.snapshotUploads.stop();
    void this.job.stop();
  }

  private async runStep(): Promise<void> {
    const startedMs = this.context.clock.elapsedMs();
    const hasRolled = this.storage.log.writer.activeSegment.firstPage > this.uploadedPage;
    const isDue = this.waiters.size > 0 || hasRolled || startedMs >= this.caughtUpAtMs + CYCLE_MS || !this.isHealthy;
    if (!isDue || startedMs < this.retryAtMs) return;
    const waiters = [...this.waiters];
    const { ready } = this.snapshotUploads;
    const readyBefore = [...ready.keys()];
    try {
      if (!(await this.runCycle())) return;
    } catch (error) {
      if (this.isStopped) return;
      this.confirmedAtMs = Number.NEGATIVE_INFINITY;
      if (error instanceof NotOwnerError) this.handleFencing(error);
      else this.retryAtMs = this.context.clock.elapsedMs() + this.backoff.recordFailure(error);
      return;
    } finally {
      this.view = undefined;
    }
    this.caughtUpAtMs = startedMs;
    this.partUploader.clearUploadState(this.manifest as Manifest);
    for (const name of readyBefore) ready.delete(name);
    this.orphanCollector.recordSync(this.manifest as Manifest, startedMs);
    // Requests a compaction pass after an outage, because compaction skips evicted segments during an outage.
    if (this.backoff.recordSuccess()) this.storage.reclaimer.requestPass();
    for (const waiter of waiters) if (this.waiters.delete(waiter)) waiter();
  }

  /** Returns false if the cycle must be retried. */
  private async runCycle(): Promise<boolean> {
    const { context, storage } = this;
    const confirmed = this.confirmedManifest;
    const before = confirmed ?? (await this.confirmOwnership());
    await storage.log.writer.waitForSync();
    const view = new SyncView(context, storage, before, this.snapshotUploads.ready, this.archivedCompactedEndPage);
    // A log with a gap needs a snapshot. All snapshots were corrupt, so the cycle waits for their replacement.
    if (view.hasGap && view.snapshots.length === 0) return false;
    this.view = view;
    const openFiles = new Map<string, DiskFile>();
    try {
      for (const name of view.neededSnapshots.keys()) {
        const file = await context.disk.open(name, 'read').catch(ignoreMissingFile);
        if (!file) return false;
        openFiles.set(name, file);
      }
      let manifest = before;
      for (let stepFiles = view.planNextStep(manifest); stepFiles; stepFiles = view.planNextStep(manifest))
        manifest = await this.commitManifest(manifest, { ...manifest, files: stepFiles }, openFiles);
      const contents = { ...manifest, files: view.computeFiles(manifest), isPartial: false };
      const isIdle = (await this.commitManifest(manifest, contents, openFiles)) === manifest;
      if (isIdle) this.partUploader.freeBuffers();
      // A cycle that wrote no manifest reads the manifest instead, to detect fencing or a lost manifest.
      if (isIdle && confirmed) await this.confirmOwnership();
    } finally {
      for (const file of openFiles.values()) await file.close();
    }
    this.uploadedPage = view.lastPage;
    this.archivedCompactedEndPage = view.compactedEndPage;
    return true;
  }

  private async confirmOwnership(): Promise<Manifest> {
    const manifest = await this.ownership.confirmOwnership(this.storage.log.segments.storeId as string);
    // Rejects a rolled-back manifest, because it may reference deleted objects.
    if (manifest.sequence < (this.manifest?.sequence ?? 0)) throw createRollbackError(this.context.objectStore);
    if (!this.manifest) this.registerManifestFiles(manifest);
    return this.recordOwnedManifest(manifest);
  }

  /**
   * Registers the archived segments that have no local file as evicted. A lost local file cannot be distinguished from
   * a reclaimed file, so each segment stays in the archive until compaction finds that it has no live entries.
   */
  private registerManifestFiles({ files, epoch }: Manifest): void {
    const { log, reclaimer } = this.storage;
    log.segments.epoch = epoch;
    for (const [name, parts] of files) {
      if (!parseSegmentName(name) || log.segments.findByName(name)) continue;
      this.context.disk.remote.set(name, parts);
      log.segments.registerSegment(name, getFileSize(parts));
      reclaimer.requestPass();
    }
  }

  private async commitManifest(
    previous: Manifest,
    next: ManifestContents,
    openFiles: ReadonlyMap<string, DiskFile>,
  ): Promise<Manifest> {
    const changes = diffFiles(previous.files, next.files);
    if (changes.length === 0 && next.isPartial === previous.isPartial) return previous;
    const { ready } = this.snapshotUploads;
    const toUpload = changes.filter((change): change is [string, Parts] => change[1] !== null && !ready.has(change[0]));
    await this.partUploader.uploadFiles(toUpload, previous, openFiles);
    this.requireRunning();
    const manifest = await this.context.manifest.replace(previous, next);
    if (manifest) return this.recordOwnedManifest(manifest);
    // Either another writer claimed the archive, or an earlier attempt succeeded despite reporting failure.
    await this.confirmOwnership();
    throw new ObjectStoreError(`${this.context.objectStore.url} rejected a write of the manifest`);
  }

  private requireRunning(): void {
    if (this.isStopped) throw new ObjectStoreError('cannot upload: the uploader has stopped');
  }

  private recordOwnedManifest(manifest: Manifest): Manifest {
    if (this.manifest) this.orphanCollector.recordDroppedObjects(this.manifest, manifest);
    this.manifest = manifest;
    this.confirmedAtMs = this.context.clock.elapsedMs();
    this.snapshotUploads.wake();
    this.listener.onUploaded();
    return manifest;
  }

  private handleFencing(error: NotOwnerError): void {
    this.stop();
    this.backoff.error = error.message;
    this.listener.onFenced(error);
  }
}
