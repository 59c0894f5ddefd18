// Creates a data directory from an archive, which it only reads. Downloads the files that recovery needs, and records
// the other files as evicted.
import { sleep } from '../base/clock.ts';
import { Segments } from '../log/segments.ts';
import type { ArchiveContext } from './archive-context.ts';
import { downloadFiles } from './download.ts';
import { findMissingObjects, isReferencedBy, listObjects, type Manifest } from './manifest.ts';
import { ObjectStoreError } from './object-store.ts';
import { isCompactedName, parsePageNumber, sumFileSizes } from './parts.ts';
import { getSnapshotPages, loadReplica, registerManifestFiles, requireCompleteManifest } from './replica.ts';

/** A restore is retried, because a running writer can delete objects before the restore downloads them. */
const MAX_ATTEMPTS = 3;

export interface RestoreResult {
  readonly keys: number;
  readonly entries: number;
  readonly fetchedBytes: number;
  readonly evictedBytes: number;
  /** Objects of evicted files that are missing from the object store. */
  readonly lostObjects: readonly string[];
}

/** Restores the archive into the data directory, which must be empty. */
export async function restoreArchive(context: ArchiveContext): Promise<RestoreResult> {
  const { disk, clock } = context;
  for (let attempt = 1; ; attempt++) {
    try {
      return await restoreFromManifest(context, requireCompleteManifest(context, await context.manifest.read()));
    } catch (error) {
      if (!(error instanceof ObjectStoreError) || attempt === MAX_ATTEMPTS) throw error;
      disk.remote.clear();
      for (const name of await disk.list()) await disk.remove(name);
      await sleep(clock, 1000 * attempt);
    }
  }
}

async function restoreFromManifest(context: ArchiveContext, manifest: Manifest): Promise<RestoreResult> {
  const { disk, record, location, limits, randomBytes } = context;
  const segments = await Segments.list(disk, randomBytes, limits.openSegments);
  registerManifestFiles(context, segments, manifest);
  const fromPage = getSnapshotPages(manifest).at(-1) ?? 0;
  const names = [...manifest.files.keys()].filter(
    (name) => !isCompactedName(name) && parsePageNumber(name) >= fromPage,
  );
  // Downloads the newest file first, because an active writer merges and deletes that file's parts soonest.
  await downloadFiles(context, names.sort().reverse());
  const { keyspace } = await loadReplica(context, segments, manifest).finally(() => segments.close());
  await record.replace({
    location,
    tokens: [manifest.owner],
    isRedundant: true,
    evicted: Object.fromEntries(disk.remote),
    evictedSequence: manifest.sequence,
  });
  const evictedBytes = sumFileSizes(disk.remote);
  return {
    keys: keyspace.keyCount,
    entries: keyspace.usage.entries,
    fetchedBytes: sumFileSizes(manifest.files) - evictedBytes,
    evictedBytes,
    lostObjects: await findLostObjects(context, manifest),
  };
}

async function findLostObjects(context: ArchiveContext, manifest: Manifest): Promise<string[]> {
  const listed = await listObjects(context.objectStore);
  const newest = (await context.manifest.read()) ?? manifest;
  return findMissingObjects(listed, manifest).filter((object) => isReferencedBy(newest, object));
}
