// Runs compaction passes, and deletes dead segments. A dead commit log segment is deleted only if it precedes the older
// snapshot, so that recovery never replays it. A snapshot may still refer to a deleted segment: replay reads no
// payloads, and removes or relocates those entries.
//
//   step                                            state after a crash
//   1  compute each segment's live bytes            unchanged
//   2  sync the effects that made segments dead     dead segments, which the next pass finds again
//   3  delete those segments once they are unpinned fewer segments
//   4  compact other segments                       see `compactor.ts`

import { BackgroundJob } from '../../base/background-job.ts';
import type { Clock } from '../../base/clock.ts';
import { isSystemError } from '../../base/errors.ts';
import { JOB_RETRY_DELAY_MS } from '../../base/tuning.ts';
import type { ReservedDisk } from '../../disk/reserved-disk.ts';
import { getPageNumber } from '../../log/frame.ts';
import type { Log } from '../../log/log.ts';
import { isPinned, type Pin } from '../../log/pins.ts';
import { CompactedSegment, type Segment } from '../../log/segment.ts';
import type { Store } from '../../types/store.ts';
import type { Snapshots } from '../snapshot/snapshots.ts';
import { BatchRunner } from './batch-runner.ts';
import {
  type CompactionPlan,
  type CompactionPriority,
  hasSegmentsToMerge,
  isReadHot,
  planCompaction,
} from './compaction-plan.ts';
import { CompactionTiming } from './compaction-timing.ts';
import { type CompactionOptions, Compactor } from './compactor.ts';
import { computeSegmentUsage, estimateGarbageBytes, getUncompressedBytes, type SegmentUsage } from './segment-usage.ts';
import { SlowReaders } from './slow-readers.ts';

const BLOCKED_RETRY_MS = 2000;
/**
 * The delay before a failed deletion is retried. It exceeds `JOB_RETRY_DELAY_MS`, so that passes run between attempts.
 */
const DELETION_RETRY_MS = 4 * JOB_RETRY_DELAY_MS;
/**
 * The lower bound of a pass's batch limit, by priority. The pass ends at that limit, so that the next pass can delete
 * the emptied segments.
 */
const MIN_BATCHES_PER_PASS: Record<CompactionPriority, number> = { busy: 2, idle: 8, quiescent: 8, lowSpace: 1 };
/**
 * A pass may run one batch per this many milliseconds of its index walk, which amortizes a slow walk. One batch takes
 * about ten times this duration.
 */
const WALK_MS_PER_BATCH = 25;

type PassOutcome = 'incomplete' | 'progressed' | 'finished' | 'blocked';

interface ArchiveHooks {
  readonly isReachable: boolean;
  /** True until `segment` has been uploaded. */
  isSegmentNeeded(segment: Segment): boolean;
  canFreeSpace(): boolean;
}

export class Reclaimer {
  archiveHooks: ArchiveHooks | undefined = undefined;
  isLowOnSpace = false;
  freedBytes = 0;
  readonly compactor: Compactor;
  private readonly store: Store;
  private readonly log: Log;
  private readonly disk: ReservedDisk;
  private readonly clock: Clock;
  private readonly snapshots: Snapshots;
  private readonly segmentBytes: number;
  private readonly listeners: Array<() => void> = [];
  private readonly job: BackgroundJob;
  private readonly slowReaders: SlowReaders;
  private readonly timing: CompactionTiming;
  private readonly batchRunner: BatchRunner;
  /**
   * The newest compacted segment at startup. It is not deleted while entries are lost, because recovery may have
   * truncated the `relocate` effects that refer to it.
   */
  private readonly newestAtStartup: Segment | undefined;
  /** Dead segments, with the pins of the replies that may still read them. */
  private readonly obsoleteSegments = new Map<Segment, readonly Pin[]>();
  /** Maps each segment whose deletion failed to the time of the next attempt. */
  private readonly deletionRetryAtMs = new WeakMap<Segment, number>();
  /** The garbage that the last pass at each priority could not reclaim. Only garbage above it triggers a pass. */
  private readonly remainingGarbageBytes = { busy: 0, idle: 0, quiescent: 0, lowSpace: 0 };
  /** The total length of removed entries when a pass at each priority last measured the compacted segments. */
  private readonly measuredRemovedBytes = { busy: 0, idle: 0, quiescent: 0, lowSpace: 0 };
  private isMeasurementRequested = true;
  private isPassRunning = false;
  private previousPriority: CompactionPriority = 'idle';
  private waitingFromPage = Infinity;
  /** The `matureEndPage` of the last pass that left no mature segment to compact. */
  private compactedEndPage = 0;
  /** A pass runs at this time regardless of garbage. The first pass also detects missing segments. */
  private nextPassAtMs = 0;

  constructor(store: Store, log: Log, disk: ReservedDisk, snapshots: Snapshots, options: CompactionOptions) {
    const { clock, limits, logger } = options;
    this.store = store;
    this.log = log;
    this.disk = disk;
    this.clock = clock;
    this.snapshots = snapshots;
    this.segmentBytes = limits.segmentBytes;
    this.job = new BackgroundJob(clock, limits.workPerSlice);
    this.slowReaders = new SlowReaders(log.segments, clock, this.job);
    this.compactor = new Compactor(store, log, this.job, options);
    const { compactor, job, segmentBytes } = this;
    this.batchRunner = new BatchRunner({ store, log, disk, compactor, job, segmentBytes });
    this.timing = new CompactionTiming(store, log, clock, limits);
    this.newestAtStartup = log.segments.compacted.at(-1);
    this.job.run('compaction', logger, () => this.runStep());
  }

  /** Whether a write that does not fit should wait for compaction. If so, wakes the compaction job. */
  canFreeSpace(): boolean {
    // Reused reserve blocks provide no space for new entries.
    if (this.disk.isReusingBlocks) return false;
    // A pinned local segment counts as being deleted, because its client either releases the pin or is disconnected.
    const isDeleting = [...this.obsoleteSegments].some(
      ([segment, readers]) => !isPinned(segment, readers) || !this.log.segments.isRemote(segment),
    );
    // A pending pass may free space even if `hasNewGarbage` is false, because its garbage has already been counted.
    const isPassPending = this.isPassRunning || this.nextPassAtMs <= this.clock.elapsedMs();
    const canFree = isDeleting || isPassPending || this.hasNewGarbage('lowSpace');
    if (canFree) this.job.wake();
    return this.archiveHooks?.canFreeSpace() || canFree;
  }

  /** `listener` is called when a segment is deleted or evicted, and when a pass ends. */
  subscribe(listener: () => void): void {
    this.listeners.push(listener);
  }

  notifyProgress(): void {
    for (const listener of this.listeners) listener();
  }

  requestPass(): void {
    this.isMeasurementRequested = true;
    this.nextPassAtMs = 0;
  }

  stop(): Promise<void> {
    return this.job.stop();
  }

  /**
   * Estimates the reclaimable bytes from the usage counters. At the 'lowSpace' priority, the whole commit log counts,
   * because compression may free part of its live bytes.
   */
  private getGarbageBytes(priority: CompactionPriority): number {
    const { segments } = this.log;
    const obsoleteBytes = this.obsoleteSegments.keys().reduce((sum, segment) => sum + getUncompressedBytes(segment), 0);
    const compressibleBytes = priority === 'lowSpace' ? segments.commitLogBytes : 0;
    return estimateGarbageBytes(segments, this.store.keyspace.usage) - obsoleteBytes + compressibleBytes;
  }

  /**
   * Returns the garbage bytes that trigger a pass at `priority`. The threshold keeps the cost of a pass proportional to
   * the space that it reclaims.
   */
  private getMinReclaimableBytes(priority: CompactionPriority): number {
    if (priority === 'busy') return Math.max(this.segmentBytes / 2, this.store.keyspace.usage.entryBytes / 16);
    const snapshotCostFactor = { idle: 2, quiescent: 1 / 2, lowSpace: 0 }[priority];
    return Math.max(this.segmentBytes / 8, snapshotCostFactor * this.snapshots.costBytes);
  }

  private hasNewGarbage(priority: CompactionPriority): boolean {
    const garbageBytes = this.getGarbageBytes(priority);
    this.remainingGarbageBytes[priority] = Math.min(this.remainingGarbageBytes[priority], garbageBytes);
    return garbageBytes - this.remainingGarbageBytes[priority] >= this.getMinReclaimableBytes(priority);
  }

  /** Whether a commit log segment has become mature or read hot since the last pass. */
  private hasDueSegment(): boolean {
    const { matureEndPage, isThrottled } = this.timing;
    return (matureEndPage > this.compactedEndPage && !isThrottled) || this.log.segments.commitLog.some(isReadHot);
  }

  private selectPriority(): CompactionPriority {
    if (this.isLowOnSpace) return 'lowSpace';
    if (!this.log.writer.isLowTraffic) return 'busy';
    return this.timing.matureEndPage === Infinity ? 'quiescent' : 'idle';
  }

  private async runStep(): Promise<void> {
    if (this.store.readOnlyReason) return;
    this.timing.update();
    this.compactedEndPage = Math.min(this.compactedEndPage, this.timing.matureEndPage);
    await this.slowReaders.checkPins(this.obsoleteSegments, this.isLowOnSpace);
    await this.deleteUnpinnedSegments();
    const priority = this.selectPriority();
    // When adds stop, a full pass reclaims the garbage that the 'busy' and 'idle' priorities tolerate.
    if (priority === 'quiescent' && this.previousPriority !== 'quiescent') this.requestPass();
    this.previousPriority = priority;
    const isReleased = this.snapshots.replayFromPage > this.waitingFromPage;
    const isDue = priority !== 'lowSpace' && this.nextPassAtMs === Infinity && this.hasDueSegment();
    if (!this.hasNewGarbage(priority) && !isReleased && !isDue && this.clock.elapsedMs() < this.nextPassAtMs) return;
    const garbageBytes = this.getGarbageBytes(priority);
    let outcome: PassOutcome = 'blocked';
    this.isPassRunning = true;
    try {
      outcome = await this.runPass(priority);
    } catch (error) {
      // The failed pass may have left a compacted segment that is wholly or partly dead.
      this.isMeasurementRequested = true;
      throw error;
    } finally {
      this.isPassRunning = false;
      const delayMs = { incomplete: 0, progressed: Infinity, finished: Infinity, blocked: BLOCKED_RETRY_MS }[outcome];
      const hasProgressed = outcome === 'progressed' || outcome === 'incomplete';
      this.nextPassAtMs = this.clock.elapsedMs() + delayMs;
      if (hasProgressed) this.job.wake();
      if (priority === 'busy') this.remainingGarbageBytes.busy = Math.min(garbageBytes, this.getGarbageBytes(priority));
      else if (!hasProgressed) this.remainingGarbageBytes[priority] = garbageBytes;
      this.notifyProgress();
    }
  }

  private async runPass(priority: CompactionPriority): Promise<PassOutcome> {
    const { store, log, snapshots, job, segmentBytes, timing } = this;
    const { matureEndPage, isThrottled } = timing;
    const { replayFromPage } = snapshots;
    const activePage = log.writer.activeSegment.firstPage;
    const startedMs = this.clock.elapsedMs();
    const includesCompacted = this.shouldMeasureCompacted(priority);
    this.isMeasurementRequested = false;
    const { usages, hasLostEntries } = await computeSegmentUsage(store.keyspace, log, job, includesCompacted);
    const walkMs = this.clock.elapsedMs() - startedMs;
    const isRetained = (segment: Segment) => hasLostEntries && segment === this.newestAtStartup;
    const candidates = usages.filter(({ segment }) => !this.obsoleteSegments.has(segment));
    const plan = planCompaction(candidates, {
      priority,
      segmentBytes,
      replayFromPage,
      activePage,
      matureEndPage,
      isThrottled,
      minReclaimableBytes: this.getMinReclaimableBytes(priority),
      isReusingBlocks: this.disk.isReusingBlocks,
      isArchiveReachable: this.archiveHooks?.isReachable ?? false,
      drainedSegments: this.compactor.drainedSegments,
    });
    this.waitingFromPage = plan.waitingFromPage;
    const dead = plan.dead.map(({ segment }) => segment).filter((segment) => !isRetained(segment));
    await this.markObsolete(dead);
    // The next pass measures the compacted victims again, to delete them or to retry them.
    if (plan.batches.flat().some(({ segment }) => segment instanceof CompactedSegment))
      this.isMeasurementRequested = true;
    const outcome = await this.runBatches(plan.batches, priority, walkMs).catch(async (error) => {
      // Dead segments must be released even if every compaction fails.
      if (isSystemError(error)) await this.releaseSegments(plan);
      throw error;
    });
    if (outcome === 'incomplete') return outcome;
    if (!plan.needsRoll) {
      for (const segment of log.segments.commitLog) if (isReadHot(segment)) segment.scatteredReadCount = 0;
      if (!isThrottled && priority !== 'lowSpace') this.compactedEndPage = matureEndPage;
    }
    return (await this.releaseSegments(plan)) ?? (dead.length > 0 && outcome === 'finished' ? 'progressed' : outcome);
  }

  /** Rolls the active segment or takes snapshots. Returns undefined if `plan` needs neither. */
  private async releaseSegments({ needsRoll, needsSnapshots }: CompactionPlan): Promise<PassOutcome | undefined> {
    const { log, snapshots } = this;
    if (needsRoll) {
      if (!(await this.disk.canCreateFile())) return 'blocked';
      await log.writer.rollSegment(0);
      return 'incomplete';
    }
    if (!needsSnapshots) return undefined;
    // Takes two snapshots, because `replayFromPage` is the page of the older retained snapshot.
    return ((await snapshots.takeSnapshot()) ?? (await snapshots.takeSnapshot())) ? 'blocked' : 'incomplete';
  }

  /**
   * Whether this pass should compute the live bytes of compacted segments. That decodes most of the index, so it is
   * skipped until enough entry bytes have been removed. Otherwise the total cost of passes would grow quadratically
   * with the added entries.
   */
  private shouldMeasureCompacted(priority: CompactionPriority): boolean {
    const { store, log, measuredRemovedBytes, segmentBytes } = this;
    const removedBytes = store.entryBytesAdded - store.keyspace.usage.entryBytes;
    const isDue =
      priority === 'lowSpace' ||
      Math.abs(removedBytes - measuredRemovedBytes[priority]) >= this.getMinReclaimableBytes(priority) / 4 ||
      hasSegmentsToMerge(log.segments, { segmentBytes, drainedSegments: this.compactor.drainedSegments });
    if (!isDue && !this.isMeasurementRequested) return false;
    measuredRemovedBytes[priority] = removedBytes;
    return true;
  }

  /** Returns 'incomplete' if any entry was moved, so that the next pass deletes the victims. */
  private async runBatches(
    batches: readonly SegmentUsage[][],
    priority: CompactionPriority,
    walkMs: number,
  ): Promise<PassOutcome> {
    const startedMs = this.clock.elapsedMs() - walkMs;
    const isLowOnSpace = priority === 'lowSpace';
    const { hasMoved, isBlocked } = await this.batchRunner.runBatches(batches, {
      maxBatchCount: Math.max(MIN_BATCHES_PER_PASS[priority], Math.floor(walkMs / WALK_MS_PER_BATCH)),
      isLowOnSpace,
      // A slow reader that pins an obsolete segment can also prevent the deletion of new victims.
      canUseReserve: isLowOnSpace && this.obsoleteSegments.size === 0,
      shouldStop: () => this.isLowOnSpace,
    });
    if (!hasMoved) return isBlocked ? 'blocked' : 'finished';
    this.timing.recordPass(startedMs);
    return 'incomplete';
  }

  private async markObsolete(segments: readonly Segment[]): Promise<void> {
    if (segments.length === 0) return;
    const { writer, pins } = this.log;
    this.compactor.allocateExistingPages();
    const readers = pins.pinActiveReads(getPageNumber(writer.nextPosition));
    // Under any fsync policy, the effects that made a segment dead must be durable before it is deleted.
    await writer.waitForSync();
    for (const segment of segments) this.obsoleteSegments.set(segment, readers);
    await this.deleteUnpinnedSegments();
  }

  private async deleteUnpinnedSegments(): Promise<void> {
    const { segments, reader, corruption } = this.log;
    for (const [segment, readers] of this.obsoleteSegments) {
      if (isPinned(segment, readers) || reader.isLoadingFrom(segment) || this.archiveHooks?.isSegmentNeeded(segment))
        continue;
      const nowMs = this.clock.elapsedMs();
      if (nowMs < (this.deletionRetryAtMs.get(segment) ?? 0)) continue;
      this.deletionRetryAtMs.set(segment, nowMs + DELETION_RETRY_MS);
      await segments.remove(segment);
      this.obsoleteSegments.delete(segment);
      corruption.clear(segment.firstPage, segment.endPage);
      this.freedBytes += segment.fileBytes;
      // A pass that was blocked by a lack of space may now succeed.
      if (this.nextPassAtMs < Infinity) this.nextPassAtMs = this.remainingGarbageBytes.lowSpace = 0;
      this.notifyProgress();
    }
  }
}
