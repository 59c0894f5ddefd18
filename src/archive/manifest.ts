// The manifest is the archive's source of truth: it lists the owner and every required object. Because it is rewritten
// about every second, a long file list goes into a catalog object, and the manifest stores only the delta.
import type { ArchiveContextOptions } from './archive-context.ts';
import { DocumentCodec, isReadableDocument } from './documents.ts';
import { formatTag, type ObjectStore, ObjectStoreError, type TagFormat } from './object-store.ts';
import { type FileSummary, type Files, listPartObjects, type Parts, parseObjectName, summarizeFiles } from './parts.ts';

export const MANIFEST_NAME = 'manifest';

export interface ManifestContents {
  readonly storeId: string;
  /** Incremented by each claim. */
  readonly epoch: number;
  /** The token of the last claim. */
  readonly owner: string;
  /** True until the first upload completes. */
  readonly isPartial: boolean;
  readonly files: Files;
}

export interface Manifest extends ManifestContents, FileSummary {
  /** Incremented by each write, so that an ETag never repeats. */
  readonly sequence: number;
  readonly catalog: Catalog | undefined;
  readonly tag: string;
}

/**
 * The manifest to replace. Some fields are absent if that manifest is missing or corrupt. Without `tag`, the write
 * succeeds only if no manifest exists.
 */
type PreviousManifest = Partial<Pick<Manifest, 'owner' | 'sequence' | 'catalog' | 'tag'>>;

interface Catalog {
  readonly object: string;
  readonly files: Files;
}

interface StoredManifest extends Omit<ManifestContents, 'files'> {
  readonly sequence: number;
  readonly catalog?: string;
  /** The files that differ from the catalog. Null marks a deleted file. */
  readonly files: Record<string, Parts | null>;
}

export const MANIFEST_CODEC = new DocumentCodec<StoredManifest>({
  storeId: 'storeId',
  epoch: 'epoch',
  owner: 'owner',
  isPartial: 'isPartial',
  sequence: 'sequence',
  catalog: 'catalog',
  files: 'files',
});

export const CATALOG_CODEC = new DocumentCodec<{ readonly files: Record<string, Parts> }>({ files: 'files' });

export const encodeCatalog = (files: Files): Buffer => CATALOG_CODEC.encode({ files: Object.fromEntries(files) });

/** The manifest is corrupt, or its catalog is missing or corrupt. A writer can replace it. */
export class CorruptManifestError extends ObjectStoreError {
  readonly tag: string;
  /** The owner token in the manifest. Defined only if the manifest is intact and its catalog is missing or corrupt. */
  readonly owner: string | undefined;

  constructor(message: string, tag: string, owner?: string) {
    super(message);
    this.tag = tag;
    this.owner = owner;
  }
}

export type FoundManifest = Manifest | CorruptManifestError | undefined;

/** Reads and conditionally replaces the manifest. Calls must not overlap. */
export class ManifestObject {
  /** The manifest that was last read or written. */
  current: Manifest | undefined;
  /** The ETag format for If-Match, set by `probeConditions` before every claim. */
  tagFormat: TagFormat = 'verbatim';
  private readonly objectStore: ObjectStore;
  private readonly options: ArchiveContextOptions;

  constructor(objectStore: ObjectStore, options: ArchiveContextOptions) {
    this.objectStore = objectStore;
    this.options = options;
  }

  async read(): Promise<Manifest | undefined> {
    const found = await this.objectStore.get(MANIFEST_NAME);
    if (!found) return undefined;
    const path = `${this.objectStore.url}/${MANIFEST_NAME}`;
    // Verifies the checksum before comparing ETags, because corruption at rest leaves the ETag unchanged.
    if (!isReadableDocument(found.bytes)) throw new CorruptManifestError(`${path} is corrupt`, found.tag);
    if (found.tag === this.current?.tag) return this.current;
    const stored = MANIFEST_CODEC.decode(found.bytes, path);
    const catalog = stored.catalog === undefined ? undefined : await this.readCatalog(stored.catalog);
    if (stored.catalog !== undefined && !catalog) {
      const message = `${this.objectStore.url}/${stored.catalog} is missing or corrupt`;
      // A changed ETag makes the error transient: a running writer deletes a catalog after a newer manifest drops it.
      if ((await this.objectStore.get(MANIFEST_NAME))?.tag !== found.tag) throw new ObjectStoreError(message);
      throw new CorruptManifestError(message, found.tag, stored.owner);
    }
    const files = new Map(catalog?.files);
    for (const [name, parts] of Object.entries(stored.files)) {
      if (parts) files.set(name, parts);
      else files.delete(name);
    }
    this.current = { ...stored, catalog, files, ...summarizeFiles(files), tag: found.tag };
    return this.current;
  }

  /** Like `read`, but returns a `CorruptManifestError` instead of throwing it. */
  tryRead(): Promise<FoundManifest> {
    return this.read().catch((error) => (error instanceof CorruptManifestError ? error : Promise.reject(error)));
  }

  /** Returns undefined if the conditional write fails because the stored manifest is not `previous`. */
  async replace(
    previous: PreviousManifest | undefined,
    { storeId, epoch, owner, isPartial, files }: ManifestContents,
  ): Promise<Manifest | undefined> {
    let catalog = previous?.catalog;
    let changes = diffFiles(catalog?.files ?? new Map(), files);
    // A claim writes no catalog, because another writer may claim the same epoch first.
    if (changes.length > this.options.limits.archiveManifestFiles && owner === previous?.owner) {
      catalog = { object: `catalog.${this.options.randomBytes(8).toString('hex')}.${epoch}`, files };
      await this.objectStore.put(catalog.object, encodeCatalog(files));
      changes = [];
    }
    const head = { storeId, epoch, owner, isPartial, sequence: (previous?.sequence ?? 0) + 1 };
    const stored: StoredManifest = { ...head, catalog: catalog?.object, files: Object.fromEntries(changes) };
    const condition = previous?.tag && formatTag(previous.tag, this.tagFormat);
    const tag = await this.objectStore.putConditionally(MANIFEST_NAME, MANIFEST_CODEC.encode(stored), condition);
    if (tag === undefined) return undefined;
    this.current = { ...head, catalog, files, ...summarizeFiles(files), tag };
    return this.current;
  }

  private async readCatalog(object: string): Promise<Catalog | undefined> {
    if (this.current?.catalog?.object === object) return this.current.catalog;
    const path = `${this.objectStore.url}/${object}`;
    const found = await this.objectStore.get(object);
    if (!found || !isReadableDocument(found.bytes)) return undefined;
    const { files } = CATALOG_CODEC.decode(found.bytes, path);
    return { object, files: new Map(Object.entries(files)) };
  }
}

/**
 * Returns the files that differ between `before` and `after`, with null for a deleted file. Compares `Parts` arrays by
 * identity, because an unchanged file keeps its array.
 */
export function diffFiles(before: Files, after: Files): Array<[string, Parts | null]> {
  const changes: Array<[string, Parts | null]> = [];
  for (const [name, parts] of after) if (before.get(name) !== parts) changes.push([name, parts]);
  for (const name of before.keys()) if (!after.has(name)) changes.push([name, null]);
  return changes;
}

export function isReferencedBy({ files, catalog }: Manifest, object: string): boolean {
  const file = parseObjectName(object)?.file ?? '';
  return object === catalog?.object || listPartObjects(file, files.get(file)).some((part) => part.object === object);
}

export async function listObjects(objectStore: ObjectStore): Promise<Set<string>> {
  const listed = new Set<string>();
  for await (const objects of objectStore.list()) for (const object of objects) listed.add(object);
  return listed;
}

export function listFileObjects(files: Files): string[] {
  return [...files].flatMap(([name, parts]) => listPartObjects(name, parts).map(({ object }) => object));
}

/** Returns the manifest's objects that are not in `listed`. */
export function findMissingObjects(listed: ReadonlySet<string>, { files }: Manifest): string[] {
  return listFileObjects(files).filter((object) => !listed.has(object));
}
