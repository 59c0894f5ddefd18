import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Connection, ConnectionClosedError, ReplyError } from '../../src/client/connection.ts';
import { LOOPBACK } from '../../src/client/loopback.ts';

async function connectToMock(onRequest: (socket: Socket) => void, timeoutMs?: number): Promise<Connection> {
  const listener = createServer((socket) => socket.on('error', () => {}).once('data', () => onRequest(socket)));
  await once(listener.listen(0, LOOPBACK), 'listening');
  const connection = new Connection(connect((listener.address() as AddressInfo).port, LOOPBACK), 'the mock', timeoutMs);
  onTestFinished(() => {
    connection.close();
    listener.close();
  });
  return connection;
}

test('an error reply rejects only its own command', async () => {
  const connection = await connectToMock((socket) => socket.write('-ERR no\r\n:1\r\n'));
  const [first, second] = [connection.call('A'), connection.call('B')];
  await expect(first).rejects.toThrow(ReplyError);
  expect(await second).toBe('1');
});

test('replies that arrived before the close can still be read', async () => {
  const connection = await connectToMock((socket) => socket.end('+OK\r\n-ERR bye\r\n'));
  await Promise.all([connection.call('A'), once(connection.socket, 'close')]);
  expect(String((await connection.read()).bytes)).toBe('-ERR bye\r\n');
  await expect(connection.read()).rejects.toThrow(ConnectionClosedError);
});

test('a timeout is distinguished from a close', async () => {
  const connection = await connectToMock(() => {}, 20);
  await expect(connection.call('A')).rejects.toThrow('connection to the mock failed: no reply in 20 ms');
  expect(connection.failure).not.toBeInstanceOf(ConnectionClosedError);
});
