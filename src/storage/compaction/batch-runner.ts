// Runs the batches of a compaction plan, as far as disk space allows.
import type { BackgroundJob } from '../../base/background-job.ts';
import type { ReservedDisk } from '../../disk/reserved-disk.ts';
import type { Log } from '../../log/log.ts';
import type { Segment } from '../../log/segment.ts';
import type { Store } from '../../types/store.ts';
import type { Compactor, SpaceCheck } from './compactor.ts';
import { findLeafRanges, type LeafRange } from './relocation.ts';
import type { SegmentUsage } from './segment-usage.ts';

/** On a full disk, a compaction must free at least a tenth of its victims' size. */
const MAX_OUTPUT_FRACTION = 0.9;

type Batch = readonly SegmentUsage[];

interface BatchDependencies {
  readonly store: Store;
  readonly log: Log;
  readonly disk: ReservedDisk;
  readonly compactor: Compactor;
  readonly job: BackgroundJob;
  readonly segmentBytes: number;
}

interface RunConditions {
  readonly maxBatchCount: number;
  /** Whether the plan has the 'lowSpace' priority. */
  readonly isLowOnSpace: boolean;
  /** Whether the victims will be deleted immediately, so that their copy may use the reserve. */
  readonly canUseReserve: boolean;
  /** Whether to skip the remaining batches. Called after each batch that moved entries. */
  shouldStop(): boolean;
}

interface RunResult {
  hasMoved: boolean;
  /** Whether a batch was skipped for lack of space. */
  isBlocked: boolean;
}

const listVictims = (batch: Batch): Segment[] => batch.map(({ segment }) => segment);

export class BatchRunner {
  private readonly dependencies: BatchDependencies;
  /**
   * Maps each victim of a compaction whose output was rejected to the output size per live byte. Later passes estimate
   * the output from this ratio instead of encoding the victim again.
   */
  private readonly outputRatios = new WeakMap<Segment, number>();
  /** Maps each victim of a failed compaction to the value of `failureCount` after that failure. */
  private readonly failureNumbers = new WeakMap<Segment, number>();
  private failureCount = 0;

  constructor(dependencies: BatchDependencies) {
    this.dependencies = dependencies;
  }

  /** Runs `batches` in groups of `maxBatchCount`, until one group has moved entries. */
  async runBatches(batches: readonly Batch[], conditions: RunConditions): Promise<RunResult> {
    const { store, job } = this.dependencies;
    const result: RunResult = { hasMoved: false, isBlocked: false };
    const acceptsOutput = (batch: Batch, bytes: number): boolean => {
      const victimBytes = batch.reduce((sum, { segment }) => sum + segment.fileBytes, 0);
      if (conditions.isLowOnSpace && bytes > MAX_OUTPUT_FRACTION * victimBytes) return false;
      const hasSpace = this.hasSpaceForCopy(bytes, conditions.canUseReserve);
      result.isBlocked ||= !hasSpace;
      return hasSpace;
    };
    const remaining = batches.filter((batch) => acceptsOutput(batch, this.estimateOutputBytes(batch)));
    // A batch that has failed runs last, so that one unreadable file does not block the other batches.
    remaining.sort((a, b) => this.getLastFailureNumber(a) - this.getLastFailureNumber(b));
    while (remaining.length > 0 && !result.hasMoved) {
      const group = remaining.splice(0, conditions.maxBatchCount);
      const ranges = await findLeafRanges(store.keyspace, listVictims(group.flat()), job);
      for (const batch of group) {
        const hasMoved = await this.runBatch(batch, ranges, {
          acceptsOutput: (bytes) => {
            const isAccepted = acceptsOutput(batch, bytes);
            if (!isAccepted) this.recordOutputRatio(batch, bytes);
            return isAccepted;
          },
          hasSpaceForEffect: () => this.canFitOnDisk(0),
        });
        result.hasMoved ||= hasMoved;
        if (hasMoved && conditions.shouldStop()) break;
      }
    }
    return result;
  }

  private async runBatch(batch: Batch, ranges: readonly LeafRange[], space: SpaceCheck): Promise<boolean> {
    try {
      return await this.dependencies.compactor.compactSegments(listVictims(batch), ranges, space);
    } catch (error) {
      this.failureCount++;
      for (const { segment } of batch) this.failureNumbers.set(segment, this.failureCount);
      throw error;
    }
  }

  private getLastFailureNumber(batch: Batch): number {
    return batch.reduce((last, { segment }) => Math.max(last, this.failureNumbers.get(segment) ?? 0), 0);
  }

  /** Estimates the output size of `batch` from `outputRatios`. A segment that was never encoded counts as 0 bytes. */
  private estimateOutputBytes(batch: Batch): number {
    return batch.reduce((sum, { segment, liveBytes }) => sum + liveBytes * (this.outputRatios.get(segment) ?? 0), 0);
  }

  private recordOutputRatio(batch: Batch, outputBytes: number): void {
    const liveBytes = batch.reduce((sum, usage) => sum + usage.liveBytes, 0);
    for (const { segment } of batch) this.outputRatios.set(segment, outputBytes / liveBytes);
  }

  private hasSpaceForCopy(bytes: number, canUseReserve: boolean): boolean {
    const { store, disk, segmentBytes } = this.dependencies;
    if (canUseReserve) return this.canFitOnDisk(bytes);
    const bytesWithReserve = bytes + 2 * (segmentBytes + store.keyspace.usage.snapshotBytes);
    return this.canFitOnDisk(bytesWithReserve) && bytesWithReserve < disk.availableQuotaBytes;
  }

  /**
   * Whether `bytes` fit on the disk, with a margin of 1/8 segment for frame headers, preallocated zeros and file system
   * metadata.
   */
  private canFitOnDisk(bytes: number): boolean {
    const { log, disk, segmentBytes } = this.dependencies;
    return bytes + log.writer.unwrittenBytes + segmentBytes / 8 < disk.availableDiskBytes;
  }
}
