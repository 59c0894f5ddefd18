import { expect, test } from 'vitest';
import { parseIdText, tryParseAutoSequenceId } from '../../src/index/id-parser.ts';

test.each([
  ['5', '5-0'],
  ['05-+7', '5-7'],
  ['18446744073709551615-18446744073709551615', '18446744073709551615-18446744073709551615'],
])('parses %s as %s', (text, expected) => {
  expect(String(parseIdText(text))).toBe(expected);
});

test.each(['', '-', '5-', '5--1', '5-*', '1.5', '18446744073709551616', '0'.repeat(128)])('rejects "%s"', (text) => {
  expect(() => parseIdText(text)).toThrow('Invalid stream ID');
});

test.each([
  ['5-*', '5-0'],
  ['5-1-*', undefined],
  ['-*', undefined],
  ['*', undefined],
  ['5-1', undefined],
])('parses the automatic sequence ID %s as %s', (text, expected) => {
  expect(tryParseAutoSequenceId(Buffer.from(` ${text} `), 1, 1 + text.length)?.toString()).toBe(expected);
});
