import { getErrorCode } from '../base/errors.ts';
import { createDirectoryView } from '../disk/directory-view.ts';
import type { Disk } from '../disk/disk.ts';
import type { ArchiveContextOptions } from './archive-context.ts';
import { DirectoryRecord } from './directory-record.ts';
import type { ArchiveLocation, ObjectStore } from './object-store.ts';
import { TieredDisk } from './tiered-disk.ts';

/** Returns a read-only view of `directory` that includes its evicted files. Tolerates concurrent evictions. */
export async function openWithEvictedFiles(
  directory: Disk,
  connect: (location: ArchiveLocation) => Promise<ObjectStore>,
  options: Pick<ArchiveContextOptions, 'clock' | 'limits'>,
): Promise<Disk> {
  const { location } = (await DirectoryRecord.read(directory)).fields;
  if (!location) return directory;
  const disk = new TieredDisk(directory, await connect(location), options);
  // Lists local files first, so that a concurrently evicted file appears in at least one list.
  const listFiles = async (): Promise<string[]> => {
    const names = await directory.list();
    await disk.loadEvictedFiles();
    return [...new Set([...names, ...disk.remote.keys()])];
  };
  const retryIfEvicted = <T>(operation: () => Promise<T>): Promise<T> =>
    operation().catch((error) =>
      getErrorCode(error) === 'ENOENT' ? listFiles().then(operation) : Promise.reject(error),
    );
  return {
    ...createDirectoryView(disk, listFiles),
    getSize: (name) => retryIfEvicted(() => disk.getSize(name)),
    open: (name, mode) => retryIfEvicted(() => disk.open(name, mode)),
  };
}
