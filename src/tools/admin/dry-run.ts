// Runs the daemon's recovery with writes discarded, so that the tools predict its result exactly.
import { isCorruptionError, isSystemError } from '../../base/errors.ts';
import type { Logger } from '../../base/logger.ts';
import type { Extent } from '../../base/position.ts';
import { createDirectoryView } from '../../disk/directory-view.ts';
import type { Disk, DiskFile } from '../../disk/disk.ts';
import { type ReadOptions, replayLog } from '../../storage/recovery.ts';
import { SourceChangedError } from './consistent-view.ts';
import { listSegments } from './log-scan.ts';

export interface DryRun {
  readonly wouldStart: boolean;
  /** The payloads of each batch that recovery replays although some of its frames are corrupt. */
  readonly replayedPayloads: readonly Extent[];
}

const resolveImmediately = async (): Promise<void> => undefined;
const NULL_FILE: DiskFile = {
  read: async () => 0,
  readBlocking: () => 0,
  write: resolveImmediately,
  writeBlocking() {},
  truncate: resolveImmediately,
  sync: resolveImmediately,
  close: resolveImmediately,
};

export async function dryRunRecovery(source: Disk, options: ReadOptions): Promise<DryRun> {
  const segments = await listSegments({
    ...createDirectoryView(source, () => source.list()),
    open: async (name, mode) => (mode === 'read' ? source.open(name, mode) : NULL_FILE),
    rename: resolveImmediately,
    remove: resolveImmediately,
    syncDirectory: resolveImmediately,
  });
  const replayedPayloads: Extent[] = [];
  try {
    const logger: Logger = { debug() {}, warn() {}, error() {}, info: options.logger.info.bind(options.logger) };
    await replayLog(segments, { ...options, logger }, ({ payloads }) => replayedPayloads.push(payloads));
    return { wouldStart: true, replayedPayloads };
  } catch (error) {
    if (error instanceof SourceChangedError || (isSystemError(error) && !isCorruptionError(error))) throw error;
    return { wouldStart: false, replayedPayloads };
  } finally {
    await segments.close();
  }
}
