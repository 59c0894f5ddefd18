import { CRLF, MAX_LENGTH_LINE_BYTES, writeDecimalLine } from './ascii.ts';

/** Up to this length, a JavaScript loop copies bytes faster than a native call. */
const SHORT_COPY_BYTES = 256;

/**
 * Buffers up to this size are allocated from a shared slab, because an ArrayBuffer takes microseconds to allocate and
 * free.
 */
const MAX_POOLED_BYTES = 256;
/**
 * The size of a shared slab. It is small because one live buffer prevents the collection of its whole slab. With Node's
 * own buffer pool, each idle connection could retain 64 KB.
 */
const SLAB_BYTES = 8192;
let slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
let slabOffset = 0;

function allocateBuffer(bytes: number): Buffer {
  if (bytes > MAX_POOLED_BYTES) return Buffer.allocUnsafeSlow(bytes);
  if (slabOffset + bytes > SLAB_BYTES) {
    slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
    slabOffset = 0;
  }
  slabOffset += bytes;
  return slab.subarray(slabOffset - bytes, slabOffset);
}

/** A growable buffer. Growth replaces `bytes` and `view`, so read them after `reserve`. */
export class ByteBuffer {
  bytes: Buffer;
  view: DataView;
  length = 0;
  capacity: number;
  /** A cached `bytes.buffer`, because that getter is a native call. */
  private arrayBuffer: ArrayBufferLike;
  private offset: number;
  private readonly initialBytes: number;

  constructor(initialBytes: number) {
    this.initialBytes = this.capacity = initialBytes;
    this.bytes = allocateBuffer(initialBytes);
    this.arrayBuffer = this.bytes.buffer;
    this.offset = this.bytes.byteOffset;
    this.view = new DataView(this.arrayBuffer, this.offset, initialBytes);
  }

  /** Ensures capacity for `extraBytes` after `length`, and returns `bytes`. */
  reserve(extraBytes: number): Buffer {
    const requiredBytes = this.length + extraBytes;
    if (requiredBytes > this.capacity) this.reallocate(Math.max(requiredBytes, 2 * this.capacity));
    return this.bytes;
  }

  /** Frees unused capacity if `capacity` exceeds `maxRetainedBytes`. */
  shrink(maxRetainedBytes: number): void {
    if (this.capacity > maxRetainedBytes) this.reallocate(Math.max(this.length, this.initialBytes));
  }

  clear(maxRetainedBytes: number): void {
    this.length = 0;
    this.shrink(maxRetainedBytes);
  }

  /** Removes the first `count` bytes. */
  shift(count: number): void {
    this.bytes.copyWithin(0, count, this.length);
    this.length -= count;
  }

  /** Copies bytes `start` to `end` of `source` to `targetOffset`. The target range must be within `capacity`. */
  copyFrom(targetOffset: number, source: ByteBuffer, start: number, end: number): void {
    const count = end - start;
    if (count > SHORT_COPY_BYTES) {
      this.bytes.set(source.slice(start, end), targetOffset);
      return;
    }
    const from = source.view;
    const to = this.view;
    if (count < 4) {
      for (let index = 0; index < count; index++) to.setUint8(targetOffset + index, from.getUint8(start + index));
      return;
    }
    let index = 0;
    for (; index < count - 16; index += 16) {
      to.setInt32(targetOffset + index, from.getInt32(start + index, true), true);
      to.setInt32(targetOffset + index + 4, from.getInt32(start + index + 4, true), true);
      to.setInt32(targetOffset + index + 8, from.getInt32(start + index + 8, true), true);
      to.setInt32(targetOffset + index + 12, from.getInt32(start + index + 12, true), true);
    }
    for (; index < count - 4; index += 4) to.setInt32(targetOffset + index, from.getInt32(start + index, true), true);
    to.setInt32(targetOffset + count - 4, from.getInt32(end - 4, true), true);
  }

  append(source: ByteBuffer, start: number, end: number): void {
    this.reserve(end - start);
    this.copyFrom(this.length, source, start, end);
    this.length += end - start;
  }

  appendBytes(source: Uint8Array): void {
    this.reserve(source.length);
    this.bytes.set(source, this.length);
    this.length += source.length;
  }

  /** Appends `value` in little-endian byte order. */
  appendUint32(value: number): void {
    this.reserve(4);
    this.view.setInt32(this.length, value, true);
    this.length += 4;
  }

  appendZeros(count: number): void {
    this.reserve(count);
    this.bytes.fill(0, this.length, this.length + count);
    this.length += count;
  }

  /** Appends `value` as Latin-1: one byte per character. */
  appendText(value: string): void {
    this.reserve(value.length);
    const { bytes, length } = this;
    if (value.length > 32) bytes.write(value, length, 'latin1');
    else for (let i = 0; i < value.length; i++) bytes[length + i] = value.charCodeAt(i);
    this.length += value.length;
  }

  appendLine(marker: number, value: string): void {
    this.reserve(1)[this.length++] = marker;
    this.appendWithCrlf(value);
  }

  /** Appends a RESP length line, such as `*3\r\n`. */
  appendLengthLine(marker: number, length: number): void {
    const bytes = this.reserve(MAX_LENGTH_LINE_BYTES);
    const start = this.length;
    bytes[start] = marker;
    this.length = writeDecimalLine(bytes, start + 1, length);
  }

  /** Appends a length-prefixed RESP string of type `marker`. */
  appendBulkString(marker: number, value: string): void {
    this.appendLengthLine(marker, value.length);
    this.appendWithCrlf(value);
  }

  /** Returns a view of the bytes from `start` to `end`, without copying. */
  slice(start = 0, end = this.length): Uint8Array {
    return new Uint8Array(this.arrayBuffer, this.offset + start, end - start);
  }

  private appendWithCrlf(value: string): void {
    this.appendText(value);
    this.reserve(2);
    this.view.setUint16(this.length, CRLF, true);
    this.length += 2;
  }

  private reallocate(capacity: number): void {
    const bytes = allocateBuffer(capacity);
    bytes.set(this.slice());
    this.bytes = bytes;
    this.capacity = capacity;
    this.arrayBuffer = bytes.buffer;
    this.offset = bytes.byteOffset;
    this.view = new DataView(this.arrayBuffer, this.offset, capacity);
  }
}
