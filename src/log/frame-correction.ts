// Corrects one flipped bit in a frame. Two other faults could be mistaken for a flipped bit, and are excluded:
//
// - A torn write, by chance. Its unwritten sectors read as zeros, so a frame that is not known to be synced is not
//   corrected if it has a run of zeros exactly on sector boundaries. A torn write that lacks only one bit is completed,
//   which gives what the daemon wrote.
// - An intact frame at the wrong offset, systematically. The offset seeds the checksum, and bit n of the seed has the
//   same syndrome as bit n of the two length fields. So a length is never corrected from the syndrome alone.
import { ByteBuffer } from '../base/byte-buffer.ts';
import { type ErrorPattern, listBitFlips, locateBitError } from './crc-syndrome.ts';
import {
  BODY_LENGTH_OFFSET,
  CHECKSUMMED_OFFSET,
  type Frame,
  FrameCodec,
  getNextFrameOffset,
  HEADER_BYTES,
  PAGE_BYTES,
  PAYLOAD_LENGTH_OFFSET,
  SYNCED_BYTES_OFFSET,
} from './frame.ts';
import type { Segment } from './segment.ts';
import type { Segments } from './segments.ts';

const SECTOR_BYTES = 512;
/** Effects often end in a few zero bytes, so a shorter run is no evidence of a torn write. */
const MIN_TORN_RUN_BYTES = 8;

export interface FrameSource {
  readonly segments: Segments;
  readonly segment: Segment;
  readonly frames: FrameCodec;
}

const isAllZeros = (bytes: Uint8Array): boolean => bytes.every((byte) => byte === 0);

/**
 * Corrects one flipped bit of the invalid frame at `start`, records it in `segments.bitErrors`, and returns the frame.
 * For any other fault, returns undefined and leaves the buffer unchanged.
 */
export async function correctFrame(source: FrameSource, start: number, isSynced: boolean): Promise<Frame | undefined> {
  const { segments, segment, frames } = source;
  const { buffer, bufferOffset } = frames;
  if (start + HEADER_BYTES > buffer.length || isAllZeros(buffer.slice(start, start + HEADER_BYTES))) return undefined;
  const error = locateFrameError(frames, start);
  if (!error || (await isMisplaced(source, start, error))) return undefined;
  buffer.bytes[error.offset] ^= error.mask;
  const frame = frames.readWellFormedFrame(start);
  if (frame && (isSynced || !hasSectorAlignedZeros(buffer, start, frame.end))) {
    segments.bitErrors.createListener(segment.name)(bufferOffset + error.offset, buffer.bytes[error.offset]);
    return frame;
  }
  buffer.bytes[error.offset] ^= error.mask;
  return undefined;
}

/** Records a flipped bit in the padding after a frame that ends at `frameEnd` in the buffer. */
export function checkPadding({ segments, segment, frames }: FrameSource, frameEnd: number): void {
  const paddingEnd = Math.min(getNextFrameOffset(frameEnd), frames.buffer.length);
  if (paddingEnd <= frameEnd) return;
  const padding = frames.buffer.slice(frameEnd, paddingEnd);
  segments.bitErrors.checkZeros(segment.name, padding, frames.bufferOffset + frameEnd);
}

/**
 * Whether the frame may be a torn write: it has only zeros in some sector, or one of its sectors ends in a zero payload
 * byte. The second case occurs if a short write persisted only the start of that sector.
 */
export function isPossiblyTorn(buffer: ByteBuffer, start: number, { effectsStart, end }: Frame): boolean {
  for (let sectorStart = start - (start % SECTOR_BYTES); sectorStart < end; sectorStart += SECTOR_BYTES) {
    if (isAllZeros(buffer.slice(Math.max(start, sectorStart), Math.min(end, sectorStart + SECTOR_BYTES)))) return true;
    const lastOffset = sectorStart + SECTOR_BYTES - 1;
    if (lastOffset >= start + HEADER_BYTES && lastOffset < effectsStart && buffer.bytes[lastOffset] === 0) return true;
  }
  return false;
}

/** Returns the single flipped bit that would explain why the frame at `start` is invalid. */
export function locateFrameError(frames: FrameCodec, start: number): ErrorPattern | undefined {
  const { bytes, view, length } = frames.buffer;
  const bodyLength = view.getUint16(start + BODY_LENGTH_OFFSET, true);
  // The body length determines what the checksum covers, so each of its 16 bits is tested separately.
  for (const flip of listBitFlips(bodyLength, start + BODY_LENGTH_OFFSET, 16)) {
    bytes[flip.offset] ^= flip.mask;
    const isValid = frames.read(start) !== undefined;
    bytes[flip.offset] ^= flip.mask;
    if (isValid) return flip;
  }
  const end = start + HEADER_BYTES + bodyLength;
  if (end > length || (start % PAGE_BYTES) + end - start > PAGE_BYTES) return undefined;
  const layout = { checksumOffset: start, start: start + CHECKSUMMED_OFFSET, end };
  const error = locateBitError(frames.computeSyndrome(start, end), layout);
  const fieldOffset = (error?.offset ?? start) - start;
  return fieldOffset >= BODY_LENGTH_OFFSET && fieldOffset < PAYLOAD_LENGTH_OFFSET ? undefined : error;
}

/**
 * Whether the frame at `start` may be an intact frame that was written at the wrong offset. A frame whose offset
 * differs in one bit has the same syndrome as an `error` in the payload length. Misplacement is ruled out only if the
 * other offset holds different valid frames, or is past the written end.
 */
async function isMisplaced({ segments, segment, frames }: FrameSource, start: number, error: ErrorPattern) {
  if (error.offset < start + PAYLOAD_LENGTH_OFFSET || error.offset >= start + SYNCED_BYTES_OFFSET) return false;
  const fileOffset = frames.bufferOffset + start;
  const otherOffset = (fileOffset ^ (error.mask << (8 * (error.offset - start - CHECKSUMMED_OFFSET)))) >>> 0;
  if (otherOffset < PAGE_BYTES || otherOffset >= segment.fileBytes) return false;
  const page = new ByteBuffer(PAGE_BYTES);
  const otherFrames = new FrameCodec(page);
  const startInPage = otherOffset % PAGE_BYTES;
  otherFrames.salt = frames.salt;
  otherFrames.bufferOffset = otherOffset - startInPage;
  page.length = await segments.read(segment, page.slice(0, PAGE_BYTES), otherFrames.bufferOffset);
  const validEnd = otherFrames.skipValidFrames(0);
  if (validEnd <= startInPage) {
    return otherOffset < fileOffset || !isAllZeros(page.slice(Math.min(validEnd, page.length)));
  }
  const hasSameChecksum = (): boolean => page.view.getUint32(startInPage) === frames.buffer.view.getUint32(start);
  return otherFrames.read(startInPage) !== undefined && hasSameChecksum();
}

/** Whether a maximal run of zeros starts on a sector boundary, and ends on one or with the frame. */
function hasSectorAlignedZeros({ bytes }: ByteBuffer, start: number, end: number): boolean {
  for (let runStart = start - (start % SECTOR_BYTES) + SECTOR_BYTES; runStart < end; runStart += SECTOR_BYTES) {
    if (bytes[runStart - 1] === 0) continue;
    let runEnd = runStart;
    while (runEnd < end && bytes[runEnd] === 0) runEnd++;
    if (runEnd - runStart >= MIN_TORN_RUN_BYTES && (runEnd === end || runEnd % SECTOR_BYTES === 0)) return true;
  }
  return false;
}
