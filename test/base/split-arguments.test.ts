import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { splitArguments } from '../../src/base/split-arguments.ts';

test.each([
  [' \t\r', []],
  ['  a \t b\r', ['a', 'b']],
  [`"a b" 'c d' "" ''`, ['a b', 'c d', '', '']],
  ['key"a b"', ['keya b']],
  [String.raw`"\n\r\t\b\a\\\"\q"`, ['\n\r\t\b\x07\\"q']],
  [String.raw`"\x41\xfF\x4g"`, ['A\xffx4g']],
  [String.raw`'it\'s \n "so"'`, [String.raw`it's \n "so"`]],
  [String.raw`a\n`, [String.raw`a\n`]],
  ['a\xa0b', ['a\xa0b']],
])('%j splits into %j', (line, args) => {
  expect(splitArguments(line)).toEqual(args);
});

test.each(['"a', "'a", 'a"', '"a"b', "'a'b", '"a""b"', String.raw`"a\"`])('%j has unbalanced quotes', (line) => {
  expect(splitArguments(line)).toBeUndefined();
});

test('an escaped single quote never closes its argument', () => {
  expect(splitArguments(String.raw`ECHO 'a\'`)).toBeUndefined();
  expect(splitArguments(String.raw`ECHO 'a\' b`)).toBeUndefined();
});

test('any bytes can be written in double quotes', async () => {
  const quoteBytes = (bytes: Uint8Array) => `"${Buffer.from(bytes).toString('hex').replace(/../g, '\\x$&')}"`;
  const property = fc.property(fc.array(fc.uint8Array()), (args) => {
    expect(splitArguments(args.map(quoteBytes).join(' '))).toEqual(args.map((arg) => String.fromCharCode(...arg)));
  });
  await fc.assert(property, { seed: 1 });
});
