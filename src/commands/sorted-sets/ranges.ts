import { ClientError } from '../../base/errors.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import { findKeyOfType } from '../../execution/lookup.ts';
import { type Reply, replyWithStrings } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import { type Member, SortedSet } from '../../types/sorted-set/sorted-set.ts';
import { formatScore, parseRoundedScore } from './score-text.ts';

/** A range endpoint, as a predicate that is true for the members before it. */
type Bound = (member: Member) => boolean;
type BoundParser = (text: string, isUpper: boolean) => Bound;
/** A half-open range of ranks. */
type Ranks = [start: number, end: number];

const parseScoreBound: BoundParser = (text, isUpper) => {
  const isOpen = text.startsWith('(');
  const digits = text.slice(Number(isOpen));
  const bound = digits === '' ? 0 : parseRoundedScore(digits.replace(/^[ \t-\r]+/, ''));
  if (Number.isNaN(bound)) throw new ClientError('ERR min or max is not a float');
  return isOpen === isUpper ? ({ score }) => score < bound : ({ score }) => score <= bound;
};

const parseLexBound: BoundParser = (text, isUpper) => {
  if (text === '-' || text === '+') return () => text === '+';
  if (text[0] !== '(' && text[0] !== '[') throw new ClientError('ERR min or max not valid string range item');
  const bound = text.slice(1);
  return (text[0] === '(') === isUpper ? ({ name }) => name < bound : ({ name }) => name <= bound;
};

function findRankRange(key: SortedSet | undefined, lower: Bound, upper: Bound): Ranks {
  const start = key?.members.countWhile(lower) ?? 0;
  return [start, Math.max(start, key?.members.countWhile(upper) ?? 0)];
}

/** Writes `members` with their scores. If `canPair` is true, RESP3 uses one nested array per member. */
export function replyWithScores(reply: Reply, members: readonly Member[], canPair: boolean): void {
  const isPaired = canPair && reply.protocol === 3;
  reply.writeArrayHeader(isPaired ? members.length : 2 * members.length);
  for (const { name, score } of members) {
    if (isPaired) reply.writeArrayHeader(2);
    reply.writeBulk(name);
    reply.writeDouble(formatScore(score));
  }
}

function handleZcard(request: Request, context: CommandContext): void {
  context.reply.writeInteger(findKeyOfType(SortedSet, context, request.getText(1))?.members.size ?? 0);
}

function handleZcount(request: Request, context: CommandContext): void {
  const lower = parseScoreBound(request.getText(2), false);
  const upper = parseScoreBound(request.getText(3), true);
  const [start, end] = findRankRange(findKeyOfType(SortedSet, context, request.getText(1)), lower, upper);
  context.reply.writeInteger(end - start);
}

class RangeOptions {
  parseBound: BoundParser | undefined = undefined;
  isReversed = false;
  withScores = false;
  offset = 0;
  /** The count of the LIMIT option. A negative count means no limit. */
  limit = -1;

  constructor(request: Request) {
    for (let index = 4; index < request.count; index++) {
      const option = request.getKeyword(index);
      if (option === 'withscores') this.withScores = true;
      else if (option === 'rev' && !this.isReversed) this.isReversed = true;
      else if (option === 'byscore' && !this.parseBound) this.parseBound = parseScoreBound;
      else if (option === 'bylex' && !this.parseBound) this.parseBound = parseLexBound;
      else if (option !== 'limit' || index + 2 >= request.count) throw createSyntaxError();
      else [this.offset, this.limit] = [request.getInteger(++index), request.getInteger(++index)];
    }
    if (this.limit !== -1 && !this.parseBound) {
      throw new ClientError('ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX');
    }
    if (this.withScores && this.parseBound === parseLexBound) {
      throw new ClientError('ERR syntax error, WITHSCORES not supported in combination with BYLEX');
    }
  }
}

/** Returns up to `count` members of the rank range after skipping `offset`, from the end if `isReversed`. */
function slicePage(
  key: SortedSet | undefined,
  [start, end]: Ranks,
  offset: number,
  count: number,
  isReversed: boolean,
): Member[] {
  if (!key) return [];
  if (isReversed) return key.members.slice(Math.max(start, end - offset - count), end - offset).reverse();
  return key.members.slice(start + offset, Math.min(end, start + offset + count));
}

function selectByRank(request: Request, context: CommandContext, { isReversed }: RangeOptions): Member[] {
  const indexes = [request.getInteger(2), request.getInteger(3)];
  const key = findKeyOfType(SortedSet, context, request.getText(1));
  const size = key?.members.size ?? 0;
  const [first, last] = indexes.map((index) => (index < 0 ? size + index : index));
  const offset = Math.max(0, first);
  return slicePage(key, [0, size], offset, last + 1 - offset, isReversed);
}

function selectMembers(request: Request, context: CommandContext, options: RangeOptions): Member[] {
  const { parseBound, isReversed, offset, limit } = options;
  if (!parseBound) return selectByRank(request, context, options);
  const lower = parseBound(request.getText(isReversed ? 3 : 2), false);
  const upper = parseBound(request.getText(isReversed ? 2 : 3), true);
  const key = findKeyOfType(SortedSet, context, request.getText(1));
  if (offset < 0) return [];
  const count = limit < 0 ? Infinity : limit;
  return slicePage(key, findRankRange(key, lower, upper), offset, count, isReversed);
}

function handleZrange(request: Request, context: CommandContext): void {
  const options = new RangeOptions(request);
  const members = selectMembers(request, context, options);
  const getName = ({ name }: Member): string => name;
  if (options.withScores) replyWithScores(context.reply, members, true);
  else replyWithStrings(context.reply, members.map(getName));
}

export const SORTED_SET_READ_COMMANDS: Command[] = [
  defineCommand('zcard', 2, ['readonly', 'fast'], handleZcard, {
    keys: FIRST_KEY,
    keyAccess: 'name',
    help: ['<key>', "Count a sorted set's members."],
  }),
  defineCommand('zcount', 4, ['readonly', 'fast'], handleZcount, {
    keys: FIRST_KEY,
    help: ['<key> <min> <max>', 'Count the members in a range of scores.'],
  }),
  defineCommand('zrange', -4, ['readonly'], handleZrange, {
    keys: FIRST_KEY,
    help: [
      '<key> <start> <stop> [BYSCORE|BYLEX] [REV] [LIMIT <offset> <count>] [WITHSCORES]',
      'Return the members in a range of ranks, scores or names.',
    ],
  }),
];
