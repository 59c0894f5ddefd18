import { ClientError } from '../../base/errors.ts';
import { addInt64, type Int64, MAX_INT64 } from '../../base/int64.ts';
import { startBackoff } from '../../broker/row-policy.ts';
import { createLinearModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { quoteText } from '../../execution/errors.ts';
import { parseIdArguments } from '../../execution/id-arguments.ts';
import { requireGroup } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import { estimateXnack } from './costs.ts';

const INVALID_ID_COUNT = 'ERR numids must be a positive integer';

const MODES = new Map<string, (deliveries: Int64) => Int64>([
  ['silent', (deliveries) => (deliveries > 0 ? addInt64(deliveries, -1) : 0)],
  ['fail', (deliveries) => deliveries],
  ['fatal', () => MAX_INT64],
]);

function parseOptions(request: Request) {
  const options = { firstIdIndex: 0, idCount: 0, deliveries: undefined as Int64 | undefined, isForced: false };
  for (let index = 4; index < request.count; index++) {
    const option = request.getKeyword(index);
    const hasValue = index + 1 < request.count;
    if (option === 'ids' && hasValue) {
      options.idCount = request.getIntegerAtLeast(1, ++index, INVALID_ID_COUNT);
      if (options.idCount >= 2 ** 31) throw new ClientError(INVALID_ID_COUNT);
      options.firstIdIndex = index + 1;
      index += options.idCount;
      if (index >= request.count) throw new ClientError("ERR number of IDs doesn't match numids");
    } else if (option === 'retrycount' && hasValue) {
      options.deliveries = request.getInt64(++index);
      if (options.deliveries < 0) throw new ClientError('ERR Invalid RETRYCOUNT value, must be >= 0');
    } else if (option === 'force') {
      options.isForced = true;
    } else {
      throw new ClientError(`ERR Unrecognized XNACK option ${quoteText(request.getText(index))}`);
    }
  }
  if (options.idCount === 0) throw new ClientError('ERR syntax error, expected IDS keyword');
  return options;
}

function handleXnack(request: Request, context: CommandContext): void {
  const group = requireGroup(context, request.getText(1), request.getText(2));
  const adjustDeliveries = MODES.get(request.getKeyword(3));
  if (!adjustDeliveries) throw new ClientError('ERR mode must be SILENT, FAIL, or FATAL');
  const options = parseOptions(request);
  const { stream, pending } = group;
  const isFailure = request.getKeyword(3) === 'fail';
  let released = 0;
  for (const id of parseIdArguments(request, options.firstIdIndex, options.firstIdIndex + options.idCount)) {
    const isPending = pending.find(id);
    if (!isPending && !(options.isForced && stream.entries.find(id))) continue;
    const deliveries = options.deliveries ?? adjustDeliveries(isPending ? pending.deliveries : 0);
    const isDelayed = isPending && isFailure && startBackoff(context.store, group, deliveries);
    if (!isDelayed) context.store.commit({ kind: 'release', stream, group, id, deliveries });
    released++;
  }
  context.reply.writeInteger(released);
}

export const XNACK_COMMANDS: Command[] = [
  defineCommand('xnack', -7, ['write', 'fast'], handleXnack, {
    keys: FIRST_KEY,
    usageClass: 'drain',
    help: [
      '<key> <group> SILENT|FAIL|FATAL IDS <numids> <id> [<id> ...] [RETRYCOUNT <count>] [FORCE]',
      'Release pending entries for any consumer to claim.',
    ],
    costModel: createLinearModel(estimateXnack),
  }),
];
