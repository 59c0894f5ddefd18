import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import { parseRangeEnd, parseRangeStart } from '../../execution/id-arguments.ts';
import { findStream } from '../../execution/lookup.ts';
import { replyWithEntries } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import { Selection } from '../../index/selection.ts';
import type { StreamId } from '../../index/stream-id.ts';
import { requireSelectionIntact } from './corruption-checks.ts';

function handleXlen(request: Request, context: CommandContext): void {
  context.reply.writeInteger(findStream(context, request.getText(1))?.entries.length ?? 0);
}

function handleXrange(request: Request, context: CommandContext): void {
  replyWithRange(request, context, parseRangeStart(request, 2), parseRangeEnd(request, 3), Selection.selectAscending);
}

function handleXrevrange(request: Request, context: CommandContext): void {
  replyWithRange(request, context, parseRangeStart(request, 3), parseRangeEnd(request, 2), Selection.selectDescending);
}

function replyWithRange(
  request: Request,
  context: CommandContext,
  start: StreamId,
  end: StreamId,
  selectRange: typeof Selection.selectAscending,
): void {
  const { reply } = context;
  let count = Infinity;
  for (let index = 4; index < request.count; index += 2) {
    if (request.getKeyword(index) !== 'count' || index + 1 === request.count) throw createSyntaxError();
    count = request.getInteger(index + 1);
  }
  const stream = findStream(context, request.getText(1));
  if (!stream) reply.writeArrayHeader(0);
  else if (count <= 0) reply.writeNilArray();
  else replyWithEntries(reply, requireSelectionIntact(context, stream, selectRange(stream.entries, start, end, count)));
}

export const RANGE_COMMANDS: Command[] = [
  defineCommand('xlen', 2, ['readonly', 'fast'], handleXlen, {
    keys: FIRST_KEY,
    keyAccess: 'name',
    help: ['<key>', "Count a stream's entries."],
  }),
  defineCommand('xrange', -4, ['readonly'], handleXrange, {
    keys: FIRST_KEY,
    help: ['<key> <start> <end> [COUNT <count>]', 'Return the entries in a range of IDs.'],
  }),
  defineCommand('xrevrange', -4, ['readonly'], handleXrevrange, {
    keys: FIRST_KEY,
    help: ['<key> <end> <start> [COUNT <count>]', 'Return the entries in a range of IDs, newest first.'],
  }),
];
