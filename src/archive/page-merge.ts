// Merges copies of one page of a segment. Frames carry their own checksums, so each frame is taken from a copy in which
// it is valid, or valid after the correction of one bit.
import { ByteBuffer } from '../base/byte-buffer.ts';
import { FrameCodec, getNextFrameOffset, HEADER_BYTES, PAGE_BYTES } from '../log/frame.ts';
import { locateFrameError } from '../log/frame-correction.ts';

export interface MergedPage {
  readonly bytes: Buffer;
  /** The offset of the first byte that is valid in no copy, or `bytes.length`. */
  readonly validBytes: number;
  /** True if two copies have different valid content, which means that they come from different logs. */
  readonly isDiverged: boolean;
}

/**
 * Merges `copies` of the page at `fileOffset`, which must have equal lengths. The first valid copy of each frame is
 * used. Bytes that are valid in no copy come from `fallback`.
 */
export function mergePage(copies: readonly Buffer[], fallback: Buffer, salt: number, fileOffset: number): MergedPage {
  const codecs = copies.map((copy) => {
    const buffer = new ByteBuffer(PAGE_BYTES);
    buffer.appendBytes(copy);
    return Object.assign(new FrameCodec(buffer), { salt, bufferOffset: fileOffset });
  });
  const bytes = Buffer.from(fallback);
  let validBytes = bytes.length;
  let isDiverged = false;
  for (let offset = 0, isFrameStart = true; offset < bytes.length;) {
    let frames = codecs.flatMap((codec) => readFrameBytes(codec, offset) ?? []);
    isDiverged ||= frames.some((frame) => !frame.equals(frames[0]));
    if (frames.length === 0 && isFrameStart)
      frames = codecs.flatMap((codec) => readCorrectedFrame(codec, offset) ?? []);
    isFrameStart = frames.length > 0;
    if (isFrameStart) {
      const nextOffset = Math.min(bytes.length, getNextFrameOffset(offset + frames[0].length));
      bytes.fill(0, offset, nextOffset).set(frames[0], offset);
      offset = nextOffset;
    } else {
      // A corrupt length hides where the next frame starts, so every offset is tried.
      validBytes = Math.min(validBytes, offset++);
    }
  }
  return { bytes, validBytes, isDiverged };
}

function readFrameBytes(codec: FrameCodec, offset: number): Buffer | undefined {
  const frame = codec.read(offset);
  return frame && codec.buffer.bytes.subarray(offset, frame.end);
}

function readCorrectedFrame(codec: FrameCodec, offset: number): Buffer | undefined {
  const error = offset + HEADER_BYTES <= codec.buffer.length && locateFrameError(codec, offset);
  if (!error) return undefined;
  codec.buffer.bytes[error.offset] ^= error.mask;
  return codec.readWellFormedFrame(offset) && readFrameBytes(codec, offset);
}
