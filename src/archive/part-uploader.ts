import { crc32 } from '@node-rs/crc32';
import { forEachConcurrently } from '../base/concurrency.ts';
import type { DiskFile } from '../disk/disk.ts';
import { withFile } from '../disk/files.ts';
import type { ArchiveContext } from './archive-context.ts';
import { isReferencedBy, type Manifest } from './manifest.ts';
import { ObjectStoreError } from './object-store.ts';
import {
  type ArchivedFile,
  readArchivedBytes,
  readCompactedBytes,
  readLocalBytes,
  reconcilePart,
} from './part-copies.ts';
import { isCompactedName, isSmall, listPartObjects, type Part, type Parts } from './parts.ts';

const MAX_READ_ATTEMPTS = 4;

export class PartUploader {
  uploadedBytes = 0;
  private readonly context: ArchiveContext;
  private readonly concurrency: number;
  private readonly onBeforeUpload: (object: string) => void;
  /** The uploaded objects, retained across failures so that an interrupted upload resumes. */
  private readonly uploadedObjects = new Set<string>();
  /** The CRC-32 of each uploaded part that may still be merged. */
  private readonly checksums = new Map<string, number>();
  private readonly readFailureCounts = new Map<string, number>();
  private bufferPool: Uint8Array[] = [];

  constructor(context: ArchiveContext, concurrency: number, onBeforeUpload: (object: string) => void) {
    this.context = context;
    this.concurrency = concurrency;
    this.onBeforeUpload = onBeforeUpload;
  }

  /**
   * Uploads the parts of `files` that `manifest` lacks. `openFiles` has handles for files that may be deleted
   * concurrently.
   */
  async uploadFiles(
    files: ReadonlyArray<readonly [string, Parts]>,
    manifest: Manifest,
    openFiles: ReadonlyMap<string, DiskFile>,
  ): Promise<void> {
    const missing = files
      .flatMap(([name, parts]) => listPartObjects(name, parts).map((part) => ({ name, newParts: parts, part })))
      .filter(({ part }) => !this.uploadedObjects.has(part.object) && !isReferencedBy(manifest, part.object));
    await forEachConcurrently(missing, this.concurrency, ({ name, newParts, part }) => {
      const parts = manifest.files.get(name) ?? [];
      const uploadFromFile = (file: DiskFile): Promise<void> => this.uploadPart({ name, parts, file }, part, newParts);
      const file = openFiles.get(name);
      return file ? uploadFromFile(file) : withFile(this.context.disk, name, 'read', uploadFromFile);
    });
  }

  /**
   * Clears the record of uploaded objects. Call after each manifest commit, because the objects that the manifest does
   * not reference may then be deleted.
   */
  clearUploadState({ lastSegment = '' }: Manifest): void {
    this.uploadedObjects.clear();
    this.readFailureCounts.clear();
    for (const object of this.checksums.keys()) if (!object.startsWith(lastSegment)) this.checksums.delete(object);
  }

  freeBuffers(): void {
    this.bufferPool = [];
  }

  /** Uploads one part. `source.parts` lists the file's parts before the upload, and `newParts` lists them after it. */
  private async uploadPart(source: ArchivedFile, { object, start, end }: Part, newParts: Parts): Promise<void> {
    const merged = listPartObjects(source.name, source.parts).filter((old) => old.start >= start && old.end <= end);
    const { objectStore, limits } = this.context;
    const isMergeable = isSmall(end - start, limits.archivePartBytes);
    const buffer = isMergeable
      ? Buffer.allocUnsafe(end - start)
      : (this.bufferPool.pop() ?? Buffer.allocUnsafe(limits.archivePartBytes));
    const bytes = buffer.subarray(0, end - start);
    const isRead = isCompactedName(source.name)
      ? await readCompactedBytes({ ...source, parts: newParts }, bytes, start)
      : await readLocalBytes(source.file, bytes, start);
    if (!isRead) this.recordReadFailure(source.name);
    for (const old of merged)
      await this.correctMergedBytes(source, old, bytes.subarray(old.start - start, old.end - start));
    this.onBeforeUpload(object);
    await objectStore.put(object, bytes);
    for (const old of merged) this.checksums.delete(old.object);
    // The buffer is pooled only after success, because a failed request may still be reading it.
    if (isMergeable) this.checksums.set(object, crc32(bytes));
    else this.bufferPool.push(buffer);
    this.uploadedObjects.add(object);
    this.uploadedBytes += bytes.length;
  }

  /**
   * Counts a failed read of the file `name`, and throws so that the upload is retried. From `MAX_READ_ATTEMPTS`
   * failures on, only logs an error, so that an unreadable page does not block uploads.
   */
  private recordReadFailure(name: string): void {
    const file = this.context.disk.getPath(name);
    const failureCount = (this.readFailureCounts.get(name) ?? 0) + 1;
    this.readFailureCounts.set(name, failureCount);
    if (failureCount < MAX_READ_ATTEMPTS) throw new ObjectStoreError(`${file} is truncated or has unreadable pages`);
    this.context.logger.error({ file }, 'archiving a file without its unreadable pages');
  }

  /** Repairs local corruption in `bytes` from the object of `old`, which is deleted after the merge. */
  private async correctMergedBytes(source: ArchivedFile, old: Part, bytes: Uint8Array): Promise<void> {
    if (crc32(bytes) === this.checksums.get(old.object)) return;
    const archived = Buffer.allocUnsafe(bytes.length);
    await readArchivedBytes(this.context.objectStore, old.object, archived);
    if (!archived.equals(bytes)) bytes.set((await reconcilePart(this.context, source, old, archived, false)).bytes);
  }
}
