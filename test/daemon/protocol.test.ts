import { describe, expect, test } from 'vitest';
import { encodeCommand } from '../../src/client/encoder.ts';
import { startDaemon } from '../support/daemon.ts';

describe('input', () => {
  const input = Buffer.concat([
    encodeCommand(['XADD', 's', '1-0', 'two\r\nlines', '', 'k', '*1\r\n$4\r\nPING\r\n']),
    Buffer.from('ECHO "in line"\r\n'),
    encodeCommand(['XRANGE', 's', '-', '+']),
    encodeCommand(['DEL', 's']),
  ]);
  const replies = ['1-0', 'in line', [['1-0', ['two\r\nlines', '', 'k', '*1\r\n$4\r\nPING\r\n']]], 1];

  test('may be split at any byte', async () => {
    const daemon = await startDaemon();
    const [client, observer] = [await daemon.connect(), await daemon.connect()];
    for (let splitOffset = 1; splitOffset < input.length; splitOffset++) {
      await client.write(input.subarray(0, splitOffset));
      await observer.waitForServerReads();
      await client.write(input.subarray(splitOffset));
      expect(await client.readReplies(replies.length), `split at ${splitOffset}`).toEqual(replies);
    }
  });

  test('may arrive one byte at a time', async () => {
    const daemon = await startDaemon();
    const [client, observer] = [await daemon.connect(), await daemon.connect()];
    for (const byte of input) {
      await client.write(Buffer.of(byte));
      await observer.waitForServerReads();
    }
    expect(await client.readReplies(replies.length)).toEqual(replies);
  });

  test('may be inline, with quotes, escapes, bare line feeds and blank lines', async () => {
    const client = await (await startDaemon()).connect();
    await client.write(`\r\n\n  ping \t\nxadd s 1-0 "a b" 'it\\'s' "\\x41\\n" ""\r\n\r\nXRANGE s - +\n`);
    expect(await client.readReplies(3)).toEqual(['PONG', '1-0', [['1-0', ['a b', "it's", 'A\n', '']]]]);
  });

  test('may contain empty and null arrays, which get no reply', async () => {
    const client = await (await startDaemon()).connect();
    await client.write('*0\r\n*-1\r\n');
    expect(await client.call('ECHO', 'next')).toBe('next');
  });
});

test('keys, groups, consumers, fields and values are bytes, before and after a restart', async () => {
  const daemon = await startDaemon();
  const bytes = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
  const text = bytes.toString('latin1');
  // `similarKey` differs from `bytes` in its last byte, but both decode to the same UTF-8 string.
  const similarKey = Buffer.from(bytes).fill(0xfe, 255);
  const writer = await daemon.connect();
  await writer.call('XADD', bytes, '1-0', bytes, bytes);
  await writer.call('XGROUP', 'CREATE', bytes, bytes, 0);
  writer.send('XREADGROUP', 'GROUP', bytes, bytes, 'STREAMS', bytes, '>');
  expect(await writer.read('latin1')).toEqual([[text, [['1-0', [text, text]]]]]);

  await daemon.restart();
  const reader = await daemon.connect();
  expect(await reader.call('EXISTS', similarKey)).toBe(0);
  reader.send('XREADGROUP', 'GROUP', bytes, bytes, 'STREAMS', bytes, 0);
  expect(await reader.read('latin1')).toEqual([[text, [['1-0', [text, text]]]]]);
  reader.send('KEYS', '*');
  expect(await reader.read('latin1')).toEqual([text]);
});

test.each([
  ['*x\r\n', 'invalid multibulk length'],
  ['*99999999999\r\n', 'invalid multibulk length'],
  ['*1\r\n+PING\r\n', "expected '$', got '+'"],
  ['*1\r\n$-1\r\n', 'invalid bulk length'],
  ['*1\r\n$4x\r\n', 'invalid bulk length'],
  ['ECHO "open\r\n', 'unbalanced quotes in request'],
])('the malformed frame %j closes only its own connection, after the replies before it', async (frame, message) => {
  const daemon = await startDaemon();
  const [client, observerClient] = [await daemon.connect(), await daemon.connect()];
  await client.write(`XADD s 1-0 k v\r\n${frame}XADD s 2-0 k v\r\n`);
  expect(await client.readUntilClosed()).toEqual(['1-0', { error: `ERR Protocol error: ${message}` }]);
  expect(await observerClient.call('XLEN', 's')).toBe(1);
});

test.each(['POST', 'GET', 'PUT'])('an HTTP %s request is closed, and its body is not run', async (method) => {
  const daemon = await startDaemon();
  const [browser, observerClient] = [await daemon.connect(), await daemon.connect()];
  await browser.write(`${method} / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 16\r\n\r\nXADD s 1-0 k v\r\n`);
  await browser.readUntilClosed();
  expect(await observerClient.call('EXISTS', 's')).toBe(0);
});

test('a client that closes its sending side still gets every reply', async () => {
  const client = await (await startDaemon()).connect();
  const ids = Array.from({ length: 200 }, (_, index) => `1-${index}`);
  client.socket.end(Buffer.concat(ids.map((id) => encodeCommand(['XADD', 's', id, 'k', 'v']))));
  expect(await client.readUntilClosed()).toEqual(ids);
});

test('QUIT replies to earlier commands and runs no later command', async () => {
  const daemon = await startDaemon();
  const client = await daemon.connect();
  await client.write('XADD s 1-0 k v\r\nQUIT\r\nXADD s 2-0 k v\r\n');
  expect(await client.readUntilClosed()).toEqual(['1-0', 'OK']);
  expect(await (await daemon.connect()).call('XLEN', 's')).toBe(1);
});

test('a client that disconnects while blocked is delivered no entry', async () => {
  const daemon = await startDaemon();
  const [closingClient, client] = [await daemon.connect(), await daemon.connect()];
  await client.call('XGROUP', 'CREATE', 's', 'g', '$', 'MKSTREAM');
  closingClient.send('XREADGROUP', 'GROUP', 'g', 'leaver', 'BLOCK', 0, 'STREAMS', 's', '>');
  await expect.poll(() => client.call('INFO'), { timeout: 30_000 }).toContain('blocked_clients:1\r\n');
  closingClient.close();
  await expect.poll(() => client.call('INFO'), { timeout: 30_000 }).toContain('blocked_clients:0\r\n');

  await client.call('XADD', 's', '1-0', 'k', 'v');
  expect(await client.call('XPENDING', 's', 'g')).toEqual([0, null, null, null]);
});
