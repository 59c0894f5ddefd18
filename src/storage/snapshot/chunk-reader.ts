// Reads a snapshot's chunks: a length, a checksum of the body, and the body. One flipped bit in a chunk is corrected.
import { crc32 } from '@node-rs/crc32';
import { ByteBuffer } from '../../base/byte-buffer.ts';
import { MIB } from '../../base/limits.ts';
import type { DiskFile } from '../../disk/disk.ts';
import type { CorrectionListener } from '../../log/bit-errors.ts';
import { type ErrorPattern, listBitFlips, locateBitError } from '../../log/crc-syndrome.ts';

export const CHUNK_HEAD_BYTES = 8;
export const CHUNK_CHECKSUM_OFFSET = 4;
const SEED_BYTES = 4;

interface ChunkHead {
  readonly offset: number;
  readonly bodyBytes: number;
  readonly checksum: number;
}

export function computeChunkChecksum(body: Uint8Array, salt: number, offset: number): number {
  return crc32(body, (salt ^ offset) >>> 0);
}

export class ChunkReader {
  private readonly file: DiskFile;
  private readonly fileBytes: number;
  private readonly onCorrected: CorrectionListener | undefined;
  private readonly window: ByteBuffer;
  private windowOffset = 0;

  constructor(file: DiskFile, fileBytes: number, onCorrected?: CorrectionListener) {
    this.file = file;
    this.fileBytes = fileBytes;
    this.onCorrected = onCorrected;
    this.window = new ByteBuffer(Math.min(MIB, fileBytes));
  }

  /**
   * Returns `length` bytes from `offset`, which are valid until the next read, or undefined if the file ends earlier.
   */
  async readRange(offset: number, length: number): Promise<Buffer | undefined> {
    const { window } = this;
    if (offset + length > this.fileBytes) return undefined;
    if (offset < this.windowOffset || offset + length > this.windowOffset + window.length) {
      window.length = 0;
      this.windowOffset = offset;
      window.length = await this.file.read(window.reserve(length), offset);
      if (window.length < length) return undefined;
    }
    return window.bytes.subarray(offset - this.windowOffset, offset - this.windowOffset + length);
  }

  /** Returns the verified body of the chunk at `offset`, or undefined if the chunk is corrupt. */
  async readBody(offset: number, salt: number): Promise<Buffer | undefined> {
    const head = await this.readHead(offset);
    if (!head) return undefined;
    const body = head.bodyBytes > 0 ? await this.readRange(offset + CHUNK_HEAD_BYTES, head.bodyBytes) : undefined;
    const syndrome = body && head.checksum ^ computeChunkChecksum(body, salt, offset);
    if (syndrome === 0) return body;
    // Tests for a flipped bit in the length first, because an exact checksum match is stronger evidence than a
    // syndrome.
    const lengthError = await this.locateLengthError(head, salt);
    if (lengthError) return this.correctChunk(offset, salt, lengthError.value, lengthError);
    const end = CHUNK_HEAD_BYTES + head.bodyBytes;
    const layout = { checksumOffset: CHUNK_CHECKSUM_OFFSET, start: CHUNK_HEAD_BYTES, end };
    const error = syndrome && locateBitError(syndrome, layout);
    if (!error || (await this.isMisplaced(head, error))) return undefined;
    return this.correctChunk(offset, salt, head.bodyBytes, error);
  }

  private async readHead(offset: number): Promise<ChunkHead | undefined> {
    const bytes = await this.readRange(offset, CHUNK_HEAD_BYTES);
    return bytes && { offset, bodyBytes: bytes.readUInt32LE(0), checksum: bytes.readUInt32LE(CHUNK_CHECKSUM_OFFSET) };
  }

  /**
   * Tests `checksum` against each body length that differs from `bodyBytes` in one bit, because no checksum covers the
   * length field.
   */
  private async locateLengthError({ offset, bodyBytes, checksum }: ChunkHead, salt: number) {
    const bodyOffset = offset + CHUNK_HEAD_BYTES;
    const flips = listBitFlips(bodyBytes, 0, 32).filter(
      ({ value }) => value > 0 && bodyOffset + value <= this.fileBytes,
    );
    let runningChecksum = computeChunkChecksum(new Uint8Array(0), salt, offset);
    let checkedBytes = 0;
    for (const flip of flips.sort((a, b) => a.value - b.value)) {
      while (checkedBytes < flip.value) {
        const bytes = await this.readRange(bodyOffset + checkedBytes, Math.min(MIB, flip.value - checkedBytes));
        if (!bytes) return undefined;
        runningChecksum = crc32(bytes, runningChecksum);
        checkedBytes += bytes.length;
      }
      if (runningChecksum === checksum) return flip;
    }
    return undefined;
  }

  /**
   * Whether the chunk is an intact copy of a chunk at another offset. The offset seeds the checksum, so such a copy has
   * the same syndrome as an `error` in the first `SEED_BYTES` of the body.
   */
  private async isMisplaced({ offset, checksum }: ChunkHead, error: ErrorPattern): Promise<boolean> {
    const bodyIndex = error.offset - CHUNK_HEAD_BYTES;
    if (bodyIndex < 0 || bodyIndex >= SEED_BYTES) return false;
    return (await this.readHead((offset ^ (error.mask << (8 * bodyIndex))) >>> 0))?.checksum === checksum;
  }

  private async correctChunk(
    offset: number,
    salt: number,
    bodyBytes: number,
    error: ErrorPattern,
  ): Promise<Buffer | undefined> {
    const chunk = await this.readRange(offset, CHUNK_HEAD_BYTES + bodyBytes);
    if (!chunk) return undefined;
    const [head, body] = [chunk.subarray(0, CHUNK_HEAD_BYTES), chunk.subarray(CHUNK_HEAD_BYTES)];
    const isValid = () =>
      head.readUInt32LE(0) === bodyBytes &&
      head.readUInt32LE(CHUNK_CHECKSUM_OFFSET) === computeChunkChecksum(body, salt, offset);
    // Flips the bit only if the chunk is still invalid, because a second read does not repeat a transient error.
    if (!isValid()) chunk[error.offset] ^= error.mask;
    if (!isValid()) return undefined;
    this.onCorrected?.(offset + error.offset, chunk[error.offset]);
    return body;
  }
}
