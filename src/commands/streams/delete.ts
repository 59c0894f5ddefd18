import { ClientError } from '../../base/errors.ts';
import { createLinearModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import { parseIdArguments } from '../../execution/id-arguments.ts';
import { findStream } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import type { StreamId } from '../../index/stream-id.ts';
import type { Store } from '../../types/store.ts';
import { isReferenced } from '../../types/stream/references.ts';
import type { Stream } from '../../types/stream/stream.ts';
import { estimateXackdel, estimateXdelex } from '../groups/costs.ts';
import { estimateDeletions } from './costs.ts';
import { isReferenceFree, isReferencePolicy, REFERENCE_USAGE, type ReferencePolicy } from './trim-options.ts';

// The per-ID result codes of XDELEX and XACKDEL.
const NOT_FOUND = -1;
const DELETED = 1;
const STILL_REFERENCED = 2;

const IDS_USAGE = `${REFERENCE_USAGE} IDS <numids> <id> [<id> ...]`;

function deleteEntry(store: Store, stream: Stream, id: StreamId, policy: ReferencePolicy | undefined): number {
  if (policy === 'acked' && isReferenced(stream, id)) return STILL_REFERENCED;
  if (policy === 'delref') {
    for (const group of stream.groups?.values() ?? []) {
      if (group.pending.find(id)) store.commit({ kind: 'acknowledge', stream, group, id });
    }
  }
  if (!stream.entries.find(id)) return NOT_FOUND;
  store.commit({ kind: 'delete', stream, id });
  return DELETED;
}

function handleXdel(request: Request, context: CommandContext): void {
  const stream = findStream(context, request.getText(1));
  const deleted =
    stream &&
    parseIdArguments(request, 2).filter((id) => deleteEntry(context.store, stream, id, 'keepref') === DELETED);
  context.reply.writeInteger(deleted?.length ?? 0);
}

/**
 * Parses the options from index `first`, and replies with the result of `processId` for each ID. `processId` is
 * undefined if the stream or group is missing. As in Redis, the IDs are then not parsed.
 */
function replyForEachId(
  request: Request,
  { reply }: CommandContext,
  first: number,
  processId?: (id: StreamId, policy: ReferencePolicy | undefined) => number,
): void {
  let policy: ReferencePolicy | undefined;
  let firstIdIndex = 0;
  let idCount = 0;
  for (let index = first; index < request.count; index++) {
    const option = request.getKeyword(index);
    if (!policy && isReferencePolicy(option)) {
      policy = option;
      continue;
    }
    if (option !== 'ids' || index + 1 === request.count) throw createSyntaxError();
    idCount = request.getIntegerAtLeast(1, ++index, 'ERR Number of IDs must be a positive integer');
    firstIdIndex = index + 1;
    index += idCount;
    if (index >= request.count) throw new ClientError('ERR The `numids` parameter must match the number of arguments');
  }
  const ids = processId ? parseIdArguments(request, firstIdIndex, firstIdIndex + idCount) : [];
  reply.writeArrayHeader(idCount);
  for (let index = 0; index < idCount; index++) reply.writeInteger(processId?.(ids[index], policy) ?? NOT_FOUND);
}

function handleXdelex(request: Request, context: CommandContext): void {
  const stream = findStream(context, request.getText(1));
  replyForEachId(request, context, 2, stream && ((id, policy) => deleteEntry(context.store, stream, id, policy)));
}

function handleXackdel(request: Request, context: CommandContext): void {
  const { store } = context;
  const group = findStream(context, request.getText(1))?.groups?.getByName(request.getText(2));
  const acknowledgeAndDelete = (id: StreamId, policy: ReferencePolicy | undefined): number => {
    if (!group?.pending.find(id)) return NOT_FOUND;
    store.commit({ kind: 'acknowledge', stream: group.stream, group, id });
    return deleteEntry(store, group.stream, id, policy) === STILL_REFERENCED ? STILL_REFERENCED : DELETED;
  };
  replyForEachId(request, context, 3, group && acknowledgeAndDelete);
}

export const DELETE_COMMANDS: Command[] = [
  defineCommand('xdel', -3, ['write', 'fast'], handleXdel, {
    keys: FIRST_KEY,
    help: ['<key> <id> [<id> ...]', 'Remove entries.'],
    costModel: createLinearModel(estimateDeletions),
  }),
  defineCommand('xdelex', -5, ['write', 'fast'], handleXdelex, {
    keys: FIRST_KEY,
    help: [`<key> ${IDS_USAGE}`, 'Delete entries, with a policy for group references.'],
    costModel: createLinearModel(estimateXdelex, isReferenceFree),
  }),
  defineCommand('xackdel', -6, ['write', 'fast'], handleXackdel, {
    keys: FIRST_KEY,
    help: [`<key> <group> ${IDS_USAGE}`, 'Acknowledge entries, and remove them.'],
    costModel: createLinearModel(estimateXackdel, isReferenceFree),
  }),
];
