import {
  Batch,
  GlideClient,
  GlideClientConfiguration,
  InfoOptions,
  Logger,
  ProtocolVersion,
} from '@valkey/valkey-glide';
import { describe, expect, onTestFinished, test } from 'vitest';
import { waitForAssertion } from '../../support/wait-for-assertion.ts';
import { HOST, PASSWORD, startWithPassword } from './access.ts';
import { waitUntilBlocked } from './wait-until-blocked.ts';

// GLIDE logs every reconnect attempt while the daemon is down.
Logger.init('off');

/** The client timeout. GLIDE's default of 250 ms would fail these tests on a loaded machine. */
const TIMEOUT_MS = 30_000;

describe.each(['RESP2', 'RESP3'])('Valkey GLIDE over %s', (protocol) => {
  async function connectClient({ port }, options = {}) {
    const client = await GlideClient.createClient({
      addresses: [{ host: HOST, port }],
      credentials: { password: PASSWORD },
      databaseId: 4,
      protocol: ProtocolVersion[protocol],
      requestTimeout: TIMEOUT_MS,
      advancedConfiguration: { connectionTimeout: TIMEOUT_MS },
      ...options,
    });
    onTestFinished(() => client.close());
    return client;
  }

  test('a pipeline wakes a blocked worker, and after a kill another claims its pending entry', async () => {
    const daemon = await startWithPassword();
    const [producer, worker] = [await connectClient(daemon), await connectClient(daemon, { clientName: 'worker' })];
    await producer.xgroupCreate('jobs', 'workers', '$', { mkStream: true });
    const blockedRead = worker.xreadgroup('workers', 'ann', { jobs: '>' }, { block: 0, count: 1 });
    await waitUntilBlocked(1, () => producer.info([InfoOptions.Clients]));

    const pipeline = new Batch(false).xadd('jobs', [['page', '1']]).xadd('jobs', [['page', '2']]);
    const [first, second] = await producer.exec(pipeline, true);
    expect(await blockedRead).toEqual([{ key: 'jobs', value: { [first]: [['page', '1']] } }]);
    await worker.xreadgroup('workers', 'ann', { jobs: '>' });
    expect(await worker.xack('jobs', 'workers', [first])).toBe(1);

    await daemon.restart();
    await waitForAssertion(() => producer.ping());
    expect(await producer.xpending('jobs', 'workers')).toEqual([1, second, second, [['ann', '1']]]);
    expect(await producer.xautoclaim('jobs', 'workers', 'bob', 0, '0')).toEqual([
      '0-0',
      { [second]: [['page', '2']] },
      [],
    ]);
    expect(await producer.xinfoGroups('jobs')).toMatchObject([{ name: 'workers', consumers: 2, pending: 1, lag: 0 }]);
    expect(await producer.xinfoStream('jobs', { fullOptions: true })).toMatchObject({
      length: 2,
      groups: [{ name: 'workers', 'pel-count': 1, consumers: [{ name: 'ann' }, { name: 'bob', 'pel-count': 1 }] }],
    });
    expect(await producer.info([InfoOptions.Keyspace])).toContain('db4:keys=1');
  });

  test('a transaction returns null after a watched key changes, and succeeds on retry', async () => {
    const daemon = await startWithPassword();
    const [client, otherClient] = [await connectClient(daemon), await connectClient(daemon)];
    const append = new Batch(true).xadd('account', [['paid', '5']], { id: '1-0' }).incr('version');
    await client.watch(['version']);
    await otherClient.incr('version');
    expect(await client.exec(append, true)).toBeNull();

    await client.watch(['version']);
    expect(await client.exec(append, true)).toEqual(['1-0', 2]);
  });

  // GLIDE has Pub/Sub over RESP3 only.
  if (protocol === 'RESP3') {
    test('receives channel messages, and resubscribes after a kill', async () => {
      const daemon = await startWithPassword();
      const channelsAndPatterns = { [GlideClientConfiguration.PubSubChannelModes.Exact]: new Set(['news']) };
      const client = await connectClient(daemon, { pubsubSubscriptions: { channelsAndPatterns } });
      const expectMessage = async (message) => {
        await waitForAssertion(async () => expect(await client.publish(message, 'news')).toBe(1));
        expect(await client.getPubSubMessage()).toMatchObject({ channel: 'news', message });
      };
      await expectMessage('one');
      await daemon.restart();
      await expectMessage('two');
    });
  }
});
