import type { ChildProcessWithoutNullStreams, SpawnOptionsWithoutStdio } from 'node:child_process';
import { onTestFinished } from 'vitest';
import { Subprocess } from '../../src/base/subprocess.ts';

export type { ExitResult } from '../../src/base/subprocess.ts';

/** A `Subprocess` that is killed when the current test ends. With `detached`, its whole process group is killed. */
export class Program extends Subprocess {
  declare readonly child: ChildProcessWithoutNullStreams;

  constructor(command: readonly string[], options: SpawnOptionsWithoutStdio = {}) {
    super(command, options);
    onTestFinished(async () => void (await (options.detached ? this.stopGroup('SIGKILL') : this.stop('SIGKILL'))));
  }
}

/** Runs `command` to completion and returns its stdout. Throws unless the exit status is 0. */
export async function runProgram(
  command: readonly string[],
  { input, ...options }: SpawnOptionsWithoutStdio & { input?: string | Buffer } = {},
): Promise<string> {
  const program = new Program(command, { detached: true, ...options });
  program.child.stdin.end(input);
  const { code, stdout, stderr } = await program.exited;
  if (code !== 0) throw new Error(`${command.join(' ')} exited with ${program.exitStatus}:\n${stdout}${stderr}`);
  return stdout;
}
