import type { ByteBuffer } from '../base/byte-buffer.ts';
import { PendingRead } from '../log/log-reader.ts';
import type { Client } from './client.ts';
import type { DirectWrite } from './node-internals.ts';
import type { ReplyBuffer } from './reply-buffer.ts';

const CHUNKS_PER_SLICE = 4;

/** All senders reuse this object until a chunk needs a disk read, which avoids an allocation per chunk. */
let sharedPendingRead = new PendingRead();

interface SenderClient extends Client {
  /** Called when a chunk's disk read or queued socket write completes. */
  onChunkProgress(): void;
  onDisconnect(): void;
}

/** Writes a reply buffer to its client's socket, with at most one chunk in flight. */
export class Sender {
  waitingFor: 'disk' | 'client' | undefined = undefined;
  awaitsClientSinceMs = 0;
  sentBytes = 0;
  private chunkBytes = 0;
  private readonly client: SenderClient;
  private readonly replyBuffer: ReplyBuffer;
  private readonly writeDirectly: DirectWrite | undefined;

  constructor(client: SenderClient, replyBuffer: ReplyBuffer, writeDirectly: DirectWrite | undefined) {
    this.client = client;
    this.replyBuffer = replyBuffer;
    this.writeDirectly = writeDirectly;
  }

  get bufferedBytes(): number {
    return this.waitingFor ? this.chunkBytes : 0;
  }

  get canSend(): boolean {
    return !this.waitingFor && this.replyBuffer.isReady;
  }

  sendChunks(isUnauthenticated: boolean): void {
    for (let chunkCount = 0; chunkCount < CHUNKS_PER_SLICE && this.canSend; chunkCount++) {
      const chunk = this.client.context.chunks.acquireChunk(isUnauthenticated);
      this.chunkBytes = chunk.capacity;
      this.replyBuffer.fillChunk(chunk, sharedPendingRead);
      if (sharedPendingRead.pendingRangeCount > 0) {
        void this.writeAfterDiskRead(chunk, sharedPendingRead);
        sharedPendingRead = new PendingRead();
      } else {
        this.writeChunk(chunk);
      }
    }
  }

  private async writeAfterDiskRead(chunk: ByteBuffer, pendingRead: PendingRead): Promise<void> {
    const { client } = this;
    this.waitingFor = 'disk';
    const failure = await this.replyBuffer.waitForDiskRead(pendingRead, chunk);
    if (failure !== undefined) client.closeWithReason(failure);
    this.waitingFor = undefined;
    if (client.socket.destroyed) client.context.chunks.releaseChunk(chunk);
    else this.writeChunk(chunk);
    client.onChunkProgress();
  }

  private writeChunk(chunk: ByteBuffer): void {
    const { chunks, services } = this.client.context;
    this.sentBytes += chunk.length;
    services.statistics.sentBytes += chunk.length;
    const writtenBytes = this.writeDirectly?.(chunk) ?? 0;
    if (writtenBytes === chunk.length) chunks.releaseChunk(chunk);
    else this.queueRemainder(chunk, writtenBytes);
  }

  private queueRemainder(chunk: ByteBuffer, start: number): void {
    const { client } = this;
    this.waitingFor = 'client';
    this.awaitsClientSinceMs = client.context.services.clock.elapsedMs();
    client.socket.write(chunk.slice(start), (error) => {
      client.context.chunks.releaseChunk(chunk);
      this.waitingFor = undefined;
      if (error) client.onDisconnect();
      else client.onChunkProgress();
    });
  }
}
