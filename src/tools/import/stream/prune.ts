// Removes target entries that were deleted from the source. XCLAIM needs an existing entry, so pending lists are synced
// after a deletion is detected and before it is applied.
import { encodeCommands } from '../../../client/encoder.ts';
import { getMaxId, getPreviousId, ZERO_ID } from '../../../client/stream-id.ts';
import type { SyncPass } from '../type-importer.ts';
import { compareEntries } from './compare.ts';
import { readEntryPages } from './entries.ts';
import { syncGroups } from './groups.ts';
import type { StreamCopy, StreamInfo } from './stream-info.ts';

/** Returns the highest ID below the stream's first entry. */
function getTrimBoundary({ firstId, lastId }: StreamInfo): string {
  return firstId === undefined ? lastId : getPreviousId(firstId);
}

/**
 * Trims the target entries below `sourceInfo.firstId`. Sync the pending lists after reading `sourceInfo` and before
 * this call.
 */
export async function trimStream(target: StreamCopy, sourceInfo: StreamInfo): Promise<void> {
  const { key } = target;
  // Use MAXLEN, not MINID, because the new fingerprint needs the resulting length.
  let { length } = target.counters;
  for await (const { ends } of readEntryPages(key, { after: ZERO_ID, through: getTrimBoundary(sourceInfo) }))
    length -= ends.length;
  if (length < target.counters.length)
    await target.applyChange(encodeCommands([['XTRIM', key.name, 'MAXLEN', length]]), { length });
}

/**
 * Deletes the target entries that the source lacks. The target is a superset of the source, so the search ends when
 * their lengths are equal.
 */
export async function deleteExtraEntries(pass: SyncPass, target: StreamCopy, sourceInfo: StreamInfo): Promise<void> {
  const { key } = target;
  const likelyRange = { after: getTrimBoundary(sourceInfo), through: sourceInfo.maxDeletedId };
  // Also search above `maxDeletedId`, because a trim with ACKED removes entries without raising that ID.
  const remainingRange = { after: getMaxId(likelyRange.after, likelyRange.through), through: sourceInfo.lastId };
  for (const searchRange of [likelyRange, remainingRange]) {
    if (target.counters.length <= sourceInfo.length) return;
    for await (const { range, ids } of compareEntries(pass.source, key, searchRange)) {
      await syncGroups(pass, target, range);
      const { length, maxDeletedId } = target.counters;
      const changes = { length: length - ids.length, maxDeletedId: getMaxId(maxDeletedId, ids[0]) };
      await target.applyChange(encodeCommands([['XDEL', key.name, ...ids]]), changes);
      if (target.counters.length <= sourceInfo.length) return;
    }
  }
}
