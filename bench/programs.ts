/** The servers that can be measured, and the command line that starts each. */
import { execFileSync } from 'node:child_process';
import { accessSync, constants, existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, delimiter, join } from 'node:path';
import { LOOPBACK } from '../src/client/loopback.ts';
import type { Program } from './servers.ts';

export const FSYNC_POLICIES = ['always', 'everysec', 'no'] as const;
export type FsyncPolicy = (typeof FSYNC_POLICIES)[number];

const PEER_NAMES = ['redis-server', 'valkey-server'];
const VERSION_TIMEOUT_MS = 5000;

/** Creates the program that runs millrace with fsync policy `policy`. `root` is a built checkout of millrace. */
export function createMillraceProgram(policy: FsyncPolicy, root = join(import.meta.dirname, '..')): Program {
  const manifest: { version: string; bin: { millrace: string } } = JSON.parse(
    readFileSync(join(root, 'package.json'), 'utf8'),
  );
  const script = join(root, manifest.bin.millrace);
  if (!existsSync(script)) throw new Error(`${script} is missing: run npm run build`);
  return { name: `millrace ${manifest.version}`, command: [process.execPath, script, '--appendfsync', policy], policy };
}

/** Creates a program that starts millrace with `commandLine`, which may run another build or a profiler. */
export function createCustomProgram(commandLine: string, policy: FsyncPolicy): Program {
  const command = [...commandLine.trim().split(/\s+/), '--appendfsync', policy];
  return { name: 'millrace', command, policy, stopsCleanly: true };
}

/** Finds the servers at `paths`, then those on PATH, deduplicated by real path. */
export function findPeers(paths: readonly string[], policy: FsyncPolicy): Program[] {
  const unusable = paths.find((path) => !isExecutable(path));
  if (unusable) throw new Error(`--peer ${unusable} is not an executable file`);
  const all = [...paths, ...PEER_NAMES.flatMap((name) => findOnPath(name) ?? [])];
  const targets = all.map((path) => realpathSync(path));
  const distinct = all.filter((_, index) => targets.indexOf(targets[index]) === index);
  const names = distinct.map(detectServerName);
  return distinct.map((path, index) => ({
    // Results are keyed by name, so two builds of one version need distinct names.
    name: names.indexOf(names[index]) === index ? names[index] : `${names[index]} (${index + 1})`,
    command: [path, '--bind', LOOPBACK, '--save', '', '--appendonly', 'yes', '--appendfsync', policy],
    policy,
  }));
}

export function findOnPath(name: string): string | undefined {
  const directories = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return directories.map((directory) => join(directory, name)).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Converts `Redis server v=8.8.0 sha=...` to `Redis 8.8.0`. Falls back to the base name of `path`. */
function detectServerName(path: string): string {
  try {
    const banner = execFileSync(path, ['--version'], { encoding: 'utf8', stdio: 'pipe', timeout: VERSION_TIMEOUT_MS });
    const match = /^(\w+) server v=(\S+)/.exec(banner);
    return match ? `${match[1]} ${match[2]}` : basename(path);
  } catch {
    return basename(path);
  }
}
