import { ClientError } from '../../base/errors.ts';
import type { Int64 } from '../../base/int64.ts';
import { createStateDependentModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import { parseIdArgument } from '../../execution/id-arguments.ts';
import { requireStream } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import { compareIds, StreamId } from '../../index/stream-id.ts';
import { estimateXsetid } from './costs.ts';

function handleXsetid(request: Request, context: CommandContext): void {
  const lastId = parseIdArgument(request, 2);
  const requireMinId = (minId: StreamId | undefined, description: string): void => {
    if (!minId || compareIds(lastId, minId) >= 0) return;
    throw new ClientError(`ERR The ID specified in XSETID is smaller than ${description}`);
  };
  let entriesAdded: Int64 | undefined;
  let maxDeletedId = StreamId.MIN;
  for (let index = 3; index < request.count; index += 2) {
    const option = index + 1 < request.count ? request.getKeyword(index) : '';
    if (option === 'entriesadded') {
      entriesAdded = request.getInt64(index + 1);
      if (entriesAdded < 0) throw new ClientError('ERR entries_added must be positive');
    } else if (option === 'maxdeletedid') {
      maxDeletedId = parseIdArgument(request, index + 1);
      requireMinId(maxDeletedId, 'the provided max_deleted_entry_id');
    } else {
      throw createSyntaxError();
    }
  }
  const stream = requireStream(context, request.getText(1));
  requireMinId(stream.maxDeletedId, 'current max_deleted_entry_id');
  requireMinId(stream.entries.getLast()?.id, 'the target stream top item');
  if (entriesAdded !== undefined && entriesAdded < stream.entries.length) {
    throw new ClientError('ERR The entries_added specified in XSETID is smaller than the target stream length');
  }
  entriesAdded ??= stream.entriesAdded;
  if (compareIds(maxDeletedId, StreamId.MIN) === 0) maxDeletedId = stream.maxDeletedId;
  context.store.commit({ kind: 'setIds', stream, lastId, maxDeletedId, entriesAdded });
  context.reply.writeStatus('OK');
}

export const XSETID_COMMANDS: Command[] = [
  defineCommand('xsetid', -3, ['write', 'denyoom', 'fast'], handleXsetid, {
    keys: FIRST_KEY,
    help: ['<key> <id> [ENTRIESADDED <count>] [MAXDELETEDID <id>]', "Set a stream's last ID and counters."],
    costModel: createStateDependentModel(estimateXsetid),
  }),
];
