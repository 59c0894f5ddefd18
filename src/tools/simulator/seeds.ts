import type { FsyncPolicy } from '../../log/options.ts';
import { ArchiveRun } from './archive/archive-run.ts';
import { SimulationRun } from './run.ts';

const ARCHIVE_PERIOD = 10;

export function createRun(seed: number, policy?: FsyncPolicy, hasArchive = seed % ARCHIVE_PERIOD === 0): SimulationRun {
  return (hasArchive ? ArchiveRun : SimulationRun).fromSeed(seed, policy);
}
