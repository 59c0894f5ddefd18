import { ClientError } from '../../base/errors.ts';
import { createLinearModel, createStateDependentModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import { createKey, findKeyOfType } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import { SortedSet } from '../../types/sorted-set/sorted-set.ts';
import type { Store } from '../../types/store.ts';
import { estimateZadd, estimateZpopmin, estimateZrem } from './costs.ts';
import { replyWithScores } from './ranges.ts';
import { formatScore, parseExactScore } from './score-text.ts';

const ADD_OPTIONS = new Set(['nx', 'xx', 'gt', 'lt', 'ch', 'incr']);

function checkAddOptions(options: ReadonlySet<string>, remainingArguments: number): void {
  if (remainingArguments === 0 || remainingArguments % 2 === 1) throw createSyntaxError();
  if (options.has('nx') && options.has('xx'))
    throw new ClientError('ERR XX and NX options at the same time are not compatible');
  if (Number(options.has('nx')) + Number(options.has('gt')) + Number(options.has('lt')) > 1) {
    throw new ClientError('ERR GT, LT, and/or NX options at the same time are not compatible');
  }
  if (options.has('incr') && remainingArguments > 2)
    throw new ClientError('ERR INCR option supports a single increment-element pair');
}

function computeNextScore(
  options: ReadonlySet<string>,
  oldScore: number | undefined,
  requestedScore: number,
): number | undefined {
  if (oldScore === undefined) return options.has('xx') ? undefined : requestedScore;
  if (options.has('nx')) return undefined;
  const score = options.has('incr') ? oldScore + requestedScore : requestedScore;
  if (Number.isNaN(score)) throw new ClientError('ERR resulting score is not a number (NaN)');
  return (options.has('gt') && score <= oldScore) || (options.has('lt') && score >= oldScore) ? undefined : score;
}

function handleZadd(request: Request, context: CommandContext): void {
  const { store, reply } = context;
  const options = new Set<string>();
  let first = 2;
  while (first < request.count && ADD_OPTIONS.has(request.getKeyword(first))) options.add(request.getKeyword(first++));
  checkAddOptions(options, request.count - first);
  const scores: number[] = [];
  for (let index = first; index < request.count; index += 2) scores.push(parseExactScore(request.getText(index)));
  if (scores.some(Number.isNaN)) throw new ClientError('ERR value is not a valid float');

  let key = findKeyOfType(SortedSet, context, request.getText(1));
  let changedCount = 0;
  let score: number | undefined;
  for (const [pair, requestedScore] of scores.entries()) {
    const name = request.getText(first + 2 * pair + 1);
    const oldScore = key?.getScore(name);
    score = computeNextScore(options, oldScore, requestedScore);
    if (score === undefined || score === oldScore) continue;
    key ??= createKey<SortedSet>('zset', context, request.getText(1));
    // Adding 0 turns -0 into 0.
    store.commit({ kind: 'setScore', key, name, score: score + 0 });
    if (oldScore === undefined || options.has('ch')) changedCount++;
  }
  if (!options.has('incr')) reply.writeInteger(changedCount);
  else if (score === undefined) reply.writeNil();
  else reply.writeDouble(formatScore(score));
}

function removeMember(store: Store, key: SortedSet, name: string): void {
  store.commit({ kind: 'removeMember', key, name });
  if (key.members.size === 0) store.commit({ kind: 'removeKey', key });
}

function handleZrem(request: Request, context: CommandContext): void {
  const key = findKeyOfType(SortedSet, context, request.getText(1));
  let removed = 0;
  for (let index = 2; key && index < request.count; index++) {
    const name = request.getText(index);
    if (key.getScore(name) === undefined) continue;
    removeMember(context.store, key, name);
    removed++;
  }
  context.reply.writeInteger(removed);
}

function handleZpopmin(request: Request, context: CommandContext): void {
  if (request.count > 3) throw createSyntaxError();
  const hasCount = request.count === 3;
  const count = hasCount ? request.getIntegerAtLeast(0, 2, 'ERR value is out of range, must be positive') : 1;
  const key = findKeyOfType(SortedSet, context, request.getText(1));
  const members = key?.members.slice(0, count) ?? [];
  for (const { name } of members) removeMember(context.store, key as SortedSet, name);
  replyWithScores(context.reply, members, hasCount);
}

export const SORTED_SET_WRITE_COMMANDS: Command[] = [
  defineCommand('zadd', -4, ['write', 'denyoom', 'fast'], handleZadd, {
    keys: FIRST_KEY,
    help: [
      '<key> [NX|XX] [GT|LT] [CH] [INCR] <score> <member> [<score> <member> ...]',
      'Add members to a sorted set, or change their scores.',
    ],
    costModel: createLinearModel(estimateZadd),
  }),
  defineCommand('zrem', -3, ['write', 'fast'], handleZrem, {
    keys: FIRST_KEY,
    help: ['<key> <member> [<member> ...]', 'Remove members.'],
    costModel: createLinearModel(estimateZrem),
  }),
  defineCommand('zpopmin', -2, ['write', 'fast'], handleZpopmin, {
    keys: FIRST_KEY,
    keyAccess: 'read and write',
    help: ['<key> [<count>]', 'Return the members with the lowest scores, and remove them.'],
    costModel: createStateDependentModel(estimateZpopmin),
  }),
];
