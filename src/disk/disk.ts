// The interface to the data directory. File contents are durable only after `sync`, and a creation, rename or removal
// only after `syncDirectory`. Errors have an errno name, such as `ENOSPC`, in `code`.

export type OpenMode =
  | 'read'
  /** Reads and writes an existing file. */
  | 'write'
  /** Like `write`, but each write is durable when it completes (`O_DSYNC`). */
  | 'write-through'
  /** Like `write`, but creates the file, or truncates it if it exists. */
  | 'create';

export interface DiskSpace {
  /** The free bytes that this process may allocate. */
  readonly freeBytes: number;
  readonly totalBytes: number;
}

export interface FileStatus {
  /** True if the file is a symbolic link, or has more than one hard link. */
  readonly isLinked: boolean;
  readonly ownerId: number;
  readonly mode: number;
}

export interface Disk {
  getPath(name: string): string;
  /** Returns the names of the regular files in the directory. */
  list(): Promise<string[]>;
  getSize(name: string): Promise<number>;
  open(name: string, mode: OpenMode): Promise<DiskFile>;
  rename(from: string, to: string): Promise<void>;
  remove(name: string): Promise<void>;
  syncDirectory(): Promise<void>;
  getSpace(): Promise<DiskSpace>;
  /** `getStatus` and `link` are optional, because `createDirectoryView` does not provide them. */
  getStatus?(name: string): Promise<FileStatus>;
  link?(from: string, to: string): Promise<void>;
  /**
   * Returns whether the file `name` exists only in the archive, where it is read-only, slow and sometimes unavailable.
   */
  isRemote?(name: string): boolean;
  /** Fills `target` from `offset` of the archived copy of the local file `name`. Returns false if no copy can be read. */
  readArchivedCopy?(name: string, target: Uint8Array, offset: number): Promise<boolean>;
  /** The cause of the current archive outage, if any. */
  getRemoteError?(): string | undefined;
}

export interface DiskFile {
  /** Reads from `offset` until `target` is full or the file ends. Returns the number of bytes read. */
  read(target: Uint8Array, offset: number): Promise<number>;
  /**
   * Synchronously reads from `offset` into `target`, up to the first byte that is not in the page cache. Returns the
   * number of bytes read, which may be 0.
   */
  readBlocking(target: Uint8Array, offset: number): number;
  /** Writes all of `bytes`, or fails. */
  write(bytes: Uint8Array, offset: number): Promise<void>;
  /** A synchronous `write`. Saves two thread wake-ups, but blocks the event loop. */
  writeBlocking(bytes: Uint8Array, offset: number): void;
  /** Like `write`, but fails on a full disk instead of using the reserve. Only `ReservedDisk` provides it. */
  writeWithoutReserve?(bytes: Uint8Array, offset: number): Promise<void>;
  /** Disables copy-on-write for this empty file if the file system allows it, so that overwrites allocate no blocks. */
  disableCopyOnWrite?(): void;
  truncate(size: number): Promise<void>;
  sync(): Promise<void>;
  /** Closes the file after the reads and writes in progress have completed. */
  close(): Promise<void>;
}
