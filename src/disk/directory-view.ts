import type { Disk } from './disk.ts';

/**
 * Returns a `Disk` that lists files by calling `list`, and forwards other calls to `disk` with each file name mapped by
 * `resolveName`.
 */
export function createDirectoryView(disk: Disk, list: Disk['list'], resolveName = (name: string) => name): Disk {
  return {
    list,
    getPath: (name) => disk.getPath(resolveName(name)),
    getSize: (name) => disk.getSize(resolveName(name)),
    open: (name, mode) => disk.open(resolveName(name), mode),
    rename: (from, to) => disk.rename(resolveName(from), resolveName(to)),
    remove: (name) => disk.remove(resolveName(name)),
    syncDirectory: () => disk.syncDirectory(),
    getSpace: () => disk.getSpace(),
  };
}
