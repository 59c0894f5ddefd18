import type { SpawnOptionsWithoutStdio } from 'node:child_process';
import type { Socket } from 'node:net';
import { expect, onTestFinished, vi } from 'vitest';
import { Client } from './client.ts';
import { getDaemonCommand } from './daemon.ts';
import { Program } from './program.ts';
import { createTempDirectory } from './temp-directory.ts';

/** Starts a daemon with exactly `args` in a temporary directory, and waits for its ready message. */
export async function launchDaemon(args: readonly string[], options?: SpawnOptionsWithoutStdio): Promise<Program> {
  const program = new Program([...getDaemonCommand(), ...args], { cwd: createTempDirectory(), ...options });
  await vi.waitUntil(() => !program.isRunning || program.stdout.includes('ready to accept'), 30_000);
  expect(program.stderr).toBe('');
  return program;
}

export function createSocketClient(socket: Socket): Client {
  onTestFinished(() => void socket.destroy());
  return new Client(socket);
}
