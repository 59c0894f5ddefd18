import { ByteBuffer } from '../base/byte-buffer.ts';
import { sleep } from '../base/clock.ts';
import { assert, isDiskFull } from '../base/errors.ts';
import { Histogram } from '../base/histogram.ts';
import { MIB } from '../base/limits.ts';
import type { Position } from '../base/position.ts';
import type { DiskFile } from '../disk/disk.ts';
import type { FileHeader } from './file-header.ts';
import {
  type Batch,
  COMMIT,
  FrameCodec,
  getBodyPosition,
  getNextFrameOffset,
  HEADER_BYTES,
  PAGE_BYTES,
  SEAL,
} from './frame.ts';
import type { LogOptions } from './options.ts';
import type { PageCache } from './page-cache.ts';
import { Preallocator } from './preallocator.ts';
import type { Segment } from './segment.ts';
import type { Segments } from './segments.ts';

/**
 * The number of write retries after the disk reserve is exhausted, in case space is freed. Replies wait during the
 * retries.
 */
const FULL_DISK_RETRIES = 100;
const FULL_DISK_RETRY_MS = 100;
export const MAX_RETAINED_BUFFER_BYTES = 16 * MIB;
const EMPTY_BATCH: Batch = { payloads: new ByteBuffer(0), effects: new ByteBuffer(0) };

/** Writes to the active segment. Each batch is staged in memory and then written, one batch at a time. */
export class LogTail {
  segment!: Segment;
  header!: FileHeader;
  /** The durations of syncs, in microseconds. For a write-through, the duration includes the write. */
  readonly syncDurations = new Histogram();
  readonly segments: Segments;
  private readonly cache: PageCache;
  private readonly options: LogOptions;
  private readonly preallocator: Preallocator;
  private file!: DiskFile;
  private writeThroughFile!: DiskFile;
  /** The file's last, partial page, and then the staged frames. */
  private readonly pages = new ByteBuffer(4 * PAGE_BYTES);
  private readonly frames = new FrameCodec(this.pages);
  /** The file offset of a partial page that was corrupt when the segment was opened. That page is never cached. */
  private corruptPageOffset: number | undefined = undefined;
  private shouldPreallocate = false;
  private writtenBytes = 0;
  private stagedEnd = 0;
  private syncedBytes = 0;
  /** The file offset of the seal, during a roll. */
  private sealOffset = Number.POSITIVE_INFINITY;
  private syncing: Promise<void> | undefined;

  constructor(segments: Segments, cache: PageCache, options: LogOptions) {
    this.segments = segments;
    this.cache = cache;
    this.options = options;
    this.preallocator = new Preallocator(segments.disk, options.limits);
  }

  /** The segment's size, including staged frames. */
  get bytes(): number {
    return this.stagedEnd;
  }

  /** The log offset below which all bytes are written. */
  get readableBytes(): number {
    return this.segment.firstPage * PAGE_BYTES + this.writtenBytes;
  }

  /** The log offset below which all bytes are synced. Excludes a seal until the next segment is open. */
  get durableBytes(): number {
    return this.segment.firstPage * PAGE_BYTES + Math.min(this.syncedBytes, this.sealOffset);
  }

  get stagedBytes(): number {
    return this.stagedEnd - this.writtenBytes;
  }

  /**
   * False while the staged frames overlap zeros that are being written. The caller must then use `write`, which waits
   * for the preallocation.
   */
  get canWriteBlocking(): boolean {
    return this.stagedEnd <= this.preallocator.activeOffset;
  }

  get isSynced(): boolean {
    return this.syncedBytes === this.writtenBytes;
  }

  /** The position of the next batch's payloads, unless the segment rolls. */
  get nextPosition(): Position {
    return getBodyPosition(this.segment.firstPage, this.stagedEnd);
  }

  /** The first page of the next segment, if a seal follows the staged frames. */
  get successorPage(): number {
    return this.segment.firstPage + Math.ceil(getNextFrameOffset(this.stagedEnd + HEADER_BYTES) / PAGE_BYTES);
  }

  /** Copies `batch` into frames. An empty batch is a marker that records the synced offset. */
  stageBatch(batch: Batch, flags = COMMIT): void {
    const { pages, frames } = this;
    frames.append(batch, this.syncedBytes, flags);
    this.stagedEnd = frames.bufferOffset + pages.length;
    this.shouldPreallocate = this.options.policy === 'always' && batch.effects.length > 0;
  }

  async write(file = this.file): Promise<void> {
    if (!this.canWriteBlocking) await this.preallocator.completion;
    const writing = this.retryWhileDiskFull(() => file.write(this.getUnwrittenBytes(), this.writtenBytes));
    this.cacheStagedPages();
    await writing;
    this.advanceWriteOffset();
  }

  async writeThrough(): Promise<void> {
    assert(this.isSynced, 'write-through started with earlier bytes unsynced');
    const startedMs = this.options.clock.elapsedMs();
    await this.write(this.writeThroughFile);
    this.onSynced(this.writtenBytes, startedMs);
  }

  writeBlocking(file = this.file): void {
    file.writeBlocking(this.getUnwrittenBytes(), this.writtenBytes);
    this.cacheStagedPages();
    this.advanceWriteOffset();
  }

  writeThroughBlocking(): void {
    assert(this.isSynced, 'write-through started with earlier bytes unsynced');
    const startedMs = this.options.clock.elapsedMs();
    this.writeBlocking(this.writeThroughFile);
    this.onSynced(this.writtenBytes, startedMs);
  }

  /**
   * Syncs all written bytes. A sync may overlap with writes, but not with another sync, because the kernel reports a
   * failure to only one of two concurrent syncs.
   */
  async sync(): Promise<void> {
    while (this.syncing) await this.syncing;
    if (this.isSynced) return;
    const target = this.writtenBytes;
    const startedMs = this.options.clock.elapsedMs();
    this.syncing = this.file.sync();
    // A failure stays in `syncing`, so that no later sync can report success over the lost pages.
    await this.syncing;
    this.syncing = undefined;
    this.onSynced(target, startedMs);
  }

  /**
   * Creates the next segment, seals the active segment, and opens the next segment. A crash before the seal is synced
   * leaves an empty successor, which recovery removes. A synced seal implies that the successor exists, so recovery can
   * detect a missing segment.
   */
  async rollSegment(): Promise<void> {
    await this.preallocator.completion;
    const successor = await this.retryWhileDiskFull(() => this.segments.create(this.successorPage, this.header));
    this.sealOffset = this.stagedEnd;
    this.stageBatch(EMPTY_BATCH, COMMIT | SEAL);
    await this.write();
    await this.sync();
    if (this.segment.fileBytes > this.writtenBytes) {
      await this.file.truncate(this.writtenBytes);
      await this.file.sync();
      this.segment.fileBytes = this.writtenBytes;
    }
    await this.close();
    await this.openSegment(successor, successor.header as FileHeader, PAGE_BYTES);
  }

  async openSegment(segment: Segment, header: FileHeader, offset: number): Promise<void> {
    const { pages, frames } = this;
    [this.file, this.writeThroughFile] = await Promise.all([
      this.segments.disk.open(segment.name, 'write'),
      this.segments.disk.open(segment.name, 'write-through'),
    ]);
    pages.length = offset % PAGE_BYTES;
    frames.salt = header.salt;
    frames.bufferOffset = offset - pages.length;
    if (pages.length > 0) await this.file.read(pages.slice(), frames.bufferOffset);
    this.corruptPageOffset = frames.skipValidFrames(0) < pages.length ? frames.bufferOffset : undefined;
    this.header = header;
    this.setEnd(segment, offset);
  }

  setEnd(segment: Segment, offset: number): void {
    this.segment = segment;
    this.writtenBytes = this.stagedEnd = this.syncedBytes = offset;
    this.segments.readableBytes = this.readableBytes;
    this.sealOffset = Number.POSITIVE_INFINITY;
  }

  async close(): Promise<void> {
    await this.preallocator.completion;
    await this.sync();
    await Promise.all([this.file.close(), this.writeThroughFile.close()]);
  }

  private onSynced(bytes: number, startedMs: number): void {
    this.syncedBytes = bytes;
    this.syncDurations.record((this.options.clock.elapsedMs() - startedMs) * 1000);
  }

  /**
   * Retries `action` while the disk is full. Unlike a sync, a write is safe to retry, because it marks all its pages
   * dirty again.
   */
  private async retryWhileDiskFull<T>(action: () => Promise<T>): Promise<T> {
    const { clock, logger } = this.options;
    for (let retries = 0; ; retries++) {
      try {
        return await action();
      } catch (error) {
        if (!isDiskFull(error) || retries === FULL_DISK_RETRIES) throw error;
        if (retries === 0) logger.error('the disk is full and the reserve is exhausted: retrying the log write');
        await sleep(clock, FULL_DISK_RETRY_MS);
      }
    }
  }

  private getUnwrittenBytes(): Uint8Array {
    return this.pages.slice(this.writtenBytes - this.frames.bufferOffset);
  }

  /** Copies the staged pages into the page cache, because new entries are the most likely to be read. */
  private cacheStagedPages(): void {
    const { bufferOffset } = this.frames;
    const firstPage = this.segment.firstPage + bufferOffset / PAGE_BYTES;
    const end = this.stagedEnd - bufferOffset;
    for (let start = bufferOffset === this.corruptPageOffset ? PAGE_BYTES : 0; start < end; start += PAGE_BYTES) {
      this.cache.storePage(firstPage + start / PAGE_BYTES, this.pages, start, Math.min(PAGE_BYTES, end - start));
    }
  }

  private advanceWriteOffset(): void {
    const { pages, frames, segment, stagedEnd } = this;
    segment.fileBytes = Math.max(segment.fileBytes, stagedEnd);
    if (this.shouldPreallocate) this.preallocator.extendIfNeeded(segment, stagedEnd, this.stagedBytes);
    this.writtenBytes = stagedEnd;
    this.segments.readableBytes = this.readableBytes;
    const lastPageOffset = stagedEnd - (stagedEnd % PAGE_BYTES);
    if (lastPageOffset > frames.bufferOffset) pages.shift(lastPageOffset - frames.bufferOffset);
    pages.shrink(MAX_RETAINED_BUFFER_BYTES);
    frames.bufferOffset = lastPageOffset;
  }
}
