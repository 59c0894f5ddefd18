import type { Disk } from './disk.ts';
import { hasOnlyZeros } from './files.ts';
import { isReserveFile } from './reserve.ts';

/** Release 0.1.0 kept its reserve under this name, which a user's file may also have. */
export const LEGACY_RESERVE_NAME = 'reserve';

/**
 * Returns whether the file `reserve` is a release 0.1.0 reserve: `names` has no current reserve file, and the file
 * contains only zeros and has the owner and mode of `segmentName`.
 */
export async function hasLegacyReserve(disk: Disk, names: readonly string[], segmentName: string): Promise<boolean> {
  if (!disk.getStatus || !names.includes(LEGACY_RESERVE_NAME) || names.some(isReserveFile)) return false;
  const status = await disk.getStatus(LEGACY_RESERVE_NAME);
  const segmentStatus = await disk.getStatus(segmentName);
  if (status.isLinked || status.ownerId !== segmentStatus.ownerId || status.mode !== segmentStatus.mode) return false;
  return hasOnlyZeros(disk, LEGACY_RESERVE_NAME, 0);
}
