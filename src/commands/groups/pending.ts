import { createLinearModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import { parseIdArguments, parseRangeEnd, parseRangeStart } from '../../execution/id-arguments.ts';
import { findStream, requireGroup } from '../../execution/lookup.ts';
import { type Reply, replyWithStrings } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import type { PendingList } from '../../index/pending-list.ts';
import type { RowTable } from '../../index/row-table.ts';
import { StreamId } from '../../index/stream-id.ts';
import type { Group } from '../../types/stream/group.ts';
import { estimateXack } from './costs.ts';

interface RowFilter {
  readonly start: StreamId;
  readonly end: StreamId;
  readonly count: number;
  readonly latestMs: number;
}

function handleXack(request: Request, context: CommandContext): void {
  const group = findStream(context, request.getText(1))?.groups?.getByName(request.getText(2));
  let acknowledged = 0;
  if (group) {
    for (const id of parseIdArguments(request, 3)) {
      if (!group.pending.find(id)) continue;
      context.store.commit({ kind: 'acknowledge', stream: group.stream, group, id });
      acknowledged++;
    }
  }
  context.reply.writeInteger(acknowledged);
}

/** Returns the latest delivery time at which an entry counts as idle for `minIdleMs` at `nowMs`. */
export function computeIdleCutoffMs(nowMs: number, minIdleMs: number): number {
  return minIdleMs > 0 ? nowMs - minIdleMs : Infinity;
}

function handleXpending(request: Request, context: CommandContext): void {
  const { reply, store } = context;
  const findGroup = (): Group => requireGroup(context, request.getText(1), request.getText(2));
  if (request.count === 3) {
    replyWithSummary(reply, findGroup());
    return;
  }
  if (request.count < 6 || request.count > 9) throw createSyntaxError();
  const hasIdle = request.getKeyword(3) === 'idle';
  const latestMs = computeIdleCutoffMs(store.nowMs, hasIdle ? request.getInteger(4) : 0);
  const first = hasIdle ? 5 : 3;
  if (request.count < first + 3) throw createSyntaxError();
  const count = request.getInteger(first + 2);
  const start = parseRangeStart(request, first);
  const end = parseRangeEnd(request, first + 1);
  const group = findGroup();
  const consumerName = request.count > first + 3 ? request.getText(first + 3) : undefined;
  const ids = consumerName === undefined ? group.pending : group.consumers.getByName(consumerName)?.pendingIds;

  // The first pass counts the rows and the second writes them, which avoids allocating an object per row.
  const filter = { start, end, count, latestMs };
  reply.writeArrayHeader(ids ? visitRows(group.pending, ids, filter) : 0);
  if (!ids) return;
  visitRows(group.pending, ids, filter, () => {
    reply.writeArrayHeader(4);
    reply.writeId(ids.id);
    const owner = group.currentOwner;
    reply.writeBulk(owner?.name ?? '');
    reply.writeInteger(owner ? Math.max(0, store.nowMs - group.pending.deliveredAtMs) : -1);
    reply.writeInteger(group.pending.deliveries);
  });
}

/** Moves `ids` and `pending` to each row of `ids` that passes `filter`, and calls `visitRow`. Returns the count. */
function visitRows(pending: PendingList, ids: RowTable, filter: RowFilter, visitRow?: () => void): number {
  const { end, count, latestMs } = filter;
  let visited = 0;
  // Leapfrog join: `ids` skips to the consumer's next ID, and `pending` to the next idle row.
  for (let hasRow = ids.seek(filter.start); hasRow && visited < count;) {
    if (ids.leaf.compareRowId(ids.row, end) > 0) break;
    if (ids !== pending) pending.find(ids.id);
    if (latestMs === Infinity || pending.isDeliveredBy(latestMs)) {
      visitRow?.();
      visited++;
      hasRow = ids.advance();
    } else {
      hasRow = pending.skipToDeliveredBy(latestMs) && ids.seek(pending.id);
    }
  }
  return visited;
}

function replyWithSummary(reply: Reply, { pending, consumers }: Group): void {
  reply.writeArrayHeader(4);
  reply.writeInteger(pending.size);
  if (!pending.seek(StreamId.MIN)) {
    reply.writeNil();
    reply.writeNil();
    reply.writeNilArray();
    return;
  }
  reply.writeId(pending.id);
  reply.writeId(pending.getLastId() as StreamId);
  const owners = consumers.toSorted().filter(({ pendingIds }) => pendingIds.size > 0);
  reply.writeArrayHeader(owners.length);
  for (const { name, pendingIds } of owners) replyWithStrings(reply, [name, String(pendingIds.size)]);
}

export const PENDING_COMMANDS: Command[] = [
  defineCommand('xack', -4, ['write', 'fast'], handleXack, {
    keys: FIRST_KEY,
    help: ['<key> <group> <id> [<id> ...]', 'Acknowledge pending entries.'],
    costModel: createLinearModel(estimateXack),
  }),
  defineCommand('xpending', -3, ['readonly'], handleXpending, {
    keys: FIRST_KEY,
    help: [
      '<key> <group> [[IDLE <min-idle-time>] <start> <end> <count> [<consumer>]]',
      "Summarize a group's pending entries, or list them.",
    ],
  }),
];
