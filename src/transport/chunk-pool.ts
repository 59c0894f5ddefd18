import { BufferPool } from '../base/buffer-pool.ts';
import { ByteBuffer } from '../base/byte-buffer.ts';
import { KIB } from '../base/limits.ts';

const UNAUTHENTICATED_CHUNK_BYTES = KIB;
const MAX_LARGE_CHUNKS = 64;
const SMALL_CHUNKS_PER_LARGE = 16;

/**
 * Allocates output buffers. A slow client holds its buffer for a long time, so smaller buffers are allocated while
 * `MAX_LARGE_CHUNKS` full-size buffers are in use.
 */
export class ChunkPool {
  private readonly largeBytes: number;
  private readonly pool: BufferPool;
  private largeInUseCount = 0;

  constructor(largeBytes: number) {
    this.largeBytes = largeBytes;
    this.pool = new BufferPool(largeBytes, largeBytes, MAX_LARGE_CHUNKS * largeBytes);
  }

  acquireChunk(isUnauthenticated: boolean): ByteBuffer {
    if (isUnauthenticated) return new ByteBuffer(UNAUTHENTICATED_CHUNK_BYTES);
    if (this.largeInUseCount === MAX_LARGE_CHUNKS) return new ByteBuffer(this.largeBytes / SMALL_CHUNKS_PER_LARGE);
    this.largeInUseCount++;
    return this.pool.acquire();
  }

  releaseChunk(chunk: ByteBuffer): void {
    if (chunk.capacity >= this.largeBytes) this.largeInUseCount--;
    this.pool.release(chunk);
  }
}
