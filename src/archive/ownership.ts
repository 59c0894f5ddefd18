// The writer is the daemon whose token is in the manifest. Each manifest write is conditional on the previous ETag, so
// a claim fences all earlier writers. Every start makes a new claim, which also fences copies of the data directory.
import { isDeepStrictEqual } from 'node:util';
import { OperatorError } from '../base/errors.ts';
import type { ArchiveContext } from './archive-context.ts';
import { CorruptManifestError, type FoundManifest, listFileObjects, listObjects, type Manifest } from './manifest.ts';
import { findForeignObject, getHighestEpoch } from './manifest-recovery.ts';
import { type ObjectStore, ObjectStoreError } from './object-store.ts';
import { parseObjectName, summarizeFiles } from './parts.ts';
import { probeConditions } from './probe.ts';

/** A claim is retried, because it can conflict with the manifest writes of a previous writer that is still running. */
const MAX_CLAIM_ATTEMPTS = 20;

type InheritedState = Pick<Manifest, 'epoch' | 'isPartial' | 'files'>;

/** A permanent error: this data directory may not write to this archive. */
export class NotOwnerError extends OperatorError {}

export function createRollbackError({ url }: ObjectStore): OperatorError {
  return new OperatorError(`the manifest of ${url} was rolled back to an earlier state: restore its newest version`);
}

export class Ownership {
  /** True until the server accepts commands. */
  isStarting = true;
  private readonly context: ArchiveContext;
  private readonly token: string;
  private readonly wasRedundant: boolean;
  private isClaimed = false;
  private probing: Promise<void> | undefined;
  private claiming: Promise<Manifest> | undefined;

  constructor(context: ArchiveContext) {
    this.context = context;
    this.wasRedundant = context.record.fields.isRedundant ?? false;
    this.token = context.randomBytes(16).toString('hex');
  }

  /** True if the data directory has owned this archive or was restored from it. */
  get isKnownArchive(): boolean {
    return isDeepStrictEqual(this.context.record.fields.location, this.context.location);
  }

  /** Returns the current manifest, or throws `NotOwnerError`. Claims the archive unless an earlier call did. */
  async confirmOwnership(storeId: string): Promise<Manifest> {
    if (!this.isClaimed) {
      this.claiming ??= this.claimForDirectory(storeId).finally(() => {
        this.claiming = undefined;
      });
      return this.claiming;
    }
    const found = await this.context.manifest.tryRead();
    const manifest = found instanceof CorruptManifestError || !found ? await this.rewriteManifest(found) : found;
    if (manifest.owner !== this.token) throw this.createTakeoverError();
    return manifest;
  }

  /** Claims the archive for a standby, which inherits all of its files. */
  async claimForPromotion(storeId: string): Promise<Manifest> {
    const manifest = await this.claimManifest(storeId, async (found) => {
      if (found instanceof CorruptManifestError) throw found;
      if (found?.storeId !== storeId)
        throw new OperatorError(`${this.context.objectStore.url} has been deleted or replaced`);
      return found;
    });
    this.isClaimed = true;
    return manifest;
  }

  /** Throws `NotOwnerError` if the archive has a manifest. Call when the data directory has no log. */
  async requireNoArchive(): Promise<void> {
    const { objectStore, manifest } = this.context;
    if (await manifest.read()) {
      const hint = `run millrace restore ${objectStore.url} --dir NEW-DIRECTORY, or add --standby, or give another prefix`;
      throw new NotOwnerError(`${objectStore.url} holds an archive, and ${this.directory} holds none of it: ${hint}`);
    }
  }

  /**
   * Checks that the object store enforces conditional writes, and sets `manifest.tagFormat`. Caches only a successful
   * result.
   */
  requireConditionalWrites(): Promise<void> {
    if (!this.probing) {
      this.probing = probeConditions(this.context).then((tagFormat) => {
        this.context.manifest.tagFormat = tagFormat;
      });
      this.probing.catch(() => {
        this.probing = undefined;
      });
    }
    return this.probing;
  }

  private get directory(): string {
    return this.context.disk.getPath('');
  }

  private async claimForDirectory(storeId: string): Promise<Manifest> {
    const { record, location } = this.context;
    const manifest = await this.claimManifest(storeId, (found) =>
      found instanceof CorruptManifestError || !found
        ? this.planNewManifest(found)
        : this.requireContinuation(found, storeId),
    );
    await record.update({
      location,
      tokens: [this.token],
      sharedEnd: undefined,
      isFenced: false,
      evictedSequence: manifest.sequence,
    });
    this.isClaimed = true;
    return manifest;
  }

  /**
   * Replaces a missing or corrupt manifest with the last manifest that this daemon wrote. Throws `NotOwnerError` if the
   * stored owner or an object's epoch shows a later writer.
   */
  private async rewriteManifest(corruption: CorruptManifestError | undefined): Promise<Manifest> {
    const { manifest, objectStore, logger } = this.context;
    const last = manifest.current as Manifest;
    const owner = corruption?.owner ?? last.owner;
    if (owner !== this.token || getHighestEpoch(await listObjects(objectStore)) > last.epoch)
      throw this.createTakeoverError();
    const rewritten = await manifest.replace({ owner, sequence: last.sequence, tag: corruption?.tag }, last);
    if (!rewritten) throw new ObjectStoreError(`${objectStore.url} rejected a write of the manifest`);
    logger.warn({ cause: corruption?.message ?? 'it is missing' }, "rewrote the archive's manifest");
    return rewritten;
  }

  /**
   * Writes a manifest with this daemon's token and the next epoch. `getInheritedState` must throw if this daemon may
   * not replace the manifest that was found.
   */
  private async claimManifest(
    storeId: string,
    getInheritedState: (found: FoundManifest) => Promise<InheritedState>,
  ): Promise<Manifest> {
    const { manifest, record, objectStore } = this.context;
    const { token } = this;
    for (let attempt = 0; attempt < MAX_CLAIM_ATTEMPTS; attempt++) {
      const found = await manifest.tryRead();
      const intact = found instanceof CorruptManifestError ? undefined : found;
      if (intact?.owner === token) return intact;
      const { epoch, isPartial, files } = await getInheritedState(found);
      await this.requireConditionalWrites();
      // Persists the token first, because a crash can occur right after the claim succeeds.
      if (!record.fields.tokens.includes(token)) await record.update({ tokens: [...record.fields.tokens, token] });
      const contents = { storeId, owner: token, epoch: epoch + 1, isPartial, files };
      const claimed = await manifest.replace(intact ?? { tag: found?.tag }, contents);
      if (claimed) return claimed;
    }
    throw new ObjectStoreError(
      `${MAX_CLAIM_ATTEMPTS} attempts to claim ${objectStore.url} conflicted with its writer: stop that writer`,
    );
  }

  private async requireContinuation(found: Manifest, ownStoreId: string): Promise<Manifest> {
    const { storeId, owner, logEnd, sequence, files } = found;
    const { record, objectStore, disk } = this.context;
    const { tokens, sharedEnd = 0, evictedSequence = 0 } = record.fields;
    const hint = `Run millrace restore ${objectStore.url} --dir NEW-DIRECTORY, or give another prefix`;
    if (storeId !== ownStoreId)
      throw new NotOwnerError(`${objectStore.url} holds a different database than ${this.directory}. ${hint}`);
    if (tokens.length === 0)
      throw new NotOwnerError(`${this.directory} is a copy, and may be behind ${objectStore.url}. ${hint}`);
    if (!tokens.includes(owner)) throw this.createTakeoverError();
    if (logEnd > sharedEnd)
      throw new NotOwnerError(`${objectStore.url} holds writes that ${this.directory} lacks. ${hint}`);
    // Rejects a rolled-back manifest. Files that were evicted after it was written have no local copy, and their
    // objects would be deleted as orphans.
    const lacksEvictedFile = sequence < evictedSequence && disk.remote.keys().some((name) => !files.has(name));
    if (lacksEvictedFile || logEnd < summarizeFiles(disk.remote).logEnd) throw createRollbackError(objectStore);
    return found;
  }

  /**
   * Returns the state that replaces a missing or corrupt manifest. It lists only the evicted files, so all local files
   * are uploaded again.
   */
  private async planNewManifest(corruption: CorruptManifestError | undefined): Promise<InheritedState> {
    const { objectStore, disk, record, logger } = this.context;
    const { tokens, isFenced, location } = record.fields;
    const listed = await listObjects(objectStore);
    const evictedObjects = listFileObjects(disk.remote);
    if (evictedObjects.length > 0 && !evictedObjects.some((object) => listed.has(object)))
      throw new NotOwnerError(
        `${objectStore.url} holds no archive, and part of ${this.directory} was evicted to ${location?.url}`,
      );
    const staleObject = [...listed].find((name) => parseObjectName(name)?.epoch);
    if (corruption || staleObject) {
      if (corruption?.owner && !tokens.includes(corruption.owner)) throw this.createTakeoverError();
      const canContinue = this.isKnownArchive && !isFenced;
      const foreign = canContinue
        ? await findForeignObject(this.context, listed)
        : (staleObject ?? 'a corrupt manifest');
      if (foreign)
        throw new NotOwnerError(`${objectStore.url} has lost its manifest, but holds ${foreign}: give another prefix`);
      logger.warn({ cause: corruption?.message ?? 'it is missing' }, "rebuilding the archive's manifest");
    }
    return { epoch: getHighestEpoch([...listed, ...evictedObjects]), isPartial: true, files: new Map(disk.remote) };
  }

  private createTakeoverError(): NotOwnerError {
    const hint =
      this.wasRedundant && this.isStarting
        ? 'All of its data is archived: add --standby to follow the new writer'
        : 'millrace dump shows its unarchived data. To serve again, start a standby in a new directory';
    return new NotOwnerError(
      `another writer has taken ${this.context.objectStore.url} over from ${this.directory}. ${hint}`,
    );
  }
}
