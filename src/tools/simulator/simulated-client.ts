import type { Socket } from 'node:net';
import { ByteBuffer } from '../../base/byte-buffer.ts';
import { FrameDecoder, type Reply, toReply } from '../../client/decoder.ts';
import { type Argument, encodeCommand } from '../../client/encoder.ts';
import type { Session } from '../../execution/session.ts';
import { Connection } from '../../protocols/resp/connection.ts';
import type { TransportContext } from '../../transport/transport-context.ts';

export const CLOSED = { error: 'closed' };

/** An in-memory RESP client that also implements the socket of `connection`. Replies are decoded as latin1. */
export class SimulatedClient {
  readonly connection: Connection;
  /** Frames that arrived while no reply was awaited. */
  readonly pushes: Reply[] = [];
  isClosed = false;
  /** While false, a write does not drain, as on a socket whose send buffer is full. */
  isReading = true;
  /** True while the daemon has paused input from the socket. */
  isPaused = false;
  private readonly session: Session;
  private readonly onInvalidReply: (error: unknown) => void;
  private onDrained: (() => void) | undefined;
  private readonly decoder = new FrameDecoder();
  private readonly replyResolvers: Array<(reply: Reply) => void> = [];

  /** A reply that is not valid RESP closes the client, and its error is passed to `onInvalidReply`. */
  constructor(transport: TransportContext, onInvalidReply: (error: unknown) => void) {
    this.onInvalidReply = onInvalidReply;
    const { sessions, statistics } = transport.services;
    this.connection = new Connection(this as unknown as Socket, transport, (chunk) => {
      if (!this.isReading) return 0;
      this.receiveBytes(chunk.slice());
      return chunk.length;
    });
    this.session = sessions.findById(statistics.lastClientId) as Session;
  }

  /** Whether every sent command has executed. Replies may still await their commit. */
  get hasRunAll(): boolean {
    return this.connection.getConnectionInfo().unreadBytes === 0 && !this.session.deferredCommand;
  }

  get awaitsReplies(): boolean {
    return this.replyResolvers.length > 0;
  }

  send(...command: Argument[]): Promise<Reply> {
    return this.sendPipeline([command])[0];
  }

  sendPipeline(commands: readonly Argument[][]): Promise<Reply>[] {
    const replies = commands.map(() => new Promise<Reply>((resolve) => this.replyResolvers.push(resolve)));
    this.sendBytes(Buffer.concat(commands.map(encodeCommand)));
    return replies;
  }

  sendBytes(bytes: Buffer): void {
    const chunk = new ByteBuffer(0);
    chunk.appendBytes(bytes);
    this.connection.receiveChunk(chunk);
  }

  resumeReading(): void {
    this.isReading = true;
    const { onDrained } = this;
    this.onDrained = undefined;
    onDrained?.();
  }

  private receiveBytes(bytes: Uint8Array): void {
    try {
      for (const frame of this.decoder.push(Buffer.from(bytes))) {
        const resolveReply = this.replyResolvers.shift() ?? ((reply: Reply) => this.pushes.push(reply));
        resolveReply(toReply(frame, 'latin1'));
      }
    } catch (error) {
      this.onInvalidReply(error);
      this.destroy();
    }
  }

  // The subset of `net.Socket` that a connection uses.

  write(bytes: Uint8Array, onDrained: () => void): void {
    this.onDrained = onDrained;
    this.receiveBytes(bytes);
  }

  get destroyed(): boolean {
    return this.isClosed;
  }

  destroy(): void {
    this.isClosed = true;
    for (const resolve of this.replyResolvers.splice(0)) resolve(CLOSED);
  }

  on(): void {}
  end(): void {}

  pause(): void {
    this.isPaused = true;
  }

  resume(): void {
    this.isPaused = false;
  }
}
