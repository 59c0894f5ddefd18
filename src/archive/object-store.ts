// The interface for all access to an archive. Object names are relative to the archive's prefix.

/** Cloudflare R2 allows one write per second per key. The margin covers timers that fire early. */
export const KEY_WRITE_INTERVAL_MS = 1020;

/** How an ETag is sent in If-Match. */
export type TagFormat = 'verbatim' | 'unquoted';

export const formatTag = (tag: string, format: TagFormat): string =>
  format === 'unquoted' ? tag.replaceAll('"', '') : tag;

/** A failed request, which may still take effect later. Has a `code`, like a system error. */
export class ObjectStoreError extends Error {
  readonly code = 'EREMOTE';
}

/** The object store responded, but `object` does not exist. */
export class MissingObjectError extends ObjectStoreError {
  readonly object: string;

  constructor(message: string, object: string) {
    super(message);
    this.object = object;
  }
}

export interface TaggedObject {
  readonly bytes: Uint8Array;
  /** The ETag. */
  readonly tag: string;
}

export interface ObjectStore {
  readonly url: string;
  get(name: string): Promise<TaggedObject | undefined>;
  /** Fills `target` from `offset` of the object, or throws. */
  read(name: string, target: Uint8Array, offset: number): Promise<void>;
  put(name: string, bytes: Uint8Array): Promise<void>;
  /**
   * Replaces the object if its ETag is `tag`, or creates it if `tag` is undefined. Returns the new ETag, or undefined
   * if the condition failed, which an earlier attempt of the same call can cause.
   */
  putConditionally(name: string, bytes: Uint8Array, tag: string | undefined): Promise<string | undefined>;
  /** Yields pages of object names. */
  list(): AsyncIterable<readonly string[]>;
  remove(name: string): Promise<void>;
}

export interface ArchiveLocation {
  readonly url: string;
  readonly endpoint: string;
}

export function formatArchiveFlags({ url, endpoint }: ArchiveLocation): string {
  return `--archive ${url}${endpoint && ` --archive-endpoint ${endpoint}`}`;
}
