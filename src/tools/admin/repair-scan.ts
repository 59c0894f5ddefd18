// Scans a data directory read-only, and builds the recoverable state.

import type { ByteBuffer } from '../../base/byte-buffer.ts';
import { getErrorMessage } from '../../base/errors.ts';
import type { Extent } from '../../base/position.ts';
import type { Disk } from '../../disk/disk.ts';
import { compareIds, StreamId } from '../../index/stream-id.ts';
import { Keyspace } from '../../keyspace/keyspace.ts';
import { PAGE_BYTES, POSITIONS_PER_PAGE } from '../../log/frame.ts';
import type { Segments } from '../../log/segments.ts';
import { createProgressReporter, loadSnapshot, type ReadOptions, type ReplayStart } from '../../storage/recovery.ts';
import { formatSnapshotName, isSnapshotCorruption, parseSnapshotPages } from '../../storage/snapshot/snapshot-file.ts';
import type { Effect } from '../../types/effects.ts';
import { Stream } from '../../types/stream/stream.ts';
import { type BatchGroup, decodeEffects, type EntryPlacement, iterateBatches } from './batches.ts';
import { isWithinRange, type Range } from './compacted-image.ts';
import { scanCompactedSegments } from './compacted-scan.ts';
import { analyzeCorruptBatches } from './corrupt-batches.ts';
import { dryRunRecovery } from './dry-run.ts';
import { createCorruptionFinding, describeBitError, type Finding } from './findings.ts';
import { GapTolerantReplay } from './gap-tolerant-replay.ts';
import { type LogEnd, openStore, scanLog } from './log-scan.ts';
import { RelocationRecovery } from './relocation-recovery.ts';
import type { SegmentImage } from './segment-image.ts';
import { parseStoredEntries, type StoredEntry } from './stored-entry.ts';

/** An ID range in which `stream` may have had entries in a lost part of the log. */
interface PossiblyLostRange {
  readonly stream: Stream;
  readonly afterId: StreamId;
  /** The ID of the stream's first add after the lost part, if any. */
  beforeId?: StreamId;
}

export interface OrphanSink {
  addOrphan(entry: StoredEntry, stream: Stream | undefined): void;
  /** Called after each segment, to bound the memory of buffered orphans. */
  flush(): Promise<void>;
}

export class RepairScan {
  readonly segments: Segments;
  findings: Finding[] = [];
  wouldStart = false;
  logEnd: LogEnd | undefined = undefined;
  readonly replay: GapTolerantReplay;
  readonly possiblyLostRanges: PossiblyLostRange[] = [];
  /** The streams whose last add precedes a gap with unknown contents. */
  readonly openLostRanges = new Map<Stream, PossiblyLostRange>();
  /**
   * Maps a page number to its bytes, for pages in which valid frames follow a corrupt frame. `LogReader` would not read
   * those valid frames.
   */
  readonly partlyValidPages = new Map<number, ByteBuffer>();
  /** Whether effects other than adds may be lost. */
  losesEffects = false;
  orphanCount = 0;
  highestOrphanId = StreamId.MIN;
  /** True after a gap with unknown contents, which may have created streams that are referenced later. */
  private hasUnaccountedGap = false;
  /** The log ranges with valid checksums, sorted and disjoint. */
  private readonly intactRanges: Range[] = [];
  private readonly relocations: RelocationRecovery;
  private readonly orphanSink: OrphanSink | undefined;

  static async scanDirectory(directory: Disk, options: ReadOptions, orphanSink?: OrphanSink): Promise<RepairScan> {
    const storeFiles = await openStore(directory);
    const { segments } = storeFiles;
    const { wouldStart, replayedPayloads } = await dryRunRecovery(directory, options);
    const findings: Finding[] = [];
    const { keyspace, fromPage } = await loadNewestValidSnapshot(segments, options, findings);
    const scan = new RepairScan(segments, { keyspace, fromPage }, orphanSink);
    scan.findings.push(...storeFiles.listFindings(fromPage), ...findings);
    const totalBytes = segments.commitLogBytes + segments.compactedBytes;
    const reportProgress = createProgressReporter('reading segments', totalBytes, options);
    let doneBytes = 0;
    let nextSegmentIndex = 0;
    for await (const part of scanLog(segments, fromPage, async () => replayedPayloads)) {
      if (part.kind === 'end') scan.logEnd = part.end;
      if (part.kind === 'finding') scan.findings.push(part.finding);
      if (part.kind === 'missing')
        scan.recordGap(segments.commitLog[nextSegmentIndex]?.firstPage ?? Number.POSITIVE_INFINITY);
      if (part.kind !== 'segment') continue;
      const { image } = part;
      nextSegmentIndex++;
      scan.recordIntactRanges(image);
      if (image.segment.firstPage >= fromPage)
        for (const batches of iterateBatches(image)) await scan.replayBatches(image, batches);
      await orphanSink?.flush();
      doneBytes += image.segment.fileBytes;
      reportProgress(doneBytes);
    }
    for await (const image of scanCompactedSegments(segments, scan.iterateStreams())) {
      scan.findings.push(...image.findings);
      scan.intactRanges.push(...image.intactRanges);
      doneBytes += image.segment.fileBytes;
      reportProgress(doneBytes);
    }
    for (const segment of scan.relocations.listSuspectFiles()) {
      await scan.relocations.recoverEntries(segment, scan);
      await orphanSink?.flush();
    }
    scan.findings = scan.findings.concat(segments.bitErrors.pending.map(describeBitError));
    scan.wouldStart = wouldStart;
    return scan;
  }

  private constructor(segments: Segments, { keyspace, fromPage }: ReplayStart, orphanSink?: OrphanSink) {
    this.segments = segments;
    this.replay = new GapTolerantReplay(keyspace, (key) => {
      if (this.hasUnaccountedGap && key instanceof Stream) this.openLostRange(key);
    });
    this.relocations = new RelocationRecovery(segments, this.replay, fromPage);
    this.orphanSink = orphanSink;
  }

  *iterateStreams(): Generator<Stream> {
    for (const key of this.replay.keyspace.keys()) if (key instanceof Stream) yield key;
  }

  isIntact(extent: Extent): boolean {
    return isWithinRange(this.intactRanges, extent);
  }

  recordOrphan(entry: StoredEntry, stream: Stream | undefined): void {
    this.orphanCount++;
    if (compareIds(entry.id, this.highestOrphanId) > 0) this.highestOrphanId = entry.id;
    this.orphanSink?.addOrphan(entry, stream);
  }

  private recordIntactRanges(image: SegmentImage): void {
    const { segment, gaps } = image;
    // Replace a corrupt header, because `LogReader` reads the checksum salt from `segment.header`.
    segment.header ??= { storeId: '', epoch: 0, salt: image.codec.salt, firstPage: segment.firstPage };
    let start: number = segment.firstPage * POSITIONS_PER_PAGE;
    for (const gap of gaps) {
      this.intactRanges.push([start, image.getPosition(gap.start)]);
      start = image.getPosition(gap.end);
      const pageStart = gap.end - (gap.end % PAGE_BYTES);
      if (gap.end > pageStart && gap.end < image.validEnd) {
        this.partlyValidPages.set(segment.firstPage + pageStart / PAGE_BYTES, image.copyPage(pageStart));
      }
    }
    if (image.getPosition(image.validEnd) > start) this.intactRanges.push([start, image.getPosition(image.validEnd)]);
  }

  private async replayBatches(image: SegmentImage, batches: BatchGroup): Promise<void> {
    const { replay, relocations } = this;
    const { firstPage } = image.segment;
    const analysis = batches.ranges.some(({ gap }) => gap) ? analyzeCorruptBatches(image, batches) : undefined;
    this.losesEffects ||= analysis?.losesEffects ?? false;
    for (const orphan of analysis?.orphans ?? []) this.recordOrphan(orphan, undefined);
    for (const range of batches.ranges) {
      const { gap } = range;
      if (gap && analysis?.losesEffects) relocations.recordGap(firstPage);
      if (gap && analysis && !analysis.isAccountedFor) this.recordGap(firstPage);
      for (const placement of (gap && analysis?.unverifiedEffects.get(gap)) ?? [])
        this.replayUnverifiedEffect(image, placement);
      for (const effect of decodeEffects(batches, range, replay)) {
        // Only a verified add closes a lost range, because undecodable adds may follow an unverified add in a gap.
        if (effect.kind === 'add' && this.openLostRanges.size > 0) this.closeLostRange(effect.stream, effect.id);
        relocations.recordEffect(effect, firstPage);
        if (effect.kind === 'relocate' && this.losesEffects) await relocations.replayRelocate(effect);
        else this.applyEffect(image, effect);
      }
    }
  }

  /**
   * Applies an effect decoded from a gap. An add with a corrupt payload is applied too, so that the report lists its
   * entry as lost.
   */
  private replayUnverifiedEffect(image: SegmentImage, placement: EntryPlacement): void {
    const { replay } = this;
    if (placement.kind === 'move' && !image.isIntact(placement)) return;
    const { database, number } = placement.stream;
    const stream = replay.isNotYetCreated(database, number)
      ? replay.resolveKey(database, number, 'stream')
      : replay.findKey(database, number);
    if (stream instanceof Stream && (placement.kind === 'move' || compareIds(placement.id, stream.lastId) > 0)) {
      this.applyEffect(image, { ...placement, stream });
    } else {
      this.recordOrphansInExtent(image, placement, undefined);
      this.recordGap(image.segment.firstPage);
    }
  }

  private applyEffect(image: SegmentImage, effect: Effect): void {
    if (!this.replay.replayEffect(effect) && effect.kind === 'move')
      this.recordOrphansInExtent(image, effect, effect.stream);
  }

  private recordOrphansInExtent(image: SegmentImage, extent: Extent, stream: Stream | undefined): void {
    if (image.isIntact(extent))
      for (const entry of parseStoredEntries(image.readText(extent))) this.recordOrphan(entry, stream);
  }

  /** Records a gap with unknown contents, which ends in the commit log segment at `segmentPage` or before it. */
  private recordGap(segmentPage: number): void {
    this.relocations.recordGap(segmentPage);
    this.losesEffects = this.hasUnaccountedGap = true;
    for (const stream of this.iterateStreams()) this.openLostRange(stream);
  }

  private openLostRange(stream: Stream): void {
    if (!this.openLostRanges.has(stream)) this.openLostRanges.set(stream, { stream, afterId: stream.lastId });
  }

  private closeLostRange(stream: Stream, beforeId: StreamId): void {
    const lostRange = this.openLostRanges.get(stream);
    this.openLostRanges.delete(stream);
    if (lostRange && compareIds(lostRange.afterId.next() ?? beforeId, beforeId) < 0)
      this.possiblyLostRanges.push({ ...lostRange, beforeId });
  }
}

/** Returns the newest valid snapshot's state. Loads the older snapshots too, to verify them. */
async function loadNewestValidSnapshot(
  { disk, bitErrors }: Segments,
  options: ReadOptions,
  findings: Finding[],
): Promise<ReplayStart> {
  let start: ReplayStart = { keyspace: new Keyspace(options.limits.databases), fromPage: 0 };
  for (const page of parseSnapshotPages(await disk.list())) {
    try {
      start = await loadSnapshot(disk, page, options, bitErrors);
    } catch (error) {
      if (!isSnapshotCorruption(error)) throw error;
      findings.push(createCorruptionFinding(formatSnapshotName(page), getErrorMessage(error), false));
    }
  }
  return start;
}
