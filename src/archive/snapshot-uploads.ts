// Uploads snapshots in a separate job, so that a large snapshot does not delay the log upload cycles. A later cycle
// adds each uploaded snapshot to the manifest.
import { BackgroundJob } from '../base/background-job.ts';
import { ignoreMissingFile, withFile } from '../disk/files.ts';
import { formatSnapshotName } from '../storage/snapshot/snapshot-file.ts';
import type { Storage } from '../storage/storage.ts';
import type { ArchiveContext } from './archive-context.ts';
import type { ArchiveUploader } from './archive-uploader.ts';
import { ObjectStoreError } from './object-store.ts';
import { PartUploader } from './part-uploader.ts';
import { extendParts, type Parts } from './parts.ts';

export class SnapshotUploads {
  /** Snapshots that are fully uploaded but not yet in the manifest. */
  readonly ready = new Map<string, Parts>();
  readonly partUploader: PartUploader;
  private readonly context: ArchiveContext;
  private readonly storage: Storage;
  private readonly uploader: ArchiveUploader;
  private readonly job: BackgroundJob;
  private current: string | undefined;

  constructor(context: ArchiveContext, storage: Storage, uploader: ArchiveUploader) {
    this.context = context;
    this.storage = storage;
    this.uploader = uploader;
    this.partUploader = new PartUploader(context, 1, (object) => uploader.addDeletionCandidate(object));
    this.job = new BackgroundJob(context.clock, context.limits.workPerSlice);
    this.job.run('snapshotUpload', context.logger, () => this.runStep());
  }

  /** Whether a future manifest may reference the file `name`. */
  canBeReferenced(name: string): boolean {
    return (
      name === this.current ||
      this.ready.has(name) ||
      this.storage.snapshots.retainedPages.map(formatSnapshotName).includes(name)
    );
  }

  wake(): void {
    this.job.wake();
  }

  stop(): void {
    void this.job.stop();
  }

  private async runStep(): Promise<void> {
    const { disk, limits } = this.context;
    const { snapshots, log } = this.storage;
    const manifest = this.uploader.confirmedManifest;
    if (!manifest) return;
    // Under load, the older snapshot is skipped, because it is replaced soon.
    const name = snapshots.retainedPages
      .slice(log.writer.isLowTraffic ? -2 : -1)
      .map(formatSnapshotName)
      .findLast(
        (name) => name > (manifest.snapshots.at(-2) ?? '') && !manifest.files.has(name) && !this.ready.has(name),
      );
    if (!name || disk.isRemote(name)) return;
    const parts = extendParts([], this.storage.disk.getCachedSize(name), true, manifest.epoch, limits.archivePartBytes);
    this.current = name;
    try {
      await withFile(disk, name, 'read', (file) =>
        this.partUploader.uploadFiles([[name, parts]], manifest, new Map([[name, file]])),
      );
      this.ready.set(name, parts);
      this.partUploader.clearUploadState(manifest);
    } catch (error) {
      // Ignores an unreachable object store, because `ArchiveUploader` already reports that error.
      if (error instanceof ObjectStoreError && !this.uploader.confirmedManifest) return;
      ignoreMissingFile(error);
    } finally {
      this.current = undefined;
      this.partUploader.freeBuffers();
    }
  }
}
