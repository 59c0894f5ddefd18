import { expect, test } from 'vitest';
import { formatCommand, matchesExpected, parseTranscript } from './transcript.ts';

test('a formatted command parses back to its arguments', () => {
  const command = ['XADD', '', 'two words', 'say "né"', '\r\n\0', '\\'];
  expect(parseTranscript(`a> ${formatCommand(command)}`)).toMatchObject([{ command }]);
});

test.each(['= 1', 'a& PING\n= 1', 'a> PING\n= 1\n= 2', 'a> PING\n= {', '! dance', 'PING'])(
  'the malformed transcript %j is rejected',
  (source) => expect(() => parseTranscript(source)).toThrow(/line \d/),
);

test.each([
  [{ error: 'ERR' }, undefined],
  ['1', '<int>'],
  ['1', '<id>'],
  ['1', 1],
  [[], null],
  [[1, 2], [1]],
  [['k', 1], { map: ['k', 1] }],
  ['ERR no', { error: 'ERR...' }],
  [{ error: 'NOGROUP' }, { error: 'ERR...' }],
])('the reply %j does not meet the expectation %j', (reply, expected) => {
  expect(matchesExpected(reply, expected)).toBe(false);
});
