// Group commit. Commands append to the open batch. When no write is in progress, that batch is closed, written and
// synced, while the next batch fills. Batches are numbered, and a reply waits for the last batch that changed the data
// it returns. A batch closes only between commands, so each command is atomic in the log.
//
//   unstarted -> idle -> scheduled -> writing -> idle        any I/O error -> failed, which is final
//
// This file is the durability state machine. `chooseWriteMode` decides which system calls carry out a write.
import { ByteBuffer } from '../base/byte-buffer.ts';
import { type Cancel, runPeriodically } from '../base/clock.ts';
import { isDiskFull } from '../base/errors.ts';
import type { Histogram } from '../base/histogram.ts';
import { KIB } from '../base/limits.ts';
import type { Position } from '../base/position.ts';
import { JOB_INTERVALS_MS } from '../base/tuning.ts';
import type { CommitListener, CommitWatermark } from './commit-watermark.ts';
import { type FileHeader, FORMAT_VERSION } from './file-header.ts';
import { type Batch, getBodyPosition, PAGE_BYTES } from './frame.ts';
import { LatencyEstimator } from './latency-estimator.ts';
import { type LogTail, MAX_RETAINED_BUFFER_BYTES } from './log-tail.ts';
import type { FsyncPolicy, LogOptions } from './options.ts';
import type { LogEnd } from './recovery.ts';
import type { Segment } from './segment.ts';
import { writeShutdownMarker } from './shutdown-marker.ts';
import { chooseWriteMode, SMALL_BATCH_BYTES } from './write-mode.ts';

const TICK_MS = JOB_INTERVALS_MS.logWriterTick;
const TICKS_PER_SECOND = 1000 / TICK_MS;
const IDLE_BYTES_PER_SECOND = 256 * KIB;

interface RollRequest {
  readonly onLastBatchClosed: (() => void) | undefined;
  onStarted(header: FileHeader): void;
}

export class LogWriter implements Batch, CommitWatermark {
  readonly payloads = new ByteBuffer(SMALL_BATCH_BYTES);
  readonly effects = new ByteBuffer(SMALL_BATCH_BYTES);
  openBatch = 1;
  /** The last batch that is written and, under `always`, synced. */
  committedBatch = 0;
  isLowTraffic = false;
  private readonly tail: LogTail;
  private readonly options: LogOptions;
  private stopTicking: Cancel | undefined = undefined;
  private payloadsStart = 0 as Position;
  private listeners: CommitListener[] = [];
  private state: 'unstarted' | 'idle' | 'scheduled' | 'writing' | 'failed' = 'unstarted';
  /** True if the last batch has effects, and no later frame records that it was synced. */
  private needsMarker = false;
  private isCommitForced = false;
  private readonly rollRequests: RollRequest[] = [];
  /** Until this time, `rollRequests` wait for the segment to fill, which avoids an extra segment. */
  private rollDeadlineMs = Number.POSITIVE_INFINITY;
  private onIdle: (() => void) | undefined = undefined;
  private closedBytes = 0;
  private closedBytesAtLastSecond = 0;
  private batchAtLastTick = 0;
  private tickCount = 0;
  private writtenBatch = 0;
  private isSyncing = false;
  private readonly writeLatency: LatencyEstimator;
  private readonly syncLatency: LatencyEstimator;

  constructor(tail: LogTail, options: LogOptions) {
    this.tail = tail;
    this.options = options;
    this.writeLatency = new LatencyEstimator(options.clock, options.limits.inlineIoThresholdMs);
    this.syncLatency = new LatencyEstimator(options.clock, options.limits.inlineIoThresholdMs);
  }

  async start({ segment, header, offset }: LogEnd): Promise<void> {
    await this.tail.openSegment(segment, header, offset);
    this.state = 'idle';
    this.payloadsStart = this.tail.nextPosition;
    // The recovered frames are synced, but may have no marker yet.
    this.needsMarker = offset > PAGE_BYTES;
    // Rolls a segment of an older format version, so that new effects are written only to segments that an earlier
    // release refuses to open.
    if ((header.version ?? FORMAT_VERSION) < FORMAT_VERSION) void this.rollSegment(0);
    this.stopTicking = runPeriodically(this.options.clock, TICK_MS, () => this.onTick());
  }

  /** On a standby, before `start`: moves the end of the log to the end of `segment`. */
  followSegment(segment: Segment): void {
    this.tail.setEnd(segment, segment.fileBytes);
  }

  get policy(): FsyncPolicy {
    return this.options.policy;
  }

  /** Forces a commit, so that a change to `always` syncs all earlier batches. */
  set policy(policy: FsyncPolicy) {
    this.options.policy = policy;
    this.forceCommit();
  }

  /** The log position of the next byte appended to `payloads`. */
  get nextPosition(): Position {
    return (this.payloadsStart + this.payloads.length) as Position;
  }

  /** The batch that contains the latest effect. */
  get lastBatch(): number {
    return this.effects.length > 0 ? this.openBatch : this.openBatch - 1;
  }

  get activeSegment(): Segment {
    return this.tail.segment;
  }

  get activeHeader(): FileHeader {
    return this.tail.header;
  }

  get syncDurations(): Histogram {
    return this.tail.syncDurations;
  }

  get readableBytes(): number {
    return this.tail.readableBytes;
  }

  get durableBytes(): number {
    return this.tail.durableBytes;
  }

  get unwrittenBytes(): number {
    return this.payloads.length + this.effects.length;
  }

  /** The total size of payloads and effects since the log was opened. */
  get acceptedBytes(): number {
    return this.closedBytes + this.unwrittenBytes;
  }

  get isAboveHighWaterMark(): boolean {
    return this.unwrittenBytes > this.options.limits.unwrittenBytes;
  }

  /** Schedules a write of the open batch for the end of this event loop iteration. */
  requestCommit(): void {
    if (this.state !== 'idle') return;
    this.state = 'scheduled';
    this.options.clock.setImmediate(this.commitIfRequested);
  }

  /** Starts a scheduled commit at once. Must not be called while a command runs. */
  readonly commitIfRequested = (): void => {
    if (this.state === 'scheduled') this.writeBatch();
  };

  notifyOnCommit(listener: CommitListener): void {
    this.listeners.push(listener);
  }

  async waitForCommit(batch = this.lastBatch): Promise<void> {
    while (this.committedBatch < batch) await new Promise<void>((onCommit) => this.notifyOnCommit({ onCommit }));
  }

  /** Resolves once all effects so far are synced, under every policy. */
  async waitForSync(): Promise<void> {
    await this.waitForCommit();
    await this.tail.sync().catch((error) => {
      this.handleFailure(error);
      throw error;
    });
  }

  /**
   * Seals the active segment when it is full or after `maxDelayMs`. `onLastBatchClosed` runs between commands, when its
   * last batch closes. Resolves to the new segment's header after the sealed segment is synced.
   */
  rollSegment(maxDelayMs: number, onLastBatchClosed?: () => void): Promise<FileHeader> {
    if (maxDelayMs === 0) this.forceCommit();
    this.rollDeadlineMs = Math.min(this.rollDeadlineMs, this.options.clock.elapsedMs() + maxDelayMs);
    return new Promise((onStarted) => this.rollRequests.push({ onLastBatchClosed, onStarted }));
  }

  /** Commits and syncs all batches, under every policy, and writes the shutdown marker. */
  async close(): Promise<void> {
    const { tail } = this;
    if (!this.stopTicking) return;
    this.stopTicking();
    await this.drain();
    await tail.sync();
    const { header, bytes } = tail;
    // Writes an empty batch as the sync marker, which records the synced offset.
    await this.drain();
    await tail.close();
    await writeShutdownMarker(tail.segments.disk, header, bytes);
  }

  /** Writes the open batch, even if it is empty, and waits for any roll that follows. */
  private drain(): Promise<void> {
    this.forceCommit();
    return new Promise((resolve) => {
      this.onIdle = resolve;
    });
  }

  private forceCommit(): void {
    this.isCommitForced = true;
    this.requestCommit();
  }

  private writeBatch(): void {
    if (this.state === 'failed') return;
    const { tail, isSyncing } = this;
    const { clock, limits, policy } = this.options;
    const isLarge = this.unwrittenBytes >= limits.largeBatchBytes;
    // Defers a small batch during a sync. `startSync` requests the commit again when the sync completes.
    if (isSyncing && !isLarge && !this.isCommitForced) {
      this.state = 'idle';
      return;
    }
    const batch = this.closeBatch();
    const shouldRoll = tail.bytes >= limits.segmentBytes || clock.elapsedMs() >= this.rollDeadlineMs;
    const rollRequests = shouldRoll ? this.takeRollRequests() : undefined;
    this.payloadsStart = shouldRoll ? getBodyPosition(tail.successorPage, PAGE_BYTES) : tail.nextPosition;
    const mode = chooseWriteMode({
      canWriteThrough: policy === 'always' && !shouldRoll && tail.isSynced,
      isLarge,
      stagedBytes: tail.stagedBytes,
      isSyncing,
      isWriteFast: this.writeLatency.isFast && tail.canWriteBlocking,
      isSyncFast: this.syncLatency.isFast && tail.canWriteBlocking,
    });
    const isInline = mode === 'inline-write-through' || mode === 'inline-write';
    if (mode === 'inline-write-through' || mode === 'async-write-through') this.writeThrough(batch, isInline);
    else this.writeBuffered(batch, isInline, rollRequests);
  }

  private closeBatch(): number {
    this.state = 'writing';
    this.isCommitForced = false;
    this.needsMarker = this.effects.length > 0;
    this.closedBytes += this.unwrittenBytes;
    this.tail.stageBatch(this);
    this.payloads.clear(MAX_RETAINED_BUFFER_BYTES);
    this.effects.clear(MAX_RETAINED_BUFFER_BYTES);
    return this.openBatch++;
  }

  /**
   * Writes the staged frames synchronously, and returns false on failure. A full disk is not fatal: the caller retries
   * asynchronously, which can use the disk reserve.
   */
  private tryWriteBlocking(isWriteThrough: boolean): boolean {
    try {
      if (isWriteThrough) this.tail.writeThroughBlocking();
      else this.tail.writeBlocking();
      return true;
    } catch (error) {
      if (!isDiskFull(error)) this.handleFailure(error);
      return false;
    }
  }

  /** Writes the staged frames without a sync. Under `always`, `batch` commits after a separate sync. */
  private writeBuffered(batch: number, isInline: boolean, rollRequests: RollRequest[] | undefined): void {
    const needsSync = this.options.policy === 'always';
    const onWritten = (): void => {
      this.writeLatency.endMeasurement();
      if (this.state === 'failed') return;
      this.writtenBatch = batch;
      if (rollRequests) this.completeRoll(rollRequests).catch(this.handleFailure);
      else this.enterIdleState();
      if (!needsSync) this.markCommitted(batch);
      else if (!this.isSyncing) this.startSync();
    };
    this.writeLatency.startMeasurement();
    if (isInline && this.tryWriteBlocking(false)) onWritten();
    else if (this.state === 'writing') this.tail.write().then(onWritten, this.handleFailure);
  }

  private writeThrough(batch: number, isInline: boolean): void {
    this.syncLatency.startMeasurement();
    if (isInline && this.tryWriteBlocking(true)) this.onWrittenThrough(batch);
    else if (this.state === 'writing')
      this.tail.writeThrough().then(() => this.onWrittenThrough(batch), this.handleFailure);
  }

  private onWrittenThrough(batch: number): void {
    this.syncLatency.endMeasurement();
    this.writtenBatch = batch;
    if (this.unwrittenBytes >= SMALL_BATCH_BYTES) this.writeBatch();
    else this.enterIdleState();
    this.markCommitted(batch);
  }

  private startSync(): void {
    const batch = this.writtenBatch;
    this.isSyncing = true;
    this.syncLatency.startMeasurement();
    this.tail.sync().then(() => {
      this.syncLatency.endMeasurement();
      this.isSyncing = false;
      // The next write or sync starts before the replies are sent, so that the two overlap.
      if (this.writtenBatch > batch) this.startSync();
      else if (this.state === 'idle' && this.unwrittenBytes >= SMALL_BATCH_BYTES) this.writeBatch();
      else if (this.effects.length > 0) this.requestCommit();
      this.markCommitted(batch);
    }, this.handleFailure);
  }

  private markCommitted(batch: number): void {
    if (this.state === 'failed') return;
    const { listeners } = this;
    // After a policy change, a sync can complete after a later batch that committed without a sync.
    this.committedBatch = Math.max(this.committedBatch, batch);
    this.listeners = [];
    for (const listener of listeners) listener.onCommit();
  }

  private takeRollRequests(): RollRequest[] {
    const requests = this.rollRequests.splice(0);
    this.rollDeadlineMs = Number.POSITIVE_INFINITY;
    for (const request of requests) request.onLastBatchClosed?.();
    return requests;
  }

  private async completeRoll(requests: readonly RollRequest[]): Promise<void> {
    await this.tail.rollSegment();
    for (const request of requests) request.onStarted(this.tail.header);
    this.enterIdleState();
  }

  private enterIdleState(): void {
    if (this.state === 'failed') return;
    this.state = 'idle';
    if (this.effects.length > 0 || this.isCommitForced) this.requestCommit();
    else this.onIdle?.();
  }

  private onTick(): void {
    if (this.state === 'failed') return;
    if (++this.tickCount % TICKS_PER_SECOND === 0) {
      if (this.options.policy === 'everysec') this.tail.sync().catch(this.handleFailure);
      this.isLowTraffic = this.closedBytes - this.closedBytesAtLastSecond < IDLE_BYTES_PER_SECOND;
      this.closedBytesAtLastSecond = this.closedBytes;
    }
    if (this.closedBytes - this.closedBytesAtLastSecond >= IDLE_BYTES_PER_SECOND) this.isLowTraffic = false;
    if (this.options.clock.elapsedMs() >= this.rollDeadlineMs) this.forceCommit();
    const isIdle = this.batchAtLastTick === this.openBatch;
    this.batchAtLastTick = this.openBatch;
    if (isIdle && this.needsMarker && this.tail.isSynced) this.requestCommit();
  }

  /** Stops the log after a failed write or sync of the active segment. */
  readonly handleFailure = (error: unknown): void => {
    if (this.state === 'failed') return;
    this.state = 'failed';
    this.options.onFailure(error);
  };
}
