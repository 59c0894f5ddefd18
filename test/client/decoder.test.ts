import { expect, test } from 'vitest';
import { FrameDecoder, toReply } from '../../src/client/decoder.ts';

test('decodes every RESP2 and RESP3 type at every split offset', () => {
  const bytes = Buffer.from(
    '+OK\r\n-ERR no\r\n:-7\r\n$-1\r\n*-1\r\n_\r\n#t\r\n,1.5\r\n=6\r\ntxt:\r\n\r\n*0\r\n' +
      '%1\r\n$1\r\nk\r\n~1\r\n:1\r\n>2\r\n+a\r\n*1\r\n%0\r\n',
  );
  const scalars = ['OK', { error: 'ERR no' }, -7, null, null, null, true, 1.5, 'txt:\r\n'];
  for (let offset = 0; offset <= bytes.length; offset++) {
    const decoder = new FrameDecoder();
    const frames = [bytes.subarray(0, offset), bytes.subarray(offset)].flatMap((chunk) => decoder.push(chunk));
    expect(frames.map(({ type }) => type).join(' ')).toBe('+ - : $-1 *-1 _ # , = * % >');
    expect(frames.map((frame) => toReply(frame))).toEqual([...scalars, [], { map: ['k', [1]] }, ['a', [{ map: [] }]]]);
  }
});

test.each([
  'HTTP/1.1 400\r\n',
  '$x\r\n',
  '$\r\n\r\n',
  '$-2\r\n',
  '%-1\r\n',
  '$1\r\nab\r\n',
  '+a\rb\r\n',
  '*1\r\n?\r\n',
])('rejects %j', (text) => {
  expect(() => new FrameDecoder().push(Buffer.from(text))).toThrow(/invalid RESP/);
});
