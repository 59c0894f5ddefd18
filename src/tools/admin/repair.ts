// Copies the recoverable data of a directory into a new one, through the daemon's write path.
import { ByteBuffer } from '../../base/byte-buffer.ts';
import { OperatorError } from '../../base/errors.ts';
import { MIB } from '../../base/limits.ts';
import type { Disk } from '../../disk/disk.ts';
import type { Entry } from '../../index/entry-record.ts';
import { compareIds, getMaxId, StreamId } from '../../index/stream-id.ts';
import type { Key } from '../../keyspace/key.ts';
import { CorruptPages } from '../../log/corrupt-pages.ts';
import { getPageNumber } from '../../log/frame.ts';
import { InlineReadPolicy } from '../../log/inline-read-policy.ts';
import { LogReader, PendingRead } from '../../log/log-reader.ts';
import { PageCache } from '../../log/page-cache.ts';
import type { Segment } from '../../log/segment.ts';
import { createProgressReporter } from '../../storage/recovery.ts';
import { openStorage, type Storage, type StorageOptions } from '../../storage/storage.ts';
import { ANY_KEY_TYPES, type Effect } from '../../types/effects.ts';
import { Stream } from '../../types/stream/stream.ts';
import { withConsistentView } from './consistent-view.ts';
import { populateNewDirectory } from './new-directory.ts';
import { ORPHANS_NAME, OrphanFile } from './orphan-file.ts';
import { RepairScan } from './repair-scan.ts';
import { buildReport, type CheckReport, formatKeyReference, formatSection, toKeyReference } from './report.ts';
import { encodeEntryHeader } from './stored-entry.ts';

/** The total size of the entries that are read concurrently in one batch. */
const READ_BYTES = 4 * MIB;
/**
 * `raiseLastIds` adds this to the sequence number of a last ID whose timestamp is not in the past. It exceeds the entry
 * count of any gap.
 */
const SEQUENCE_MARGIN = 2n ** 32n;

type RepairOptions = Omit<StorageOptions, 'policy'>;

export interface RepairReport extends CheckReport {
  /** The streams whose last ID was raised above any ID that the lost part of the log could contain. */
  readonly raisedLastIds: ReadonlyArray<ReturnType<typeof toKeyReference> & { lastId: string }>;
}

/** Serves the valid frames of partly corrupt pages. Callers never read the corrupt ranges. */
class RepairPageCache extends PageCache {
  partlyValidPages = new Map<number, ByteBuffer>();

  override copyRange(page: number, start: number, end: number, target: ByteBuffer, offset: number): boolean {
    const partialPage = this.partlyValidPages.get(page);
    if (partialPage) target.copyFrom(offset, partialPage, start, end);
    return partialPage !== undefined || super.copyRange(page, start, end, target, offset);
  }
}

export function repairStore(source: Disk, target: Disk, options: RepairOptions): Promise<RepairReport> {
  return populateNewDirectory(target, (disk) =>
    withConsistentView(source, async (view) => {
      const report = await rebuildStore(view.disk, disk, options);
      if (!view.wasWritten && !(await view.hasSourceChanged())) return report;
      throw new OperatorError(
        `a daemon wrote to ${source.getPath('')} during the repair, so the copy is incomplete: stop the daemon and retry`,
      );
    }),
  );
}

async function rebuildStore(source: Disk, disk: Disk, options: RepairOptions): Promise<RepairReport> {
  const scan = await RepairScan.scanDirectory(source, options, new OrphanFile(disk));
  const report = buildReport(scan);
  const raisedLastIds = raiseLastIds(scan, options.clock.nowMs());
  // The daemon's `stream-idmp-duration` is not known here, so IDMP records that depend on it must not expire.
  const limits = { ...options.limits, idempotencySeconds: Number.POSITIVE_INFINITY };
  const storage = await openStorage(disk, { ...options, limits, policy: 'no' });
  try {
    // Suspends background expiry, which could remove a stream before its internal keys are copied.
    storage.store.setReadOnly('a repair is copying keys');
    await new KeyCopier(scan, storage, options).copyAllKeys();
    storage.store.setReadOnly(undefined);
    const failure = await storage.snapshots.takeSnapshot();
    if (failure) throw new OperatorError(`could not write a snapshot to ${disk.getPath('')}: ${failure}`);
  } finally {
    await storage.close();
    await scan.segments.close();
  }
  return { ...report, raisedLastIds };
}

/** The lines that a repair appends to the check report. */
export function formatRepairReport({ raisedLastIds, orphans }: RepairReport, directory: string): string[] {
  const title = 'Last IDs raised, so that no lost ID is reused (XSETID can lower them)';
  const streams = raisedLastIds.map((stream) => `${formatKeyReference(stream)}: ${stream.lastId}`);
  return [
    ...(streams.length > 0 ? [...formatSection(title, streams).slice(1), ''] : []),
    `All intact data is now in ${directory}. Start the daemon on that directory.`,
    ...(orphans > 0 ? [`Entries of unknown streams are in ${ORPHANS_NAME} in that directory.`] : []),
  ];
}

/** Raises the last ID of each stream with an open lost range to at least `nowMs`, so that no lost ID is reused. */
function raiseLastIds(scan: RepairScan, nowMs: number): RepairReport['raisedLastIds'] {
  const streams = [...scan.openLostRanges.keys()].filter((stream) => scan.replay.keyspace.isLive(stream));
  return streams.map((stream) => {
    const maxId = getMaxId(stream.lastId, scan.highestOrphanId);
    const raisedId = ((BigInt(maxId.ms) << 64n) | BigInt(maxId.seq)) + SEQUENCE_MARGIN;
    if (maxId.ms < nowMs) stream.lastId = StreamId.of(nowMs, 0);
    else stream.lastId = raisedId >> 128n ? StreamId.MAX : StreamId.of(raisedId >> 64n, BigInt.asUintN(64, raisedId));
    return { ...toKeyReference(stream), lastId: String(stream.lastId) };
  });
}

class KeyCopier {
  private readonly scan: RepairScan;
  private readonly storage: Storage;
  private readonly reader: LogReader;
  private readonly reportProgress: (doneBytes: number) => void;
  private readonly readBuffer = new ByteBuffer(READ_BYTES);
  private doneBytes = 0;

  constructor(scan: RepairScan, storage: Storage, options: RepairOptions) {
    const { segments } = scan;
    const cache = new RepairPageCache(options.limits.cacheBytes);
    cache.partlyValidPages = scan.partlyValidPages;
    this.scan = scan;
    this.storage = storage;
    const corruptPages = new CorruptPages(segments, options.logger);
    const readPolicy = new InlineReadPolicy(options.clock, options.limits);
    this.reader = new LogReader(segments, cache, corruptPages, { readableBytes: Number.POSITIVE_INFINITY }, readPolicy);
    this.reportProgress = createProgressReporter('copying entries', scan.replay.keyspace.usage.entryBytes, options);
  }

  async copyAllKeys(): Promise<void> {
    for (const key of this.scan.replay.keyspace.keys()) {
      if (!ANY_KEY_TYPES[key.type].isEmpty(key)) await this.copyKey(key);
    }
  }

  private async copyKey(key: Key): Promise<void> {
    const { store, log } = this.storage;
    const copy = store.createKey(key.type, key.database, key.name);
    if (key instanceof Stream) await this.copyStreamEntries(copy as Stream, key);
    for (const effect of ANY_KEY_TYPES[key.type].generateCopyEffects(copy, key)) {
      store.commit(effect as Effect);
      if (log.writer.isAboveHighWaterMark) await log.writer.waitForCommit();
    }
    // The TTL is set last, so that the key cannot expire while it is copied.
    if (key.expiresAtMs !== undefined) store.commit({ kind: 'setExpiry', key: copy, atMs: key.expiresAtMs });
  }

  private async copyStreamEntries(copy: Stream, original: Stream): Promise<void> {
    // Commit a trim, the only effect that sets `maxTrimmedId`. It must precede the entries, because XSETID allows
    // entries below that ID, which the trim would remove.
    const { maxTrimmedId: id } = original;
    if (compareIds(id, StreamId.MIN) > 0) this.storage.store.commit({ kind: 'trim', stream: copy, id });
    for (const entries of this.batchIntactEntries(original)) await this.copyEntries(copy, entries);
  }

  private *batchIntactEntries(stream: Stream): Generator<Entry[]> {
    let entries: Entry[] = [];
    let bytes = 0;
    for (const leaf of stream.entries.iterateLeaves()) {
      for (const entry of leaf.decodeEntries()) {
        if (!this.scan.isIntact(entry)) continue;
        entries.push(entry);
        bytes += entry.length;
        if (bytes < READ_BYTES) continue;
        yield entries;
        entries = [];
        bytes = 0;
      }
    }
    yield entries;
  }

  private async copyEntries(stream: Stream, entries: readonly Entry[]): Promise<void> {
    const { readBuffer, storage } = this;
    const pendingRead = new PendingRead();
    readBuffer.length = 0;
    for (const { position, length } of entries) this.reader.append(position, length, readBuffer, pendingRead);
    await pendingRead.waitForCompletion();
    let offset = 0;
    for (const entry of entries) {
      const head = encodeEntryHeader(entry.id);
      if (readBuffer.bytes.toString('latin1', offset, offset + head.length) !== head)
        throw this.createEntryMismatchError(entry);
      storage.store.addStoredEntry(stream, entry, readBuffer, offset);
      offset += entry.length;
    }
    this.doneBytes += offset;
    this.reportProgress(this.doneBytes);
    if (storage.log.writer.isAboveHighWaterMark) await storage.log.writer.waitForCommit();
  }

  /** An entry can mismatch if its segment is from a diverged copy of the directory, which has the same store ID. */
  private createEntryMismatchError({ id, position }: Entry): OperatorError {
    const { segments } = this.scan;
    const path = segments.getPath(segments.findAtOrBefore(getPageNumber(position)) as Segment);
    return new OperatorError(
      `segment ${path} does not contain entry ${id} at position ${position}: remove the file and retry`,
    );
  }
}
