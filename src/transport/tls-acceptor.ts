import type { Socket } from 'node:net';
import { createServer, type SecureContextOptions, type Server, type TLSSocket } from 'node:tls';
import { getErrorCode } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';
import { Queue } from '../base/queue.ts';

export interface TlsConfig {
  readonly options: SecureContextOptions;
  readonly clientCertificates: 'yes' | 'optional' | 'no';
}

/** Bounds how long a stalled handshake occupies one of the `MAX_CONCURRENT_HANDSHAKES` slots. */
const HANDSHAKE_TIMEOUT_MS = 10_000;
/** Bounds memory use, because a client can make OpenSSL allocate about 200 KB per handshake. */
export const MAX_CONCURRENT_HANDSHAKES = 500;

export class TlsAcceptor {
  private readonly server: Server;
  private readonly logger: Logger;
  /** Paused sockets that wait for a handshake slot. */
  private readonly waiting = new Queue<Socket>();
  private waitingCount = 0;
  private openCount = 0;
  private securedCount = 0;

  constructor({ options, clientCertificates }: TlsConfig, logger: Logger, onSecured: (socket: TLSSocket) => void) {
    this.logger = logger;
    this.server = createServer({
      ...options,
      requestCert: clientCertificates !== 'no',
      rejectUnauthorized: clientCertificates === 'yes',
      handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
    });
    this.server.on('tlsClientError', (error, socket) => {
      this.rejectConnection(socket, String(socket.authorizationError ?? getErrorCode(error) ?? error.message));
    });
    this.server.on('secureConnection', (socket) => {
      // An optional certificate may be absent, but must be valid if present.
      if (!socket.authorized && socket.getPeerX509Certificate()) {
        this.rejectConnection(socket, String(socket.authorizationError));
        return;
      }
      this.securedCount++;
      socket.on('close', () => this.securedCount--);
      socket.allowHalfOpen = true;
      onSecured(socket);
      this.beginHandshakes();
    });
  }

  /** The number of running and queued handshakes. */
  get handshakeCount(): number {
    return Math.max(0, this.openCount - this.securedCount);
  }

  acceptSocket(socket: Socket): void {
    this.openCount++;
    this.waitingCount++;
    this.waiting.push(socket);
    this.beginHandshakes();
  }

  /** Applies `options` to new handshakes only. */
  setSecureContext(options: SecureContextOptions): void {
    this.server.setSecureContext(options);
  }

  private beginHandshakes(): void {
    const { waiting } = this;
    while (waiting.first && this.handshakeCount - this.waitingCount < MAX_CONCURRENT_HANDSHAKES) {
      const socket = waiting.first;
      waiting.removeFirst();
      this.waitingCount--;
      socket.on('close', () => {
        this.openCount--;
        this.beginHandshakes();
      });
      this.server.emit('connection', socket);
    }
  }

  private rejectConnection(socket: TLSSocket, reason: string): void {
    // ECONNRESET is logged at debug level, because load balancer health checks disconnect without a handshake.
    const level = reason === 'ECONNRESET' ? 'debug' : 'info';
    this.logger[level]({ address: socket.remoteAddress, cause: reason }, 'a TLS handshake failed');
    socket.destroy();
  }
}
