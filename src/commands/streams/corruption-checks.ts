// These checks reject a read of a corrupt entry, or of an evicted entry during an archive outage, before the reply
// starts or a delivery is recorded. Otherwise a retrying consumer would make entries pending without receiving them.

import { ClientError } from '../../base/errors.ts';
import type { Extent } from '../../base/position.ts';
import { toBytes } from '../../base/text.ts';
import type { CommandContext } from '../../execution/context.ts';
import { quoteText } from '../../execution/errors.ts';
import type { Selection } from '../../index/selection.ts';
import { StreamId } from '../../index/stream-id.ts';
import { getPageNumber } from '../../log/frame.ts';
import { type CorruptEntry, findCorruptInRange } from '../../storage/integrity/corrupt-entries.ts';
import type { Group } from '../../types/stream/group.ts';
import { findContainingStream, isRedriveStream } from '../../types/stream/internal-keys.ts';
import type { Stream } from '../../types/stream/stream.ts';

/** No command lists corrupt entries, so the error includes enough IDs to clear a page with one XDEL. */
const MAX_REPORTED_IDS = 100;
/** The number of entries that `createCorruptionError` scans after `firstId`. */
const MAX_SCANNED_ENTRIES = 4096;

export function hasCorruption(context: CommandContext): boolean {
  return context.log.corruption.pageCount > 0;
}

export function findFirstCorruptId(
  context: CommandContext,
  stream: Stream,
  first: StreamId,
  last: StreamId,
): StreamId | undefined {
  if (!hasCorruption(context)) return undefined;
  const { corruption } = context.log;
  for (const { id } of findCorruptInRange(corruption, stream.entries, first, last)) return id;
  return undefined;
}

function createCorruptionError(context: CommandContext, stream: Stream, firstId: StreamId): ClientError {
  const { entries } = stream;
  const lastRank = entries.countBelow(firstId) + MAX_SCANNED_ENTRIES;
  const lastId = lastRank < entries.length ? entries.getIdAtRank(lastRank) : StreamId.MAX;
  const reported: CorruptEntry[] = [];
  for (const entry of findCorruptInRange(context.log.corruption, entries, firstId, lastId)) {
    if (entry.location !== (reported[0] ?? entry).location || reported.push(entry) === MAX_REPORTED_IDS) break;
  }
  const ids = reported.map(({ id }) => id).join(' ');
  const hint = isRedriveStream(stream) ? 'They were redriven, and XACK' : 'XDEL or a trim';
  return new ClientError(
    `ERR entries of ${quoteText(stream.name)} are corrupt in ${reported[0].location}. ${hint} removes them: ${ids}`,
  );
}

export function requireRangeIntact(context: CommandContext, stream: Stream, first: StreamId, last = first): void {
  const corruptId = findFirstCorruptId(context, stream, first, last);
  if (corruptId) throw createCorruptionError(context, stream, corruptId);
}

/** Throws if the pending entry `id`, which may be in the group's internal stream, is unreadable. */
export function requireRowIntact(context: CommandContext, group: Group, id: StreamId): void {
  if (!canReadFail(context)) return;
  const sourceStream = findContainingStream(context.store.keyspace, group, id);
  requireRangeIntact(context, sourceStream, id);
  requireEntryReachable(context, sourceStream.entries.find(id));
}

export function canReadFail(context: CommandContext): boolean {
  return hasCorruption(context) || context.log.segments.disk.getRemoteError?.() !== undefined;
}

export function requireEntryReachable(context: CommandContext, entry: Extent | undefined): void {
  const { segments } = context.log;
  const outage = segments.disk.getRemoteError?.();
  const segment = outage !== undefined && entry && segments.findContaining(getPageNumber(entry.position));
  if (segment && segments.isRemote(segment)) throw new ClientError(`ERR the log could not be read: ${toBytes(outage)}`);
}

export function requireSelectionIntact(context: CommandContext, stream: Stream, selection: Selection): Selection {
  if (selection.count > 0) requireRangeIntact(context, stream, selection.firstId, selection.lastId);
  return selection;
}
