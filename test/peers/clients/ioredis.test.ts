import { readFileSync } from 'node:fs';
import { Redis } from 'ioredis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { waitForAssertion } from '../../support/wait-for-assertion.ts';
import { HOST, PASSWORD, startWithPassword, startWithTls } from './access.ts';
import { waitUntilBlocked } from './wait-until-blocked.ts';

describe.each([2, 3])('ioredis over RESP%i', (protocol) => {
  function connectClient({ port }, options = {}) {
    const redis = new Redis({
      host: HOST,
      port,
      password: PASSWORD,
      db: 2,
      protocol,
      maxRetriesPerRequest: null,
      ...options,
    });
    // ioredis emits an error for every failed reconnect. Failed commands still reject.
    redis.on('error', () => {});
    onTestFinished(() => redis.disconnect());
    return redis;
  }

  test('adds, reads and acknowledges, then reconnects after a kill and acknowledges the pending entries', async () => {
    const daemon = await startWithPassword();
    const redis = connectClient(daemon, { connectionName: 'worker' });
    await redis.xgroup('CREATE', 'jobs', 'workers', '$', 'MKSTREAM');
    const adds = Array.from({ length: 100 }, (_, page) => ['xadd', 'jobs', '*', 'page', page]);
    const ids = (await redis.pipeline(adds).exec()).map(([error, id]) => error ?? id);
    const entries = ids.map((id, page) => [id, ['page', String(page)]]);
    const readGroup = (from) => redis.xreadgroup('GROUP', 'workers', 'ann', 'COUNT', 60, 'STREAMS', 'jobs', from);

    expect(await readGroup('>')).toEqual([['jobs', entries.slice(0, 60)]]);
    expect(await redis.xack('jobs', 'workers', ...ids.slice(0, 40))).toBe(40);

    await daemon.restart();
    expect(await readGroup('0')).toEqual([['jobs', entries.slice(40, 60)]]);
    expect(await readGroup('>')).toEqual([['jobs', entries.slice(60)]]);
    expect(await redis.xautoclaim('jobs', 'workers', 'bob', 0, 0)).toEqual(['0-0', entries.slice(40), []]);
    expect(await redis.xack('jobs', 'workers', ...ids)).toBe(60);
    expect(await redis.xrange('jobs', '-', '+')).toEqual(entries);
    expect(await connectClient(daemon, { db: 0 }).exists('jobs')).toBe(0);
    expect(await redis.quit()).toBe('OK');
  });

  test('a worker that is blocked during a kill blocks again, and a transaction wakes it', async () => {
    const daemon = await startWithPassword();
    const [worker, producer] = [connectClient(daemon), connectClient(daemon)];
    await producer.xgroup('CREATE', 'jobs', 'workers', '$', 'MKSTREAM');
    const blockedRead = worker.xreadgroup('GROUP', 'workers', 'ann', 'BLOCK', 0, 'STREAMS', 'jobs', '>');
    await waitUntilBlocked(1, () => producer.info('clients'));
    await daemon.restart();
    await waitUntilBlocked(1, () => producer.info('clients'));

    const results = await producer.multi().xadd('jobs', '1-0', 'k', 'v').expire('jobs', 3600).exec();
    expect(results.map(([error, reply]) => error ?? reply)).toEqual(['1-0', 1]);
    expect(await blockedRead).toEqual([['jobs', [['1-0', ['k', 'v']]]]]);
  });

  test('WATCH lets only one of two relays advance a saved offset', async () => {
    const daemon = await startWithPassword();
    const relays = [connectClient(daemon), connectClient(daemon)];
    await Promise.all(relays.map((relay) => relay.watch('position')));
    const movePosition = (relay) => relay.multi().xadd('copy', '*', 'from', '7-0').set('position', '7-0').exec();

    expect(await movePosition(relays[0])).toHaveLength(2);
    expect(await movePosition(relays[1])).toBeNull();
    expect(await relays[1].xlen('copy')).toBe(1);
    expect(await relays[1].get('position')).toBe('7-0');
  });

  test('resubscribes after a kill', async () => {
    const daemon = await startWithPassword();
    const [subscriber, publisher] = [connectClient(daemon), connectClient(daemon)];
    const received = [];
    subscriber.on('pmessage', (_pattern, channel, message) => received.push([channel, message]));
    await subscriber.psubscribe('news.*');
    expect(await publisher.publish('news.early', 'one')).toBe(1);
    await waitForAssertion(() => expect(received).toEqual([['news.early', 'one']]));

    await daemon.restart();
    await waitForAssertion(async () => expect(await publisher.publish('news.late', 'two')).toBe(1));
    await waitForAssertion(() => expect(received.slice(1)).toEqual([['news.late', 'two']]));
  });

  test('transfers a large binary entry over TLS, with a client certificate', async () => {
    const { port, certFile, keyFile } = await startWithTls();
    const [cert, key] = [readFileSync(certFile), readFileSync(keyFile)];
    const redis = connectClient({ port }, { tls: { ca: cert, cert, key } });
    const image = Buffer.alloc(3_000_000, '00ff0d0a80', 'hex');
    await redis.xadd('images', '1-0', 'bytes', image);

    const [[, [, bytes]]] = await redis.xrangeBuffer('images', '-', '+');
    expect(bytes.equals(image)).toBe(true);
  });
});
