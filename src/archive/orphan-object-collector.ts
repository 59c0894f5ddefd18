// Deletes unreferenced objects. A candidate is deleted only if it is absent from the manifest of an upload cycle that
// started at least `archiveGraceMs` after it became a candidate. No later manifest can then reference it: the log only
// grows, and a new writer inherits the files.
import { BackgroundJob } from '../base/background-job.ts';
import { forEachConcurrently } from '../base/concurrency.ts';
import type { ArchiveContext } from './archive-context.ts';
import { diffFiles, isReferencedBy, type Manifest } from './manifest.ts';
import { listPartObjects, parseObjectName } from './parts.ts';

const CONCURRENT_DELETES = 4;
/**
 * The delay between the first two listings, which find the objects of earlier writers. The second listing finds objects
 * that an earlier writer uploaded before it detected that it was fenced.
 */
const FIRST_LISTING_INTERVAL_MS = 60_000;
const LISTING_INTERVAL_MS = 3_600_000;
/** Deletion pauses when the last upload cycle is older than this, because the writer may be fenced. */
const OWNERSHIP_TTL_MS = 3000;

export class OrphanObjectCollector {
  private readonly context: ArchiveContext;
  private readonly canBeReferenced: (file: string) => boolean;
  private readonly job: BackgroundJob;
  /** Maps each object to the time when it became a candidate, oldest first. */
  private readonly deletionCandidates = new Map<string, number>();
  private lastSync: { readonly manifest: Manifest; readonly startedMs: number; readonly endedMs: number } | undefined =
    undefined;
  private listAtMs = 0;

  constructor(context: ArchiveContext, canBeReferenced: (file: string) => boolean) {
    this.context = context;
    this.canBeReferenced = canBeReferenced;
    this.job = new BackgroundJob(context.clock, context.limits.workPerSlice);
    this.job.run('orphanCollection', context.logger, async () => {
      await this.listObjectsIfDue();
      await this.deleteOrphans();
    });
  }

  addDeletionCandidate(object: string): void {
    this.deletionCandidates.delete(object);
    this.deletionCandidates.set(object, this.context.clock.elapsedMs());
  }

  recordDroppedObjects(before: Manifest, after: Manifest): void {
    const objects = diffFiles(before.files, after.files).flatMap(([name]) =>
      listPartObjects(name, before.files.get(name)).map(({ object }) => object),
    );
    if (before.catalog) objects.push(before.catalog.object);
    for (const object of objects) if (!isReferencedBy(after, object)) this.addDeletionCandidate(object);
  }

  recordSync(manifest: Manifest, startedMs: number): void {
    this.lastSync = { manifest, startedMs, endedMs: this.context.clock.elapsedMs() };
  }

  stop(): void {
    this.lastSync = undefined;
    void this.job.stop();
  }

  private get recentSync(): OrphanObjectCollector['lastSync'] {
    return this.lastSync && this.context.clock.elapsedMs() < this.lastSync.endedMs + OWNERSHIP_TTL_MS
      ? this.lastSync
      : undefined;
  }

  private async listObjectsIfDue(): Promise<void> {
    const { clock, objectStore } = this.context;
    const manifest = this.recentSync?.manifest;
    if (!manifest || clock.elapsedMs() < this.listAtMs) return;
    // `listAtMs` is set before the listing, so that a failing listing is not repeated at once and does not block
    // deletions.
    const isFirst = this.listAtMs === 0;
    this.listAtMs = clock.elapsedMs() + FIRST_LISTING_INTERVAL_MS;
    for await (const objects of objectStore.list()) {
      for (const object of objects) {
        const isOwnObject = (parseObjectName(object)?.epoch ?? Number.POSITIVE_INFINITY) <= manifest.epoch;
        if (isOwnObject && !this.deletionCandidates.has(object) && !isReferencedBy(manifest, object))
          this.addDeletionCandidate(object);
      }
    }
    if (!isFirst) this.listAtMs = clock.elapsedMs() + LISTING_INTERVAL_MS;
  }

  private async deleteOrphans(): Promise<void> {
    const { objectStore, limits } = this.context;
    const lastSync = this.recentSync;
    if (!lastSync) return;
    const due: string[] = [];
    for (const [object, sinceMs] of [...this.deletionCandidates]) {
      if (sinceMs + limits.archiveGraceMs > lastSync.startedMs) break;
      const { file = '', epoch } = parseObjectName(object) ?? {};
      if (isReferencedBy(lastSync.manifest, object)) this.deletionCandidates.delete(object);
      else if (epoch === lastSync.manifest.epoch && this.canBeReferenced(file)) this.addDeletionCandidate(object);
      else due.push(object);
    }
    await forEachConcurrently(due, CONCURRENT_DELETES, async (object) => {
      if (!this.recentSync) return;
      // Moves `object` to the end of the queue, in case the deletion fails.
      this.addDeletionCandidate(object);
      await objectStore.remove(object);
      this.deletionCandidates.delete(object);
    });
  }
}
