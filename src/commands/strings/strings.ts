import { ClientError } from '../../base/errors.ts';
import { toInt64 } from '../../base/int64.ts';
import { createLinearModel } from '../../execution/admission/cost-model.ts';
import { ALL_KEYS, type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createKey, findKey, findKeyOfType } from '../../execution/lookup.ts';
import { replyWithOptionalString } from '../../execution/reply.ts';
import { parseInt64, type Request } from '../../execution/request.ts';
import { StringKey } from '../../types/string/string-key.ts';
import { estimateKeyRemovals } from '../keys/costs.ts';
import { estimateIncrement } from './costs.ts';

export function findValue(context: CommandContext, name: string): string | undefined {
  return findKeyOfType(StringKey, context, name)?.value;
}

function handleGet(request: Request, context: CommandContext): void {
  replyWithOptionalString(context.reply, findValue(context, request.getText(1)));
}

function handleGetdel(request: Request, context: CommandContext): void {
  const key = findKeyOfType(StringKey, context, request.getText(1));
  if (key) context.store.commit({ kind: 'removeKey', key });
  replyWithOptionalString(context.reply, key?.value);
}

function handleMget(request: Request, context: CommandContext): void {
  context.reply.writeArrayHeader(request.count - 1);
  for (let index = 1; index < request.count; index++) {
    const key = findKey(context, request.getText(index));
    replyWithOptionalString(context.reply, key instanceof StringKey ? key.value : undefined);
  }
}

function handleIncrement(request: Request, context: CommandContext): void {
  const name = request.getText(1);
  const amount = request.count > 2 ? request.getInt64(2) : 1;
  const old = findKeyOfType(StringKey, context, name);
  const sum = BigInt(old ? parseInt64(old.value) : 0) + BigInt(amount);
  if (BigInt.asIntN(64, sum) !== sum) throw new ClientError('ERR increment or decrement would overflow');
  const key = old ?? createKey<StringKey>('string', context, name);
  context.store.commit({ kind: 'setValue', key, value: String(sum) });
  context.reply.writeInteger(toInt64(sum));
}

const INCREMENT_ATTRIBUTES = {
  costModel: createLinearModel(estimateIncrement),
  keys: FIRST_KEY,
  keyAccess: 'read and write',
  isSpaceNeutral: (request: Request, context: CommandContext) => findKey(context, request.getText(1)) !== undefined,
} as const;

export const STRING_COMMANDS: Command[] = [
  defineCommand('get', 2, ['readonly', 'fast'], handleGet, { keys: FIRST_KEY, help: ['<key>', 'Return a string.'] }),
  defineCommand('getdel', 2, ['write', 'fast'], handleGetdel, {
    keys: FIRST_KEY,
    keyAccess: 'read and write',
    usageClass: 'discard',
    help: ['<key>', 'Return a string and delete its key.'],
    costModel: createLinearModel(estimateKeyRemovals),
  }),
  defineCommand('mget', -2, ['readonly', 'fast'], handleMget, {
    keys: ALL_KEYS,
    help: ['<key> [<key> ...]', 'Return several strings.'],
  }),
  defineCommand('incr', 2, ['write', 'denyoom', 'fast'], handleIncrement, {
    ...INCREMENT_ATTRIBUTES,
    help: ['<key>', 'Increment an integer by one.'],
  }),
  defineCommand('incrby', 3, ['write', 'denyoom', 'fast'], handleIncrement, {
    ...INCREMENT_ATTRIBUTES,
    help: ['<key> <amount>', 'Increment an integer.'],
  }),
];
