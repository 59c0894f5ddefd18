// An ID can contain a placeholder that is resolved when the command is sent: `@+` is the next unused millisecond, and
// `@3` is three before the latest. Most adds therefore succeed, and most other IDs equal or adjoin an entry's.

import * as fc from 'fast-check';
import { MAX_ID } from '../../../src/client/stream-id.ts';
import {
  type ArgsArbitrary,
  concatParts,
  type Part,
  pickInteger,
  pickLiteral,
  pickOne,
  pickOptionalParts,
  pickRareParts,
  pickWeighted,
  repeatPart,
  shuffleParts,
} from './grammar.ts';
import { count, streamKey as key, text } from './names.ts';

const HOUR_MS = 3_600_000;
/** A future timestamp, so that `*` does not depend on the clock once a placeholder ID has been added. */
const FIRST_PLACEHOLDER_MS = 5_000_000_000_000;

/** Returns a function that resolves the placeholders of one run's commands. Call it in send order. */
export function createPlaceholderResolver(): (command: string[]) => string[] {
  let latest = FIRST_PLACEHOLDER_MS;
  const resolvePlaceholder = (_: string, age: string) => String(age === '+' ? ++latest : latest - Number(age));
  return (command) => command.map((argument) => argument.replace(/@(\+|\d)/, resolvePlaceholder));
}

const group = pickWeighted([5, 'g'], [1, 'h']);
const consumer = pickLiteral('ann', 'ann', 'bob', 'bob', 'Zoë', '');
const idleMs = pickWeighted([3, '0'], [2, pickLiteral(String(HOUR_MS), String(HOUR_MS), '-1')]);
const policy = pickLiteral('KEEPREF', 'DELREF', 'ACKED');

const recentId = fc
  .tuple(fc.nat(7), fc.constantFrom('', '-0', '-0', '-0', '-1'))
  .map(([age, tail]) => [`@${age}${tail}`]);
const extremeId = pickLiteral('0-1', '7', '@2-18446744073709551615', '9007199254740993-9007199254740993', MAX_ID);
const id = pickWeighted([60, recentId], [6, pickLiteral('0', '0-0')], [1, extremeId]);
const countedIds = repeatPart(id).map((ids) => ['IDS', String(ids.length), ...ids]);
const exclusiveId = id.map(([bound]) => [`(${bound}`]);
const start = pickWeighted([4, '-'], [3, id], [2, exclusiveId], [1, '+']);
const end = pickWeighted([6, '+'], [2, id], [1, exclusiveId], [1, '-']);
const newId = pickWeighted([40, pickLiteral('@+', '@+-0', '@+-*')], [8, pickLiteral('@0-*', '@+-1', '*')], [4, id]);

const generateThreshold = (operator: Part) =>
  pickOne(concatParts('MAXLEN', operator, pickInteger(8)), concatParts('MINID', operator, id));
const trim = shuffleParts(
  pickOne(
    generateThreshold(pickOptionalParts('=')),
    concatParts(generateThreshold('~'), pickOptionalParts('LIMIT', count)),
  ),
  pickOptionalParts(policy),
);
const generateAdd = (option: Part, entryId: Part, fields = repeatPart(concatParts(text, text))) =>
  concatParts('XADD', key, shuffleParts(pickRareParts('NOMKSTREAM'), pickRareParts(trim), option), entryId, fields);
const producer = pickLiteral('p', 'p', 'p', 'q');
const idempotencyOption = pickOne(concatParts('IDMP', producer, pickInteger(3)), concatParts('IDMPAUTO', producer));
const idempotentFields = repeatPart(pickOne('a 1', 'a 1', 'a 1', 'b 1', 'ab c', 'a bc'));
const idempotencyWindow = shuffleParts(
  pickOptionalParts('IDMP-DURATION', pickLiteral('100', '100', '500', '86400', '86401')),
  pickOptionalParts('IDMP-MAXSIZE', pickLiteral('1', '2', '2', '3', '100', '10001')),
);

const generateStreamsClause = (from: ArgsArbitrary) =>
  concatParts('STREAMS', pickWeighted([3, concatParts(key, from)], [1, concatParts(key, key, from, from)]));
const generateRead = (block: Part, from: ArgsArbitrary) =>
  concatParts('XREAD', shuffleParts(pickOptionalParts('COUNT', count), block), generateStreamsClause(from));
const generateGroupRead = (options: Part, from: ArgsArbitrary) =>
  concatParts(
    'XREADGROUP GROUP',
    group,
    consumer,
    shuffleParts(pickOptionalParts('COUNT', count), pickRareParts('NOACK'), options),
    generateStreamsClause(from),
  );
const shortBlock = pickWeighted([40, ''], [1, 'BLOCK 1']);
const undeliveredOrHistory = pickWeighted([5, '>'], [1, '0'], [1, id]);
const groupStart = concatParts(pickOne('$', '0', id), pickRareParts('ENTRIESREAD', count));
const claimOptions = shuffleParts(
  pickOptionalParts(pickOne(`IDLE ${2 * HOUR_MS}`, 'IDLE 0', 'TIME 1000', 'TIME 2000', 'TIME 99999999999999')),
  pickRareParts('RETRYCOUNT', count),
  pickRareParts('FORCE'),
  pickRareParts('JUSTID'),
  pickRareParts('LASTID', id),
);
const nackOptions = shuffleParts(countedIds, pickRareParts('RETRYCOUNT', count), pickRareParts('FORCE'));
const entriesAdded = pickWeighted([20, pickInteger(40)], [1, '9223372036854775806']);

export const streamCommand = pickWeighted(
  [30, generateAdd('', newId)],
  [6, generateAdd(idempotencyOption, '*', idempotentFields)],
  [1, concatParts('XCFGSET', key, idempotencyWindow)],
  [12, generateGroupRead(shortBlock, undeliveredOrHistory)],
  [6, generateGroupRead(concatParts('CLAIM', idleMs, shortBlock), undeliveredOrHistory)],
  [4, concatParts('XACK', key, group, repeatPart(id))],
  [3, concatParts('XACKDEL', key, group, shuffleParts(pickOptionalParts(policy), countedIds))],
  [5, concatParts('XNACK', key, group, pickLiteral('SILENT', 'FAIL', 'FATAL'), nackOptions)],
  [6, concatParts('XCLAIM', key, group, consumer, idleMs, repeatPart(id), claimOptions)],
  [
    4,
    concatParts(
      'XAUTOCLAIM',
      key,
      group,
      consumer,
      idleMs,
      start,
      pickOptionalParts('COUNT', count),
      pickRareParts('JUSTID'),
    ),
  ],
  [3, concatParts('XPENDING', key, group)],
  [6, concatParts('XPENDING', key, group, pickRareParts('IDLE', idleMs), start, end, count, pickRareParts(consumer))],
  [3, concatParts('XDEL', key, repeatPart(id))],
  [3, concatParts('XDELEX', key, shuffleParts(pickOptionalParts(policy), countedIds))],
  [3, concatParts('XTRIM', key, trim)],
  [
    2,
    concatParts(
      'XSETID',
      key,
      pickOne(id, '@+'),
      pickRareParts('ENTRIESADDED', entriesAdded),
      pickRareParts('MAXDELETEDID', id),
    ),
  ],
  [1, concatParts('XLEN', key)],
  [3, concatParts('XRANGE', key, start, end, pickOptionalParts('COUNT', count))],
  [3, concatParts('XREVRANGE', key, end, start, pickOptionalParts('COUNT', count))],
  [4, generateRead(shortBlock, pickWeighted([4, id], [1, '$'], [1, '+']))],
  [5, concatParts('XGROUP CREATE', key, group, groupStart, pickOptionalParts('MKSTREAM'))],
  [2, concatParts('XGROUP SETID', key, group, groupStart)],
  [2, concatParts('XGROUP', pickOne('CREATECONSUMER', 'DELCONSUMER'), key, group, consumer)],
  [1, concatParts('XGROUP DESTROY', key, group)],
  [2, concatParts('XINFO CONSUMERS', key, group)],
);

/** XINFO commands that report lag. They need reference queries to Redis, so they cannot run in a transaction. */
export const progressQuery = pickOne(
  concatParts('XINFO STREAM', key, pickOptionalParts('FULL', pickOptionalParts('COUNT', count))),
  concatParts('XINFO GROUPS', key),
);

export const autoIdAdd = generateAdd('', '*');
export const plainAdd = concatParts('XADD', key, '@+ k v');
export const blockingRead = pickOne(
  generateRead('BLOCK 0', pickLiteral('$', '$', '+', '@0', '@+')),
  generateGroupRead('BLOCK 0', pickLiteral('>')),
);
export const blockingClaim = generateGroupRead(`BLOCK 0 CLAIM ${HOUR_MS}`, pickLiteral('>'));
