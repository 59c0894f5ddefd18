// A point-in-time view of the files to archive, ending at the synced log position. A segment is deleted only after the
// effects that made it dead are synced, so a view equals a state that a power failure could leave. A compacted segment
// is registered before any `relocate` effect points to it, so a view includes every compacted segment that its log
// refers to.
import { PAGE_BYTES } from '../log/frame.ts';
import { FIRST_COMPACTED_PAGE, Segment } from '../log/segment.ts';
import { formatSnapshotName } from '../storage/snapshot/snapshot-file.ts';
import type { Storage } from '../storage/storage.ts';
import type { ArchiveContext } from './archive-context.ts';
import type { Manifest } from './manifest.ts';
import {
  extendParts,
  type Files,
  getFileSize,
  getSuccessorName,
  isCompactedName,
  type Parts,
  parsePageNumber,
} from './parts.ts';

/**
 * The number of segments per manifest commit during a backlog, so that eviction and standbys progress incrementally.
 */
const SEGMENTS_PER_STEP = 4;
const FIRST_SEGMENT = new Segment(0, 0).name;

export class SyncView {
  readonly lastPage: number;
  /** The end page of the newest compacted segment, or `archivedCompactedEndPage` if that is higher. */
  readonly compactedEndPage: number;
  /** Sizes of the snapshots to upload with the log. Empty unless a segment was reclaimed before its upload. */
  readonly neededSnapshots: ReadonlyMap<string, number>;
  /** The snapshots of the next manifest, oldest first. */
  readonly snapshots: readonly string[];
  readonly hasGap: boolean;
  private readonly context: ArchiveContext;
  private readonly uploadedSnapshots: Files;
  /** The size of each commit log segment that the manifest lacks in whole or in part, by name. */
  private readonly grownSizes = new Map<string, number>();
  /** The size of each compacted segment that the manifest lacks in whole or in part, by name. */
  private readonly compactedSizes = new Map<string, number>();
  /**
   * Whether a compacted segment may have been deleted before its upload. A prefix of the log could still refer to that
   * segment, so the backlog must then be committed in one manifest.
   */
  private readonly hasCompactedGap: boolean;
  /** The manifest's segments that have been reclaimed. */
  private readonly reclaimedNames: Set<string>;
  private readonly lastName: string;

  /** Each compacted segment below `archivedCompactedEndPage` is in `manifest`, or is dead at the end of its log. */
  constructor(
    context: ArchiveContext,
    storage: Storage,
    manifest: Manifest,
    uploadedSnapshots: Files,
    archivedCompactedEndPage: number,
  ) {
    const { log, snapshots, disk } = storage;
    const { activeSegment, durableBytes } = log.writer;
    this.context = context;
    this.uploadedSnapshots = new Map(uploadedSnapshots);
    this.lastPage = activeSegment.firstPage;
    this.lastName = activeSegment.name;
    this.reclaimedNames = new Set(manifest.files.keys());
    for (const segment of log.segments.commitLog) {
      const { name } = segment;
      if (segment.isRemoved || segment.firstPage > this.lastPage) continue;
      this.reclaimedNames.delete(name);
      const size = segment.getBytesBelow(durableBytes);
      // An evicted segment that the manifest lacks was reclaimed before a restart.
      const needsUpload = size > getFileSize(manifest.files.get(name)) || name === this.lastName;
      if (needsUpload && !context.disk.isRemote(name)) this.grownSizes.set(name, size);
    }
    // Page ranges are allocated consecutively, so a deleted segment leaves a gap between them.
    let contiguousEndPage = Math.max(FIRST_COMPACTED_PAGE, archivedCompactedEndPage);
    for (const { name, fileBytes, firstPage, endPage, isRemoved } of log.segments.compacted) {
      if (isRemoved) continue;
      this.reclaimedNames.delete(name);
      const parts = manifest.files.get(name);
      const isLocal = !context.disk.isRemote(name);
      if (isLocal && fileBytes > getFileSize(parts)) this.compactedSizes.set(name, fileBytes);
      if (parts || (isLocal && firstPage === contiguousEndPage))
        contiguousEndPage = Math.max(contiguousEndPage, endPage);
    }
    this.hasCompactedGap = contiguousEndPage < storage.store.keyspace.compactedEndPage;
    this.compactedEndPage = Math.max(archivedCompactedEndPage, log.segments.compacted.at(-1)?.endPage ?? 0);
    for (const name of manifest.snapshots) this.reclaimedNames.delete(name);
    this.hasGap = this.listContiguousSegments(manifest).at(-1) !== this.lastName;

    const retained = snapshots.retainedPages
      .map(formatSnapshotName)
      .filter((name) => manifest.files.has(name) || !context.disk.isRemote(name));
    const isUsable = (name: string): boolean => retained.includes(name) || name > (manifest.snapshots[0] ?? '');
    const uploaded = [...uploadedSnapshots.keys()].filter(isUsable);
    this.snapshots = this.hasGap ? retained : [...new Set([...manifest.snapshots, ...uploaded])].sort().slice(-2);
    const needed = this.snapshots.filter((name) => !manifest.files.has(name) && !uploadedSnapshots.has(name));
    this.neededSnapshots = new Map(needed.map((name) => [name, disk.getCachedSize(name)]));
  }

  /** Whether `segment` existed when this view was created. */
  hasSegment({ name, firstPage }: Segment): boolean {
    return firstPage <= this.lastPage || this.compactedSizes.has(name);
  }

  /**
   * Returns the files of `manifest` plus the next `SEGMENTS_PER_STEP` segments, or undefined if the log has a gap
   * or fewer than `SEGMENTS_PER_STEP + 2` segments remain.
   * The result includes every compacted segment, because a `relocate` effect in the added log may refer to any of them.
   */
  planNextStep(manifest: Manifest): Files | undefined {
    const chain = this.listContiguousSegments(manifest, SEGMENTS_PER_STEP + 2);
    if (this.hasGap || this.hasCompactedGap || chain.length < SEGMENTS_PER_STEP + 2) return undefined;
    const files = new Map(manifest.files);
    for (const [name, size] of this.compactedSizes) files.set(name, this.computeParts(name, size, true, manifest));
    for (const name of chain.slice(0, SEGMENTS_PER_STEP))
      files.set(name, this.computeParts(name, this.grownSizes.get(name) as number, true, manifest));
    // A sealed segment requires a successor, so the next segment's header page is included.
    const successor = chain[SEGMENTS_PER_STEP];
    return files.set(successor, this.computeParts(successor, PAGE_BYTES, false, manifest));
  }

  computeFiles(manifest: Manifest): Files {
    const { snapshots } = this;
    const files = new Map(manifest.files);
    for (const [name, size] of [...this.grownSizes, ...this.compactedSizes, ...this.neededSnapshots])
      files.set(name, this.computeParts(name, size, name !== this.lastName, manifest));
    for (const name of manifest.snapshots) if (!snapshots.includes(name)) files.delete(name);
    for (const name of snapshots) if (!files.has(name)) files.set(name, this.uploadedSnapshots.get(name) as Parts);
    // The archive keeps the commit log after the older snapshot, or the whole commit log if there are fewer than two
    // snapshots. Reclaimed compacted segments are always dropped, because replay never reads them.
    const replayFromPage = this.hasGap ? Number.POSITIVE_INFINITY : parsePageNumber(snapshots.at(-2) ?? FIRST_SEGMENT);
    for (const name of this.reclaimedNames)
      if (isCompactedName(name) || parsePageNumber(name) < replayFromPage) files.delete(name);
    return files;
  }

  /** Returns the contiguous local segments that start at `lastSegment`. */
  private listContiguousSegments({ lastSegment }: Manifest, maxCount = Number.POSITIVE_INFINITY): string[] {
    const chain: string[] = [];
    let name = lastSegment ?? FIRST_SEGMENT;
    for (let size = this.grownSizes.get(name); size && chain.length < maxCount; size = this.grownSizes.get(name)) {
      chain.push(name);
      name = getSuccessorName(name, size);
    }
    return chain;
  }

  private computeParts(name: string, size: number, isFinal: boolean, { files, epoch }: Manifest): Parts {
    return extendParts(files.get(name) ?? [], size, isFinal, epoch, this.context.limits.archivePartBytes);
  }
}
