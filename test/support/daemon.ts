import { join } from 'node:path';
import type { ExitResult } from './program.ts';
import { getRedisCommand } from './redis.ts';
import { Server, type ServerOptions } from './server.ts';

export const projectRoot = join(import.meta.dirname, '..', '..');

/** `TEST_AGAINST=redis` substitutes Redis for the daemon, to validate a test's expectations. */
export function getDaemonCommand(): string[] {
  if (process.env.TEST_AGAINST === 'redis') return getRedisCommand();
  return [process.execPath, join(projectRoot, 'dist', 'cli', 'main.js')];
}

export function startDaemon(options?: ServerOptions): Promise<Server> {
  return Server.start(getDaemonCommand(), options);
}

/** Runs a daemon that is expected to fail at startup, and kills it after 30 s otherwise. */
export async function runFailingStart(options?: ServerOptions): Promise<ExitResult> {
  const spawn = { timeout: 30_000, killSignal: 'SIGKILL' as const, ...options?.spawn };
  const { program } = await Server.launchProcess(getDaemonCommand(), { ...options, spawn });
  return program.exited;
}
