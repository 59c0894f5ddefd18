import { createServer, type Server, type Socket } from 'node:net';
import type { SecureContextOptions, TLSSocket } from 'node:tls';
import type { BindAddress } from '../base/bind-address.ts';
import type { Logger } from '../base/logger.ts';
import type { Services } from '../execution/session.ts';
import { formatAddress, listenOnPort } from './addresses.ts';
import { TlsAcceptor, type TlsConfig } from './tls-acceptor.ts';
import { listenOnPath } from './unix-socket.ts';

/** The number of TLS handshakes allowed beyond `maxclients`, so that rejected clients can receive the error message. */
const EXTRA_HANDSHAKES = 4;
/** The maximum TCP_KEEPIDLE on Linux. */
const MAX_KEEP_ALIVE_SECONDS = 32_767;

export interface ProtocolServer {
  /** The URL scheme without TLS. */
  readonly scheme: string;
  /** The bytes sent to a connection that exceeds `maxclients`. */
  readonly rejectionMessage: string;
  /** `socket` arrives paused, so the protocol must start reading. */
  acceptPlainSocket(socket: Socket): void;
  acceptTlsSocket(socket: TLSSocket): void;
}

export type { TlsConfig };

/** Accepts connections for both protocols, on the same addresses and under one `maxclients` limit. */
export class Listeners {
  readonly urls: string[] = [];
  /** The TCP keep-alive interval for new connections. 0 disables the probes. */
  keepAliveSeconds = 0;
  private readonly services: Services;
  private readonly logger: Logger;
  private readonly addresses: readonly BindAddress[];
  private readonly backlog: number;
  private readonly servers: Server[] = [];
  private readonly tlsAcceptors: TlsAcceptor[] = [];
  private isClosed = false;

  constructor(services: Services, logger: Logger, addresses: readonly BindAddress[], backlog: number) {
    this.services = services;
    this.logger = logger;
    this.addresses = addresses;
    this.backlog = backlog;
  }

  async openPort(protocolServer: ProtocolServer, port: number, tls?: TlsConfig): Promise<void> {
    const onSecured = (socket: TLSSocket) => this.acceptTlsSocket(socket, protocolServer);
    const tlsAcceptor = tls && new TlsAcceptor(tls, this.logger, onSecured);
    if (tlsAcceptor) this.tlsAcceptors.push(tlsAcceptor);
    for (const address of this.addresses) {
      const listener = this.createListener(protocolServer, tlsAcceptor);
      if (await listenOnPort(listener, address, port, this.backlog))
        this.urls.push(`${protocolServer.scheme}${tls ? 's' : ''}://${formatAddress(address.host, port)}`);
      else this.logger.info({ address: address.host }, 'skipped an unavailable optional bind address');
    }
  }

  async openUnixSocket(protocolServer: ProtocolServer, path: string, mode: number): Promise<void> {
    await listenOnPath(this.createListener(protocolServer), path, mode, this.backlog);
    this.urls.push(`unix://${path}`);
  }

  reloadTls(options: SecureContextOptions): void {
    for (const tlsAcceptor of this.tlsAcceptors) tlsAcceptor.setSecureContext(options);
  }

  close(): void {
    this.isClosed = true;
    for (const server of this.servers) server.close();
  }

  private createListener(protocolServer: ProtocolServer, tlsAcceptor?: TlsAcceptor): Server {
    const server = createServer({ pauseOnConnect: true, noDelay: true }, (socket) => {
      const seconds = Math.min(this.keepAliveSeconds, MAX_KEEP_ALIVE_SECONDS);
      if (seconds > 0) socket.setKeepAlive(true, seconds * 1000);
      if (tlsAcceptor) this.beginHandshake(socket, tlsAcceptor);
      else if (this.socketCount < this.services.limits.clients) protocolServer.acceptPlainSocket(socket);
      else this.rejectConnection(socket, protocolServer);
    });
    server.once('listening', () => {
      server.on('error', (error) => this.logger.error({ cause: error.message }, 'could not accept a connection'));
    });
    this.servers.push(server);
    return server;
  }

  /** Counts clients and TLS handshakes, because each uses a file descriptor. */
  private get socketCount(): number {
    const { connectedClients } = this.services.statistics;
    return this.tlsAcceptors.reduce((sum, { handshakeCount }) => sum + handshakeCount, connectedClients);
  }

  private beginHandshake(socket: Socket, tlsAcceptor: TlsAcceptor): void {
    if (this.socketCount < this.services.limits.clients + EXTRA_HANDSHAKES) {
      tlsAcceptor.acceptSocket(socket);
      return;
    }
    this.services.statistics.connectionsRejected++;
    socket.destroy();
  }

  private acceptTlsSocket(socket: TLSSocket, protocolServer: ProtocolServer): void {
    const { statistics, limits } = this.services;
    if (this.isClosed) socket.destroy();
    else if (statistics.connectedClients < limits.clients) protocolServer.acceptTlsSocket(socket);
    else this.rejectConnection(socket, protocolServer);
  }

  private rejectConnection(socket: Socket, protocolServer: ProtocolServer): void {
    this.services.statistics.connectionsRejected++;
    socket.on('error', () => socket.destroy());
    socket.end(protocolServer.rejectionMessage, () => socket.destroy());
  }
}
