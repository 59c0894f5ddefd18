import { statfsSync } from 'node:fs';
import { availableParallelism, cpus, release, totalmem, type } from 'node:os';

const TMPFS_MAGIC = 0x01021994;

/** Describes the CPU, memory, OS and Node version, for the results. */
export function describeMachine(): string {
  const processor = `${availableParallelism()} x ${cpus()[0]?.model.trim() ?? 'unknown CPU'}`;
  return `${processor}, ${Math.round(totalmem() / 2 ** 30)} GiB, ${type()} ${release()}, Node ${process.version}`;
}

export function isInMemory(dir: string): boolean {
  return statfsSync(dir).type === TMPFS_MAGIC;
}

export function getFreeBytes(dir: string): number {
  const { bavail, bsize } = statfsSync(dir);
  return bavail * bsize;
}
