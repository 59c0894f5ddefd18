import type { Socket } from 'node:net';
import { formatAddress } from './addresses.ts';
import type { TransportContext } from './transport-context.ts';

/** The base class of RESP and HTTP connections, which owns the socket and enforces the buffer limits. */
export abstract class Client {
  bufferedBytes = 0;
  isClosed = false;
  readonly context: TransportContext;
  readonly socket: Socket;

  constructor(socket: Socket, context: TransportContext) {
    this.socket = socket;
    this.context = context;
    context.clients.add(this);
  }

  /** The session ID for log messages. Undefined for an HTTP connection, which has one session per request. */
  protected abstract get sessionId(): number | undefined;
  protected abstract closeSessions(): void;
  abstract closeIfStalled(): void;
  /** Stops accepting commands, and closes after the pending replies are sent. */
  abstract closeAfterReplies(): void;

  getAddresses(): { address: string; localAddress: string } {
    const { socket } = this;
    const unixAddress = `${this.context.services.settings.get('unixsocket')}:0`;
    return {
      address: formatAddress(socket.remoteAddress, socket.remotePort) ?? unixAddress,
      localAddress: formatAddress(socket.localAddress, socket.localPort) ?? unixAddress,
    };
  }

  /**
   * Adds `deltaBytes` to `bufferedBytes`. Closes this client if it exceeds `clientBufferBytes`, and the clients with
   * the most buffered bytes if the total exceeds `allClientsBufferBytes`.
   */
  addBufferedBytes(deltaBytes: number): void {
    if (this.isClosed) return;
    const limit = this.context.services.limits.clientBufferBytes;
    if (this.bufferedBytes + deltaBytes > limit) {
      this.closeWithReason(`client buffers exceeded the limit of ${limit} bytes`);
    } else if (deltaBytes !== 0) {
      this.bufferedBytes += deltaBytes;
      this.context.clients.addBufferedBytes(deltaBytes);
    }
  }

  closeWithReason(cause: string): void {
    const { remoteAddress: address, remotePort: port } = this.socket;
    this.context.logger.warn({ client: this.sessionId, address, port, cause }, 'closed a connection');
    this.close();
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.closeSessions();
    this.socket.destroy();
    this.context.clients.remove(this);
  }
}
