// Finds objects that the object store has lost or corrupted, and repairs them from the data directory.
//
//   check                          when
//   a listing, and the catalog     at startup, periodically, and for MR.WAITARCHIVE unless the archive is large
//   the content of a local file    before it is evicted, when it is corrupt, and in a periodic, rate-limited pass
//   an evicted compacted segment   when a read finds a corrupt page, which parity may rebuild
//
// A lost snapshot or reclaimed segment is superseded by new snapshots. A lost evicted segment can only be reported.
import { BackgroundJob } from '../base/background-job.ts';
import { type Cancel, sleep } from '../base/clock.ts';
import { PageChecksums } from '../log/compacted/parity.ts';
import { PAGE_BYTES } from '../log/frame.ts';
import { CompactedSegment, parseSegmentName } from '../log/segment.ts';
import { formatSnapshotName } from '../storage/snapshot/snapshot-file.ts';
import type { Storage } from '../storage/storage.ts';
import type { ArchiveContext } from './archive-context.ts';
import type { ArchiveUploader } from './archive-uploader.ts';
import { Backoff } from './backoff.ts';
import { isReadableDocument } from './documents.ts';
import { FileRepairer } from './file-repair.ts';
import { recheckCorruptPages, repairLocalSegment, replaceMissingSegment } from './local-repair.ts';
import {
  encodeCatalog,
  findMissingObjects,
  isReferencedBy,
  listObjects,
  MANIFEST_NAME,
  type Manifest,
} from './manifest.ts';
import { ObjectStoreError } from './object-store.ts';
import { getFileSize, isCompactedName, parseObjectName, parsePageNumber } from './parts.ts';

const MIN_LISTING_INTERVAL_MS = 60_000;
const MAX_LISTING_INTERVAL_MS = 3_600_000;
/**
 * The listing interval per stored object. One request lists 1000 objects, so an archive of up to 180,000 objects
 * averages at most one list request per 20 s.
 */
const LISTING_INTERVAL_MS_PER_OBJECT = 20;
/** Up to this object count, a listing costs about one upload, so every MR.WAITARCHIVE lists the archive. */
const MAX_OBJECTS_LISTED_PER_WAIT = 256;
/** Up to this object count, MR.WAITARCHIVE refreshes a stale listing. A larger listing could time out. */
const MAX_OBJECTS_LISTED_IF_STALE = 10_000;
/**
 * A listing is stale after this duration per listed object, which limits MR.WAITARCHIVE to about one list request per
 * second.
 */
const STALE_LISTING_MS_PER_OBJECT = 1;
/** The newest local files, up to this many full parts, are compared before the first MR.WAITARCHIVE is answered. */
const PARTS_COMPARED_AT_START = 8;
/** The interval between content passes. Each pass downloads as many bytes as the data directory contains. */
const CONTENT_PASS_INTERVAL_MS = 7 * 24 * 3_600_000;

/** `dataLoss` describes data that is neither in the archive nor in the directory. */
type VerificationListener = (dataLoss: string | undefined) => void;

export class Verifier {
  readonly backoff: Backoff;
  readonly repairer: FileRepairer;
  private readonly context: ArchiveContext;
  private readonly storage: Storage;
  private readonly uploader: ArchiveUploader;
  private readonly job: BackgroundJob;
  /** Maps each listener to the lowest listing number that satisfies it. */
  private readonly listeners = new Map<VerificationListener, number>();
  /** The files that must be compared with their objects before any listener is called. */
  private readonly filesToVerify = new Set<string>();
  /** Maps each unrepairable file to the object or file name to report. */
  private readonly lostFiles = new Map<string, string>();
  /** The remaining files of the content pass, newest last. */
  private filesToCompare: string[] = [];
  private startedListingCount = 0;
  private lastListingNumber = 0;
  private listedObjectCount = 0;
  private lastListingAtMs = 0;
  private nextListingAtMs = 0;
  private nextPassAtMs = 0;
  private nextComparisonAtMs = 0;
  private seenDetectionCount = 0;
  private reportedLoss: string | undefined;
  private isStopped = false;

  constructor(context: ArchiveContext, storage: Storage, uploader: ArchiveUploader) {
    this.context = context;
    this.storage = storage;
    this.uploader = uploader;
    this.backoff = new Backoff('verify the archive', context);
    this.repairer = new FileRepairer(context);
    this.job = new BackgroundJob(context.clock, context.limits.workPerSlice);
    context.disk.readArchivedCopy = (...range) => this.readArchivedCopy(...range);
    storage.log.segments.bitErrors.onRemoteError = (name) => isCompactedName(name) && this.scheduleVerification(name);
    this.job.run('archiveVerification', context.logger, async () => {
      try {
        await this.runChecks();
        this.backoff.recordSuccess();
      } catch (error) {
        if (this.isStopped) return;
        await sleep(context.clock, this.backoff.recordFailure(error));
        this.job.wake();
      }
    });
  }

  /** Returns the reason why the archive is incomplete or cannot be verified, if any. */
  getError(): string | undefined {
    const [lost] = this.getLostFiles().map((name) => this.lostFiles.get(name));
    const pendingLoss = lost && `${this.context.objectStore.url} has lost ${lost}, which new snapshots will supersede`;
    return this.describeDataLoss() ?? pendingLoss ?? this.backoff.error;
  }

  /** Calls `listener` asynchronously, when no object is known to be missing or corrupt, or when data is lost. */
  notifyWhenVerified(listener: VerificationListener): Cancel {
    this.listeners.set(listener, this.needsListingForWait() ? this.startedListingCount + 1 : 1);
    this.job.wake();
    return () => this.listeners.delete(listener);
  }

  /** Wakes the verification job if a listener is waiting. Call after each manifest write. */
  wakeIfAwaited(): void {
    if (this.listeners.size > 0) this.job.wake();
  }

  /** Stops verification without waiting for requests in progress. */
  stop(): void {
    this.isStopped = true;
    void this.job.stop();
  }

  /**
   * Compares the local file `name` with its objects, and repairs both copies. Returns true once the archive has every
   * valid byte of the local file.
   */
  async verifyFile(name: string): Promise<boolean> {
    const { segments, corruption } = this.storage.log;
    const parts = this.uploader.manifest?.files.get(name);
    if (!parts) return false;
    const segment = segments.findByName(name);
    return this.repairer.repairFile(name, parts, {
      // A compacted segment may have been uploaded with a corrupt page, which makes both copies equal.
      verifiesAllPages:
        segment instanceof CompactedSegment ||
        (segment !== undefined && corruption.hasCorruptPageIn(segment.firstPage, segment.endPage)),
      onReconciled: async (_part, result) => {
        if (segment && !this.isStopped) await repairLocalSegment(this.context, this.storage.log, segment, result);
      },
      onBeforeUpload: (object) => this.prepareUpload(object),
    });
  }

  /**
   * Repairs the catalog, and throws if the manifest is missing or corrupt. The next upload cycle rewrites such a
   * manifest.
   */
  async verifyDocuments(): Promise<void> {
    const { objectStore } = this.context;
    await this.repairCatalog();
    const found = await objectStore.get(MANIFEST_NAME);
    if (!found || !isReadableDocument(found.bytes))
      throw new ObjectStoreError(`${objectStore.url}/${MANIFEST_NAME} is missing or corrupt`);
  }

  /**
   * Reads the archived copy of a page of a local compacted segment that parity could not rebuild, and schedules the
   * repair of the local file. Returns false if no valid copy was read.
   */
  private async readArchivedCopy(name: string, page: Uint8Array, offset: number): Promise<boolean> {
    const { disk, manifest } = this.context;
    const parts = manifest.current?.files.get(name);
    // The caller occupies a local read slot, so it must not wait for an object store that is known to be unreachable.
    if (!parts || disk.isRemote(name) || !this.uploader.isHealthy) return false;
    const length = await disk.blockCache.read(name, parts, page, offset).catch(() => 0);
    const isValid = length === PAGE_BYTES && new PageChecksums(name).isValid(page, offset / PAGE_BYTES);
    if (isValid) this.scheduleVerification(name);
    return isValid;
  }

  private scheduleVerification(name: string): void {
    this.filesToVerify.add(name);
    this.job.wake();
  }

  private needsListingForWait(): boolean {
    const objectCount = this.listedObjectCount;
    if (objectCount <= MAX_OBJECTS_LISTED_PER_WAIT) return true;
    const ageMs = this.context.clock.elapsedMs() - this.lastListingAtMs;
    return objectCount <= MAX_OBJECTS_LISTED_IF_STALE && ageMs >= objectCount * STALE_LISTING_MS_PER_OBJECT;
  }

  private async runChecks(): Promise<void> {
    const { clock } = this.context;
    const manifest = this.uploader.confirmedManifest;
    if (!manifest) return;
    const isAwaited = [...this.listeners.values()].some((number) => number > this.lastListingNumber);
    if (clock.elapsedMs() >= this.nextPassAtMs) this.beginContentPass(manifest);
    if (isAwaited || clock.elapsedMs() >= this.nextListingAtMs) await this.checkListing(manifest);
    this.enqueueCorruptSegments();
    for (const name of this.filesToVerify) {
      await this.checkFile(name);
      this.filesToVerify.delete(name);
    }
    this.supersedeLostFiles();
    this.reportResult();
    await this.continueContentPass();
  }

  private beginContentPass({ files }: Manifest): void {
    const { clock, disk, limits } = this.context;
    this.nextPassAtMs = clock.elapsedMs() + CONTENT_PASS_INTERVAL_MS;
    this.filesToCompare = [...files.keys()].filter((name) => !disk.isRemote(name)).sort();
    // Recovery needs the snapshots and the commit log, so those are compared first.
    this.filesToCompare.sort((a, b) => Number(isCompactedName(b)) - Number(isCompactedName(a)));
    let remainingBytes = PARTS_COMPARED_AT_START * limits.archivePartBytes;
    while (remainingBytes > 0 && this.filesToCompare.length > 0) {
      const name = this.filesToCompare.pop() as string;
      this.filesToVerify.add(name);
      remainingBytes -= getFileSize(files.get(name));
    }
  }

  private async continueContentPass(): Promise<void> {
    const { clock, limits } = this.context;
    const name = this.filesToCompare.at(-1);
    if (!name) return this.repairer.freeBuffers();
    if (clock.elapsedMs() < this.nextComparisonAtMs) return;
    if (!this.context.disk.isRemote(name)) await this.checkFile(name);
    this.filesToCompare.pop();
    const fileBytes = getFileSize(this.uploader.manifest?.files.get(name));
    this.nextComparisonAtMs = clock.elapsedMs() + (1000 * fileBytes) / limits.scrubBytesPerSecond;
  }

  private async checkListing(manifest: Manifest): Promise<void> {
    const { objectStore, clock, disk } = this.context;
    const number = ++this.startedListingCount;
    const listed = await listObjects(objectStore);
    await this.repairCatalog();
    const missing = findMissingObjects(listed, manifest).filter((object) => this.isNeeded(object));
    // Resets the lost evicted files before the check, because an operator may have restored their objects.
    for (const name of this.lostFiles.keys()) if (disk.isRemote(name)) this.lostFiles.delete(name);
    for (const [name, object] of new Map(missing.map((object) => [parseObjectName(object)?.file as string, object]))) {
      if (!(await this.verifyFile(name)) && this.isNeeded(object)) this.lostFiles.set(name, object);
    }
    const intervalMs = Math.max(MIN_LISTING_INTERVAL_MS, listed.size * LISTING_INTERVAL_MS_PER_OBJECT);
    this.nextListingAtMs = clock.elapsedMs() + Math.min(MAX_LISTING_INTERVAL_MS, intervalMs);
    this.lastListingAtMs = clock.elapsedMs();
    this.listedObjectCount = listed.size;
    this.lastListingNumber = number;
  }

  private async checkCompactedSegment(segment: CompactedSegment): Promise<void> {
    const { context, storage } = this;
    const { name } = segment;
    const parts = this.uploader.manifest?.files.get(name);
    if (!parts) return;
    await replaceMissingSegment(context, storage.log, segment, parts);
    if (!context.disk.isRemote(name)) await this.verifyFile(name);
    else await this.repairer.repairEvictedSegment(name, parts, (object) => this.prepareUpload(object));
    await recheckCorruptPages(storage.log, segment);
  }

  private async checkFile(name: string): Promise<void> {
    const segment = this.storage.log.segments.findByName(name);
    if (segment instanceof CompactedSegment) return this.checkCompactedSegment(segment);
    if (this.context.disk.isRemote(name) || (await this.verifyFile(name))) return;
    // Verification fails for a retained snapshot only if its local file is unusable, so its objects cannot be repaired.
    if (this.storage.snapshots.retainedPages.map(formatSnapshotName).includes(name)) this.lostFiles.set(name, name);
  }

  private enqueueCorruptSegments(): void {
    const { corruption, segments } = this.storage.log;
    if (corruption.detectionCount === this.seenDetectionCount) return;
    this.seenDetectionCount = corruption.detectionCount;
    for (const { name, firstPage, endPage } of segments.listAll())
      if (corruption.hasCorruptPageIn(firstPage, endPage)) this.filesToVerify.add(name);
  }

  private async repairCatalog(): Promise<void> {
    const catalog = this.uploader.manifest?.catalog;
    if (!catalog) return;
    const found = await this.context.objectStore.get(catalog.object);
    if ((found && isReadableDocument(found.bytes)) || !this.prepareUpload(catalog.object)) return;
    await this.repairer.reuploadObject(catalog.object, encodeCatalog(catalog.files), found ? 'corrupt' : 'missing');
  }

  private isNeeded(object: string): boolean {
    return isReferencedBy(this.uploader.manifest as Manifest, object);
  }

  private prepareUpload(object: string): boolean {
    // Registers `object` for orphan collection, because the manifest may drop it during the upload.
    this.uploader.addDeletionCandidate(object);
    return this.isNeeded(object);
  }

  private getLostFiles(): string[] {
    for (const name of this.lostFiles.keys()) if (!this.uploader.manifest?.files.has(name)) this.lostFiles.delete(name);
    return [...this.lostFiles.keys()];
  }

  /** Takes a snapshot if replay needs a lost file and the previous snapshot is already archived. */
  private supersedeLostFiles(): void {
    const { snapshots } = this.storage;
    const manifest = this.uploader.manifest as Manifest;
    const replayFromPage = parsePageNumber(manifest.snapshots.at(-2) ?? '0');
    const newestPage = snapshots.retainedPages.at(-1);
    const isNewestArchived = newestPage === undefined || manifest.files.has(formatSnapshotName(newestPage));
    if (!isNewestArchived || snapshots.isBusy) return;
    const isReplayed = (name: string): boolean => !isCompactedName(name) && parsePageNumber(name) >= replayFromPage;
    if (this.getLostFiles().some(isReplayed)) void snapshots.takeSnapshot();
  }

  private describeDataLoss(): string | undefined {
    const { disk, objectStore } = this.context;
    const { log, corruptionMonitor } = this.storage;
    const lost = this.getLostFiles().filter((name) => parseSegmentName(name) && disk.isRemote(name));
    if (lost.length > 0) {
      const example = this.lostFiles.get(lost[0]);
      return `${objectStore.url} has lost objects of ${lost.length} of its segments, such as ${example}, and there is no local copy`;
    }
    const isRepairPending = this.filesToVerify.size > 0 || log.corruption.detectionCount > this.seenDetectionCount;
    if (isRepairPending || log.corruption.pageCount === 0 || corruptionMonitor.corruptEntryCount === 0)
      return undefined;
    return `${corruptionMonitor.corruptEntryCount} entries are corrupt, and ${objectStore.url} has no intact copy`;
  }

  private reportResult(): void {
    const dataLoss = this.describeDataLoss();
    if (dataLoss && dataLoss !== this.reportedLoss) this.context.logger.error({ cause: dataLoss }, 'data is lost');
    this.reportedLoss = dataLoss;
    if (!dataLoss && this.getLostFiles().length > 0) return;
    for (const [listener, number] of this.listeners)
      if (number <= this.lastListingNumber && this.listeners.delete(listener)) listener(dataLoss);
  }
}
