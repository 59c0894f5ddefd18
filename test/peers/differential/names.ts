// Few names are used, so that commands operate on each other's state. Most commands of a type use that type's key.

import { pickInteger, pickLiteral, pickWeighted } from './grammar.ts';

export const KEYS = ['s', 't', 'v', 'z', 'né \0', ''];

export const anyKey = pickLiteral(...KEYS);
export const streamKey = pickWeighted([24, 's'], [4, 't'], [2, anyKey]);
export const stringKey = pickWeighted([8, 'v'], [1, anyKey]);
export const sortedSetKey = pickWeighted([12, 'z'], [1, anyKey]);

export const text = pickLiteral('k', 'v', '', '007', '-1', 'two\r\nlines', 'né', 'MAXLEN', 'x'.repeat(300));
export const count = pickWeighted([12, pickInteger(4)], [1, pickLiteral('-1', '100', '9223372036854775807')]);
export const pattern = pickLiteral(
  '*',
  '**',
  '',
  '?',
  '?*',
  '[r-t]',
  '[z-t]',
  '[^s]*',
  'n*',
  '*\0',
  '\\s',
  '[s',
  '[^',
  '[]',
  '[a-]',
);
