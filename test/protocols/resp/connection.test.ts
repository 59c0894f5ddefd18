import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { ByteBuffer } from '../../../src/base/byte-buffer.ts';
import { KIB, type Limits, MIB } from '../../../src/base/limits.ts';
import type { Reply } from '../../../src/client/decoder.ts';
import { type Argument, encodeCommand } from '../../../src/client/encoder.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';

const WAITING = Symbol('waiting');
/** Returns `reply` if it was already sent, without advancing the simulated clock or disk. */
const peekReply = (reply: Promise<Reply>) => Promise.race([reply, yieldToEventLoop(WAITING)]);
const listLoggedReasons = (simulation: Simulation) => simulation.logLines.flatMap(({ fields }) => fields.cause ?? []);

/** Creates a stream of 3000 entries, whose XRANGE reply spans three reply chunks and six read windows. */
async function createLongStream(limits: Partial<Limits> = {}) {
  const simulation = await Simulation.start({ limits: { segmentBytes: MIB, ...limits } });
  const entries = Array.from({ length: 3000 }, (_, i) => [`${i + 1}-0`, ['f', String(i).padEnd(150, '.')]] as const);
  const adds = simulation.connect().sendPipeline(entries.map(([id, fields]) => ['XADD', 's', id, ...fields]));
  await simulation.clock.runUntilSettled(Promise.all(adds));
  return { simulation, entries };
}

test('withholds replies that observe an uncommitted write, but not a read of an unmodified stream', async () => {
  const simulation = await Simulation.start({ limits: { inlineIoThresholdMs: 0 } });
  await simulation.call('XADD', 'quiet', '1-0', 'f', 'v');
  const sendCommand = (...command: Argument[]) => simulation.connect().send(...command);
  const pendingReplies = [
    sendCommand('XREAD', 'BLOCK', 0, 'STREAMS', 'busy', '$'),
    ...simulation.connect().sendPipeline([['XADD', 'busy', '1-0', 'f', 'v'], ['PING']]),
    sendCommand('XLEN', 'busy'),
    sendCommand('EXISTS', 'quiet', 'busy'),
    sendCommand('KEYS', 'b*'),
    sendCommand('DBSIZE'),
    sendCommand('XADD', 'busy', '1-0', 'f', 'v'),
  ];
  const entries = [['1-0', ['f', 'v']]];
  expect(await simulation.clock.runUntilSettled(sendCommand('XRANGE', 'quiet', '-', '+'))).toEqual(entries);
  expect(await Promise.all(pendingReplies.map(peekReply))).toEqual(pendingReplies.map(() => WAITING));
  const replies = await simulation.clock.runUntilSettled(Promise.all(pendingReplies));
  const rejection = { error: expect.stringContaining('equal or smaller') };
  expect(replies).toEqual([[['busy', entries]], '1-0', 'PONG', 1, 2, ['busy'], 2, rejection]);
});

test.each<Argument[]>([['DEL', 's'], ['FLUSHALL']])(
  'does not report a key as missing until %s commits',
  async (...removal) => {
    const simulation = await Simulation.start();
    await simulation.call('XADD', 's', '1-0', 'f', 'v');
    void simulation.connect().send(...removal);
    const exists = simulation.connect().send('EXISTS', 's');
    expect(await peekReply(exists)).toBe(WAITING);
    expect(await simulation.clock.runUntilSettled(exists)).toBe(0);
  },
);

test.each([10, 40 * KIB])(
  'keeps an entry of %i bytes after a power failure that immediately follows its reply',
  async (bytes) => {
    for (let seed = 0; seed < 8; seed++) {
      const simulation = await Simulation.start({ seed });
      await simulation.call('XADD', 's', '1-0', 'f', 'v'.repeat(bytes));
      simulation.cutPower();
      await simulation.start();
      expect(await simulation.call('XLEN', 's')).toBe(1);
    }
  },
);

test('sends no reply for a write whose sync failed', async () => {
  const simulation = await Simulation.start();
  simulation.disk.failNextSync = true;
  const reply = simulation.connect().send('XADD', 's', '1-0', 'f', 'v');
  await simulation.clock.advanceTime(500);
  expect(await peekReply(reply)).toBe(WAITING);
  expect(simulation.failures).toMatchObject([{ code: 'EIO' }]);
});

test.each([
  ['XRANGE', '-', '+'],
  ['XREVRANGE', '+', '-'],
])('a long %s returns a consistent snapshot during a concurrent trim', async (name, from, to) => {
  const { simulation, entries } = await createLongStream();
  const reader = simulation.connect();
  reader.isReading = false;
  const reply = reader.send(name, 's', from, to);
  await simulation.clock.advanceTime(50);
  expect(await simulation.call('XDEL', 's', '100-0', '2900-0')).toBe(2);
  await simulation.call('XADD', 's', 'MAXLEN', 1, '9000-0', 'f', 'v');
  expect(await peekReply(reply)).toBe(WAITING);
  reader.resumeReading();
  expect(await simulation.clock.runUntilSettled(reply)).toEqual(name === 'XRANGE' ? entries : entries.toReversed());
});

test('closes only the client that exceeds its buffer limit', async () => {
  const simulation = await Simulation.start({ limits: { clientBufferBytes: 64 * KIB } });
  const client = simulation.connect();
  void client.send('XREAD', 'BLOCK', 0, 'STREAMS', 's', '$');
  void client.send('ECHO', 'v'.repeat(30 * KIB));
  expect(client.isClosed).toBe(false);
  void client.send('ECHO', 'v'.repeat(40 * KIB));
  expect(client.isClosed).toBe(true);
  expect(listLoggedReasons(simulation)).toEqual([expect.stringContaining('limit of 65536 bytes')]);
  expect(await simulation.call('XADD', 's', '1-0', 'f', 'v')).toBe('1-0');
});

test('closes a client whose transaction exceeds the buffer limit, and runs none of it', async () => {
  const simulation = await Simulation.start({ limits: { clientBufferBytes: 64 * KIB } });
  const client = simulation.connect();
  void client.send('MULTI');
  for (let i = 0; i < 70; i++) void client.send('XADD', 's', '*', 'f', 'v'.repeat(KIB));
  void client.send('EXEC');
  expect([client.isClosed, await simulation.call('XLEN', 's')]).toEqual([true, 0]);
});

test('closes a stalled reader after stalledReplyMs, but not an idle client', async () => {
  const { simulation } = await createLongStream({ stalledReplyMs: 500 });
  const [stalled, idle] = [simulation.connect(), simulation.connect()];
  stalled.isReading = false;
  void stalled.send('XRANGE', 's', '-', '+');
  for (const isTimedOut of [false, true]) {
    await simulation.clock.advanceTime(400);
    for (const { connection } of [stalled, idle]) connection.closeIfStalled();
    expect([stalled.isClosed, idle.isClosed]).toEqual([isTimedOut, false]);
  }
  expect(listLoggedReasons(simulation)).toEqual(['reply write stalled for more than 500 ms']);
});

test('isolates the input of clients whose large commands arrive in interleaved chunks', async () => {
  const simulation = await Simulation.start();
  const clients = [simulation.connect(), simulation.connect()];
  for (const letters of ['ab', 'cd', 'ef']) {
    const values = [...letters].map((letter, index) => letter.repeat((200 + 90 * index) * KIB));
    const inputs = values.map((value) => Buffer.concat([encodeCommand(['ECHO', value]), encodeCommand(['PING'])]));
    for (let offset = 0; offset < inputs[1].length; offset += 50_000) {
      clients.forEach((client, index) => void client.sendBytes(inputs[index].subarray(offset, offset + 50_000)));
    }
    await simulation.clock.stepUntil(() => clients.every(({ pushes }) => pushes.length === 2));
    expect(clients.map(({ pushes }) => pushes.splice(0))).toEqual(values.map((value) => [value, 'PONG']));
  }
});

/** Simulates other clients' pipelines exhausting the loop budget. */
const exhaustBudget = ({ connection }) => connection.context.loopBudget.consumeTime(100);
const largeAdd = ['XADD', 's', '*', 'f', 'v'.repeat(KIB)];

test('queues a pipeline, but not a single large command, while the loop budget is exhausted', async () => {
  const simulation = await Simulation.start();
  const [pipeliningClient, single] = [simulation.connect(), simulation.connect()];
  exhaustBudget(pipeliningClient);
  const replies = [...pipeliningClient.sendPipeline([largeAdd, ['XLEN', 's']]), single.send(...largeAdd)];
  expect([pipeliningClient.hasRunAll, single.hasRunAll]).toEqual([false, true]);
  expect((await simulation.clock.runUntilSettled(Promise.all(replies)))[1]).toBe(2);
});

test('runs commands that wait for the loop budget after their client disconnects', async () => {
  const simulation = await Simulation.start();
  const client = simulation.connect();
  exhaustBudget(client);
  void client.sendPipeline([largeAdd, largeAdd, largeAdd]);
  client.connection.onDisconnect();
  await simulation.clock.stepUntil(() => client.isClosed);
  expect(await simulation.call('XLEN', 's')).toBe(3);
});

test('pauses input while the server has a backlog, even with a socket write in flight', async () => {
  const simulation = await Simulation.start();
  const client = simulation.connect();
  client.isReading = false;
  await simulation.clock.runUntilSettled(client.send('PING'));
  exhaustBudget(client);
  const paused = [];
  for (let reads = 0; reads < 3; reads++) {
    // Leave free space in `chunk`, because a full read buffer pauses the socket regardless of the queued input.
    const chunk = new ByteBuffer(64 * KIB);
    chunk.appendBytes(Buffer.concat(Array(30).fill(encodeCommand(largeAdd))));
    client.connection.receiveChunk(chunk);
    paused.push(client.isPaused);
  }
  expect(paused).toEqual([false, false, true]);
});

test('isolates the commands of overlapping and consecutive transactions', async () => {
  const simulation = await Simulation.start();
  const clients = [simulation.connect(), simulation.connect()];
  for (const counts of [
    [1, 60],
    [60, 2],
    [3, 3],
  ]) {
    const values = counts.map((count, client) => Array.from({ length: count }, (_, i) => `${client}:${i}`.repeat(20)));
    const queued = clients.flatMap((client, offset) =>
      client.sendPipeline([['MULTI'], ...values[offset].map((v) => ['ECHO', v])]),
    );
    await simulation.clock.runUntilSettled(Promise.all(queued));
    expect(await simulation.clock.runUntilSettled(Promise.all(clients.map((client) => client.send('EXEC'))))).toEqual(
      values,
    );
  }
});

test('commits the small commands of all clients in one event loop iteration as one batch', async () => {
  const simulation = await Simulation.start();
  const clients = Array.from({ length: 10 }, () => simulation.connect());
  const { watermark } = clients[0].connection.context;
  await simulation.call('XADD', 's', '*', 'f', 'v');
  const previousBatch = watermark.committedBatch;
  await simulation.clock.runUntilSettled(Promise.all(clients.map((client) => client.send('XADD', 's', '*', 'f', 'v'))));
  expect(watermark.committedBatch).toBe(previousBatch + 1);
});

test.each([
  [0, true],
  [1, false],
])('after a read with %i free bytes in its buffer, the socket is paused: %s', async (freeBytes, isPaused) => {
  const simulation = await Simulation.start();
  const client = simulation.connect();
  const command = encodeCommand(largeAdd);
  const chunk = new ByteBuffer(command.length + freeBytes);
  chunk.appendBytes(command);
  client.connection.receiveChunk(chunk);
  expect(client.isPaused).toBe(isPaused);
  await simulation.clock.step();
  await simulation.clock.stepUntil(() => !client.isPaused);
});

test('sends at most four chunks of a reply per time slice', async () => {
  const simulation = await Simulation.start({ limits: { replyChunkBytes: 16 * KIB } });
  const client = simulation.connect();
  const message = 'm'.repeat(256 * KIB);
  const getSentBytes = () => client.connection.getConnectionInfo().sentBytes;
  const reply = client.send('ECHO', message);
  expect(getSentBytes()).toBe(64 * KIB);
  expect(await simulation.clock.runUntilSettled(reply)).toBe(message);
});

test('reads the clock for fewer than one in five commands of a pipeline', async () => {
  const simulation = await Simulation.start();
  const client = simulation.connect();
  const readClock = vi.spyOn(simulation.services.clock, 'elapsedMs');
  void client.sendPipeline(Array(1000).fill(['XADD', 's', '*', 'f', 'v']));
  await simulation.clock.stepUntil(() => client.hasRunAll);
  expect(readClock.mock.calls.length).toBeLessThan(200);
});
