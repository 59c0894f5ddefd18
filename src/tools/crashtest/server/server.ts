import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { stripVTControlCharacters } from 'node:util';
import { OperatorError } from '../../../base/errors.ts';
import { waitUntil } from '../../../base/wait-until.ts';
import { ConnectionError, ReplyError } from '../../../client/connection.ts';
import { findFreePort } from '../../../client/loopback.ts';
import { LIMITS } from '../limits.ts';
import { Client } from './client.ts';
import { substitutePlaceholders } from './command-line.ts';
import { ProcessTree } from './process-tree.ts';

const MAX_QUOTED_CHARS = 400;

interface ServerOptions {
  readonly command: string;
  readonly env: NodeJS.ProcessEnv;
  readonly dir: string;
  readonly outputPath: string;
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
}

type StartResult = { isServing: true; elapsedMs: number } | { isServing: false; hasExited: boolean; reason: string };

/** The server under test, across restarts. */
export class Server {
  private readonly options: ServerOptions;
  private readonly clients = new Set<Client>();
  private processTree?: ProcessTree;
  private port = 0;

  constructor(options: ServerOptions) {
    this.options = options;
    options.signal.addEventListener('abort', () => this.disconnectClients());
  }

  /** The tail of the output since the last start. */
  get output(): string {
    const file = openSync(this.options.outputPath, 'r');
    const tail = Buffer.alloc(LIMITS.outputBytes);
    const length = readSync(file, tail, 0, tail.length, Math.max(0, fstatSync(file).size - tail.length));
    closeSync(file);
    return stripVTControlCharacters(tail.toString('utf8', 0, length));
  }

  get outputSummary(): string {
    const tail = this.output.trim().split('\n').slice(-3).join(' ').slice(-MAX_QUOTED_CHARS);
    return tail ? `its output ended with: ${tail}` : 'its output was empty';
  }

  /** Starts the server, and waits until it exits or XLEN gets a reply other than LOADING, for at most `timeoutMs`. */
  async start(): Promise<StartResult> {
    const { command, env, dir, outputPath, timeoutMs } = this.options;
    this.port = await findFreePort();
    const startedAt = performance.now();
    const processTree = new ProcessTree(substitutePlaceholders(command, this.port, dir), env, outputPath);
    this.processTree = processTree;
    const isSettled = await waitUntil(async () => !processTree.isAlive || (await this.isResponding()), this.options);
    if (isSettled && processTree.isAlive) return { isServing: true, elapsedMs: performance.now() - startedAt };
    const failure = isSettled
      ? `exited with ${processTree.shell.exitStatus}`
      : `did not respond on port ${this.port} in ${timeoutMs / 1000} s`;
    return { isServing: false, hasExited: isSettled, reason: `${failure}, and ${this.outputSummary}` };
  }

  connect(): Client {
    this.options.signal.throwIfAborted();
    const client = new Client(this.port, this.options.timeoutMs);
    client.socket.on('close', () => this.clients.delete(client));
    this.clients.add(client);
    return client;
  }

  async withClient<T>(callback: (client: Client) => Promise<T>): Promise<T> {
    const client = this.connect();
    return callback(client).finally(() => client.close());
  }

  async kill(): Promise<void> {
    await this.processTree?.kill();
  }

  /** Sends SIGTERM, and SIGKILL after `timeoutMs`. */
  async stop(): Promise<void> {
    this.processTree?.requestStop();
    await waitUntil(() => !this.processTree?.isAlive, this.options);
    await this.kill();
  }

  /** Throws if the server still responds after SIGKILL, in which case no fault was injected. */
  async assertTerminated(): Promise<void> {
    if (!(await this.isResponding())) return;
    const hint = '--server must run it as a child process, not through a service manager or a container';
    throw new OperatorError(`the server on port ${this.port} still responds after SIGKILL: ${hint}`);
  }

  disconnectClients(): void {
    for (const client of this.clients) client.close();
  }

  private async isResponding(): Promise<boolean> {
    try {
      await this.withClient((client) => client.call('XLEN', 'crashtest:probe'));
      return true;
    } catch (error) {
      if (error instanceof ConnectionError) return false;
      if (error instanceof ReplyError) return !error.message.includes('LOADING');
      throw error;
    }
  }
}
