import { lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { computeSum } from '../statistics.ts';

const BLOCK_BYTES = 512;

/** Returns the disk usage of `path`, as `du` counts it. Files deleted during the scan count as 0. */
export async function getAllocatedBytes(path: string): Promise<number> {
  try {
    const stats = await lstat(path);
    const names = stats.isDirectory() ? await readdir(path) : [];
    return (
      stats.blocks * BLOCK_BYTES +
      computeSum(await Promise.all(names.map((name) => getAllocatedBytes(join(path, name)))))
    );
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return 0;
    throw error;
  }
}
