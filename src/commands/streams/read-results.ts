import type { Int64 } from '../../base/int64.ts';
import type { BlockingRead, CommandContext } from '../../execution/context.ts';
import { type Reply, replyWithEntries } from '../../execution/reply.ts';
import type { Entry } from '../../index/entry-record.ts';
import { Selection } from '../../index/selection.ts';
import { StreamId } from '../../index/stream-id.ts';
import { stripArrayHeader } from '../../types/store.ts';
import type { Stream } from '../../types/stream/stream.ts';
import { findFirstCorruptId, hasCorruption, requireSelectionIntact } from './corruption-checks.ts';

/** An entry in the reply of a read with CLAIM. `idleMs` and `deliveries` are 0 for a new entry. */
export interface ClaimedEntry {
  readonly entry: Entry;
  readonly idleMs: number;
  readonly deliveries: Int64;
}

/** A bare `StreamId` is a pending entry that was deleted from the stream. */
export type SelectedEntries = Array<Selection | StreamId | ClaimedEntry>;
export type StreamResult = [key: string, entries: Selection | SelectedEntries];

/**
 * Selects up to `count` entries above the ID `after`, and stops before a corrupt entry. The `streamCount` streams of
 * one read share the memory limit for selections.
 */
export function selectEntriesAfter(
  context: CommandContext,
  stream: Stream,
  after: StreamId,
  count: number,
  streamCount: number,
): Selection | undefined {
  const { entries } = stream;
  const start = after.next();
  if (!start) return undefined;
  let selection = Selection.selectAscending(entries, start, StreamId.MAX, count, streamCount);
  const corruptId = selection.count > 0 ? findFirstCorruptId(context, stream, start, selection.lastId) : undefined;
  if (corruptId)
    selection = Selection.selectAscending(entries, start, corruptId.previous() as StreamId, count, streamCount);
  return selection.count > 0 ? selection : undefined;
}

/** Throws if the first entry after `after` is corrupt. */
export function requireNextIntact(context: CommandContext, stream: Stream, after: StreamId): void {
  const start = hasCorruption(context) ? after.next() : undefined;
  if (start) requireSelectionIntact(context, stream, Selection.selectAscending(stream.entries, start, StreamId.MAX, 1));
}

export function readOrBlock(context: CommandContext, read: BlockingRead, blockMs: number | undefined): void {
  if (read.tryRead()) return;
  if (blockMs === undefined || !context.canBlock) context.reply.writeNilArray();
  else context.blockOnRead(read, blockMs);
}

/** Writes the reply of XREAD or XREADGROUP. Returns false, and writes nothing, if `results` is empty. */
export function replyWithResults(reply: Reply, results: readonly StreamResult[]): boolean {
  if (results.length === 0) return false;
  if (reply.protocol === 3) reply.writeMapHeader(results.length);
  else reply.writeArrayHeader(results.length);
  for (const [key, entries] of results) {
    if (reply.protocol === 2) reply.writeArrayHeader(2);
    reply.writeBulk(key);
    if (entries instanceof Selection) replyWithEntries(reply, entries);
    else replyWithSelectedEntries(reply, entries);
  }
  return true;
}

export function countSelectedEntries(selected: SelectedEntries): number {
  return selected.reduce((sum, item) => sum + (item instanceof Selection ? item.count : 1), 0);
}

function replyWithSelectedEntries(reply: Reply, selected: SelectedEntries): void {
  reply.writeArrayHeader(countSelectedEntries(selected));
  for (const item of selected) {
    if (item instanceof Selection) {
      reply.writeEntries(item);
    } else if (item instanceof StreamId) {
      reply.writeArrayHeader(2);
      reply.writeId(item);
      reply.writeNilArray();
    } else {
      reply.writeArrayHeader(4);
      reply.writeEntries(Selection.fromEntry(stripArrayHeader(item.entry)));
      reply.writeInteger(item.idleMs);
      reply.writeInteger(item.deliveries);
    }
  }
}
