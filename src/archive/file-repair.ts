// Compares local files with their objects byte for byte, and uploads again the objects that are missing or corrupt. An
// object's correct bytes never change, so a repair needs no ownership of the archive, and can be repeated after a
// crash.
import { forEachConcurrently } from '../base/concurrency.ts';
import { ignoreMissingFile } from '../disk/files.ts';
import { parseSegmentName } from '../log/segment.ts';
import { isSnapshotCorruption, readSnapshot } from '../storage/snapshot/snapshot-file.ts';
import type { ArchiveContext } from './archive-context.ts';
import { ObjectStoreError } from './object-store.ts';
import {
  type ArchivedFile,
  type ReconciledPart,
  readArchivedBytes,
  readLocalBytes,
  reconcilePart,
} from './part-copies.ts';
import { isSmall, listPartObjects, type Part, type Parts, parsePageNumber } from './parts.ts';

const CONCURRENT_PARTS = 2;

interface RepairHooks {
  /** Compare only this many leading parts, for a local file that is a prefix of the archived one. */
  readonly partCount?: number;
  /** Also verify the checksums of pages that are equal in both copies. */
  readonly verifiesAllPages: boolean;
  /** Called before any upload for each segment part whose copies differ. Throwing cancels the upload. */
  onReconciled(part: Part, result: ReconciledPart): Promise<void>;
  /** Returns false if `object` is no longer needed. */
  onBeforeUpload(object: string): boolean;
}

interface LocalFile extends ArchivedFile {
  /** Verifies the local snapshot file. The file is read at most once. */
  isSnapshotIntact(): Promise<boolean>;
}

export class FileRepairer {
  repairedObjectCount = 0;
  downloadedBytes = 0;
  uploadedBytes = 0;
  private readonly context: ArchiveContext;
  private bufferPool: Buffer[] = [];

  constructor(context: ArchiveContext) {
    this.context = context;
  }

  /**
   * Repairs the objects of the file `name` from its local copy. Returns true once the archive has every valid byte of
   * the local file. Returns false if the local file is missing or is a corrupt snapshot, which is never uploaded.
   */
  async repairFile(name: string, parts: Parts, hooks: RepairHooks): Promise<boolean> {
    const file = await this.context.disk.local.open(name, 'read').catch(ignoreMissingFile);
    if (!file) return false;
    let isArchived = true;
    let snapshotCheck: Promise<boolean> | undefined;
    const isSnapshotIntact = () => (snapshotCheck ??= this.isSnapshotIntact(name));
    try {
      const selectedParts = listPartObjects(name, parts).slice(0, hooks.partCount);
      await forEachConcurrently(selectedParts, CONCURRENT_PARTS, async (part) => {
        if (!(await this.repairPart({ name, parts, file, isSnapshotIntact }, part, hooks))) isArchived = false;
      });
    } finally {
      await file.close();
    }
    return isArchived;
  }

  /** Rebuilds the corrupt pages of an evicted compacted segment from its parity, and uploads their objects again. */
  async repairEvictedSegment(name: string, parts: Parts, onBeforeUpload: RepairHooks['onBeforeUpload']): Promise<void> {
    const { objectStore, disk } = this.context;
    const source = { name, parts, file: { read: async () => 0 } };
    for (const part of listPartObjects(name, parts)) {
      const archived = Buffer.allocUnsafe(part.end - part.start);
      const isComplete = await readArchivedBytes(objectStore, part.object, archived);
      this.downloadedBytes += archived.length;
      const { bytes, corruptPages } = await reconcilePart(this.context, source, part, archived, true);
      // A missing or truncated object is uploaded only if every page was rebuilt. A zero-filled replacement would hide
      // the data loss from later listings.
      const isImproved = isComplete ? !bytes.equals(archived) : corruptPages.size === 0;
      if (!isImproved || !onBeforeUpload(part.object)) continue;
      await this.reuploadObject(part.object, bytes, isComplete ? 'corrupt' : 'missing or truncated');
      disk.blockCache.evictExpiredBlocks(0);
    }
  }

  freeBuffers(): void {
    this.bufferPool = [];
  }

  private async repairPart(source: LocalFile, part: Part, hooks: RepairHooks): Promise<boolean> {
    const { objectStore, limits } = this.context;
    const length = part.end - part.start;
    const isPooled = !isSmall(length, limits.archivePartBytes) && length <= limits.archivePartBytes;
    const allocateBuffer = (): Buffer =>
      isPooled ? (this.bufferPool.pop() ?? Buffer.allocUnsafe(limits.archivePartBytes)) : Buffer.allocUnsafe(length);
    const buffers = [allocateBuffer(), allocateBuffer()];
    const [local, archived] = buffers.map((buffer) => buffer.subarray(0, length));
    const isComplete = await readArchivedBytes(objectStore, part.object, archived);
    this.downloadedBytes += length;
    await readLocalBytes(source.file, local, part.start);
    if (isComplete && local.equals(archived) && !hooks.verifiesAllPages) {
      if (isPooled) this.bufferPool.push(...buffers);
      return true;
    }
    let correct = local;
    if (parseSegmentName(source.name)) {
      const result = await reconcilePart(this.context, source, part, archived, hooks.verifiesAllPages || !isComplete);
      await hooks.onReconciled(part, result);
      correct = result.bytes;
    } else if (!(await source.isSnapshotIntact())) {
      return false;
    } else {
      // Reads the part again, because a flipped bit in the local file may have been repaired since the first read.
      await readLocalBytes(source.file, local, part.start);
    }
    if (!(isComplete && correct.equals(archived)) && hooks.onBeforeUpload(part.object))
      await this.reuploadObject(part.object, correct, isComplete ? 'corrupt' : 'missing or truncated');
    return true;
  }

  private async isSnapshotIntact(name: string): Promise<boolean> {
    let hasBitError = false;
    const onCorrected = (): void => {
      hasBitError = true;
    };
    try {
      await readSnapshot(this.context.disk.local, parsePageNumber(name), () => undefined, onCorrected);
      return !hasBitError;
    } catch (error) {
      if (!isSnapshotCorruption(error)) ignoreMissingFile(error);
      return false;
    }
  }

  /**
   * Uploads `bytes` as `object`, and verifies the upload by reading it back, because the local copy may be deleted
   * next.
   */
  async reuploadObject(object: string, bytes: Buffer, fault: string): Promise<void> {
    const { objectStore, logger } = this.context;
    await objectStore.put(object, bytes);
    const stored = await objectStore.get(object);
    if (!stored || !bytes.equals(stored.bytes))
      throw new ObjectStoreError(`${objectStore.url}/${object} differs from what was just uploaded`);
    this.repairedObjectCount++;
    this.uploadedBytes += bytes.length;
    logger.warn({ object: `${objectStore.url}/${object}`, fault }, 're-uploaded an archive object');
  }
}
