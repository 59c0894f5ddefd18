import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { getErrorCode, getErrorMessage, OperatorError } from '../base/errors.ts';
import type { Address } from './address.ts';
import { decodeValues, type Value } from './decoder.ts';
import { type Command, type EncodedCommands, encodeCommands } from './encoder.ts';
import { type RawReply, type ReplyLimit, ReplyScanner } from './scanner.ts';

const ERROR_TYPE = 0x2d;
/** The default reply timeout, which exceeds the time that a server may delay a write while it frees disk space. */
const DEFAULT_TIMEOUT_MS = 60_000;

export class ReplyError extends Error {
  readonly reply: string;

  constructor(serverName: string, reply: string) {
    super(`${serverName} replied: ${reply}`);
    this.reply = reply;
  }
}

/** The connection failed, so pending commands may or may not have run. */
export class ConnectionError extends OperatorError {}

/** The socket closed or failed, as opposed to a timeout or invalid RESP. */
export class ConnectionClosedError extends ConnectionError {}

interface PendingRequest {
  remainingReplies: number;
  error: ReplyError | undefined;
  readonly checksErrors: boolean;
  readonly limit: ReplyLimit | undefined;
  readonly resolve: (reply: RawReply) => void;
  readonly reject: (error: Error) => void;
}

/** A RESP client that pipelines the commands of one event loop iteration, and never retries or reconnects. */
export class Connection {
  failure: ConnectionError | undefined = undefined;
  readonly socket: Socket;
  private readonly serverName: string;
  private readonly scanner = new ReplyScanner();
  private readonly pendingRequests: PendingRequest[] = [];

  /** Connects to `address`, authenticates, and selects `database`. */
  static async open({ role, label, host, port, isTls, credentials }: Address, database = 0): Promise<Connection> {
    const socket = isTls ? connectTls({ host, port, servername: isIP(host) ? undefined : host }) : connect(port, host);
    const connection = new Connection(socket, `the ${role} ${label}`);
    try {
      if (credentials.length > 0) await connection.call('AUTH', ...credentials);
      if (database !== 0) await connection.call('SELECT', database);
      return connection;
    } catch (error) {
      connection.close();
      // Remove the password: a server that lacks AUTH quotes the command's arguments in its error reply.
      if (error instanceof ReplyError) error.message = error.message.replace(/, with args.*/s, '');
      throw error;
    }
  }

  /** The connection fails if `socket` is idle for `timeoutMs` while a reply is pending. */
  constructor(socket: Socket, serverName = 'the server', timeoutMs = DEFAULT_TIMEOUT_MS) {
    this.serverName = serverName;
    this.socket = socket
      .setNoDelay()
      .setTimeout(timeoutMs)
      .on('timeout', () => this.pendingRequests.length > 0 && this.abort(`no reply in ${timeoutMs} ms`))
      .on('error', (error) => this.abort(error.message.trim() || getErrorCode(error), ConnectionClosedError))
      .on('close', () => this.abort(this.pendingRequests[0]?.error?.reply ?? 'socket closed', ConnectionClosedError))
      .on('data', (chunk: Buffer) => {
        this.scanner.push(chunk);
        this.dispatchReplies();
      });
  }

  async call(...command: Command): Promise<Value> {
    const { bytes, ends } = await this.send([encodeCommands([command])]);
    const values = decodeValues(bytes);
    return ends ? values : values[0];
  }

  /** Resolves to the last reply to `batches`. Rejects with the first error among the replies and their items. */
  send(batches: readonly EncodedCommands[], limit?: ReplyLimit): Promise<RawReply> {
    const { socket, failure } = this;
    if (failure) return Promise.reject(failure);
    if (!socket.writableCorked) {
      socket.cork();
      setImmediate(() => socket.uncork());
    }
    for (const { bytes } of batches) socket.write(bytes);
    const replyCount = batches.reduce((sum, { count }) => sum + count, 0);
    return this.enqueueRequest(replyCount, true, limit);
  }

  /** Resolves to the next reply, even an error reply. Use for push messages and for commands written to `socket`. */
  read(): Promise<RawReply> {
    // Restart the idle timer explicitly, because `read` makes no socket write that would restart it.
    this.socket.setTimeout(this.socket.timeout ?? 0);
    return this.enqueueRequest(1, false);
  }

  close(): void {
    this.socket.destroy();
  }

  private enqueueRequest(remainingReplies: number, checksErrors: boolean, limit?: ReplyLimit): Promise<RawReply> {
    return new Promise((resolve, reject) => {
      const request = { remainingReplies, error: undefined, checksErrors, limit, resolve, reject };
      if (this.pendingRequests.push(request) > 1) return;
      this.dispatchReplies();
      if (this.failure) this.pendingRequests.pop()?.reject(this.failure);
    });
  }

  private dispatchReplies(): void {
    try {
      while (this.pendingRequests.length > 0) {
        const request = this.pendingRequests[0];
        request.remainingReplies -= this.scanner.skipStatuses(request.remainingReplies - 1);
        const reply = this.scanner.next(request.limit);
        if (!reply) return;
        if (request.checksErrors) request.error ??= this.findReplyError(reply);
        if (--request.remainingReplies > 0) continue;
        this.pendingRequests.shift();
        if (request.error) request.reject(request.error);
        else request.resolve(reply);
      }
    } catch (error) {
      this.abort(getErrorMessage(error));
    }
  }

  private findReplyError({ bytes, ends }: RawReply): ReplyError | undefined {
    const offset = bytes[0] === ERROR_TYPE ? 0 : ends?.find((end) => bytes[end] === ERROR_TYPE);
    if (offset === undefined) return undefined;
    return new ReplyError(this.serverName, decodeValues(bytes.subarray(offset))[0] as string);
  }

  private abort(reason: string | undefined, errorClass = ConnectionError): void {
    this.failure ??= new errorClass(`connection to ${this.serverName} failed: ${reason}`);
    this.close();
    for (const { reject } of this.pendingRequests.splice(0)) reject(this.failure);
  }
}
