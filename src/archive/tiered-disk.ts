import type { Clock } from '../base/clock.ts';
import type { Limits } from '../base/limits.ts';
import type { Disk, DiskFile, DiskSpace, OpenMode } from '../disk/disk.ts';
import { BlockCache } from './block-cache.ts';
import { DirectoryRecord } from './directory-record.ts';
import { type MonitoredObjectStore, monitorObjectStore } from './monitored-object-store.ts';
import type { ObjectStore } from './object-store.ts';
import { getFileSize, type Parts } from './parts.ts';

/** A `Disk` that combines the local files with the read-only files that exist only in the archive. */
export class TieredDisk implements Disk {
  readonly local: Disk;
  readonly remote = new Map<string, Parts>();
  readonly objectStore: MonitoredObjectStore;
  readonly blockCache: BlockCache;
  /** Reads a page of a local file from its archived copy. Set by the writer's `Verifier`. */
  readArchivedCopy?: (name: string, target: Uint8Array, offset: number) => Promise<boolean>;

  constructor(local: Disk, objectStore: ObjectStore, options: { clock: Clock; limits: Limits }) {
    this.local = local;
    this.objectStore = monitorObjectStore(objectStore);
    this.blockCache = new BlockCache(this.objectStore, this.remote, options);
  }

  /**
   * Fills `remote` from the directory record. Lists the local files first: an eviction is recorded before the file is
   * deleted, so this order misses no concurrently evicted file.
   */
  async loadEvictedFiles(): Promise<DirectoryRecord> {
    const names = await this.local.list();
    const record = await DirectoryRecord.read(this.local);
    this.remote.clear();
    for (const [name, parts] of record.listEvictedFiles(names)) this.remote.set(name, parts);
    return record;
  }

  isRemote(name: string): boolean {
    return this.remote.has(name);
  }

  getRemoteError(): string | undefined {
    return this.objectStore.getLastError();
  }

  getPath(name: string): string {
    return this.isRemote(name) ? `${this.objectStore.url}/${name}` : this.local.getPath(name);
  }

  async list(): Promise<string[]> {
    return [...new Set([...(await this.local.list()), ...this.remote.keys()])];
  }

  async getSize(name: string): Promise<number> {
    return this.isRemote(name) ? getFileSize(this.remote.get(name)) : this.local.getSize(name);
  }

  async open(name: string, mode: OpenMode): Promise<DiskFile> {
    const parts = this.remote.get(name);
    if (!parts) return this.local.open(name, mode);
    const rejectWrite = (): never => {
      throw new Error(`cannot modify ${name}: an archived file is read-only`);
    };
    return {
      // Looks up `name` on each read, because the file grows on a standby.
      read: (target, offset) => this.blockCache.read(name, this.remote.get(name) ?? parts, target, offset),
      readBlocking: () => 0,
      write: rejectWrite,
      writeBlocking: rejectWrite,
      truncate: rejectWrite,
      sync: rejectWrite,
      close: async () => undefined,
    };
  }

  rename(from: string, to: string): Promise<void> {
    return this.local.rename(from, to);
  }

  /**
   * Deletes a local file, or unregisters an evicted file. The orphan collector deletes the objects of an evicted file
   * after a manifest drops it.
   */
  async remove(name: string): Promise<void> {
    if (!this.remote.delete(name)) await this.local.remove(name);
  }

  syncDirectory(): Promise<void> {
    return this.local.syncDirectory();
  }

  getSpace(): Promise<DiskSpace> {
    return this.local.getSpace();
  }
}
