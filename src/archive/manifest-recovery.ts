// Checks whether a missing or corrupt manifest may be replaced. The manifest fences earlier writers, so replacing it is
// safe only if the stored objects show that no other writer has extended the archive.
import { ignoreMissingFile, withFile } from '../disk/files.ts';
import type { ArchiveContext } from './archive-context.ts';
import { readLocalBytes } from './part-copies.ts';
import { listPartObjects, parseObjectName, parsePageNumber } from './parts.ts';

const SEGMENT_PART_NAME = /^(\d{16}\.log)\.(\d+)-(\d+)\.(\d+)$/;

export function getHighestEpoch(objects: Iterable<string>): number {
  let highest = 0;
  for (const object of objects) highest = Math.max(highest, parseObjectName(object)?.epoch ?? 0);
  return highest;
}

/** Returns the last log object of the highest epoch in `objects`, unless the data directory has the same bytes. */
export async function findForeignObject(
  { objectStore, disk }: ArchiveContext,
  objects: Iterable<string>,
): Promise<string | undefined> {
  const parts = [...objects].flatMap((object) => {
    const [, name, start, end, epoch] = SEGMENT_PART_NAME.exec(object) ?? [];
    return name ? { object, name, start: Number(start), end: Number(end), epoch: Number(epoch) } : [];
  });
  const newest = parts
    .sort((a, b) => a.epoch - b.epoch || parsePageNumber(a.name) - parsePageNumber(b.name) || a.end - b.end)
    .at(-1);
  if (!newest) return undefined;
  const { object, name, start, end } = newest;
  if (listPartObjects(name, disk.remote.get(name)).some((part) => part.object === object)) return undefined;
  const local = Buffer.alloc(end - start);
  await withFile(disk.local, name, 'read', (file) => readLocalBytes(file, local, start)).catch(ignoreMissingFile);
  const archived = await objectStore.get(object);
  return archived && local.equals(archived.bytes) ? undefined : object;
}
