// The log is a sequence of 4 KiB pages, each a sequence of frames. A frame never crosses a page, so any page can be
// verified independently. A batch, the unit of commit, is its payloads and then its effects, split into frames:
//
//   page n                                      page n + 1
//   | header payloads effects | header payloads | header payloads effects | zeros ...
//     one small batch, COMMIT   a larger batch ... which ends here, COMMIT
//
// A frame with both payloads and effects has a second checksum, so that corrupt payloads do not invalidate its effects.
// docs/format.md specifies every byte.
import { crc32 } from '@node-rs/crc32';
import type { ByteBuffer } from '../base/byte-buffer.ts';
import type { Extent, Position } from '../base/position.ts';

export const PAGE_BYTES = 4096;
export const HEADER_BYTES = 16;
/** Positions exclude each page's first header, so a payload that spans pages has consecutive positions. */
export const POSITIONS_PER_PAGE = PAGE_BYTES - HEADER_BYTES;

/** The frame ends its batch. */
export const COMMIT = 1;
/** The frame ends its segment, and the next segment exists. */
export const SEAL = 2;

export const BODY_LENGTH_OFFSET = 4;
export const PAYLOAD_LENGTH_OFFSET = 6;
export const SYNCED_BYTES_OFFSET = 8;
/** One word: the flags in its low byte, and the effects checksum in the other three. */
const FLAGS_OFFSET = 12;
export const CHECKSUMMED_OFFSET = 4;

export interface Frame {
  /** The buffer offset of the frame's effects, which extend to `end`. */
  readonly effectsStart: number;
  readonly end: number;
  /** The segment's synced offset when the frame was written. */
  readonly syncedBytes: number;
  readonly flags: number;
}

export interface Batch {
  readonly payloads: ByteBuffer;
  readonly effects: ByteBuffer;
}

export function getOffsetInPage(position: Position, page: number): number {
  return position - page * POSITIONS_PER_PAGE + HEADER_BYTES;
}

export function getPageNumber(position: Position): number {
  return Math.floor(position / POSITIONS_PER_PAGE);
}

export function getLastPageNumber({ position, length }: Extent): number {
  return getPageNumber((position + length - 1) as Position);
}

/** The position of the first body byte of a frame at `offset` in the segment that starts at `firstPage`. */
export function getBodyPosition(firstPage: number, offset: number): Position {
  return ((firstPage + Math.floor(offset / PAGE_BYTES)) * POSITIONS_PER_PAGE + (offset % PAGE_BYTES)) as Position;
}

/** The offset of the frame after `end`. The rest of a page is padding if a header and one byte do not fit. */
export function getNextFrameOffset(end: number): number {
  const remainingBytes = PAGE_BYTES - (end % PAGE_BYTES);
  return remainingBytes > HEADER_BYTES ? end : end + remainingBytes;
}

/** Frames of one segment, in a buffer that starts at a page boundary, `bufferOffset` bytes into the file. */
export class FrameCodec {
  readonly buffer: ByteBuffer;
  salt = 0;
  bufferOffset = 0;

  constructor(buffer: ByteBuffer) {
    this.buffer = buffer;
  }

  /** Appends a batch and any padding. `flags` are set on its last frame. */
  append({ payloads, effects }: Batch, syncedBytes: number, flags: number): void {
    const { buffer } = this;
    const total = payloads.length + effects.length;
    buffer.reserve(total + (Math.ceil(total / POSITIONS_PER_PAGE) + 2) * HEADER_BYTES);
    let payloadOffset = 0;
    let effectOffset = 0;
    let isLast = false;
    while (!isLast) {
      const start = buffer.length;
      const availableBytes = POSITIONS_PER_PAGE - (start % PAGE_BYTES);
      const payloadBytes = Math.min(availableBytes, payloads.length - payloadOffset);
      const effectBytes = Math.min(availableBytes - payloadBytes, effects.length - effectOffset);
      buffer.length += HEADER_BYTES;
      buffer.append(payloads, payloadOffset, payloadOffset + payloadBytes);
      buffer.append(effects, effectOffset, effectOffset + effectBytes);
      payloadOffset += payloadBytes;
      effectOffset += effectBytes;
      isLast = payloadOffset + effectOffset === total;
      buffer.view.setUint16(start + BODY_LENGTH_OFFSET, payloadBytes + effectBytes, true);
      buffer.view.setUint16(start + PAYLOAD_LENGTH_OFFSET, payloadBytes, true);
      buffer.view.setUint32(start + SYNCED_BYTES_OFFSET, syncedBytes, true);
      const frameFlags = isLast ? flags : 0;
      const isMixed = payloadBytes > 0 && effectBytes > 0;
      const flagsWord = isMixed
        ? this.computeFlagsWord(start, frameFlags, buffer.length - effectBytes, buffer.length)
        : frameFlags;
      buffer.view.setInt32(start + FLAGS_OFFSET, flagsWord, true);
      buffer.view.setUint32(start, this.computeChecksum(start, buffer.length), true);
    }
    const padding = getNextFrameOffset(buffer.length) - buffer.length;
    if (padding > 0) buffer.appendZeros(padding);
  }

  /** Returns the frame at buffer offset `start` if it is complete and its checksum matches. */
  read(start: number): Frame | undefined {
    const frame = this.readUnverifiedFrame(start);
    return frame && this.computeSyndrome(start, frame.end) === 0 ? frame : undefined;
  }

  /** Decodes the header at `start` if its lengths are in range. Does not verify the checksum. */
  readUnverifiedFrame(start: number): Frame | undefined {
    const { view, length } = this.buffer;
    const bodyStart = start + HEADER_BYTES;
    if (bodyStart > length) return undefined;
    const end = bodyStart + view.getUint16(start + BODY_LENGTH_OFFSET, true);
    const effectsStart = bodyStart + view.getUint16(start + PAYLOAD_LENGTH_OFFSET, true);
    const syncedBytes = view.getUint32(start + SYNCED_BYTES_OFFSET, true);
    const pageEnd = start - (start % PAGE_BYTES) + PAGE_BYTES;
    // A segment's header page is always synced, so zeros are never a valid frame.
    if (syncedBytes < PAGE_BYTES || effectsStart > end || end > Math.min(length, pageEnd)) return undefined;
    return { effectsStart, end, syncedBytes, flags: view.getUint8(start + FLAGS_OFFSET) };
  }

  /** Like `readUnverifiedFrame`, but also checks the header against the invariants of `append`. */
  readWellFormedFrame(start: number): Frame | undefined {
    const frame = this.readUnverifiedFrame(start);
    if (!frame || frame.syncedBytes > this.bufferOffset + start) return undefined;
    const isMixed = frame.effectsStart > start + HEADER_BYTES && frame.effectsStart < frame.end;
    const flagsWord = isMixed ? frame.flags : this.buffer.view.getUint32(start + FLAGS_OFFSET, true);
    const isEmpty = frame.end === start + HEADER_BYTES;
    if (flagsWord === 0) return frame.end % PAGE_BYTES === 0 ? frame : undefined;
    if (flagsWord === COMMIT) return isEmpty || frame.effectsStart < frame.end ? frame : undefined;
    return flagsWord === (COMMIT | SEAL) && isEmpty ? frame : undefined;
  }

  /** Verifies the lengths, flags and effects of the frame at `start`, whose payloads may be corrupt. */
  hasValidEffects(start: number, { flags, effectsStart, end }: Frame): boolean {
    return (
      this.buffer.view.getInt32(start + FLAGS_OFFSET, true) === this.computeFlagsWord(start, flags, effectsStart, end)
    );
  }

  /** Returns the end of the consecutive valid frames from `start`, within that page. */
  skipValidFrames(start: number, onFrameEnd?: (end: number) => void): number {
    let end = start;
    for (let frame = this.read(end); frame; frame = end % PAGE_BYTES === 0 ? undefined : this.read(end)) {
      onFrameEnd?.(frame.end);
      end = getNextFrameOffset(frame.end);
    }
    return end;
  }

  /** The stored checksum XOR the computed checksum, for a frame from `start` to `end`. */
  computeSyndrome(start: number, end: number): number {
    return this.buffer.view.getUint32(start, true) ^ this.computeChecksum(start, end);
  }

  /**
   * Returns the only salt that makes the frame at `start` valid. A CRC is linear in its seed, so Gaussian elimination
   * finds the seed.
   */
  recoverSalt(start: number, end: number): number {
    const checked = this.buffer.slice(start + CHECKSUMMED_OFFSET, end);
    const unseeded = crc32(checked, 0);
    const basis: Array<[change: number, seed: number]> = [];
    const reduceByBasis = (change: number, seed: number): [number, number] => {
      for (const [c, s] of basis) if ((change ^ c) >>> 0 < change >>> 0) [change, seed] = [change ^ c, seed ^ s];
      return [change, seed];
    };
    for (let bit = 0; bit < 32; bit++) basis.push(reduceByBasis(crc32(checked, 2 ** bit) ^ unseeded, 1 << bit));
    const [, seed] = reduceByBasis(this.buffer.view.getUint32(start, true) ^ unseeded, 0);
    return seed ^ (this.bufferOffset + start);
  }

  private computeFlagsWord(start: number, flags: number, effectsStart: number, end: number): number {
    const lengths = this.buffer.view.getInt32(start + BODY_LENGTH_OFFSET, true);
    const seed = this.salt ^ (this.bufferOffset + start) ^ lengths ^ (flags << 28);
    return (crc32(this.buffer.slice(effectsStart, end), seed) << 8) | flags;
  }

  /**
   * Seeds the checksum with the salt and the file offset, so that a frame is invalid if a client forged it or if it was
   * written at another offset.
   */
  private computeChecksum(start: number, end: number): number {
    return crc32(this.buffer.slice(start + CHECKSUMMED_OFFSET, end), this.salt ^ (this.bufferOffset + start));
  }
}
