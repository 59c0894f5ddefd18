import type { SpawnOptionsWithoutStdio } from 'node:child_process';
import { onTestFinished } from 'vitest';
import { waitUntil } from '../../src/base/wait-until.ts';
import { isError } from '../../src/client/decoder.ts';
import { findFreePort } from '../../src/client/loopback.ts';
import { Client } from './client.ts';
import { type ExitResult, Program } from './program.ts';
import { createTempDirectory } from './temp-directory.ts';

export interface ServerOptions {
  /** Flags other than `--port` and `--dir`. */
  args?: readonly string[];
  /** The data directory. Defaults to a temporary directory. `null` omits `--dir`. */
  dir?: string | null;
  port?: number;
  spawn?: SpawnOptionsWithoutStdio;
}

export { findFreePort };

/** A RESP server on loopback that keeps its port and directory across restarts. Killed when the test ends. */
export class Server {
  readonly port: number;
  readonly dir: string | null;
  /** The most recently started server process. */
  program: Program;
  #spawnProgram: () => Program;

  /** Starts the process without waiting until it is ready. */
  static async launchProcess(command: readonly string[], options: ServerOptions = {}): Promise<Server> {
    return new Server(command, options.port ?? (await findFreePort()), options);
  }

  static async start(command: readonly string[], options?: ServerOptions): Promise<Server> {
    const server = await Server.launchProcess(command, options);
    await server.#waitUntilServing();
    return server;
  }

  private constructor(command: readonly string[], port: number, options: ServerOptions) {
    const { args = [], dir = createTempDirectory(), spawn } = options;
    this.port = port;
    this.dir = dir;
    const flags = ['--port', String(port), ...(dir === null ? [] : ['--dir', dir]), ...args];
    this.#spawnProgram = () => new Program([...command, ...flags], spawn);
    this.program = this.#spawnProgram();
  }

  /** Resolves after the server's first reply. The client may still need to authenticate. */
  async connect(protocol: 2 | 3 = 2): Promise<Client> {
    const client = await Client.open(this.port);
    onTestFinished(() => client.close());
    const reply = await (protocol === 3 ? client.call('HELLO', 3) : client.call('PING'));
    if (isError(reply) && !reply.error.startsWith('NOAUTH')) {
      client.close();
      throw new Error(reply.error);
    }
    return client;
  }

  stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<ExitResult> {
    return this.program.stop(signal);
  }

  kill(): Promise<ExitResult> {
    return this.stop('SIGKILL');
  }

  /** Kills the process if it still runs, and starts another. */
  async restart(): Promise<void> {
    await this.kill();
    this.program = this.#spawnProgram();
    await this.#waitUntilServing();
  }

  async #waitUntilServing(): Promise<void> {
    const isServing = async () => {
      const { isRunning, stdout, stderr } = this.program;
      if (!isRunning) throw new Error(`The server exited during startup:\n${stdout}${stderr}`);
      const client = await this.connect().catch(() => undefined);
      client?.close();
      return client !== undefined;
    };
    await waitUntil(isServing, { timeoutMs: Infinity, intervalMs: 20 });
  }
}
