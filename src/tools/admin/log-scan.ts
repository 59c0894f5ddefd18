// Reads every segment, including corrupt ones, and reports corruption and missing segments.
import { OperatorError } from '../../base/errors.ts';
import type { Extent } from '../../base/position.ts';
import type { Disk } from '../../disk/disk.ts';
import { requireCompleteDirectory } from '../../disk/files.ts';
import type { FileHeader } from '../../log/file-header.ts';
import { PAGE_BYTES } from '../../log/frame.ts';
import { Segment } from '../../log/segment.ts';
import { Segments } from '../../log/segments.ts';
import { readShutdownMarker, SHUTDOWN_MARKER_NAME } from '../../log/shutdown-marker.ts';
import { parseSnapshotPages } from '../../storage/snapshot/snapshot-file.ts';
import { createCorruptionFinding, type Finding } from './findings.ts';
import { ignoreCorruptionError, SegmentImage } from './segment-image.ts';
import { createStoreFileView, type StoreFileView } from './store-files.ts';

const MAX_OPEN_SEGMENTS = 16;

/** The location of the daemon's next append. */
export interface LogEnd {
  readonly segment: Segment;
  readonly header: FileHeader | undefined;
  readonly offset: number;
}

type LogScanEvent =
  | { readonly kind: 'end'; readonly end: LogEnd }
  | { readonly kind: 'segment'; readonly image: SegmentImage }
  /** A part of the log that replay needs is missing. */
  | { readonly kind: 'missing' }
  | { readonly kind: 'finding'; readonly finding: Finding };

/** Lists the segments of `directory` under their correct names, without foreign files. */
export async function openStore(directory: Disk): Promise<{ segments: Segments } & StoreFileView> {
  await requireCompleteDirectory(directory);
  const storeFiles = await createStoreFileView(directory);
  return { ...storeFiles, segments: await listSegments(storeFiles.disk) };
}

/** Throws if `disk` contains no data, or an incomplete copy. */
export async function listSegments(disk: Disk): Promise<Segments> {
  await requireCompleteDirectory(disk);
  const segments = await Segments.list(disk, Buffer.alloc, MAX_OPEN_SEGMENTS);
  if (segments.listAll().length > 0 || parseSnapshotPages(await disk.list()).length > 0) return segments;
  throw new OperatorError(`${disk.getPath('')} holds no millrace data`);
}

function createCorruptionEvent(...details: Parameters<typeof createCorruptionFinding>): LogScanEvent {
  return { kind: 'finding', finding: createCorruptionFinding(...details) };
}

function createMissingEvents(page: number): LogScanEvent[] {
  return [createCorruptionEvent(new Segment(page, 0).name, 'missing segment', true), { kind: 'missing' }];
}

/**
 * Yields the image of each commit log segment, and the findings. Segments before `fromPage` are not replayed, and may
 * be missing. `getReplayedPayloads` is called only if the replayed log has a gap. Single-bit errors are recorded in
 * `segments.bitErrors`.
 */
export async function* scanLog(
  segments: Segments,
  fromPage: number,
  getReplayedPayloads: () => Promise<readonly Extent[]>,
): AsyncGenerator<LogScanEvent> {
  const onCorrected = segments.bitErrors.createListener(SHUTDOWN_MARKER_NAME);
  const shutdownMarker = await readShutdownMarker(segments.disk, { warn() {} }, onCorrected);
  if (!shutdownMarker && (await segments.disk.list()).includes(SHUTDOWN_MARKER_NAME))
    yield createCorruptionEvent(SHUTDOWN_MARKER_NAME, 'checksum mismatch', false);

  const { commitLog: all } = segments;
  /** The first page of the next segment, or undefined if the previous segment was not sealed. */
  let expectedPage: number | undefined = fromPage;
  for (const [index, segment] of all.entries()) {
    const { name, firstPage } = segment;
    const isReplayed = firstPage >= fromPage;
    if (isReplayed && expectedPage !== undefined && firstPage !== expectedPage)
      yield* createMissingEvents(expectedPage);
    const next: Segment | undefined = all[index + 1];
    // As in recovery, an empty final segment does not prove that its predecessor was sealed.
    const isLast = isReplayed && index + 2 >= all.length && (next?.fileBytes ?? 0) <= PAGE_BYTES;
    const shutdownOffset = (shutdownMarker?.firstPage === firstPage && shutdownMarker.syncedBytes) || 0;
    const image = await SegmentImage.read(segments, segment, isLast ? shutdownOffset : segment.fileBytes);
    if (isReplayed && image.gaps.length > 0) image.restoreReplayedFrames(await getReplayedPayloads());
    if (image.isHeaderCorrupt) yield createCorruptionEvent(name, 'corrupt header', isReplayed, { offset: 0 });
    const { nonZeroPaddingOffset: offset } = image;
    if (offset !== undefined) yield createCorruptionEvent(name, 'non-zero padding', false, { offset });
    if (isLast && !image.isSealed && (shutdownMarker?.firstPage ?? 0) <= firstPage) {
      const { start, end } = image.truncateTornTail(Math.max(image.provenSyncedBytes, shutdownOffset));
      const problem = 'torn write at the end of the log, which recovery will back up and truncate';
      const location = { file: name, offset: start, bytes: end - start };
      const finding: Finding = { kind: 'unfinished write', ...location, problem, preventsStartup: false };
      if (end > start) yield { kind: 'finding', finding };
      yield { kind: 'end', end: { segment, header: segment.header, offset: start } };
    } else if (!image.isSealed) {
      image.setEndOffset(Math.max(segment.fileBytes, image.validEnd + 1));
    }
    for (const { start, end, isConfinedToPayloads } of image.gaps) {
      const problem = end > segment.fileBytes && !isConfinedToPayloads ? 'truncated file' : 'checksum mismatch';
      const preventsStartup = isReplayed && !isConfinedToPayloads;
      yield createCorruptionEvent(name, problem, preventsStartup, { offset: start, bytes: end - start });
    }
    yield { kind: 'segment', image };
    if (!isReplayed) continue;
    const endPage: number = firstPage + Math.ceil(image.validEnd / PAGE_BYTES);
    expectedPage = image.isSealed ? endPage : undefined;
    const laterPage = isLast ? (shutdownMarker?.firstPage ?? 0) : (next?.firstPage ?? 0);
    if (!image.isSealed && laterPage > Math.max(endPage, segment.endPage) + 1) yield { kind: 'missing' };
    if (isLast && !image.isSealed && laterPage <= firstPage) {
      // Recovery removes the unused segment `next`, so only single-bit errors in its header are reported.
      if (next) await segments.scrubHeaderPage(next).catch(ignoreCorruptionError);
      return;
    }
  }
  if (expectedPage !== undefined) yield* createMissingEvents(expectedPage);
}
