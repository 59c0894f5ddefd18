// A segment in memory, as its valid frames and the gaps between them. Unlike recovery, the scan continues after an
// invalid frame, and tries every offset. The checksum's salt prevents false matches within payloads.

import { findFloorIndex } from '../../base/binary-search.ts';
import { ByteBuffer } from '../../base/byte-buffer.ts';
import { isCorruptionError } from '../../base/errors.ts';
import type { Extent, Position } from '../../base/position.ts';
import { findOnlySetBit } from '../../log/bit-errors.ts';
import { locateByteErrors } from '../../log/crc-syndrome.ts';
import { FILE_HEADER_BYTES } from '../../log/file-header.ts';
import {
  CHECKSUMMED_OFFSET,
  COMMIT,
  type Frame,
  FrameCodec,
  getBodyPosition,
  getNextFrameOffset,
  getPageNumber,
  HEADER_BYTES,
  PAGE_BYTES,
  POSITIONS_PER_PAGE,
  SEAL,
} from '../../log/frame.ts';
import { correctFrame } from '../../log/frame-correction.ts';
import { readAroundFaults } from '../../log/read-faults.ts';
import type { Segment } from '../../log/segment.ts';
import type { Segments } from '../../log/segments.ts';

/** The number of pages from which the salt is recovered if the segment header is corrupt. */
const SALT_SEARCH_PAGES = 64;

/** Offsets in the segment's file. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

interface Gap extends Span {
  /**
   * True if the gap is a frame of a batch that recovery replays. The frame is also in `frames`, and only its payloads
   * are lost.
   */
  readonly isConfinedToPayloads?: boolean;
}

export type PlacedFrame = Frame & Span;

export class SegmentImage {
  readonly segment: Segment;
  readonly buffer: ByteBuffer;
  readonly codec: FrameCodec;
  frames: PlacedFrame[] = [];
  gaps: Gap[] = [];
  isHeaderCorrupt = false;
  /** The offset of the first non-zero padding byte. */
  nonZeroPaddingOffset: number | undefined = undefined;

  private readonly segments: Segments;

  /**
   * Reads `segment` and finds its frames. Single-bit errors are corrected in `buffer`, and recorded in
   * `segments.bitErrors`. `syncedBytes` is the length that other files prove to be synced.
   */
  static async read(segments: Segments, segment: Segment, syncedBytes = 0): Promise<SegmentImage> {
    const image = new SegmentImage(segments, segment);
    await readAroundFaults(segments, segment, image.buffer, segment.fileBytes, 0);
    const header = await segments.getHeader(segment).catch(ignoreCorruptionError);
    image.isHeaderCorrupt = header === undefined;
    image.codec.salt = header?.salt ?? image.findSalt();
    do image.findFrames();
    while (await image.correctGaps(Math.max(syncedBytes, image.provenSyncedBytes)));
    return image;
  }

  private constructor(segments: Segments, segment: Segment) {
    this.segments = segments;
    this.segment = segment;
    this.buffer = new ByteBuffer(segment.fileBytes);
    this.codec = new FrameCodec(this.buffer);
  }

  get isSealed(): boolean {
    return ((this.frames.at(-1)?.flags ?? 0) & SEAL) !== 0;
  }

  /** The gaps that may have contained effects. */
  get unresolvedGaps(): Gap[] {
    return this.gaps.filter(({ isConfinedToPayloads }) => !isConfinedToPayloads);
  }

  /** The offset that follows the last valid frame. */
  get validEnd(): number {
    return getNextFrameOffset(this.frames.at(-1)?.end ?? PAGE_BYTES);
  }

  /** The highest synced offset that any frame records. */
  get provenSyncedBytes(): number {
    return this.frames.reduce((max, { syncedBytes }) => Math.max(max, syncedBytes), PAGE_BYTES);
  }

  /**
   * As in recovery, truncates to the last complete batch before any gap above `syncedBytes`. Returns the removed span.
   */
  truncateTornTail(syncedBytes: number): Span {
    const writtenEnd = Math.max(this.frames.at(-1)?.end ?? 0, this.gaps.at(-1)?.end ?? 0);
    const limit = this.unresolvedGaps.find(({ start }) => start >= syncedBytes)?.start ?? this.buffer.length;
    const lastRetainedIndex = this.frames.findLastIndex(
      ({ end, flags }) => end <= limit && (flags & COMMIT || end <= syncedBytes),
    );
    this.frames = this.frames.slice(0, lastRetainedIndex + 1);
    const start = Math.max(this.validEnd, syncedBytes);
    this.setEndOffset(start);
    return { start, end: writtenEnd };
  }

  /** Sets the expected length of the segment. Any range between the last valid frame and `end` becomes a gap. */
  setEndOffset(end: number): void {
    const { validEnd } = this;
    this.gaps = this.gaps.filter(({ start }) => start < validEnd);
    if (end > validEnd) this.gaps.push({ start: validEnd, end });
  }

  getPosition(frameOffset: number): Position {
    return getBodyPosition(this.segment.firstPage, frameOffset);
  }

  isIntact({ position, length }: Extent): boolean {
    const gap = this.gaps[findFloorIndex(this.gaps, position + length - 1, ({ start }) => this.getPosition(start))];
    return !gap || this.getPosition(gap.end) <= position;
  }

  /** Adds the corrupt frames of the batches that recovery replays. `payloads` has one extent per batch, in order. */
  restoreReplayedFrames(payloads: readonly Extent[]): void {
    const gaps: Gap[] = [];
    for (const gap of this.gaps) {
      let { start } = gap;
      for (let frame = this.inferFrame(start, payloads); frame;) {
        this.frames.push(frame);
        gaps.push({ start, end: getNextFrameOffset(frame.end), isConfinedToPayloads: true });
        start = getNextFrameOffset(frame.end);
        frame = start < gap.end ? this.inferFrame(start, payloads) : undefined;
      }
      if (start < gap.end) gaps.push({ start, end: gap.end });
    }
    this.gaps = gaps;
    this.frames.sort((a, b) => a.start - b.start);
  }

  /**
   * If the span is one frame with one wrong byte, corrects that byte in `buffer` and returns true. The correction may
   * be wrong, so the frame is used only to decode effects, and its payloads still count as corrupt.
   */
  repairFrame({ start, end }: Span): boolean {
    const frame = this.codec.readUnverifiedFrame(start);
    if (!frame || getNextFrameOffset(frame.end) !== end) return false;
    const checkedStart = start + CHECKSUMMED_OFFSET;
    const [error] = locateByteErrors(this.codec.computeSyndrome(start, frame.end), frame.end - checkedStart);
    if (error) this.buffer.bytes[checkedStart + error.offset] ^= error.mask;
    return error !== undefined;
  }

  copyPage(start: number): ByteBuffer {
    const page = new ByteBuffer(PAGE_BYTES);
    page.append(this.buffer, start, Math.min(this.buffer.length, start + PAGE_BYTES));
    return page;
  }

  /** Reads payload bytes as Latin-1, unverified. The result is truncated if the extent is not entirely in this file. */
  readText({ position, length }: Extent): string {
    let page = getPageNumber(position);
    let text = '';
    for (let skipped = position - page * POSITIONS_PER_PAGE; text.length < length; skipped = 0) {
      const start = (page++ - this.segment.firstPage) * PAGE_BYTES + HEADER_BYTES + skipped;
      const end = start + Math.min(length - text.length, POSITIONS_PER_PAGE - skipped);
      if (start < 0 || end > this.buffer.length) break;
      text += this.buffer.bytes.toString('latin1', start, end);
    }
    return text;
  }

  /** The layout of the corrupt frame at `start`, if its body begins within one of `payloads`. */
  private inferFrame(start: number, payloads: readonly Extent[]): PlacedFrame | undefined {
    const position = this.getPosition(start);
    const extent = payloads[findFloorIndex(payloads, position, (candidate) => candidate.position)];
    const payloadBytes = extent && extent.position <= position ? extent.position + extent.length - position : 0;
    if (payloadBytes <= 0) return undefined;
    const end = getPageEnd(start);
    // A frame with only payloads may have a corrupt header. Recovery has validated the header of a frame with effects.
    if (start + HEADER_BYTES + payloadBytes >= end) return { start, effectsStart: end, end, syncedBytes: 0, flags: 0 };
    const frame = this.codec.readUnverifiedFrame(start);
    return frame && { ...frame, start, syncedBytes: 0 };
  }

  /** Tries to correct a frame at the start of each gap and at each page boundary in it. Returns true on any success. */
  private async correctGaps(syncedBytes: number): Promise<boolean> {
    const source = { segments: this.segments, segment: this.segment, frames: this.codec };
    let isCorrected = false;
    for (const gap of this.gaps) {
      for (let start = gap.start; start < gap.end;) {
        const frame = await correctFrame(source, start, start < syncedBytes);
        isCorrected ||= frame !== undefined;
        start = frame ? getNextFrameOffset(frame.end) : getPageEnd(start);
      }
    }
    return isCorrected;
  }

  /** If exactly one bit is set in the zero-filled range `start` to `end`, records and clears it, and returns true. */
  private correctZeros(start: number, end: number): boolean {
    const index = findOnlySetBit(this.buffer.slice(start, end));
    if (index === undefined) return false;
    this.buffer.bytes[start + index] = 0;
    this.segments.bitErrors.createListener(this.segment.name)(start + index, 0);
    return true;
  }

  private findFrames(): void {
    this.frames = [];
    this.gaps = [];
    const { length } = this.buffer;
    this.checkZeroPadding(FILE_HEADER_BYTES, PAGE_BYTES);
    let expected = PAGE_BYTES;
    for (let offset = expected; offset < length && !this.isSealed;) {
      const frame = this.codec.read(offset);
      if (!frame) {
        offset++;
        continue;
      }
      if (offset > expected) this.gaps.push({ start: expected, end: offset });
      this.frames.push({ start: offset, ...frame });
      offset = expected = getNextFrameOffset(frame.end);
      this.checkZeroPadding(frame.end, expected);
    }
    const writtenEnd = this.buffer.slice().findLastIndex((byte) => byte !== 0) + 1;
    if (writtenEnd > expected && !this.isSealed && !this.correctZeros(expected, writtenEnd))
      this.gaps.push({ start: expected, end: writtenEnd });
  }

  private checkZeroPadding(start: number, end: number): void {
    const limit = Math.min(end, this.buffer.length);
    if (start >= limit || this.correctZeros(start, limit)) return;
    for (let offset = start; offset < limit; offset++)
      if (this.buffer.bytes[offset] !== 0) this.nonZeroPaddingOffset ??= offset;
  }

  /**
   * Returns the first salt that two frames share, or 0. One frame is not enough, because even a corrupt frame is valid
   * for some salt.
   */
  private findSalt(): number {
    const seen = new Set<number>();
    for (let page = 1; page <= SALT_SEARCH_PAGES; page++) {
      for (let offset = page * PAGE_BYTES; offset < (page + 1) * PAGE_BYTES;) {
        const frame = this.codec.readUnverifiedFrame(offset);
        if (!frame) break;
        const salt = this.codec.recoverSalt(offset, frame.end);
        if (seen.has(salt)) return salt;
        seen.add(salt);
        offset = getNextFrameOffset(frame.end);
      }
    }
    return 0;
  }
}

const getPageEnd = (offset: number): number => offset - (offset % PAGE_BYTES) + PAGE_BYTES;

export function ignoreCorruptionError(error: unknown): undefined {
  if (!isCorruptionError(error)) throw error;
  return undefined;
}
