// Pub/Sub commands, and commands that read or modify connection state.

import {
  concatParts,
  pickLiteral,
  pickOne,
  pickOptionalParts,
  pickRareParts,
  pickWeighted,
  repeatPart,
  shuffleParts,
} from './grammar.ts';
import { pattern, text } from './names.ts';

const channel = pickLiteral('s', 's', 't', 'né \0', '');
const name = pickLiteral('ann', 'bob', '', 'two words', 'né');
const unknownClientId = '999999999';
const clientType = pickLiteral('normal', 'pubsub', 'master', 'replica');

export const publishingCommand = pickWeighted(
  [8, concatParts(pickOne('PUBLISH', 'PUBLISH', 'SPUBLISH'), channel, text)],
  [2, concatParts('PUBSUB', pickOne('CHANNELS', 'SHARDCHANNELS'), pickOptionalParts(pattern))],
  [2, concatParts('PUBSUB', pickOne('NUMSUB', 'SHARDNUMSUB'), pickOptionalParts(repeatPart(channel)))],
  [1, 'PUBSUB NUMPAT'],
);

export const connectionCommand = pickWeighted(
  [8, concatParts(pickOne('SUBSCRIBE', 'SUBSCRIBE', 'SSUBSCRIBE'), repeatPart(channel))],
  [4, concatParts('PSUBSCRIBE', repeatPart(pattern))],
  [4, concatParts(pickOne('UNSUBSCRIBE', 'SUNSUBSCRIBE'), pickOptionalParts(repeatPart(channel)))],
  [2, concatParts('PUNSUBSCRIBE', pickOptionalParts(repeatPart(pattern)))],
  [3, 'RESET'],
  [
    5,
    concatParts(
      'HELLO',
      pickOptionalParts(
        pickLiteral('2', '3', '3', '3', '4'),
        pickRareParts('AUTH', pickLiteral('default', 'ann'), text),
        pickRareParts('SETNAME', name),
      ),
    ),
  ],
  [1, concatParts('AUTH', pickOptionalParts(pickLiteral('default', 'ann')), text)],
  [2, concatParts('SELECT', pickLiteral('0', '0', '1', '15', '16'))],
  [2, pickOne(concatParts('PING', pickOptionalParts(text)), concatParts('ECHO', text))],
  [1, pickOne('EXEC', 'DISCARD', 'UNWATCH', 'ACL WHOAMI')],
  [
    3,
    concatParts(
      'CLIENT',
      pickOne(
        'GETNAME',
        concatParts('SETNAME', name),
        concatParts('SETINFO', pickLiteral('LIB-NAME', 'lib-ver'), name),
      ),
    ),
  ],
  [3, concatParts('CLIENT', pickOne('ID', 'INFO', 'INFO', 'LIST TYPE pubsub', `LIST ID ${unknownClientId}`))],
  [1, concatParts('CLIENT UNBLOCK', unknownClientId, pickOptionalParts(pickLiteral('TIMEOUT', 'ERROR')))],
  [
    1,
    concatParts(
      `CLIENT KILL ID ${unknownClientId}`,
      shuffleParts(
        pickRareParts('TYPE', clientType),
        pickRareParts('USER', pickLiteral('default', 'ann')),
        pickRareParts('SKIPME', pickLiteral('yes', 'no')),
      ),
    ),
  ],
);
