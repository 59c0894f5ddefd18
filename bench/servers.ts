/** A server process with a temporary data directory. Exit handlers remove both. */

import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Subprocess } from '../src/base/subprocess.ts';
import { waitUntil } from '../src/base/wait-until.ts';
import { ReplyError } from '../src/client/connection.ts';
import { findFreePort, LOOPBACK } from '../src/client/loopback.ts';
import { ControlClient } from './control-client.ts';

/** The startup timeout, which is long because a restart may replay a large log. */
const START_TIMEOUT_MS = 300_000;
const STOP_TIMEOUT_MS = 60_000;
const OUTPUT_TAIL_CHARS = 2000;
/** Directory removal is retried, because a killed process may still be creating its last file. */
const REMOVE_OPTIONS = { recursive: true, force: true, maxRetries: 5 };

export interface Program {
  readonly name: string;
  /** The executable and its arguments, except `--port` and `--dir`. */
  readonly command: readonly string[];
  /** Replaces `process.env`. */
  readonly env?: NodeJS.ProcessEnv;
  /** The fsync policy that `command` sets. */
  readonly policy?: string;
  /** Send SIGTERM before SIGKILL, so that a profiler can write its output. */
  readonly stopsCleanly?: boolean;
  /** The port serves HTTP, so the server has no `client` and is ready once it listens. */
  readonly isHttpOnly?: boolean;
}

/** Runs `callback` on a new server with a data directory under `parentDir`, then removes both. */
export async function withServer<T>(
  program: Program,
  parentDir: string,
  callback: (server: Server) => Promise<T>,
): Promise<T> {
  const port = await findFreePort();
  const server = new Server(program, port, mkdtempSync(join(parentDir, 'millrace-bench-')));
  const cleanUpServer = () => {
    void server.kill();
    rmSync(server.dir, REMOVE_OPTIONS);
  };
  process.on('exit', cleanUpServer);
  try {
    await server.start();
    const result = await callback(server);
    if (program.stopsCleanly) await server.stop();
    return result;
  } catch (cause) {
    await server.kill();
    const output = server.output && `\nLast output:\n${server.output.trimEnd()}`;
    throw new Error(`${program.name}: ${(cause as Error).message}${output}`, { cause });
  } finally {
    await server.kill();
    await rm(server.dir, REMOVE_OPTIONS);
    process.off('exit', cleanUpServer);
  }
}

export class Server {
  readonly program: Program;
  readonly port: number;
  readonly dir: string;
  private subprocess: Subprocess | undefined;
  private controlClient: ControlClient | undefined;

  constructor(program: Program, port: number, dir: string) {
    this.program = program;
    this.port = port;
    this.dir = dir;
  }

  get pid(): number {
    const pid = this.subprocess?.isRunning && this.subprocess.child.pid;
    if (!pid) throw new Error('the server is not running');
    return pid;
  }

  /** The control client of the current process. Each `start` call replaces it. */
  get client(): ControlClient {
    if (!this.controlClient) throw new Error('the server is not running');
    return this.controlClient;
  }

  /** The tail of the latest process's stdout and stderr. */
  get output(): string {
    return this.subprocess ? this.subprocess.stdout + this.subprocess.stderr : '';
  }

  /** Starts the server on `dir`, with extra `flags`. Resolves to the milliseconds until it replies to PING. */
  async start(flags: readonly string[] = []): Promise<number> {
    const startMs = performance.now();
    const command = [...this.program.command, ...flags, '--port', String(this.port), '--dir', this.dir];
    // With `detached`, `kill` also reaches a child process that was forked to rewrite the log.
    const subprocess = new Subprocess(command, { detached: true, env: this.program.env }, OUTPUT_TAIL_CHARS);
    this.subprocess = subprocess;
    const hasStarted = () => {
      if (!subprocess.isRunning) throw new Error(`exited during startup with ${subprocess.exitStatus}`);
      return this.isReady();
    };
    if (await waitUntil(hasStarted, { timeoutMs: START_TIMEOUT_MS })) return performance.now() - startMs;
    throw new Error(`no reply within ${START_TIMEOUT_MS / 1000} s of startup`);
  }

  private async isReady(): Promise<boolean> {
    if (this.program.isHttpOnly) return isListening(this.port);
    this.controlClient = await connectIfReady(this.port);
    return this.controlClient !== undefined;
  }

  /** Sends SIGKILL synchronously, and resolves after the process has exited. `dir` is kept. */
  kill(): Promise<void> {
    return this.terminateProcess('SIGKILL');
  }

  /** Sends SIGTERM, and resolves after the process has exited or `STOP_TIMEOUT_MS` has passed. */
  stop(): Promise<void> {
    return Promise.race([this.terminateProcess('SIGTERM'), sleep(STOP_TIMEOUT_MS, undefined, { ref: false })]);
  }

  private async terminateProcess(signal: NodeJS.Signals): Promise<void> {
    this.controlClient?.close();
    this.controlClient = undefined;
    await this.subprocess?.stopGroup(signal);
  }

  /** Kills and starts the server. Resolves to the startup time in milliseconds. */
  async restart(): Promise<number> {
    await this.kill();
    return this.start();
  }
}

/** Resolves to undefined while the server is not listening or replies LOADING. */
async function connectIfReady(port: number): Promise<ControlClient | undefined> {
  const client = new ControlClient(port);
  try {
    await client.call('PING');
    return client;
  } catch (error) {
    client.close();
    if (error instanceof ReplyError && !error.reply.startsWith('LOADING')) throw error;
    return undefined;
  }
}

export function isListening(port: number): Promise<boolean> {
  const socket = connect(port, LOOPBACK);
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
