import { once } from 'node:events';
import { createServer } from 'node:http';
import { createAdapter } from '@socket.io/redis-streams-adapter';
import { Redis } from 'ioredis';
import { Server } from 'socket.io';
import { io } from 'socket.io-client';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { waitForAssertion } from '../../support/wait-for-assertion.ts';
import { HOST, PASSWORD, startWithPassword } from './access.ts';
import { waitUntilBlocked } from './wait-until-blocked.ts';

// A server saves its sessions on shutdown, so this hook must run before `onTestFinished` stops the daemon.
const shutdowns = [];
afterEach(() => Promise.all(shutdowns.splice(0).map((shutDown) => shutDown())));

async function startChatServer(daemon, adapterOptions) {
  const redis = new Redis({ host: HOST, port: daemon.port, password: PASSWORD, db: 5, maxRetriesPerRequest: null });
  // ioredis emits an error for every failed reconnect.
  redis.on('error', () => {});
  // Tracks the adapter's connections, which would otherwise keep reconnecting after the test.
  const duplicate = vi.spyOn(redis, 'duplicate');
  const http = createServer().listen(0, HOST);
  await once(http, 'listening');
  const server = new Server(http, { adapter: createAdapter(redis, adapterOptions), connectionStateRecovery: {} });
  server.on('connection', (socket) => socket.join('lobby'));
  shutdowns.push(async () => {
    await server.close();
    for (const { value: connection } of duplicate.mock.results) connection.disconnect();
    await redis.quit();
  });
  return { server, redis, port: http.address().port };
}

/** Starts two servers that have discovered each other, and connects a client to the second. */
async function startChat(adapterOptions) {
  const daemon = await startWithPassword();
  const [first, second] = [
    await startChatServer(daemon, adapterOptions),
    await startChatServer(daemon, adapterOptions),
  ];
  const waitUntilConnected = async () => {
    await waitUntilBlocked(2, () => first.redis.info('clients'));
    await waitForAssertion(async () => expect(await first.server.of('/').adapter.serverCount()).toBe(2));
  };
  await waitUntilConnected();
  const client = io(`ws://${HOST}:${second.port}`, { transports: ['websocket'], reconnection: false });
  onTestFinished(() => client.close());
  const received = [];
  client.on('chat', (message) => received.push(message));
  await once(client, 'connect');
  return { daemon, first, second, client, received, waitUntilConnected };
}

describe("Socket.IO's Redis Streams adapter", () => {
  test("broadcasts in order to another server's client, before and after a kill", async () => {
    const { daemon, first, received, waitUntilConnected } = await startChat();
    const lines = [...Array.from({ length: 200 }, (_, line) => `line ${line}`), Buffer.from([0, 255])];
    for (const line of lines) first.server.to('lobby').emit('chat', line);
    await waitForAssertion(() => expect(received).toEqual(lines));

    await daemon.restart();
    await waitUntilConnected();
    first.server.emit('chat', 'back');
    await waitForAssertion(() => expect(received).toEqual([...lines, 'back']));
  });

  test.each(['plain', 'sharded'])(
    'gets acknowledgements from the other server and its client over %s Pub/Sub',
    async (kind) => {
      const { first, second, client } = await startChat({ useShardedPubSub: kind === 'sharded' });
      second.server.on('name?', (sendReply) => sendReply('second'));
      client.on('name?', (sendReply) => sendReply('client'));

      expect(await first.server.serverSideEmitWithAck('name?')).toEqual(['second']);
      expect(await first.server.timeout(30_000).emitWithAck('name?')).toEqual(['client']);
      expect((await first.server.in('lobby').fetchSockets()).map(({ id }) => id)).toEqual([client.id]);
    },
  );

  test('a client that reconnects after a kill recovers its session and the missed messages', async () => {
    const { daemon, first, client, received, waitUntilConnected } = await startChat();
    first.server.to('lobby').emit('chat', 'seen');
    await waitForAssertion(() => expect(received).toEqual(['seen']));
    client.io.engine.close();
    await waitForAssertion(async () => expect(await first.redis.keys('sio:session:*')).toHaveLength(1));
    first.server.to('lobby').emit('chat', 'missed');
    await waitForAssertion(async () => expect(await first.redis.xlen('socket.io')).toBe(2));

    await daemon.restart();
    await waitUntilConnected();
    await once(client.connect(), 'connect');
    expect(client.recovered).toBe(true);
    await waitForAssertion(() => expect(received).toEqual(['seen', 'missed']));
  });
});
