import { createClient, WatchError } from 'redis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { waitForAssertion } from '../../support/wait-for-assertion.ts';
import { HOST, PASSWORD, startWithPassword, startWithUnixSocket } from './access.ts';
import { waitUntilBlocked } from './wait-until-blocked.ts';

describe.each([2, 3])('node-redis over RESP%i', (RESP) => {
  function connectClient({ port }, options = {}) {
    const client = createClient({ socket: { host: HOST, port }, password: PASSWORD, database: 3, RESP, ...options });
    // node-redis emits an error for every failed reconnect. Failed commands still reject.
    client.on('error', () => {});
    onTestFinished(() => client.isOpen && client.destroy());
    return client.connect();
  }

  test('three blocked workers share 300 jobs, and each job is processed once', async () => {
    const daemon = await startWithPassword();
    const producer = await connectClient(daemon);
    await producer.xGroupCreate('jobs', 'workers', '$', { MKSTREAM: true });
    const processedPages = [];
    const runWorker = async (name) => {
      const client = await connectClient(daemon);
      for (let remaining = 100; remaining > 0;) {
        const options = { BLOCK: 0, COUNT: Math.min(7, remaining) };
        const [{ messages }] = await client.xReadGroup('workers', name, { key: 'jobs', id: '>' }, options);
        processedPages.push(...messages.map(({ message }) => Number(message.page)));
        remaining -= await client.xAck(
          'jobs',
          'workers',
          messages.map(({ id }) => id),
        );
      }
    };
    const workers = ['ann', 'bob', 'cy'].map(runWorker);
    await waitUntilBlocked(3, () => producer.info('clients'));

    const pages = Array.from({ length: 300 }, (_, page) => page);
    await Promise.all([...workers, ...pages.map((page) => producer.xAdd('jobs', '*', { page: String(page) }))]);
    expect(processedPages.toSorted((a, b) => a - b)).toEqual(pages);
    expect(await producer.xInfoGroups('jobs')).toMatchObject([{ name: 'workers', consumers: 3, pending: 0, lag: 0 }]);
    expect(await producer.xInfoStream('jobs')).toMatchObject({
      length: 300,
      'first-entry': { message: { page: '0' } },
    });
  });

  test("reconnects after a kill, and claims a crashed worker's job", async () => {
    const daemon = await startWithPassword();
    const client = await connectClient(daemon);
    const id = await client.xAdd('jobs', '*', { page: '1' });
    await client.xGroupCreate('jobs', 'workers', '0');
    await client.xReadGroup('workers', 'crashed', { key: 'jobs', id: '>' });

    await daemon.restart();
    const { messages } = await client.xAutoClaim('jobs', 'workers', 'ann', 0, '0');
    expect(messages).toEqual([{ id, message: { page: '1' } }]);
    const pending = await client.xPendingRange('jobs', 'workers', '-', '+', 10);
    expect(pending).toMatchObject([{ id, consumer: 'ann', deliveriesCounter: 2 }]);
    expect(await client.xAckDel('jobs', 'workers', id, 'ACKED')).toEqual([1]);
    expect(await client.xLen('jobs')).toBe(0);
    expect(await client.info('keyspace')).not.toContain('db0');
  });

  test('a transaction fails with WatchError after its stream changes, and succeeds on retry', async () => {
    const daemon = await startWithPassword();
    const [client, otherClient] = [await connectClient(daemon), await connectClient(daemon)];
    const appendEntry = () => client.multi().xAdd('account', '2-0', { paid: '5' }).incr('version').exec();
    await client.watch('account');
    await otherClient.xAdd('account', '1-0', { opened: 'yes' });
    await expect(appendEntry()).rejects.toThrow(WatchError);

    await client.watch('account');
    expect(await appendEntry()).toEqual(['2-0', 1]);
  });

  test('receives plain and sharded messages over the Unix socket', async () => {
    const { daemon, path } = await startWithUnixSocket();
    const [subscriber, publisher] = [await connectClient(daemon, { socket: { path } }), await connectClient(daemon)];
    const received = [];
    await subscriber.subscribe('news', (message) => received.push(`plain ${message}`));
    await subscriber.sSubscribe('news', (message) => received.push(`sharded ${message}`));
    await publisher.publish('news', 'one');
    await publisher.sPublish('news', 'two');
    await waitForAssertion(() => expect(received).toEqual(['plain one', 'sharded two']));

    await subscriber.unsubscribe();
    expect(await publisher.publish('news', 'three')).toBe(0);
  });

  test('reports a wrong password', async () => {
    const daemon = await startWithPassword();
    const socket = { host: HOST, port: daemon.port, reconnectStrategy: false };
    await expect(connectClient(daemon, { socket, password: 'wrong' })).rejects.toThrow('WRONGPASS');
  });
});
