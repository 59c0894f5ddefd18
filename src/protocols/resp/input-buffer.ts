import { BufferPool } from '../../base/buffer-pool.ts';
import { ByteBuffer } from '../../base/byte-buffer.ts';
import { KIB, type Limits, MIB } from '../../base/limits.ts';
import type { Request } from '../../execution/request.ts';
import { Parser } from './parser.ts';

const RETAINED_BYTES = 128 * KIB;
const MAX_POOLED_BYTES = 8 * MIB;
const BLOCK_BYTES = 64 * KIB;

/** Recycles the buffers that grew for a large command. */
const bufferPool = new BufferPool(RETAINED_BYTES, MAX_POOLED_BYTES, MAX_POOLED_BYTES);

/**
 * Commands are parsed in the shared read buffer, and only the bytes unread after a time slice are copied to
 * `ownBuffer`. Further input is stored in the blocks of `backlog`, so that growth never copies all input.
 */
export class InputBuffer {
  private readonly parser: Parser;
  private ownBuffer = new ByteBuffer(0);
  private current = this.ownBuffer;
  private readonly backlog: ByteBuffer[] = [];
  private backlogBytes = 0;
  /** True if the last parse was incomplete and no bytes have arrived since. */
  private needsInput = true;

  constructor(limits: Limits) {
    this.parser = new Parser(limits);
  }

  get bufferedBytes(): number {
    return this.ownBuffer.length + this.backlogBytes + this.parser.bufferedBytes;
  }

  get unreadBytes(): number {
    return this.current.length - this.parser.start + this.backlogBytes;
  }

  get freeBytes(): number {
    return this.ownBuffer.capacity - this.ownBuffer.length;
  }

  get hasUnparsedInput(): boolean {
    return !this.needsInput;
  }

  /** `chunk` must stay unchanged until the next `retainUnreadBytes` call. */
  receiveChunk(chunk: ByteBuffer): void {
    const hasBacklog = this.backlog.length > 0;
    if (!hasBacklog && this.ownBuffer.length === 0) this.current = chunk;
    else if (!hasBacklog && (this.needsInput || this.ownBuffer.length + chunk.length <= BLOCK_BYTES))
      this.appendChunk(chunk);
    else this.addToBacklog(chunk);
    this.needsInput = false;
  }

  /** Returns the next complete command, which is valid until the next call. */
  next(isUnauthenticated: boolean): Request | undefined {
    const { parser } = this;
    parser.isUnauthenticated = isUnauthenticated;
    while (!parser.next(this.current)) {
      const block = this.backlog.shift();
      if (!block) {
        this.needsInput = true;
        return undefined;
      }
      this.backlogBytes -= block.capacity;
      this.retainUnreadBytes();
      this.appendChunk(block);
    }
    return parser.request;
  }

  /** Returns true if a complete command is followed by more input. */
  hasPipeline(): boolean {
    if (!this.next(false)) return false;
    const hasMore = this.unreadBytes > 0;
    this.parser.unreadCommand();
    return hasMore;
  }

  retainUnreadBytes(): void {
    const { ownBuffer, current, parser } = this;
    if (current !== ownBuffer) ownBuffer.append(current, parser.start, current.length);
    else if (parser.start > 0) ownBuffer.shift(parser.start);
    if (parser.isUnauthenticated) ownBuffer.shrink(2 * ownBuffer.length);
    else if (ownBuffer.length < RETAINED_BYTES / 2 && ownBuffer.capacity > RETAINED_BYTES) this.releaseLargeBuffer();
    this.current = this.ownBuffer;
    parser.rebaseOffsets();
  }

  discardInput(): void {
    this.ownBuffer.clear(0);
    this.current = this.ownBuffer;
    this.backlog.length = this.backlogBytes = 0;
    this.needsInput = true;
    this.parser.rebaseOffsets();
  }

  private appendChunk(chunk: ByteBuffer): void {
    const { ownBuffer } = this;
    const isGrowing = ownBuffer.capacity <= RETAINED_BYTES && ownBuffer.length + chunk.length > RETAINED_BYTES;
    const pooled = isGrowing && bufferPool.tryAcquire();
    if (pooled) this.moveToBuffer(pooled);
    this.ownBuffer.append(chunk, 0, chunk.length);
  }

  private releaseLargeBuffer(): void {
    const large = this.ownBuffer;
    this.moveToBuffer(new ByteBuffer(large.length));
    // The last request still references `large`, so its memory must be freed explicitly.
    if (!bufferPool.release(large)) large.clear(0);
  }

  private moveToBuffer(buffer: ByteBuffer): void {
    buffer.append(this.ownBuffer, 0, this.ownBuffer.length);
    this.current = this.ownBuffer = buffer;
  }

  private addToBacklog(chunk: ByteBuffer): void {
    let block = this.backlog.at(-1);
    if (!block || block.length + chunk.length > block.capacity) {
      block = new ByteBuffer(Math.max(BLOCK_BYTES, chunk.length));
      this.backlog.push(block);
      this.backlogBytes += block.capacity;
    }
    block.append(chunk, 0, chunk.length);
  }
}
