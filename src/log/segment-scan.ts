import { ByteBuffer } from '../base/byte-buffer.ts';
import { MIB } from '../base/limits.ts';
import { findOnlySetBit } from './bit-errors.ts';
import type { CorruptBatchHandler, CorruptFrame } from './corrupt-batch.ts';
import {
  COMMIT,
  type Frame,
  FrameCodec,
  getBodyPosition,
  getNextFrameOffset,
  HEADER_BYTES,
  PAGE_BYTES,
  SEAL,
} from './frame.ts';
import { checkPadding, correctFrame, type FrameSource, isPossiblyTorn } from './frame-correction.ts';
import type { Segment } from './segment.ts';
import type { Segments } from './segments.ts';

const WINDOW_BYTES = MIB;

type BatchHandler = (effects: Buffer) => void;

/** The result of scanning a segment. All numbers are file offsets. */
export class SegmentScan {
  /** The end of the last complete batch, including padding. */
  committedEnd: number;
  /** The offset of the first unusable frame. */
  validEnd: number;
  /** The offset after the last nonzero byte. */
  writtenEnd: number;
  /**
   * The highest synced offset in any valid frame, even past `validEnd`. The caller may set a higher value before the
   * scan.
   */
  knownSyncedBytes = PAGE_BYTES;
  isSealed = false;
  /** True if exactly one bit after `validEnd` is set. That bit is in the byte before `writtenEnd`. */
  endsInOnlySetBit = false;
  /** Frames of replayed batches whose payloads cannot be served. */
  readonly corruptFrames: CorruptFrame[] = [];

  /** `from` is the file offset at which the scan starts, and must be a batch boundary. */
  constructor(from = PAGE_BYTES) {
    this.committedEnd = this.validEnd = this.writtenEnd = from;
  }
}

/** Reads segments from start to end through one window, verifying every frame and correcting single flipped bits. */
export class SegmentScanner {
  private readonly segments: Segments;
  private readonly onCorruptBatch: CorruptBatchHandler | undefined;
  private readonly window = new ByteBuffer(0);
  private readonly frames = new FrameCodec(this.window);
  // The next three fields describe the batch that is being read.
  private readonly effects = new ByteBuffer(0);
  private payloadBytes = 0;
  private corruptFrames: CorruptFrame[] = [];

  /** Without `onCorruptBatch`, a scan stops at any frame that cannot be corrected. */
  constructor(segments: Segments, onCorruptBatch?: CorruptBatchHandler) {
    this.segments = segments;
    this.onCorruptBatch = onCorruptBatch;
  }

  /** Passes the effects of each complete batch to `onBatch`, up to the first unusable frame. */
  async scan(segment: Segment, salt: number, onBatch: BatchHandler, scan = new SegmentScan()) {
    const source = { segments: this.segments, segment, frames: this.frames };
    this.frames.salt = salt;
    this.window.length = 0;
    for (;;) {
      await this.replayBatches(source, scan, onBatch);
      if (scan.isSealed) return scan;
      const wasKnownSynced = scan.knownSyncedBytes > scan.validEnd;
      await this.scanPastGap(segment, scan);
      // A frame that looked torn is read again once a later frame proves that it was synced.
      if (wasKnownSynced || scan.knownSyncedBytes <= scan.validEnd) return scan;
    }
  }

  /** Loads the window that contains `offset`. Returns false at the end of the file. */
  private async loadWindow(segment: Segment, offset: number): Promise<boolean> {
    const { window, frames } = this;
    if (offset >= segment.fileBytes) return false;
    if (offset < frames.bufferOffset || offset >= frames.bufferOffset + window.length) {
      frames.bufferOffset = offset - (offset % PAGE_BYTES);
      const length = Math.min(WINDOW_BYTES, segment.fileBytes - frames.bufferOffset);
      window.length = 0;
      const target = window.reserve(length).subarray(0, length);
      window.length = await this.segments.read(segment, target, frames.bufferOffset);
    }
    return offset < frames.bufferOffset + window.length;
  }

  private async replayBatches(source: FrameSource, scan: SegmentScan, onBatch: BatchHandler): Promise<void> {
    const { window, frames, effects } = this;
    this.resetBatch();
    scan.validEnd = scan.committedEnd;
    reading: while (!scan.isSealed && (await this.loadWindow(source.segment, scan.validEnd))) {
      while (!scan.isSealed && scan.validEnd < frames.bufferOffset + window.length) {
        const start = scan.validEnd - frames.bufferOffset;
        const isSynced = scan.knownSyncedBytes > scan.validEnd;
        const frame =
          frames.read(start) ??
          (await correctFrame(source, start, isSynced)) ??
          this.skipCorruptFrame(source.segment, start, isSynced);
        if (!frame) break reading;
        checkPadding(source, frame.end);
        effects.append(window, frame.effectsStart, frame.end);
        this.payloadBytes += frame.effectsStart - start - HEADER_BYTES;
        scan.writtenEnd = frames.bufferOffset + frame.end;
        scan.validEnd = getNextFrameOffset(scan.writtenEnd);
        scan.knownSyncedBytes = Math.max(scan.knownSyncedBytes, frame.syncedBytes);
        if (!(frame.flags & COMMIT)) continue;
        if (this.corruptFrames.length === 0) onBatch(effects.bytes.subarray(0, effects.length));
        else if (!this.replayCorruptBatch(source.segment, scan)) break reading;
        this.resetBatch();
        scan.committedEnd = scan.validEnd;
        scan.isSealed = (frame.flags & SEAL) !== 0;
      }
    }
    scan.validEnd = this.corruptFrames[0]?.start ?? scan.validEnd;
  }

  private resetBatch(): void {
    this.effects.length = this.payloadBytes = 0;
    if (this.corruptFrames.length > 0) this.corruptFrames = [];
  }

  /**
   * Returns the presumed layout of a corrupt frame that may hold payloads. A destroyed header is presumed to describe a
   * full page of payloads. The batch's effects must confirm the layout.
   */
  private skipCorruptFrame(segment: Segment, start: number, isSynced: boolean): Frame | undefined {
    const { window, frames } = this;
    // Payloads never follow effects.
    if (!this.onCorruptBatch || this.effects.length > 0) return undefined;
    const declaredFrame = frames.readWellFormedFrame(start);
    if (!isSynced && (!declaredFrame || isPossiblyTorn(window, start, declaredFrame))) return undefined;
    const pageEnd = start - (start % PAGE_BYTES) + PAGE_BYTES;
    const frame = declaredFrame ?? { effectsStart: pageEnd, end: pageEnd, syncedBytes: 0, flags: 0 };
    if (frame.end > window.length || frame.effectsStart === start + HEADER_BYTES) return undefined;
    if (frame.effectsStart < frame.end && !frames.hasValidEffects(start, frame)) return undefined;
    const end = frames.bufferOffset + getNextFrameOffset(frame.end);
    this.corruptFrames.push({ segment, start: frames.bufferOffset + start, end });
    return { ...frame, syncedBytes: 0 };
  }

  private replayCorruptBatch(segment: Segment, scan: SegmentScan): boolean {
    const { effects } = this;
    const payloads = { position: getBodyPosition(segment.firstPage, scan.committedEnd), length: this.payloadBytes };
    if (!this.onCorruptBatch?.({ effects: effects.bytes.subarray(0, effects.length), payloads })) return false;
    for (const frame of this.corruptFrames) scan.corruptFrames.push(frame);
    return true;
  }

  /**
   * Searches for valid frames after `scan.validEnd`, to update `knownSyncedBytes` and `writtenEnd`. Tries every offset,
   * because a corrupt length hides the start of the next frame.
   */
  private async scanPastGap(segment: Segment, scan: SegmentScan): Promise<void> {
    const { window, frames } = this;
    let hasNonzeroByte = false;
    for (let offset = scan.validEnd; await this.loadWindow(segment, offset);) {
      const start = offset - frames.bufferOffset;
      offset = frames.bufferOffset + window.length;
      let writtenEnd = window.length;
      while (writtenEnd > start && window.bytes[writtenEnd - 1] === 0) writtenEnd--;
      if (writtenEnd === start) continue;
      scan.writtenEnd = frames.bufferOffset + writtenEnd;
      scan.endsInOnlySetBit = !hasNonzeroByte && findOnlySetBit(window.slice(start, writtenEnd)) !== undefined;
      hasNonzeroByte = true;
      for (let candidateOffset = start; candidateOffset < writtenEnd;) {
        const frame = frames.read(candidateOffset);
        if (frame) scan.knownSyncedBytes = Math.max(scan.knownSyncedBytes, frame.syncedBytes);
        candidateOffset = frame ? frame.end : candidateOffset + 1;
      }
    }
  }
}
