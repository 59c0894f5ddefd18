// Before a standby deletes the local files that a writer left, it verifies their objects. `isRedundant` in the
// directory record means only that the archive contained those files at an earlier time.
import { OperatorError } from '../base/errors.ts';
import { hasOnlyZeros } from '../disk/files.ts';
import { SEGMENT_NAME } from '../log/segment.ts';
import type { ArchiveContext } from './archive-context.ts';
import { FileRepairer } from './file-repair.ts';
import { findMissingObjects, isReferencedBy, listObjects, type Manifest } from './manifest.ts';
import { ObjectStoreError } from './object-store.ts';
import { getFileSize, listPartObjects, parsePageNumber } from './parts.ts';

/** Uploads again the lost and corrupt objects of the local files `names`, and throws if that is not possible. */
export async function requireFilesArchived(
  context: ArchiveContext,
  names: readonly string[],
  manifest: Manifest,
): Promise<void> {
  const repairer = new FileRepairer(context);
  for (const name of names) {
    const parts = manifest.files.get(name);
    // A segment was reclaimed if the manifest lacks it and it precedes `manifest.lastSegment`.
    const isReclaimed = !parts && parsePageNumber(name) < parsePageNumber(manifest.lastSegment as string);
    // The last segment may end in preallocated zeros.
    if (SEGMENT_NAME.test(name) && !isReclaimed && !(await hasOnlyZeros(context.disk.local, name, getFileSize(parts))))
      throw createRejectionError(context, `it lacks the end of ${name}`);
    if (!parts) continue;
    const localBytes = await context.disk.local.getSize(name);
    const localPartCount = listPartObjects(name, parts).filter(({ start }) => start < localBytes).length;
    await repairer.repairFile(name, parts, {
      partCount: localPartCount,
      verifiesAllPages: false,
      async onReconciled({ object }, { corruptPages, isDiverged }) {
        if (isDiverged) throw createRejectionError(context, `${object} holds other writes`);
        if (corruptPages.size > 0) await rejectLostObject(context, object);
      },
      onBeforeUpload: () => true,
    });
  }
}

/**
 * Throws if any object of `manifest` is missing, because compaction may have moved the entries of the local files into
 * any later object.
 */
export async function requireNoMissingObject(context: ArchiveContext, manifest: Manifest): Promise<void> {
  const [missing] = findMissingObjects(await listObjects(context.objectStore), manifest);
  if (missing) await rejectLostObject(context, missing);
}

/**
 * Throws a permanent error if the newest manifest references `object`. Otherwise a running writer has deleted `object`,
 * so this throws an `ObjectStoreError`, which the caller retries.
 */
async function rejectLostObject(context: ArchiveContext, object: string): Promise<never> {
  const newest = await context.manifest.read();
  if (newest && !isReferencedBy(newest, object))
    throw new ObjectStoreError(`${object} was deleted while it was in use`);
  throw createRejectionError(context, `${object} is missing or corrupt`);
}

function createRejectionError({ disk, objectStore }: ArchiveContext, reason: string): OperatorError {
  const problem = `${disk.local.getPath('')} may hold the only copy of data that ${objectStore.url} needs, since ${reason}`;
  return new OperatorError(`${problem}: keep it, and give the standby a new directory`);
}
