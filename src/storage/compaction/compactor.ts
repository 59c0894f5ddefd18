// Rewrites the live entries of some segments as one compacted segment. Deleting the victims is left to `Reclaimer`.
//
//   step                                        state after a crash
//   1  list, read and encode the live entries   unchanged
//   2  commit and sync `allocatePages`          a page range that is never used
//   3  write and sync the file, as *.tmp        an unfinished file, which the next start removes
//   4  rename it, and sync the directory        a dead compacted segment, which the next pass deletes
//   5  commit a `relocate` effect for each run  two copies of some entries; the index refers to a complete one
//
// An entry that is deleted after step 1 is in the file but in no effect, so compaction never restores a deleted entry.
import type { BackgroundJob } from '../../base/background-job.ts';
import { MIB } from '../../base/limits.ts';
import type { DiskFile } from '../../disk/disk.ts';
import { writeFileAtomically } from '../../disk/files.ts';
import { countBlocks, encodeCompactedSegment, type SegmentEncoder } from '../../log/compacted/layout.ts';
import { POSITIONS_PER_PAGE } from '../../log/frame.ts';
import type { Log } from '../../log/log.ts';
import type { LogOptions } from '../../log/options.ts';
import { FIRST_COMPACTED_PAGE, formatCompactedName, type Segment } from '../../log/segment.ts';
import type { Store } from '../../types/store.ts';
import { type LeafRange, Relocation } from './relocation.ts';

/** Syncs are incremental, because one sync of a large file would delay the commit log's syncs. */
const SYNC_BYTES = 2 * MIB;
/** The typical size of a `relocate` effect. */
const EFFECT_BYTES = 32;

export interface CompactionOptions extends LogOptions {
  /**
   * Builds the file of a compacted segment. The default encodes on the calling thread, as deterministic simulation
   * requires.
   */
  readonly encodeSegment?: SegmentEncoder;
}

export interface SpaceCheck {
  /** Whether a compacted segment and its effects, `bytes` in total, should be written. */
  acceptsOutput(bytes: number): boolean;
  hasSpaceForEffect(): boolean;
}

export class Compactor {
  writtenBytes = 0;
  /**
   * The victims of completed compactions. Any entry that still refers to a drained segment is corrupt, and cannot be
   * moved.
   */
  readonly drainedSegments = new WeakSet<Segment>();
  private readonly store: Store;
  private readonly log: Log;
  private readonly job: BackgroundJob;
  private readonly segmentBytes: number;
  private readonly encodeSegment: SegmentEncoder;

  constructor(store: Store, log: Log, job: BackgroundJob, { encodeSegment, limits }: CompactionOptions) {
    this.store = store;
    this.log = log;
    this.job = job;
    this.segmentBytes = limits.segmentBytes;
    this.encodeSegment = encodeSegment ?? encodeCompactedSegment;
  }

  /**
   * Copies the live entries of `victims` into a new compacted segment, and returns whether any entry was moved.
   * `ranges` are the leaves that may refer to `victims`.
   */
  async compactSegments(
    victims: readonly Segment[],
    ranges: readonly LeafRange[],
    space: SpaceCheck,
  ): Promise<boolean> {
    const { store, log, job } = this;
    const relocation = new Relocation(victims, log.corruption);
    await relocation.listEntries(store.keyspace, ranges, job);
    if (relocation.extents.count === 0) return false;
    // Allocates at least `segmentBytes`, because glibc returns a freed allocation of 32 MB or more to the kernel, but
    // may retain a smaller allocation.
    const payloads = await relocation.extents.readExtents(log, job, this.segmentBytes);
    const blockCount = countBlocks(payloads.length);
    const { streamDirectory } = relocation;
    const header = { ...log.writer.activeHeader, firstPage: this.getNextPage() };
    const file = await this.encodeSegment({ header, payloads, streamDirectory });
    if (store.readOnlyReason || !space.acceptsOutput(file.length + (EFFECT_BYTES * streamDirectory.length) / 3))
      return false;
    store.commit({ kind: 'allocatePages', endPage: header.firstPage + blockCount });
    await log.writer.waitForSync();
    await this.writeSegment(formatCompactedName(header.firstPage, blockCount), file);
    // Frees the memory now, instead of at a later garbage collection.
    (file.buffer as ArrayBuffer).transfer(0);
    return this.commitRelocation(relocation, header.firstPage * POSITIONS_PER_PAGE, space);
  }

  /**
   * Commits an `allocatePages` effect for compacted segments that the log has not recorded, which an archive can
   * contain. This prevents the reuse of their page numbers after they are deleted.
   */
  allocateExistingPages(): void {
    const endPage = this.getNextPage();
    if (endPage > Math.max(FIRST_COMPACTED_PAGE, this.store.keyspace.compactedEndPage))
      this.store.commit({ kind: 'allocatePages', endPage });
  }

  private getNextPage(): number {
    const lastEndPage = this.log.segments.compacted.at(-1)?.endPage ?? FIRST_COMPACTED_PAGE;
    return Math.max(lastEndPage, this.store.keyspace.compactedEndPage);
  }

  private async writeSegment(name: string, file: Uint8Array): Promise<void> {
    const { segments } = this.log;
    const { disk } = segments;
    try {
      await writeFileAtomically(disk, name, (target) => writeInSteps(target, file));
    } catch (error) {
      // Removes any file that the failed write left, because a retry uses a new name and would not overwrite it.
      for (const other of await disk.list()) if (other.startsWith(name)) await disk.remove(other);
      throw error;
    }
    segments.registerSegment(name, file.length);
    this.writtenBytes += file.length;
  }

  private async commitRelocation(relocation: Relocation, basePosition: number, space: SpaceCheck): Promise<boolean> {
    const { store, job } = this;
    const { writer } = this.log;
    let hasMoved = false;
    for (const [effect, work] of relocation.generateEffects(store.keyspace, basePosition)) {
      if (store.readOnlyReason || !space.hasSpaceForEffect()) return hasMoved;
      if (effect) store.commit(effect);
      hasMoved ||= effect !== undefined;
      if (writer.isAboveHighWaterMark) await writer.waitForCommit();
      if (job.recordWork(work + EFFECT_BYTES)) await job.yieldToEventLoop();
    }
    for (const victim of relocation.victims) this.drainedSegments.add(victim);
    return hasMoved;
  }
}

async function writeInSteps(file: DiskFile, bytes: Uint8Array): Promise<void> {
  for (let offset = 0; offset < bytes.length; offset += SYNC_BYTES) {
    if (offset > 0) await file.sync();
    await file.write(bytes.subarray(offset, offset + SYNC_BYTES), offset);
  }
}
