import type { Disk } from '../disk/disk.ts';
import type { StorageOptions } from '../storage/storage.ts';
import type { DirectoryRecord } from './directory-record.ts';
import { ManifestObject } from './manifest.ts';
import type { ArchiveLocation, ObjectStore } from './object-store.ts';
import { TieredDisk } from './tiered-disk.ts';

export type ArchiveContextOptions = Pick<StorageOptions, 'clock' | 'limits' | 'logger' | 'randomBytes'>;

/** The dependencies of all archive components: one data directory and its archive. */
export interface ArchiveContext extends ArchiveContextOptions {
  readonly location: ArchiveLocation;
  readonly objectStore: ObjectStore;
  readonly manifest: ManifestObject;
  readonly record: DirectoryRecord;
  readonly disk: TieredDisk;
}

export async function createArchiveContext(
  directory: Disk,
  location: ArchiveLocation,
  objectStore: ObjectStore,
  options: ArchiveContextOptions,
): Promise<ArchiveContext> {
  const disk = new TieredDisk(directory, objectStore, options);
  const record = await disk.loadEvictedFiles();
  const manifest = new ManifestObject(disk.objectStore, options);
  return { ...options, location, objectStore: disk.objectStore, manifest, record, disk };
}
