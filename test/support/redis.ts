import { spawnSync } from 'node:child_process';
import { Server, type ServerOptions } from './server.ts';

/** Returns `program`, or throws with installation instructions if version 8.8 is not on PATH. */
export function requireRedis(program: 'redis-server' | 'redis-cli' | 'redis-benchmark'): string {
  const { stdout } = spawnSync(program, ['--version'], { encoding: 'utf8' });
  if (/[ =]8\.8\.\d/.test(stdout ?? '')) return program;
  throw new Error(
    `This test needs ${program} 8.8 on PATH, and found ${stdout?.trim() || 'none'}. Install Redis 8.8, for example ` +
      'with `micromamba create -p DIR -c conda-forge redis-server=8.8.0`, and add DIR/bin to PATH.',
  );
}

/** Returns the command for Redis with millrace's default durability. */
export function getRedisCommand(): string[] {
  const durability = ['--save', '', '--appendonly', 'yes', '--appendfsync', 'always'];
  return [requireRedis('redis-server'), '--bind', '127.0.0.1', ...durability];
}

export function startRedis(options?: ServerOptions): Promise<Server> {
  return Server.start(getRedisCommand(), options);
}
