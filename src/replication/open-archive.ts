// Opens a data directory with its archive, as the primary or as a standby.

import { type ArchiveContext, createArchiveContext } from '../archive/archive-context.ts';
import { DirectoryRecord } from '../archive/directory-record.ts';
import type { Manifest } from '../archive/manifest.ts';
import {
  type ArchiveLocation,
  formatArchiveFlags,
  type ObjectStore,
  ObjectStoreError,
} from '../archive/object-store.ts';
import { Ownership } from '../archive/ownership.ts';
import { requireFilesArchived, requireNoMissingObject } from '../archive/redundant-files.ts';
import {
  getSnapshotPages,
  loadLiveReplica,
  registerManifestFiles,
  requireCompleteManifest,
} from '../archive/replica.ts';
import { sleep } from '../base/clock.ts';
import { getErrorMessage, OperatorError } from '../base/errors.ts';
import type { Disk } from '../disk/disk.ts';
import type { ReservedDisk } from '../disk/reserved-disk.ts';
import { PAGE_BYTES } from '../log/frame.ts';
import { createLog } from '../log/log.ts';
import type { LogEnd } from '../log/recovery.ts';
import { SEGMENT_NAME, type Segment } from '../log/segment.ts';
import { Segments } from '../log/segments.ts';
import { SHUTDOWN_MARKER_NAME } from '../log/shutdown-marker.ts';
import { recoverStore } from '../storage/recovery.ts';
import { measureDirectory, Storage, type StorageOptions } from '../storage/storage.ts';
import { ArchiveReplication } from './archive-replication.ts';
import { Follower } from './follower.ts';

/** A data directory that already owns the archive starts without the object store after this timeout. */
const CLAIM_TIMEOUT_MS = 3000;
/** The startup timeout of a standby, which may start before its primary has created the archive. */
const STANDBY_TIMEOUT_MS = 20_000;
const STANDBY_RETRY_MS = 250;

export interface ArchiveSettings extends ArchiveLocation {
  readonly isStandby: boolean;
}

const getLogEndBytes = ({ segment, offset }: LogEnd): number => segment.firstPage * PAGE_BYTES + offset;
const isDatabaseFile = (name: string): boolean =>
  /^\d{16}\.(log|snapshot|\d+\.blocks)/.test(name) || name === SHUTDOWN_MARKER_NAME;

export async function openArchivedStorage(
  directory: Disk,
  objectStore: ObjectStore,
  settings: ArchiveSettings,
  requestedOptions: StorageOptions,
): Promise<{ storage: Storage; archive: ArchiveReplication }> {
  const { disk, options } = await measureDirectory(directory, requestedOptions);
  const { url, endpoint } = settings;
  const context = await createArchiveContext(disk, { url, endpoint }, objectStore, options);
  const { wasPromoted, isFenced, isRedundant } = context.record.fields;
  context.logger.info({ archive: objectStore.url }, 'opening the archive');
  // After a clean shutdown, another standby may have been promoted, so `isReplaced` checks the manifest's owner.
  const staysPromoted = settings.isStandby && wasPromoted && !isFenced && !(isRedundant && (await isReplaced(context)));
  if (settings.isStandby && !staysPromoted) return openStandby(context, disk, options);
  if (settings.isStandby) context.logger.info('this standby was promoted, and so starts as the writer');
  return openWriter(context, disk, options);
}

/** Opens a data directory that has an archive record while the `archive` setting is empty. */
export async function openDetachedStorage(directory: Disk, requestedOptions: StorageOptions): Promise<Storage> {
  const { disk, options } = await measureDirectory(directory, requestedOptions);
  const record = await DirectoryRecord.read(disk);
  const { location } = record.fields;
  if (location && record.listEvictedFiles(await disk.list()).length > 0) {
    const hint = `give ${formatArchiveFlags(location)}, or make a directory that needs no archive with millrace backup`;
    throw new OperatorError(`part of ${disk.getPath('')} is only in its archive: ${hint}`);
  }
  if (location) options.logger.warn({ archive: location.url }, 'archive is no longer set, so nothing is uploaded');
  const recovered = await recoverStore(disk, options, (end) => record.recordStart(getLogEndBytes(end)));
  return new Storage(disk, recovered, options);
}

async function isReplaced({ manifest, record }: ArchiveContext): Promise<boolean> {
  // A missing or corrupt manifest is not an error here: the later ownership claim decides whether to rebuild it.
  const owner = (await manifest.tryRead())?.owner;
  return owner !== undefined && !record.fields.tokens.includes(owner);
}

async function openWriter(context: ArchiveContext, directory: ReservedDisk, options: StorageOptions) {
  const { disk, record } = context;
  const ownership = new Ownership(context);
  if (!(await directory.list()).some((name) => SEGMENT_NAME.test(name))) {
    // Checked before a database is created, so that a rejection leaves the directory empty.
    await ownership.requireNoArchive();
    await ownership.requireConditionalWrites();
  }
  const recovered = await recoverStore(disk, options, async (end) => {
    const { isRedundant } = record.fields;
    await record.recordStart(getLogEndBytes(end));
    await claimArchive(context, ownership, end.header.storeId).catch(async (error) => {
      // Nothing was written, so the directory can still be used by a standby.
      if (isRedundant) await record.update({ isRedundant });
      throw error;
    });
  });
  const storage = new Storage(directory, recovered, options);
  return { storage, archive: new ArchiveReplication(context, storage, ownership) };
}

/**
 * Claims the archive. If the object store is unreachable and the data directory has used this archive before, returns
 * without a claim, and the uploader claims the archive later.
 */
async function claimArchive({ clock, logger, record }: ArchiveContext, ownership: Ownership, storeId: string) {
  const claiming = ownership.confirmOwnership(storeId);
  if (!ownership.isKnownArchive || record.fields.isFenced) return void (await claiming);
  const reason = await new Promise<string | undefined>((resolve, reject) => {
    const cancel = clock.setTimeout(CLAIM_TIMEOUT_MS, () => resolve(`no response in ${CLAIM_TIMEOUT_MS} ms`));
    claiming
      .then(
        () => resolve(undefined),
        (error) => (error instanceof ObjectStoreError ? resolve(getErrorMessage(error)) : reject(error)),
      )
      .finally(cancel);
  });
  if (reason) logger.warn({ cause: reason }, 'starting without the object store');
}

async function openStandby(context: ArchiveContext, directory: ReservedDisk, options: StorageOptions) {
  const { disk, record, randomBytes, limits } = context;
  const ownership = new Ownership(context);
  const staleNames = (await directory.list()).filter(isDatabaseFile);
  if (staleNames.length > 0 && !(record.fields.isRedundant && ownership.isKnownArchive)) {
    const problem = `${directory.getPath('')} may hold writes that the archive lacks`;
    throw new OperatorError(`${problem}: keep it for millrace dump, and give the standby a new directory`);
  }
  const unverified = [...staleNames];
  return retryUntilTimeout(context, async () => {
    const readManifest = async (): Promise<Manifest> => requireCompleteManifest(context, await context.manifest.read());
    let first = await readManifest();
    await requireSameDatabase(context, directory, first);
    for (; unverified.length > 0; unverified.pop()) await requireFilesArchived(context, unverified.slice(-1), first);
    if (staleNames.length > 0) {
      first = await readManifest();
      await requireNoMissingObject(context, first);
    }
    disk.remote.clear();
    // Local files are ignored, and deleted only after the archive has been replayed without them.
    const segments = await Segments.list(disk, randomBytes, limits.openSegments);
    segments.commitLog.length = segments.compacted.length = 0;
    registerManifestFiles(context, segments, first);
    const { keyspace, cursor, manifest } = await loadLiveReplica(context, segments, first);
    if (staleNames.length > 0) context.logger.info('emptying the data directory, which is fully archived');
    for (const name of staleNames.splice(0)) await directory.remove(name);
    if (record.fields.location) await record.replace({ location: undefined, tokens: [], evicted: {} });
    const log = createLog(segments, 0, options);
    log.writer.followSegment(cursor.segment as Segment);
    const retainedSnapshots = getSnapshotPages(manifest);
    const storage = new Storage(directory, { keyspace, log, retainedSnapshots, skippedSnapshots: 0 }, options);
    // Checks conditional writes at startup, so that the check does not delay a promotion. A failure is only logged,
    // because a standby needs no write permission to follow the archive.
    ownership
      .requireConditionalWrites()
      .catch((error) =>
        context.logger.warn({ cause: getErrorMessage(error) }, 'this standby may not be able to take over'),
      );
    const follower = new Follower(context, storage, manifest, cursor);
    return { storage, archive: new ArchiveReplication(context, storage, ownership, follower) };
  });
}

/**
 * Throws unless the archive has the data ID of `directory` and reaches its last segment. The archive may have been
 * replaced since `isRedundant` was recorded.
 */
async function requireSameDatabase(
  { objectStore, randomBytes }: ArchiveContext,
  directory: Disk,
  { storeId, logEnd }: Manifest,
): Promise<void> {
  const segments = await Segments.list(directory, randomBytes, 1);
  const last = segments.commitLog.at(-1);
  const header = last && (await segments.getHeader(last).finally(() => segments.close()));
  if (!last || (header?.storeId === storeId && last.firstPage * PAGE_BYTES < logEnd)) return;
  throw new OperatorError(
    `${directory.getPath('')} holds data that ${objectStore.url} does not: give the standby a new directory`,
  );
}

async function retryUntilTimeout<T>({ clock, manifest }: ArchiveContext, attempt: () => Promise<T>): Promise<T> {
  const deadlineMs = clock.elapsedMs() + STANDBY_TIMEOUT_MS;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      const isTransient =
        error instanceof ObjectStoreError || (error instanceof OperatorError && (manifest.current?.isPartial ?? true));
      if (!isTransient || clock.elapsedMs() > deadlineMs) throw error;
      await sleep(clock, STANDBY_RETRY_MS);
    }
  }
}
