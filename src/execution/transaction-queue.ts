import { BufferPool } from '../base/buffer-pool.ts';
import { ByteBuffer } from '../base/byte-buffer.ts';
import { KIB } from '../base/limits.ts';
import type { TableEntry } from './command-table.ts';
import type { Request } from './request.ts';

/** The estimated object overhead per queued command and per argument. */
const COMMAND_BYTES = 240;
const ARGUMENT_BYTES = 16;
/** Allocating a buffer costs as much as running a command, so queued commands share pooled blocks. */
const BLOCK_BYTES = 4 * KIB;

const blockPool = new BufferPool(BLOCK_BYTES, BLOCK_BYTES, 64 * BLOCK_BYTES);

export class Transaction<Context> {
  readonly queued: Array<[TableEntry<Context>, Request]> = [];
  bufferedBytes = 0;
  /** True after a command failed to queue. EXEC then returns EXECABORT. */
  isAborted = false;
  private block: ByteBuffer | undefined = undefined;

  enqueueCommand(entry: TableEntry<Context>, request: Request): void {
    this.queued.push([entry, request.copyTo(this.acquireBlock(request.copyBytes))]);
    this.bufferedBytes += COMMAND_BYTES + request.count * ARGUMENT_BYTES;
  }

  /** Returns `block` to `blockPool`, which invalidates the requests in `queued`. */
  releaseBlock(): void {
    if (this.block) blockPool.release(this.block);
    this.block = undefined;
  }

  private acquireBlock(bytes: number): ByteBuffer {
    if (this.block && this.block.length + bytes <= this.block.capacity) return this.block;
    const isShared = bytes <= BLOCK_BYTES / 4;
    const block = isShared ? blockPool.acquire() : new ByteBuffer(bytes);

    if (isShared) this.block = block;
    this.bufferedBytes += block.capacity;
    return block;
  }
}
