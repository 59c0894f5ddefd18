import { getErrorMessage, OperatorError } from '../base/errors.ts';
import type { Disk } from '../disk/disk.ts';
import { isTemporaryFile } from '../disk/files.ts';
import type { SnapshotRecord } from '../keyspace/key-type.ts';
import { Keyspace } from '../keyspace/keyspace.ts';
import { msgpack } from '../keyspace/msgpack.ts';
import type { BitErrors } from '../log/bit-errors.ts';
import type { CorruptBatch, CorruptFrame } from '../log/corrupt-batch.ts';
import { PAGE_BYTES } from '../log/frame.ts';
import { createLog, type Log } from '../log/log.ts';
import type { LogOptions } from '../log/options.ts';
import { type LogEnd, RECOVERY_HINT, recoverLog } from '../log/recovery.ts';
import { Segments } from '../log/segments.ts';
import { applyEffect } from '../types/apply-effect.ts';
import { createTargetResolver, EffectReader } from '../types/effect-reader.ts';
import type { Effect } from '../types/effects.ts';
import { createCorruptBatchHandler } from './integrity/corrupt-batch-replay.ts';
import { Restorer } from './snapshot/restore.ts';
import {
  CorruptSnapshotError,
  formatSnapshotName,
  isSnapshotCorruption,
  parseSnapshotPages,
  readSnapshot,
} from './snapshot/snapshot-file.ts';
import type { StorageOptions } from './storage.ts';

const PROGRESS_INTERVAL_MS = 1000;

export interface RecoveredStore {
  readonly keyspace: Keyspace;
  readonly log: Log;
  /** The snapshot that was loaded, and the one before it. */
  readonly retainedSnapshots: number[];
  readonly skippedSnapshots: number;
}

export type ReadOptions = Pick<LogOptions, 'clock' | 'limits' | 'logger'>;

export interface ReplayStart {
  readonly keyspace: Keyspace;
  readonly fromPage: number;
  readonly storeId?: string;
}

/** Loads the newest intact snapshot and replays the log after it. `onCorruptBatchReplayed` is for the admin tools. */
export async function replayLog(
  segments: Segments,
  options: ReadOptions,
  onCorruptBatchReplayed?: (batch: CorruptBatch) => void,
) {
  const pages = parseSnapshotPages(await segments.disk.list());
  const { keyspace, fromPage, storeId } = await findReplayStart(segments, pages, options);
  const totalBytes = segments.getBytesFrom(fromPage);
  const reportProgress = createProgressReporter('replaying the log', totalBytes, options);
  const replayBatch = createReplayer(keyspace);
  const replayCorruptBatch = createCorruptBatchHandler(replayBatch);
  const replay: Parameters<typeof recoverLog>[1] = {
    fromPage,
    snapshot: storeId ? { name: formatSnapshotName(fromPage), storeId } : undefined,
    onSegment: ({ firstPage }) => reportProgress(totalBytes - segments.getBytesFrom(firstPage)),
    onBatch: replayBatch,
    onCorruptBatch(batch) {
      const isReplayed = replayCorruptBatch(batch);
      if (isReplayed) onCorruptBatchReplayed?.(batch);
      return isReplayed;
    },
  };
  return { keyspace, fromPage, pages, end: await recoverLog(segments, replay, options.logger) };
}

/** Replays the log and starts its writer. `onBeforeWrite` runs after the replay, before the writer starts. */
export async function recoverStore(
  disk: Disk,
  options: StorageOptions,
  onBeforeWrite?: (end: LogEnd) => Promise<void>,
): Promise<RecoveredStore> {
  const segments = await Segments.list(disk, options.randomBytes, options.limits.openSegments);
  const { keyspace, fromPage, pages, end } = await replayLog(segments, options);
  await onBeforeWrite?.(end);
  const log = createLog(segments, end.truncatedBytes, options);
  for (const [page, frames] of Map.groupBy(end.corruptFrames, getPageOfFrame)) {
    const startOffset = frames[0].start % PAGE_BYTES;
    const endOffset = startOffset + frames[frames.length - 1].end - frames[0].start;
    log.corruption.add(page, startOffset, 'checksum mismatch', endOffset);
  }
  await log.writer.start(end);
  for (const name of await disk.list()) if (isTemporaryFile(name)) await disk.remove(name);
  const usable = pages.filter((page) => page <= fromPage);
  return { keyspace, log, retainedSnapshots: usable.slice(-2), skippedSnapshots: pages.length - usable.length };
}

function getPageOfFrame({ segment, start }: CorruptFrame): number {
  return segment.firstPage + Math.floor(start / PAGE_BYTES);
}

/** Returns a function that applies one batch of encoded effects to `keyspace`. */
export function createReplayer(keyspace: Keyspace, onEffect?: (effect: Effect) => void): (effects: Buffer) => void {
  const resolver = createTargetResolver(keyspace);
  return (effects) => {
    for (const reader = new EffectReader(effects, resolver); !reader.isDone;) {
      const effect = reader.readEffect();
      onEffect?.(effect);
      applyEffect(keyspace, effect);
    }
  };
}

export async function findReplayStart(
  segments: Segments,
  pages: readonly number[],
  options: ReadOptions,
): Promise<ReplayStart> {
  const { disk } = segments;
  let firstError: string | undefined;
  for (const page of pages.toReversed()) {
    try {
      return await loadSnapshot(disk, page, options, segments.bitErrors);
    } catch (error) {
      if (!isSnapshotCorruption(error)) throw error;
      const file = disk.getPath(formatSnapshotName(page));
      firstError ??= `${file} cannot be loaded (${getErrorMessage(error)})`;
      options.logger.error({ file, cause: getErrorMessage(error) }, 'skipped a corrupt snapshot');
    }
  }
  if (firstError && !segments.findStartingAt(0))
    throw new OperatorError(`${firstError}, and no older snapshot or complete log exists: ${RECOVERY_HINT}`);
  return { keyspace: new Keyspace(options.limits.databases), fromPage: 0 };
}

export async function loadSnapshot(
  disk: Disk,
  page: number,
  options: ReadOptions,
  bitErrors?: BitErrors,
): Promise<ReplayStart> {
  const restorer = new Restorer(options.limits.databases);
  const name = formatSnapshotName(page);
  const reportProgress = createProgressReporter('loading a snapshot', await disk.getSize(name), options);
  const applyChunk: Parameters<typeof readSnapshot>[2] = (body, endOffset) => {
    for (const record of msgpack.unpack(body) as SnapshotRecord[]) restorer.applyRecord(record);
    reportProgress(endOffset);
  };
  const { storeId } = await readSnapshot(disk, page, applyChunk, bitErrors?.createListener(name));
  if (!restorer.keyspace) throw new CorruptSnapshotError('the file is truncated');
  return { keyspace: restorer.keyspace, fromPage: page, storeId };
}

export function createProgressReporter(
  task: string,
  totalBytes: number,
  { clock, logger }: ReadOptions,
): (doneBytes: number) => void {
  let reportedAtMs = clock.elapsedMs();
  return (doneBytes) => {
    if (clock.elapsedMs() - reportedAtMs < PROGRESS_INTERVAL_MS) return;
    reportedAtMs = clock.elapsedMs();
    logger.info({ percent: Math.min(100, Math.floor((100 * doneBytes) / totalBytes)), totalBytes }, task);
  };
}
