import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { Connection, ConnectionClosedError } from '../../src/client/connection.ts';
import { decodeFrame, type Frame, type Reply, toReply } from '../../src/client/decoder.ts';
import { type Argument, encodeCommand } from '../../src/client/encoder.ts';

export { ConnectionClosedError };

/** Shorter than the test timeout, so that a missing reply fails at the read. */
const REPLY_TIMEOUT_MS = 30_000;

/** A `Connection` for tests: writes and reads are separate steps, strings are UTF-8, and error replies are values. */
export class Client {
  readonly socket: Socket;
  readonly #connection: Connection;

  static async open(port: number): Promise<Client> {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'connect');
    return new Client(socket);
  }

  constructor(socket: Socket) {
    this.socket = socket;
    this.#connection = new Connection(socket, 'the server', REPLY_TIMEOUT_MS);
  }

  send(...command: Argument[]): void {
    this.socket.write(encodeCommand(command));
  }

  /** Resolves once the kernel has accepted `bytes`, or the connection has closed. */
  write(bytes: string | Buffer): Promise<void> {
    return new Promise((resolve) => this.socket.write(bytes, () => resolve()));
  }

  call(...command: Argument[]): Promise<Reply> {
    this.send(...command);
    return this.read();
  }

  pipeline(commands: Argument[][]): Promise<Reply[]> {
    this.socket.write(Buffer.concat(commands.map(encodeCommand)));
    return this.readReplies(commands.length);
  }

  async read(encoding?: BufferEncoding): Promise<Reply> {
    return toReply(await this.readFrame(), encoding);
  }

  async readReplies(count: number): Promise<Reply[]> {
    const replies: Reply[] = [];
    while (replies.length < count) replies.push(await this.read());
    return replies;
  }

  async readUntilClosed(): Promise<Reply[]> {
    const replies: Reply[] = [];
    try {
      for (;;) replies.push(await this.read());
    } catch (error) {
      if (error instanceof ConnectionClosedError) return replies;
      throw error;
    }
  }

  async readFrame(): Promise<Frame> {
    return decodeFrame(await this.#connection.read());
  }

  /**
   * Waits until the server has read the small writes already made on other connections. They were readable no later
   * than the first PING, and the second is served in a later iteration of the server's event loop.
   */
  async waitForServerReads(): Promise<void> {
    await this.call('PING');
    await this.call('PING');
  }

  close(): void {
    this.socket.destroy();
  }
}
