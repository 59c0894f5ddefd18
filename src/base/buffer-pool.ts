import { ByteBuffer } from './byte-buffer.ts';

/** A free list of buffers, which avoids one allocation per use and the resulting garbage collections. */
export class BufferPool {
  private readonly minBytes: number;
  private readonly maxBytes: number;
  private readonly freeBuffers: ByteBuffer[] = [];
  private remainingBytes: number;

  /** The pool retains buffers whose capacity is from `minBytes` to `maxBytes`, up to a total of `totalBytes`. */
  constructor(minBytes: number, maxBytes: number, totalBytes: number) {
    this.minBytes = minBytes;
    this.maxBytes = maxBytes;
    this.remainingBytes = totalBytes;
  }

  acquire(): ByteBuffer {
    return this.tryAcquire() ?? new ByteBuffer(this.minBytes);
  }

  tryAcquire(): ByteBuffer | undefined {
    const buffer = this.freeBuffers.pop();
    if (buffer) this.remainingBytes += buffer.capacity;
    return buffer;
  }

  /** Empties `buffer`, which must have no I/O in flight. Returns whether the pool kept it. */
  release(buffer: ByteBuffer): boolean {
    const { capacity } = buffer;
    buffer.length = 0;
    if (capacity < this.minBytes || capacity > this.maxBytes || capacity > this.remainingBytes) return false;
    this.remainingBytes -= capacity;
    this.freeBuffers.push(buffer);
    return true;
  }
}
