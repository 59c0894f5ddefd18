/** A load generator socket. All sockets share one read buffer, and allocate nothing per reply. */
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { formatCommand } from '../src/client/encoder.ts';
import { LOOPBACK } from '../src/client/loopback.ts';
import type { ClientWorkload } from './load.ts';
import { ID_DEPTH, ReplyScanner } from './scanner.ts';
import type { Histogram } from './statistics.ts';
import { type Argument, createBatch } from './traffic/encoding.ts';

const readBuffer = Buffer.alloc(1 << 20);

export interface Endpoint {
  readonly port: number;
  /** Set if the server was started with `--http-port`. */
  readonly httpPort?: number;
  /** The process whose CPU time is measured. */
  readonly pid?: number;
  /** If set, `port` uses TLS and must present this certificate. */
  readonly certificate?: string;
  /** The first command on each connection. */
  readonly handshake?: readonly Argument[];
}

function createHandshakeWorkload(handshake: Endpoint['handshake']): ClientWorkload {
  const batches = handshake ? [createBatch([formatCommand(handshake)])] : [];
  return { scanner: new ReplyScanner(ID_DEPTH.NONE), next: () => batches.pop() };
}

export class LoadConnection {
  private readonly socket: Socket;
  private readonly openedEvent: string;
  private clientWorkload: ClientWorkload;
  private latency: Histogram | undefined;
  private expectedReplies = 0;
  private sentAtMs = 0;
  private deadlineMs = 0;
  private onFinished: (() => void) | undefined;

  constructor({ port, certificate, handshake }: Endpoint) {
    const onread = { buffer: readBuffer, callback: (length: number) => this.receiveBytes(length) };
    const options = { host: LOOPBACK, port, onread };
    this.socket = (certificate ? connectTls({ ...options, ca: certificate }) : connect(options)).setNoDelay();
    this.openedEvent = certificate ? 'secureConnect' : 'connect';
    this.clientWorkload = createHandshakeWorkload(handshake);
  }

  async open(): Promise<void> {
    await once(this.socket, this.openedEvent);
    await this.run(this.clientWorkload, Number.POSITIVE_INFINITY);
  }

  /** Rejects when the socket closes for any reason. */
  async rejectOnClose(): Promise<never> {
    await once(this.socket, 'close');
    throw new Error('the server closed a connection');
  }

  run(clientWorkload: ClientWorkload, deadlineMs: number, latency?: Histogram): Promise<void> {
    this.clientWorkload = clientWorkload;
    this.expectedReplies = clientWorkload.scanner.replies;
    this.deadlineMs = deadlineMs;
    this.latency = latency;
    return new Promise((resolve) => {
      this.onFinished = resolve;
      this.sendBatch(performance.now());
    });
  }

  close(error?: Error): void {
    this.socket.destroy(error);
  }

  private sendBatch(nowMs: number): void {
    const batch = nowMs < this.deadlineMs ? this.clientWorkload.next() : undefined;
    if (!batch) {
      this.onFinished?.();
      return;
    }
    this.expectedReplies += batch.commands;
    this.sentAtMs = performance.now();
    this.socket.write(batch.bytes);
  }

  private receiveBytes(length: number): boolean {
    const { scanner } = this.clientWorkload;
    try {
      scanner.scan(readBuffer, length);
      if (scanner.replies > this.expectedReplies) throw new Error('received more replies than commands sent');
      if (scanner.replies === this.expectedReplies) {
        const nowMs = performance.now();
        this.latency?.record((nowMs - this.sentAtMs) * 1000);
        this.sendBatch(nowMs);
      }
    } catch (error) {
      this.close(error as Error);
    }
    return true;
  }
}
