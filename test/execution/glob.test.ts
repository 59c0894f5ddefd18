import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { matchesGlob } from '../../src/execution/glob.ts';

test.each([
  ['', [''], ['a']],
  ['h?llo', ['hello', 'h\nllo'], ['hllo', 'Hello']],
  ['a*b*c', ['abc', 'abcbc'], ['abcb', 'ac']],
  ['[ae]', ['a', 'e'], ['b', '', 'ae']],
  ['[^a-c]', ['d', '^'], ['a', 'b', 'c', '']],
  ['[c-a]', ['a', 'b', 'c'], ['d', '-']],
  ['[\\]]', [']'], ['\\']],
  ['[]', [], ['', 'a', ']']],
  ['[ab', ['a', 'b'], ['[', 'ab']],
  ['\\*', ['*'], ['a', '\\*']],
  ['a\\', ['a\\'], ['a']],
])('%j matches %j and not %j', (pattern, matches, others) => {
  expect([...matches, ...others].filter((text) => matchesGlob(pattern, text))).toEqual(matches);
});

test('a pattern matches the same strings as its equivalent regular expression', async () => {
  const elements = Object.entries({
    a: 'a',
    b: 'b',
    '*': '.*',
    '?': '.',
    '[a-b]': '[ab]',
    '[^a]': '[^a]',
    '\\*': '\\*',
  });
  const patterns = fc.array(fc.constantFrom(...elements), { maxLength: 5 });
  const texts = fc.string({ unit: fc.constantFrom(...'aab*'), maxLength: 6 });
  const property = fc.property(patterns, texts, (parts, text) => {
    const [glob, expression] = [0, 1].map((side) => parts.map((part) => part[side]).join(''));
    return matchesGlob(glob, text) === new RegExp(`^${expression}$`).test(text);
  });
  await fc.assert(property, { seed: 1, numRuns: 5000 });
});

test('a pattern of many stars is matched without exponential backtracking', () => {
  expect(matchesGlob(`${'a*'.repeat(100)}b`, 'a'.repeat(2000))).toBe(false);
});
