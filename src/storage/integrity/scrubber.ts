// Periodically verifies every file at a limited rate, to detect corruption before a read or a restart does.

import { BackgroundJob } from '../../base/background-job.ts';
import { getErrorCode, getErrorMessage, isSystemError } from '../../base/errors.ts';
import { BlockReader } from '../../log/compacted/block-reader.ts';
import { FilePages } from '../../log/compacted/file-pages.ts';
import { PAGE_BYTES } from '../../log/frame.ts';
import type { Log } from '../../log/log.ts';
import type { LogOptions } from '../../log/options.ts';
import type { CompactedSegment, Segment } from '../../log/segment.ts';
import { PAGES_PER_READ, VerifiedPages } from '../../log/verified-pages.ts';
import { formatSnapshotName, isSnapshotCorruption, readSnapshot } from '../snapshot/snapshot-file.ts';
import type { Snapshots } from '../snapshot/snapshots.ts';

/** Scales the scrub rate under load, because the full rate would cost 3% of peak write throughput. */
const BUSY_RATE_FACTOR = 1 / 4;
/** The pause between passes, as a multiple of the last pass's duration. */
const PAUSE_FACTOR = 20;
const MIN_PAUSE_MS = 10_000;
const MAX_PAUSE_MS = 24 * 3_600_000;

export class Scrubber {
  passCount = 0;
  private readonly log: Log;
  private readonly snapshots: Snapshots;
  private readonly options: LogOptions;
  private readonly job: BackgroundJob;

  constructor(log: Log, snapshots: Snapshots, options: LogOptions) {
    const { clock, limits, logger } = options;
    this.log = log;
    this.snapshots = snapshots;
    this.options = options;
    this.job = new BackgroundJob(clock, limits.workPerSlice);
    this.job.run('scrub', logger, async () => {
      if (!log.writer.isLowTraffic) await this.job.sleep(MIN_PAUSE_MS);
      const startedMs = clock.elapsedMs();
      const pages = new VerifiedPages(log.segments);
      for (const segment of [...log.segments.commitLog])
        await this.scrubSegment(segment, pages).catch(this.createErrorHandler(segment.name));
      for (const segment of [...log.segments.compacted])
        await this.scrubCompactedSegment(segment, pages).catch(this.createErrorHandler(segment.name));
      for (const page of snapshots.retainedPages)
        await this.scrubSnapshot(page).catch(this.createErrorHandler(formatSnapshotName(page)));
      this.passCount++;
      const pauseMs = PAUSE_FACTOR * (clock.elapsedMs() - startedMs);
      await this.job.sleep(Math.min(MAX_PAUSE_MS, Math.max(MIN_PAUSE_MS, pauseMs)));
    });
  }

  stop(): Promise<void> {
    return this.job.stop();
  }

  /** Logs a system error, so that one unreadable file does not end every pass before the later files. */
  private createErrorHandler(fileName: string): (error: unknown) => void {
    return (error) => {
      if (!isSystemError(error)) throw error;
      const fields = { file: this.log.segments.disk.getPath(fileName), cause: getErrorMessage(error) };
      this.options.logger.error(fields, 'the scrub could not read a file, and will retry in its next pass');
    };
  }

  private async scrubSegment(segment: Segment, pages: VerifiedPages): Promise<void> {
    const { corruption, writer, segments } = this.log;
    if (segments.isRemote(segment) && !corruption.hasCorruptPageIn(segment.firstPage, segment.endPage)) return;
    // Ignores an I/O error in the header page, because `scrubPages` reports an unreadable header.
    if (!segments.isRemote(segment))
      await segments.scrubHeaderPage(segment).catch((error) => isSystemError(error) || Promise.reject(error));
    const endByte = segment.firstPage * PAGE_BYTES + segment.getBytesBelow(writer.readableBytes);
    await this.scrubPages(segment, segment.firstPage + 1, endByte, pages);
  }

  /**
   * Verifies the file pages of `segment`, and rebuilds corrupt pages from parity. Blocks are decoded only to locate the
   * corruption that parity cannot repair.
   */
  private async scrubCompactedSegment(segment: CompactedSegment, pages: VerifiedPages): Promise<void> {
    const { corruption, segments } = this.log;
    let isCorrupt = corruption.hasCorruptPageIn(segment.firstPage, segment.endPage);
    if (!segments.isRemote(segment)) {
      const filePages = new FilePages(segments);
      isCorrupt = !(await new BlockReader(segments).loadHeader(segment)) || isCorrupt;
      for (let first = 0; first * PAGE_BYTES < segment.fileBytes && !segment.isRemoved; first += PAGES_PER_READ) {
        const count = Math.min(PAGES_PER_READ, Math.ceil(segment.fileBytes / PAGE_BYTES) - first);
        await filePages.read(segment, first, count);
        isCorrupt ||= filePages.invalidPages.length > 0;
        await this.throttleReads(count * PAGE_BYTES);
      }
    }
    if (isCorrupt) await this.scrubPages(segment, segment.firstPage, segment.endPage * PAGE_BYTES, pages);
  }

  private async scrubPages(segment: Segment, firstPage: number, endByte: number, pages: VerifiedPages): Promise<void> {
    const { corruption, segments } = this.log;
    for (let first = firstPage; first * PAGE_BYTES < endByte; first += PAGES_PER_READ) {
      const count = Math.min(PAGES_PER_READ, Math.ceil(endByte / PAGE_BYTES) - first);
      // Remote pages are reread only after a corrupt read, which may have been a transfer error.
      if (segments.isRemote(segment) && !corruption.hasCorruptPageIn(first, first + count)) continue;
      await pages.read(first, count);
      if (segment.isRemoved) return;
      for (let page = first; page < first + count && !pages.transientError; page++) {
        const writtenEnd = Math.min(PAGE_BYTES, endByte - page * PAGE_BYTES);
        if (pages.isValid(page, 0, writtenEnd)) corruption.clear(page, page + 1);
        else corruption.addUnverifiedRange(pages, page, writtenEnd);
      }
      await this.throttleReads(count * PAGE_BYTES);
    }
  }

  private async scrubSnapshot(page: number): Promise<void> {
    const { disk, bitErrors } = this.log.segments;
    const name = formatSnapshotName(page);
    if (disk.isRemote?.(name)) return;
    try {
      await readSnapshot(disk, page, (body) => this.throttleReads(body.length), bitErrors.createListener(name));
    } catch (error) {
      if (!this.snapshots.retainedPages.includes(page) && getErrorCode(error) === 'ENOENT') return;
      if (!isSnapshotCorruption(error) && getErrorCode(error) !== 'ENOENT') throw error;
      const fields = { file: disk.getPath(name), cause: getErrorMessage(error) };
      this.options.logger.error(fields, 'found a corrupt snapshot, and will replace it');
      this.snapshots.markCorrupt(page);
    }
  }

  private throttleReads(bytesRead: number): Promise<void> {
    const bytesPerSecond =
      this.options.limits.scrubBytesPerSecond * (this.log.writer.isLowTraffic ? 1 : BUSY_RATE_FACTOR);
    return this.job.sleep((1000 * bytesRead) / bytesPerSecond);
  }
}
