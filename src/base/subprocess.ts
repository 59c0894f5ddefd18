import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { getErrorCode } from './errors.ts';

export interface ExitResult {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

/** A child process with captured output. With `detached`, the child leads a new session and process group. */
export class Subprocess {
  readonly child: ChildProcess;
  /** Resolves after the child has exited, or failed to spawn, and its pipes have closed. */
  readonly exited: Promise<ExitResult>;
  isRunning = true;
  stdout = '';
  stderr = '';

  /** `stdout` and `stderr` each keep their last `maxOutputChars` characters. Spawn errors are appended to `stderr`. */
  constructor([file, ...args]: readonly string[], options: SpawnOptions = {}, maxOutputChars = Infinity) {
    this.child = spawn(file, args, options);
    const appendOutput = (name: 'stdout' | 'stderr', text: string) => {
      this[name] = (this[name] + text).slice(-maxOutputChars);
    };
    for (const name of ['stdout', 'stderr'] as const)
      this.child[name]?.setEncoding('utf8').on('data', (text) => appendOutput(name, text));
    for (const emitter of [this.child, this.child.stdin])
      emitter?.on('error', (error: Error) => appendOutput('stderr', `${error.message}\n`));
    this.exited = new Promise((resolve) => {
      this.child.on('close', (code, signal) => {
        this.isRunning = false;
        resolve({ code, signal, stdout: this.stdout, stderr: this.stderr });
      });
    });
  }

  get exitStatus(): string {
    return this.child.signalCode ?? `status ${this.child.exitCode}`;
  }

  stop(signal: NodeJS.Signals): Promise<ExitResult> {
    this.child.kill(signal);
    return this.exited;
  }

  /** Sends `signal` to the process group of a `detached` child. */
  stopGroup(signal: NodeJS.Signals): Promise<ExitResult> {
    if (this.isRunning && this.child.pid) sendSignal(-this.child.pid, signal);
    return this.exited;
  }
}

/** Sends `signal` to `pid`. Returns false if the process does not exist or belongs to another user. */
export function sendSignal(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    if (getErrorCode(error) === 'ESRCH' || getErrorCode(error) === 'EPERM') return false;
    throw error;
  }
}
