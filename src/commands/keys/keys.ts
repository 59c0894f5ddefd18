import { ClientError } from '../../base/errors.ts';
import { createLinearModel, createStateDependentModel } from '../../execution/admission/cost-model.ts';
import { ALL_KEYS, type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createNoSuchKeyError, createSyntaxError } from '../../execution/errors.ts';
import { NameSearch, parsePatternArgument } from '../../execution/glob.ts';
import { checkName, findKey } from '../../execution/lookup.ts';
import { replyWithStrings } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import type { Key } from '../../keyspace/key.ts';
import { estimateFlush, estimateKeyRemovals, estimateRename } from './costs.ts';

const DEFAULT_SCAN_COUNT = 10;
/** The cost of finding and sending one key, in pattern-matching steps. */
const STEPS_PER_KEY = 32;
const CURSOR = /^\+?\d{1,20}$/;

/** Calls `visitKey` for each argument that names an existing key, and returns the count. */
function countKeys(request: Request, context: CommandContext, visitKey?: (key: Key) => void): number {
  let count = 0;
  for (let index = 1; index < request.count; index++) {
    const key = findKey(context, request.getText(index));
    if (!key) continue;
    visitKey?.(key);
    count++;
  }
  return count;
}

function handleDel(request: Request, context: CommandContext): void {
  context.reply.writeInteger(countKeys(request, context, (key) => context.store.commit({ kind: 'removeKey', key })));
}

function handleExists(request: Request, context: CommandContext): void {
  context.reply.writeInteger(countKeys(request, context));
}

function handleType(request: Request, context: CommandContext): void {
  context.reply.writeStatus(findKey(context, request.getText(1))?.type ?? 'none');
}

function renameKey(request: Request, context: CommandContext, canReplace: boolean): boolean {
  const { store } = context;
  const key = findKey(context, request.getText(1));
  if (!key) throw createNoSuchKeyError();
  const name = request.getText(2);
  checkName(context, 'key', name);
  const replaced = findKey(context, name);
  if (replaced === key || (replaced && !canReplace)) return false;
  if (replaced) store.commit({ kind: 'removeKey', key: replaced });
  store.renameKey(key, name);
  return true;
}

function handleRename(request: Request, context: CommandContext): void {
  renameKey(request, context, true);
  context.reply.writeStatus('OK');
}

function handleRenamenx(request: Request, context: CommandContext): void {
  context.reply.writeInteger(Number(renameKey(request, context, false)));
}

function handleDbsize(_request: Request, { store, reply, database }: CommandContext): void {
  reply.writeInteger(store.getDatabase(database).size);
}

/** Scans up to `count` keys from `cursor`. Returns the matching names and the next cursor, or 0 at the end. */
function scanKeys(
  { store, database, limits }: CommandContext,
  cursor: number,
  count: number,
  pattern: string,
  keyType?: string,
): [string[], number] {
  const keyspace = store.getDatabase(database);
  const search = new NameSearch(pattern, limits);
  // COUNT is only a hint, so SCAN returns early when `remainingSteps` is exhausted.
  let remainingSteps = Number.isFinite(count) ? limits.patternStepsPerSearch : count;
  const names: string[] = [];
  let key = keyspace.findAtOrAfter(cursor);
  for (let scannedCount = 0; key && scannedCount < count && search.steps < remainingSteps; scannedCount++) {
    remainingSteps -= STEPS_PER_KEY + key.name.length;
    const isCandidate = !store.expireIfDue(key) && (keyType ?? key.type) === key.type;
    if (isCandidate && (pattern === '*' || search.matchesName(key.name))) names.push(key.name);
    key = keyspace.findAtOrAfter(key.number + 1);
  }
  return [names, key?.number ?? 0];
}

function handleKeys(request: Request, context: CommandContext): void {
  const [names] = scanKeys(context, 0, Infinity, parsePatternArgument(request, 1, context));
  replyWithStrings(context.reply, names);
}

function handleScan(request: Request, context: CommandContext): void {
  const cursor = request.getText(1);
  if (!CURSOR.test(cursor) || BigInt(cursor) >= 2n ** 64n) throw new ClientError('ERR invalid cursor');
  let count = DEFAULT_SCAN_COUNT;
  let pattern = '*';
  let requestedType: string | undefined;
  for (let index = 2; index < request.count; index += 2) {
    if (request.getKeyword(index) === 'novalues')
      throw new ClientError('ERR NOVALUES option can only be used in HSCAN');
    const option = index + 1 < request.count ? request.getKeyword(index) : '';
    if (option === 'count') count = request.getInteger(index + 1);
    else if (option === 'match') pattern = parsePatternArgument(request, index + 1, context);
    else if (option === 'type') requestedType = request.getKeyword(index + 1);
    else throw createSyntaxError();
    if (count < 1) throw createSyntaxError();
  }
  const [found, next] = scanKeys(context, Number(cursor), count, pattern, requestedType);
  context.reply.writeArrayHeader(2);
  context.reply.writeBulk(String(next));
  replyWithStrings(context.reply, found);
}

function flushDatabases(request: Request, { store, reply }: CommandContext, databases: Iterable<number>): void {
  if (request.count > 2 || (request.count === 2 && !['sync', 'async'].includes(request.getKeyword(1))))
    throw createSyntaxError();
  for (const database of databases) if (store.getDatabase(database).size > 0) store.commit({ kind: 'flush', database });
  reply.writeStatus('OK');
}

function handleFlushdb(request: Request, context: CommandContext): void {
  flushDatabases(request, context, [context.database]);
}

function handleFlushall(request: Request, context: CommandContext): void {
  flushDatabases(request, context, context.store.keyspace.databases.keys());
}

const KEYS_USAGE = '<key> [<key> ...]';
const DELETE_ATTRIBUTES = {
  costModel: createLinearModel(estimateKeyRemovals),
  keys: ALL_KEYS,
  usageClass: 'discard',
  help: [KEYS_USAGE, 'Remove keys.'],
} as const;
const FLUSH_ATTRIBUTES = { usageClass: 'discard', costModel: createStateDependentModel(estimateFlush) } as const;
const RENAME_ATTRIBUTES = {
  keys: [1, 2],
  costModel: createStateDependentModel(estimateRename),
  keyAccess: (_request: Request, index: number) => (index === 1 ? 'read and write' : 'write'),
} as const;

export const KEY_COMMANDS: Command[] = [
  defineCommand('del', -2, ['write'], handleDel, DELETE_ATTRIBUTES),
  defineCommand('unlink', -2, ['write', 'fast'], handleDel, DELETE_ATTRIBUTES),
  defineCommand('exists', -2, ['readonly', 'fast'], handleExists, {
    keyAccess: 'name',
    keys: ALL_KEYS,
    help: [KEYS_USAGE, 'Count the keys that exist.'],
  }),
  defineCommand('type', 2, ['readonly', 'fast'], handleType, {
    keyAccess: 'name',
    keys: FIRST_KEY,
    help: ['<key>', "Return a key's type."],
  }),
  defineCommand('rename', 3, ['write'], handleRename, {
    ...RENAME_ATTRIBUTES,
    help: ['<key> <newkey>', 'Rename a key, replacing the destination.'],
  }),
  defineCommand('renamenx', 3, ['write', 'fast'], handleRenamenx, {
    ...RENAME_ATTRIBUTES,
    help: ['<key> <newkey>', 'Rename a key unless the destination exists.'],
  }),
  defineCommand('dbsize', 1, ['readonly', 'fast'], handleDbsize, { help: ['', "Count this database's keys."] }),
  defineCommand('keys', 2, ['readonly'], handleKeys, { help: ['<pattern>', 'List all the keys that match.'] }),
  defineCommand('scan', -2, ['readonly'], handleScan, {
    help: ['<cursor> [MATCH <pattern>] [COUNT <count>] [TYPE <type>]', 'Iterate over keys with a cursor.'],
  }),
  defineCommand('flushdb', -1, ['write'], handleFlushdb, {
    ...FLUSH_ATTRIBUTES,
    help: ['[ASYNC|SYNC]', "Remove this database's keys."],
  }),
  defineCommand('flushall', -1, ['write'], handleFlushall, {
    ...FLUSH_ATTRIBUTES,
    help: ['[ASYNC|SYNC]', "Remove every database's keys."],
  }),
];
