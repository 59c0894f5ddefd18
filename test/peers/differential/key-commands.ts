// Commands on strings, on sorted sets, and on keys of any type.

import { xxh3 } from '@node-rs/xxhash';
import {
  concatParts,
  pickInteger,
  pickLiteral,
  pickOne,
  pickOptionalParts,
  pickRareParts,
  pickWeighted,
  repeatPart,
  shuffleParts,
} from './grammar.ts';
import { anyKey, count, pattern, sortedSetKey, stringKey, text } from './names.ts';

const generateDeadline = (unit: string) =>
  pickLiteral(`5000000000${unit}`, `6000000000${unit}`, `7000000000${unit}`, '1');
const ttl = pickLiteral('90000000', '800000000', '-1');
const condition = pickLiteral('NX', 'XX', 'GT', 'LT');

export const keyCommand = pickWeighted(
  [2, concatParts(pickOne('DEL', 'UNLINK'), repeatPart(anyKey))],
  [4, concatParts(pickOne('RENAME', 'RENAMENX'), anyKey, anyKey)],
  [1, concatParts(pickOne('FLUSHDB', 'FLUSHDB', 'FLUSHALL'), pickRareParts(pickLiteral('SYNC', 'ASYNC')))],
  [6, pickOne(concatParts('EXISTS', repeatPart(anyKey)), concatParts(pickOne('TYPE', 'PERSIST'), anyKey), 'DBSIZE')],
  [3, concatParts('EXPIREAT', anyKey, generateDeadline(''), pickOptionalParts(condition), pickRareParts(condition))],
  [3, concatParts('PEXPIREAT', anyKey, generateDeadline('499'), pickOptionalParts(condition))],
  [3, concatParts(pickOne('EXPIRE', 'PEXPIRE'), anyKey, ttl, pickOptionalParts(pickLiteral('NX', 'XX')))],
  [6, concatParts(pickOne('TTL', 'PTTL', 'EXPIRETIME', 'PEXPIRETIME'), anyKey)],
  [3, concatParts('KEYS', pattern)],
  [1, concatParts('MEMORY USAGE', anyKey, pickRareParts('SAMPLES', count))],
);

export const scan = concatParts(
  'SCAN 0',
  shuffleParts(
    pickOptionalParts('MATCH', pattern),
    pickOptionalParts('COUNT', count),
    pickRareParts('TYPE', pickLiteral('stream', 'STRING', 'zset', 'list')),
  ),
);

const integer = pickLiteral('0', '1', '-1', '41', '9007199254740992', '9223372036854775806', '-9223372036854775807');
const value = pickWeighted([3, pickLiteral('1', '41')], [2, integer], [2, text]);
const computeDigest = (input: string) => xxh3.xxh64(input).toString(16).padStart(16, '0');
const digest = pickLiteral(computeDigest('1'), computeDigest('41'), computeDigest('41').toUpperCase(), 'f00');
const setCondition = pickOne(
  pickLiteral('NX', 'XX'),
  concatParts(pickLiteral('IFEQ', 'IFNE'), value),
  concatParts(pickLiteral('IFDEQ', 'IFDNE'), digest),
);
const setExpiry = pickOne(
  'KEEPTTL',
  concatParts(pickLiteral('EX', 'PX'), ttl),
  concatParts('EXAT', generateDeadline('')),
  concatParts('PXAT', generateDeadline('500')),
);
const setOptions = shuffleParts(
  pickOptionalParts(setCondition),
  pickRareParts('GET'),
  pickOptionalParts(setExpiry),
  pickRareParts(pickOne(setCondition, setExpiry)),
);

export const stringCommand = pickWeighted(
  [8, concatParts('SET', stringKey, value, setOptions)],
  [3, concatParts(pickOne('GET', 'GET', 'GETDEL'), stringKey)],
  [1, concatParts('MGET', repeatPart(anyKey))],
  [3, pickOne(concatParts('INCR', stringKey), concatParts('INCRBY', stringKey, integer))],
);

const member = pickLiteral('a', 'b', 'c', 'ab', '', 'né', '10', '9');
const rareScore = pickLiteral(
  ...[
    'inf',
    '-inf',
    '+Infinity',
    '-0',
    '0.1',
    '.5',
    '5.',
    '1e3',
    '1E-7',
    '0x1p4',
    '1e308',
    '1e999',
    '1e-999',
    '5e-324',
  ],
  ...['1800000000000', '1800000000.123', '9007199254740993', '4611686018427387904', '1e21'],
);
const score = pickWeighted([4, pickInteger(3)], [1, pickLiteral('-1', '1.5')], [1, rareScore]);
const scoreBound = pickWeighted(
  [2, pickLiteral('-inf', '+inf')],
  [3, score],
  [2, score.map(([bound]) => [`(${bound}`])],
);
const rank = pickWeighted([8, pickLiteral('0', '0', '1', '2', '-1', '-1', '-2')], [1, integer]);
const addOptions = shuffleParts(pickRareParts(condition), pickRareParts(condition), pickRareParts('CH'));
const limit = pickRareParts('LIMIT', rank, rank);
const lexBound = pickOne(pickLiteral('-', '+'), ...['[', '('].map((sign) => member.map(([name]) => [sign + name])));

export const sortedSetCommand = pickWeighted(
  [8, concatParts('ZADD', sortedSetKey, addOptions, repeatPart(concatParts(score, member)))],
  [2, concatParts('ZADD', sortedSetKey, addOptions, 'INCR', score, member)],
  [2, concatParts('ZREM', sortedSetKey, repeatPart(member))],
  [2, concatParts('ZPOPMIN', sortedSetKey, pickOptionalParts(count))],
  [3, pickOne(concatParts('ZCARD', sortedSetKey), concatParts('ZCOUNT', sortedSetKey, scoreBound, scoreBound))],
  [
    3,
    concatParts(
      'ZRANGE',
      sortedSetKey,
      rank,
      rank,
      shuffleParts(pickRareParts('REV'), pickOptionalParts('WITHSCORES'), pickRareParts(limit)),
    ),
  ],
  [
    4,
    concatParts(
      'ZRANGE',
      sortedSetKey,
      scoreBound,
      scoreBound,
      shuffleParts('BYSCORE', pickRareParts('REV'), pickOptionalParts('WITHSCORES'), limit),
    ),
  ],
  // BYLEX is defined only when all scores are equal.
  [1, concatParts('ZADD names', repeatPart(concatParts('0', member)))],
  [2, concatParts('ZRANGE names', lexBound, lexBound, shuffleParts('BYLEX', pickRareParts('REV'), limit))],
);
