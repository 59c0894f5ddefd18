import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { Client } from '../../transport/client.ts';
import type { TransportContext } from '../../transport/transport-context.ts';
import { HttpError } from './errors.ts';
import { RequestContext } from './request-context.ts';

export class HttpClient extends Client {
  isStopping = false;
  protected readonly sessionId = undefined;
  private readonly requests: Array<{ context: RequestContext; response: ServerResponse }> = [];

  constructor(socket: Socket, context: TransportContext) {
    super(socket, context);
    socket.on('error', () => this.close());
    socket.on('close', () => this.close());
  }

  /** Creates the context of a new request. The context ends when `response` or the connection closes. */
  beginRequest(response: ServerResponse): RequestContext {
    const { requests } = this;
    const maxCount = this.context.services.limits.httpPipelinedRequests;
    if (this.isClosed || this.isStopping) throw new HttpError(503, 'the daemon is stopping');
    if (requests.length >= maxCount) throw new HttpError(429, `more than ${maxCount} pipelined requests`);
    const request = { context: new RequestContext(this), response };
    requests.at(-1)?.context.setSuccessor(request.context);
    requests.push(request);
    response.on('close', () => {
      request.context.end();
      requests.splice(requests.indexOf(request), 1);
      if (this.isStopping && requests.length === 0) this.socket.destroySoon();
    });
    return request.context;
  }

  /** Closes the connection after sending `rawResponse`, or after the outstanding response to an earlier request. */
  rejectInput(rawResponse: string): void {
    const response = this.requests.at(0)?.response;
    if (response?.req.complete || response?.headersSent) {
      this.closeAfterReplies();
    } else {
      if (this.socket.writable) this.socket.write(rawResponse);
      this.close();
    }
  }

  /** Does nothing, because Node's HTTP server enforces the timeouts of HTTP connections. */
  closeIfStalled(): void {}

  closeAfterReplies(): void {
    this.isStopping = true;
    for (const { context } of this.requests) context.stopWaiting();
    if (this.requests.length === 0) this.socket.destroySoon();
  }

  protected closeSessions(): void {
    for (const { context } of this.requests) context.end();
  }
}
