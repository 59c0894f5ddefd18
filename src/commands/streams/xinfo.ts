import { type Command, defineCommand, defineContainer, SECOND_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createSubcommandSyntaxError } from '../../execution/errors.ts';
import { requireStream, requireStreamGroup } from '../../execution/lookup.ts';
import type { FieldValue } from '../../execution/reply.ts';
import { type Reply, replyWithEntries, replyWithFields, writeFieldName } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import type { Entry } from '../../index/entry-record.ts';
import type { RowTable } from '../../index/row-table.ts';
import { Selection } from '../../index/selection.ts';
import { StreamId } from '../../index/stream-id.ts';
import type { Group } from '../../types/stream/group.ts';
import { requireRangeIntact, requireSelectionIntact } from './corruption-checks.ts';

const DEFAULT_FULL_COUNT = 10;

function handleXinfoStream(request: Request, context: CommandContext): void {
  const stream = requireStream(context, request.getText(2));
  const { reply } = context;
  const { entries } = stream;
  const fullCount = request.count > 3 ? parseFullCount(request) : undefined;
  const first = entries.getFirst();
  const last = entries.getLast();
  const selection = fullCount ? Selection.selectAscending(entries, StreamId.MIN, StreamId.MAX, fullCount) : undefined;
  if (selection) requireSelectionIntact(context, stream, selection);
  else for (const entry of first && last ? [first, last] : []) requireRangeIntact(context, stream, entry.id);
  const fields = {
    length: entries.length,
    'radix-tree-keys': entries.leafCount,
    'radix-tree-nodes': entries.nodeCount,
    'last-generated-id': stream.lastId,
    'max-deleted-entry-id': stream.maxDeletedId,
    'entries-added': stream.entriesAdded,
    'recorded-first-entry-id': first?.id ?? StreamId.MIN,
  };
  replyWithFields(reply, fields, selection ? 2 : 3);
  if (selection && fullCount) {
    replyWithEntries(writeFieldName(reply, 'entries'), selection);
    const groups = stream.groups?.toSorted() ?? [];
    writeFieldName(reply, 'groups').writeArrayHeader(groups.length);
    for (const group of groups) replyWithFullGroup(reply, group, fullCount, context.store.nowMs);
  } else {
    writeFieldName(reply, 'groups').writeInteger(stream.groups?.size ?? 0);
    replyWithEntry(writeFieldName(reply, 'first-entry'), first);
    replyWithEntry(writeFieldName(reply, 'last-entry'), last);
  }
}

/** Parses `FULL [COUNT <count>]`, and returns the maximum number of entries, and of rows per pending list. */
function parseFullCount(request: Request): number {
  const hasCount = request.count === 6 && request.getKeyword(4) === 'count';
  if (request.getKeyword(3) !== 'full' || (request.count > 4 && !hasCount)) throw createSubcommandSyntaxError(request);
  const count = hasCount ? request.getInteger(5) : DEFAULT_FULL_COUNT;
  if (count === 0) return Infinity;
  return count < 0 ? DEFAULT_FULL_COUNT : count;
}

function replyWithEntry(reply: Reply, entry: Entry | undefined): void {
  if (entry) reply.writeEntries(Selection.fromEntry(entry));
  else reply.writeNil();
}

export function getGroupFields(group: Group, nowMs: number): Record<string, FieldValue> {
  const { name, consumers, pending } = group;
  return { name, consumers: consumers.size, pending: pending.size, ...getProgressFields(group, nowMs) };
}

function getProgressFields(group: Group, nowMs: number): Record<string, FieldValue> {
  return { 'last-delivered-id': group.lastDeliveredId, 'entries-read': group.entriesRead, lag: group.getLag(nowMs) };
}

function replyWithFullGroup(reply: Reply, group: Group, count: number, nowMs: number): void {
  replyWithFields(reply, { name: group.name, ...getProgressFields(group, nowMs) }, 3);
  replyWithPendingRows(reply, group, group.pending, count);
  writeFieldName(reply, 'consumers').writeArrayHeader(group.consumers.size);
  for (const { name, seenAtMs, activeAtMs, pendingIds } of group.consumers.toSorted()) {
    replyWithFields(reply, { name, 'seen-time': seenAtMs, 'active-time': activeAtMs }, 2);
    replyWithPendingRows(reply, group, pendingIds, count);
  }
}

/** `rows` is either the group's pending list or one consumer's pending IDs. */
function replyWithPendingRows(reply: Reply, group: Group, rows: RowTable, count: number): void {
  const { pending } = group;
  const rowCount = Math.min(count, rows.size);
  writeFieldName(reply, 'pel-count').writeInteger(rows.size);
  writeFieldName(reply, 'pending').writeArrayHeader(rowCount);
  rows.seek(StreamId.MIN);
  for (let row = 0; row < rowCount; row++, rows.advance()) {
    const { id } = rows;
    if (rows !== pending) pending.find(id);
    reply.writeArrayHeader(rows === pending ? 4 : 3);
    reply.writeId(id);
    if (rows === pending) reply.writeBulk(group.currentOwner?.name ?? '');
    reply.writeInteger(pending.deliveredAtMs);
    reply.writeInteger(pending.deliveries);
  }
}

function handleXinfoGroups(request: Request, context: CommandContext): void {
  const groups = requireStream(context, request.getText(2)).groups?.toSorted() ?? [];
  const { reply } = context;
  reply.writeArrayHeader(groups.length);
  for (const group of groups) replyWithFields(reply, getGroupFields(group, context.store.nowMs));
}

function handleXinfoConsumers(request: Request, context: CommandContext): void {
  const group = requireStreamGroup(requireStream(context, request.getText(2)), request.getText(3));
  context.reply.writeArrayHeader(group.consumers.size);
  const getElapsedMs = (sinceMs: number): number => Math.max(0, context.store.nowMs - sinceMs);
  for (const { name, pendingIds, seenAtMs, activeAtMs } of group.consumers.toSorted()) {
    const inactive = activeAtMs < 0 ? -1 : getElapsedMs(activeAtMs);
    replyWithFields(context.reply, { name, pending: pendingIds.size, idle: getElapsedMs(seenAtMs), inactive });
  }
}

export const XINFO_COMMANDS: Command[] = [
  defineContainer('xinfo', 'Describe streams, groups and consumers.'),
  defineCommand('xinfo|consumers', 4, ['readonly'], handleXinfoConsumers, {
    keys: SECOND_KEY,
    help: ['<key> <group>', "List a group's consumers."],
  }),
  defineCommand('xinfo|groups', 3, ['readonly'], handleXinfoGroups, {
    keys: SECOND_KEY,
    help: ['<key>', "List a stream's groups."],
  }),
  defineCommand('xinfo|stream', -3, ['readonly'], handleXinfoStream, {
    keys: SECOND_KEY,
    help: ['<key> [FULL [COUNT <count>]]', 'Describe a stream, and with FULL its groups and pending entries.'],
  }),
];
