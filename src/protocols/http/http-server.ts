// The HTTP API is an adapter: each request runs commands from the RESP command table in its own session, and encodes
// their replies as JSON or MessagePack. So durability, permissions and limits have one implementation.
import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import type { ProtocolServer } from '../../transport/listeners.ts';
import type { TransportContext } from '../../transport/transport-context.ts';
import { type AppOptions, createApp } from './app.ts';
import { HttpClient } from './client.ts';
import { formatRawErrorResponse } from './errors.ts';

export class HttpServer implements ProtocolServer {
  readonly scheme = 'http';
  readonly rejectionMessage = formatRawErrorResponse(503, 'ERR max number of clients reached');
  private readonly context: TransportContext;
  private readonly options: AppOptions;
  private readonly clientsBySocket = new WeakMap<Socket, HttpClient>();
  /** The server is created on the first connection, because loading Fastify would more than double the startup time. */
  private server: Promise<Server> | undefined;

  constructor(context: TransportContext, options: AppOptions) {
    this.context = context;
    this.options = options;
  }

  acceptPlainSocket(socket: Socket): void {
    this.clientsBySocket.set(socket, new HttpClient(socket, this.context));
    this.server ??= createApp(this.context, this.options, (socket) => this.clientsBySocket.get(socket) as HttpClient);
    void this.server.then((server) => {
      if (socket.destroyed) return;
      server.emit('connection', socket);
      socket.resume();
    });
  }

  acceptTlsSocket(socket: Socket): void {
    this.acceptPlainSocket(socket);
  }
}
