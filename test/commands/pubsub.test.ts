import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { KIB } from '../../src/base/limits.ts';
import { matchesGlob } from '../../src/execution/glob.ts';
import { PatternIndex } from '../../src/execution/pubsub/pattern-index.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';

async function createSubscriber(simulation: Simulation, channel: string) {
  const client = simulation.connect();
  await simulation.clock.runUntilSettled(client.send('SUBSCRIBE', channel));
  return client;
}

test.each([
  ['before it', ['XADD s 1-0 f v', 'PUBLISH news added']],
  ['later in its transaction', ['MULTI', 'PUBLISH news added', 'XADD s 1-0 f v', 'EXEC']],
])('a message is not delivered until a write %s is durable', async (_when, lines) => {
  for (let seed = 1; seed <= 5; seed++) {
    const simulation = await Simulation.start({ seed, limits: { inlineIoThresholdMs: 0 } });
    const subscriber = await createSubscriber(simulation, 'news');
    void simulation.connect().sendPipeline(lines.map((line) => line.split(' ')));
    while (subscriber.pushes.length === 0) await simulation.clock.step();
    simulation.cutPower();
    await simulation.start();
    expect(await simulation.call('XLEN', 's')).toBe(1);
  }
});

test('a message is sent after a reply of entries that is partly sent', async () => {
  const simulation = await Simulation.start({ limits: { segmentBytes: 1024 * KIB } });
  await simulation.callCommands(Array(3000).fill(['XADD', 's', '*', 'f', 'v'.repeat(150)]));
  const client = simulation.connect();
  await simulation.clock.runUntilSettled(client.send('HELLO', 3));
  await simulation.clock.runUntilSettled(client.send('SUBSCRIBE', 'news'));
  client.isReading = false;
  const range = client.send('XRANGE', 's', '-', '+');
  await simulation.call('PUBLISH', 'news', 'hello');
  await simulation.clock.advanceTime(100);
  expect(client.pushes).toEqual([]);
  client.resumeReading();
  expect(await simulation.clock.runUntilSettled(range)).toHaveLength(3000);
  expect(client.pushes).toEqual([['message', 'news', 'hello']]);
});

test('a stalled subscriber is closed, and a reading subscriber receives every message', async () => {
  const simulation = await Simulation.start({ limits: { subscriberBufferBytes: 16 * KIB } });
  const [stalledClient, readingClient] = [
    await createSubscriber(simulation, 'news'),
    await createSubscriber(simulation, 'news'),
  ];
  stalledClient.isReading = false;
  for (let i = 0; i < 40; i++) {
    await simulation.call('PUBLISH', 'news', 'x'.repeat(KIB));
    await simulation.clock.advanceTime(1);
  }
  expect([stalledClient.isClosed, readingClient.isClosed, readingClient.pushes.length]).toEqual([true, false, 40]);
  expect(simulation.logLines.at(-1)?.fields.cause).toBe('subscriber output exceeded the limit of 16384 bytes');
  expect(await simulation.call('PUBSUB', 'NUMSUB', 'news')).toEqual(['news', 1]);
});

test('the fan-out of one message is bounded by the total client buffer limit', async () => {
  const simulation = await Simulation.start({ limits: { allClientsBufferBytes: 35 * KIB } });
  const subscribers = [];
  while (subscribers.length < 5) subscribers.push(await createSubscriber(simulation, 'news'));
  await simulation.call('PUBLISH', 'news', 'x'.repeat(10 * KIB));
  expect(subscribers.map(({ isClosed }) => isClosed)).toEqual([false, false, false, true, true]);
});

test("subscriptions count against their client's memory, and are freed when it closes", async () => {
  const simulation = await Simulation.start({ limits: { clientBufferBytes: 100 * KIB } });
  const client = simulation.connect();
  void client.send('PSUBSCRIBE', ...Array.from({ length: 1000 }, (_, i) => `${i}*`));
  expect(client.isClosed).toBe(true);
  expect([await simulation.getInfoField('pubsub_patterns'), await simulation.getInfoField('pubsub_clients')]).toEqual([
    '0',
    '0',
  ]);
});

test('a client with many patterns stops receiving immediately, and the patterns are removed incrementally', async () => {
  const simulation = await Simulation.start();
  const client = simulation.connect();
  await simulation.clock.runUntilSettled(
    client.send('PSUBSCRIBE', ...Array.from({ length: 5000 }, (_, i) => `${i}:*`)),
  );
  const replies = client.sendPipeline([
    ['RESET'],
    ['PUBLISH', '4999:a', 'x'],
    ['PUBSUB', 'NUMPAT'],
    ['PSUBSCRIBE', '4999:*'],
  ]);
  const [, receiverCount, remaining] = await simulation.clock.runUntilSettled(Promise.all(replies));
  expect([receiverCount, remaining]).toEqual([0, 4000]);
  await simulation.clock.advanceTime(100);
  expect([await simulation.call('PUBSUB', 'NUMPAT'), await simulation.call('PUBLISH', '4999:a', 'x')]).toEqual([1, 1]);
});

test('an oversized channel name rejects the whole SUBSCRIBE', async () => {
  const simulation = await Simulation.start();
  const rejection = await simulation.call('SUBSCRIBE', 'news', 'x'.repeat(8 * KIB + 1));
  expect(rejection).toEqual({ error: 'ERR a channel name may have at most 8192 bytes' });
  expect(await simulation.call('PUBSUB', 'CHANNELS')).toEqual([]);
});

test('a publish that too many patterns could match is rejected, and patterns with other prefixes are not counted', async () => {
  const simulation = await Simulation.start({ limits: { patternStepsPerPublish: 1000 } });
  const numbers = Array.from({ length: 500 }, (_, i) => i);
  await simulation.connect().send('PSUBSCRIBE', ...numbers.flatMap((i) => [`user:${i}:*`, `slow:*${i}`]));
  expect(await simulation.call('PUBLISH', 'user:7:mail', 'x')).toBe(1);
  expect(await simulation.call('PUBLISH', 'slow:7', 'x')).toEqual({ error: expect.stringContaining('1000 steps') });
});

test('the pattern index agrees with a linear scan of all patterns', async () => {
  const createTextArbitrary = (characters: string) => fc.string({ unit: fc.constantFrom(...characters), maxLength: 5 });
  await fc.assert(
    fc.property(
      fc.uniqueArray(createTextArbitrary('aab*?[]\\'), { maxLength: 40, size: 'max' }),
      createTextArbitrary('ab*'),
      (patterns, channel) => {
        const index = new PatternIndex();
        for (const pattern of patterns) index.add(pattern);
        for (const pattern of patterns.slice(0, 5)) index.delete(pattern);
        const matchesChannel = (pattern: string) => (channel === '' ? pattern === '' : matchesGlob(pattern, channel));
        const expected = patterns.slice(5).filter(matchesChannel);
        expect(index.findMatchingPatterns(channel, Number.POSITIVE_INFINITY)?.sort()).toEqual(expected.sort());
      },
    ),
    { seed: 1, numRuns: 500 },
  );
});
