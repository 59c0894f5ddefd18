// Recovery follows the chain of segments, replays each complete batch, and classifies the end of each segment.
// Startup fails rather than discard a byte that is known to have been synced.
//
//   a frame that fails its checksum                        known synced            not known synced
//   has one flipped bit                                    corrected               corrected
//   the same, and zeros exactly on sector boundaries       corrected               ends the scan: torn
//   has corrupt payloads, and valid effects in its batch   replayed, not served    replayed, not served
//   the same, and a zero sector or a destroyed header      replayed, not served    ends the scan: torn
//   anything else                                          ends the scan: corrupt  ends the scan: torn
//
// `SegmentScanner` applies those rows, and `classifySegmentEnd` handles the offset at which it stopped.
import { OperatorError } from '../base/errors.ts';
import { KIB, MIB } from '../base/limits.ts';
import type { Logger } from '../base/logger.ts';
import type { DiskFile } from '../disk/disk.ts';
import { tryWithSpace, withFile, writeFileAtomically } from '../disk/files.ts';
import type { CorruptBatchHandler, CorruptFrame } from './corrupt-batch.ts';
import type { FileHeader } from './file-header.ts';
import { PAGE_BYTES } from './frame.ts';
import { Segment } from './segment.ts';
import { SegmentScan, SegmentScanner } from './segment-scan.ts';
import type { Segments } from './segments.ts';
import { readShutdownMarker, SHUTDOWN_MARKER_NAME } from './shutdown-marker.ts';

export const TRUNCATED_TAIL_SUFFIX = '.cut';
export const RECOVERY_HINT = 'restore a backup, or run `millrace check <directory>` to list recoverable data';
const COPY_BYTES = MIB;
const SMALL_COPY_BYTES = 16 * KIB;

function classifySegmentEnd(scan: SegmentScan, hasSuccessor: boolean, hasWrittenSuccessor: boolean) {
  if (scan.isSealed) return hasSuccessor ? 'continues' : 'missing successor';
  // A segment is sealed and synced before its successor is written.
  if (hasWrittenSuccessor || scan.knownSyncedBytes > scan.validEnd) return 'corrupt';
  if (scan.validEnd === scan.committedEnd && scan.endsInOnlySetBit) return 'flipped zero fill';
  return scan.writtenEnd > scan.committedEnd ? 'torn' : 'clean';
}

/** The segment and offset at which the writer resumes after recovery. */
export interface LogEnd {
  readonly segment: Segment;
  readonly header: FileHeader;
  readonly offset: number;
  readonly truncatedBytes: number;
}

interface RecoveredLog extends LogEnd {
  readonly corruptFrames: readonly CorruptFrame[];
}

interface OwnedFile {
  readonly name: string;
  readonly storeId: string;
}

export interface Replay {
  readonly fromPage: number;
  /** The snapshot that precedes `fromPage`. */
  readonly snapshot?: OwnedFile;
  onBatch(effects: Buffer): void;
  readonly onCorruptBatch: CorruptBatchHandler;
  onSegment(segment: Segment): void;
}

export async function recoverLog(segments: Segments, replay: Replay, logger: Logger): Promise<RecoveredLog> {
  const { bitErrors, disk } = segments;
  const shutdownMarker = await readShutdownMarker(disk, logger, bitErrors.createListener(SHUTDOWN_MARKER_NAME));
  if (segments.commitLog.length === 0 && replay.fromPage === 0 && !shutdownMarker) await segments.create(0);
  // Syncs the directory, because a killed daemon may have left unsynced directory entries.
  await disk.syncDirectory();
  const scanner = new SegmentScanner(segments, replay.onCorruptBatch);
  let corruptFrames: CorruptFrame[] = [];
  const newest = segments.commitLog.at(-1);
  const newestHeader = newest && (await segments.getHeader(newest));
  const requireSameStore = createStoreIdCheck(segments);
  if (newestHeader) requireSameStore({ name: newest.name, storeId: newestHeader.storeId });
  if (replay.snapshot) requireSameStore(replay.snapshot);
  if (shutdownMarker) requireSameStore({ name: SHUTDOWN_MARKER_NAME, storeId: shutdownMarker.storeId });
  let segment = segments.findStartingAt(replay.fromPage) ?? throwMissingSegment(segments, replay.fromPage);
  for (;;) {
    const header = (await segments.getHeader(segment)) ?? throwCorruptSegment(segments, segment, 0, 'invalid header');
    requireSameStore({ name: segment.name, storeId: header.storeId });
    replay.onSegment(segment);
    const later = segments.commitLog.slice(segments.commitLog.indexOf(segment) + 1);
    const hasWrittenSuccessor = later.length > 1 || later.some(({ fileBytes }) => fileBytes > PAGE_BYTES);
    const scan = new SegmentScan();
    if (hasWrittenSuccessor) scan.knownSyncedBytes = segment.fileBytes;
    else if (shutdownMarker?.salt === header.salt && shutdownMarker.firstPage === header.firstPage) {
      scan.knownSyncedBytes = Math.max(scan.knownSyncedBytes, shutdownMarker.syncedBytes ?? 0);
    }
    await scanner.scan(segment, header.salt, replay.onBatch, scan);
    corruptFrames = corruptFrames.concat(scan.corruptFrames);
    const successorPage = segment.firstPage + Math.ceil(scan.committedEnd / PAGE_BYTES);
    const hasSuccessor = later[0]?.firstPage === successorPage;
    const endState = classifySegmentEnd(scan, hasSuccessor, hasWrittenSuccessor);
    if (endState === 'missing successor') throwMissingSegment(segments, successorPage);
    if (!scan.isSealed && endState !== 'corrupt' && shutdownMarker && shutdownMarker.firstPage > segment.firstPage) {
      throwMissingSegment(segments, shutdownMarker.firstPage);
    }
    if (endState === 'corrupt') {
      const cause = `invalid frame, below the synced offset ${scan.knownSyncedBytes}`;
      throwCorruptSegment(segments, segment, scan.validEnd, cause);
    }
    if (endState === 'torn') await saveTornTail(segments, segment, scan, logger);
    if (endState === 'flipped zero fill') bitErrors.createListener(segment.name)(scan.writtenEnd - 1, 0);
    await bitErrors.flush(logger);
    if (!hasWrittenSuccessor && !segments.isRemote(segment)) await syncRecoveredTail(segments, segment, scan);
    if (endState === 'continues') {
      segment = later[0];
      continue;
    }
    // Removes the successor of an unsealed segment. It has only a header, and `segment` may grow into its page numbers.
    for (const unused of later) await segments.remove(unused);
    if (later.length > 0) await disk.syncDirectory();
    const truncatedBytes = endState === 'torn' ? scan.writtenEnd - scan.committedEnd : 0;
    return { segment, header, offset: scan.committedEnd, truncatedBytes, corruptFrames };
  }
}

function throwMissingSegment(segments: Segments, page: number): never {
  throw new OperatorError(`the log segment ${segments.getPath(new Segment(page, 0))} is missing: ${RECOVERY_HINT}`);
}

/** Returns a function that throws unless `file` has the data ID of the first file that it checked. */
function createStoreIdCheck(segments: Segments): (file: OwnedFile) => void {
  let first: OwnedFile | undefined;
  return (file) => {
    first ??= file;
    segments.storeId = first.storeId;
    if (file.storeId === first.storeId) return;
    const path = segments.disk.getPath(file.name);
    throw new OperatorError(`${path} has another data ID than ${first.name}: ${RECOVERY_HINT}`);
  };
}

function throwCorruptSegment(segments: Segments, segment: Segment, offset: number, cause: string): never {
  const path = segments.getPath(segment);
  throw new OperatorError(`segment ${path} is corrupt at offset ${offset} (${cause}): ${RECOVERY_HINT}`);
}

/**
 * Copies the torn write at the end of `segment` to a separate file and logs it, because corruption after the last sync
 * marker can look like a torn write.
 */
async function saveTornTail(segments: Segments, segment: Segment, scan: SegmentScan, logger: Logger): Promise<void> {
  const { disk } = segments;
  const existingNames = new Set(await disk.list());
  const offset = scan.committedEnd;
  const formatName = (copy: string): string => `${segment.name}.${offset}${copy}${TRUNCATED_TAIL_SUFFIX}`;
  let name = formatName('');
  for (let copy = 2; existingNames.has(name); copy++) name = formatName(`.${copy}`);
  const bytes = scan.writtenEnd - offset;
  const fields = { file: segments.getPath(segment), offset, bytes };
  // The copy is skipped if it would use up the reserve or prevent the start.
  const hasSpace = bytes <= SMALL_COPY_BYTES + (await disk.getSpace()).freeBytes / 2;
  const writeCopy = (file: DiskFile) => copyRange(segments, segment, [offset, scan.writtenEnd], file, 0);
  const isSaved = hasSpace && (await tryWithSpace(writeFileAtomically(disk, name, writeCopy)));
  if (isSaved) logger.warn({ ...fields, copy: disk.getPath(name) }, 'truncated a torn write, and saved a copy');
  else logger.warn(fields, 'truncated a torn write, with no space to save a copy');
}

/**
 * Rewrites and syncs the replayed bytes that are not known to be synced, and truncates the file after them. The rewrite
 * is needed because after a failed sync, Linux keeps the pages readable but never writes them.
 */
async function syncRecoveredTail(segments: Segments, segment: Segment, scan: SegmentScan): Promise<void> {
  await withFile(segments.disk, segment.name, 'write', async (file) => {
    await copyRange(segments, segment, [scan.knownSyncedBytes, scan.committedEnd], file, scan.knownSyncedBytes);
    await file.truncate(scan.committedEnd);
    await file.sync();
  });
  segment.fileBytes = scan.committedEnd;
}

async function copyRange(segments: Segments, source: Segment, [start, end]: number[], target: DiskFile, to: number) {
  for (let offset = start; offset < end; offset += COPY_BYTES) {
    const bytes = new Uint8Array(Math.min(COPY_BYTES, end - offset));
    await segments.read(source, bytes, offset);
    await target.write(bytes, to + offset - start);
  }
}
