// Rebuilds the keyspace from an archive without writing any file, for a standby or to verify a restore.
import { OperatorError } from '../base/errors.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import type { CorruptBatchHandler } from '../log/corrupt-batch.ts';
import { PAGE_BYTES } from '../log/frame.ts';
import type { Segment } from '../log/segment.ts';
import { SegmentScan, SegmentScanner } from '../log/segment-scan.ts';
import type { Segments } from '../log/segments.ts';
import { createCorruptBatchHandler } from '../storage/integrity/corrupt-batch-replay.ts';
import { createProgressReporter, createReplayer, findReplayStart } from '../storage/recovery.ts';
import type { ArchiveContext } from './archive-context.ts';
import { isReferencedBy, type Manifest } from './manifest.ts';
import { MissingObjectError } from './object-store.ts';
import { getFileSize, parsePageNumber } from './parts.ts';

export class ReplayCursor {
  private page: number;
  private offset = PAGE_BYTES;
  private readonly segments: Segments;
  private readonly scanner: SegmentScanner;

  constructor(segments: Segments, page: number, onCorruptBatch?: CorruptBatchHandler) {
    this.segments = segments;
    this.scanner = new SegmentScanner(segments, onCorruptBatch);
    this.page = page;
  }

  /** The log offset of the next batch to replay. */
  get logBytes(): number {
    return this.page * PAGE_BYTES + this.offset;
  }

  get segment(): Segment | undefined {
    return this.segments.findStartingAt(this.page);
  }

  /**
   * Replays up to `logEnd`. Returns false if a gap or corruption stops it earlier. Can be retried after a failed read.
   */
  async advance({ files, logEnd, storeId }: Manifest, onBatch: (effects: Buffer) => void): Promise<boolean> {
    while (this.logBytes < logEnd) {
      const { segment } = this;
      const header = segment && files.has(segment.name) && (await this.segments.getHeader(segment));
      if (!segment || !header || header.storeId !== storeId) return false;
      const scan = new SegmentScan(this.offset);
      // An archive contains only synced bytes, so an invalid frame is corruption, never a torn write.
      scan.knownSyncedBytes = segment.fileBytes;
      await this.scanner.scan(segment, header.salt, onBatch, scan).finally(() => {
        this.offset = scan.committedEnd;
      });
      if (!scan.isSealed) break;
      [this.page, this.offset] = [segment.endPage, PAGE_BYTES];
    }
    return this.logBytes === logEnd;
  }
}

export const getSnapshotPages = ({ snapshots }: Manifest): number[] => snapshots.map(parsePageNumber);

/** Makes the manifest's files readable. Dropped files stay registered for replies in progress. */
export function registerManifestFiles({ disk }: ArchiveContext, segments: Segments, manifest: Manifest): void {
  segments.storeId = manifest.storeId;
  for (const [name, parts] of manifest.files) {
    if (disk.remote.get(name) === parts) continue;
    disk.remote.set(name, parts);
    segments.registerSegment(name, getFileSize(parts));
  }
}

interface Replica {
  readonly keyspace: Keyspace;
  readonly cursor: ReplayCursor;
}

/** Loads the newest intact snapshot and replays the log after it. Skips corrupt payloads, as recovery does. */
export async function loadReplica(context: ArchiveContext, segments: Segments, manifest: Manifest): Promise<Replica> {
  const replica = await loadReplayStart(context, segments, manifest, true);
  if (await replayRemainingLog(context, replica, manifest)) return replica;
  throw createCorruptLogError(context, replica.cursor);
}

/** Like `loadReplica`, but continues from a newer manifest if the writer deletes an object during the load. */
export async function loadLiveReplica(
  context: ArchiveContext,
  segments: Segments,
  first: Manifest,
): Promise<Replica & { manifest: Manifest }> {
  let replica: Replica | undefined;
  for (let manifest = first; ;) {
    const isNewReplica = !replica;
    try {
      replica ??= await loadReplayStart(context, segments, manifest, false);
      if (await replayRemainingLog(context, replica, manifest)) return { ...replica, manifest };
      if (isNewReplica) throw createCorruptLogError(context, replica.cursor);
      replica = undefined;
    } catch (error) {
      const newer = error instanceof MissingObjectError && (await context.manifest.read());
      if (!newer || newer === manifest || newer.storeId !== first.storeId || isReferencedBy(newer, error.object))
        throw error;
      manifest = newer;
      registerManifestFiles(context, segments, manifest);
    }
  }
}

async function loadReplayStart(
  context: ArchiveContext,
  segments: Segments,
  manifest: Manifest,
  skipsCorruptBatches: boolean,
): Promise<Replica> {
  const { keyspace, fromPage } = await findReplayStart(segments, getSnapshotPages(manifest), context);
  const onCorruptBatch = skipsCorruptBatches ? createCorruptBatchHandler(createReplayer(keyspace)) : undefined;
  return { keyspace, cursor: new ReplayCursor(segments, fromPage, onCorruptBatch) };
}

function replayRemainingLog(context: ArchiveContext, { keyspace, cursor }: Replica, manifest: Manifest) {
  const startBytes = cursor.logBytes;
  const reportProgress = createProgressReporter('replaying the log', manifest.logEnd - startBytes, context);
  const replayBatch = createReplayer(keyspace);
  return cursor.advance(manifest, (effects) => {
    replayBatch(effects);
    reportProgress(cursor.logBytes - startBytes);
  });
}

export function createCorruptLogError({ objectStore }: ArchiveContext, { segment, logBytes }: ReplayCursor) {
  const location = segment
    ? `in ${segment.name} at offset ${logBytes - segment.firstPage * PAGE_BYTES}`
    : `at position ${logBytes}, where a segment is missing`;
  return new OperatorError(`the log in ${objectStore.url} is corrupt ${location}`);
}

export function requireCompleteManifest({ objectStore }: ArchiveContext, manifest: Manifest | undefined): Manifest {
  if (!manifest) throw new OperatorError(`${objectStore.url} holds no archive`);
  if (manifest.isPartial) throw new OperatorError(`the writer of ${objectStore.url} has not finished its first upload`);
  return manifest;
}
