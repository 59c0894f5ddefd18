import { describe, expect, test } from 'vitest';
import { waitForAssertion } from '../../support/wait-for-assertion.ts';
import { PASSWORD, startWithPassword } from './access.ts';
import { runScript } from './script.ts';
import { waitUntilBlocked } from './wait-until-blocked.ts';

/** Connects to the database that the scripts use. */
async function connectClient(daemon) {
  const client = await daemon.connect();
  await client.pipeline([
    ['AUTH', PASSWORD],
    ['SELECT', 9],
  ]);
  return client;
}

describe('phpredis', () => {
  test('a blocked worker is woken, pipelines, then reconnects after a kill and claims the pending entry', async () => {
    const daemon = await startWithPassword();
    const producer = await connectClient(daemon);
    const produceEntry = async () => {
      await waitUntilBlocked(1, () => producer.call('INFO', 'clients'));
      producer.send('XADD', 'jobs', '1-0', 'page', 1);
    };
    const [result] = await Promise.all([runScript('phpredis.php', 'runWorker', daemon), produceEntry()]);
    expect(result).toMatchObject({
      blockedRead: { jobs: { '1-0': { page: '1' } } },
      pipeline: [1, '2-0', { jobs: { '2-0': { page: '2' } } }],
      claimed: { '2-0': { page: '2' } },
      pending: [1, '2-0', '2-0', [['bob', '1']]],
      groups: [{ name: 'workers', consumers: 2, pending: 1, lag: 0 }],
      stream: { length: 2, 'last-entry': { '2-0': { page: '2' } } },
    });
  });

  test('a transaction returns false after a watched key changes, and succeeds on retry', async () => {
    expect(await runScript('phpredis.php', 'runTransactions', await startWithPassword())).toEqual([false, ['1-0', 2]]);
  });

  test('receives a channel message', async () => {
    const daemon = await startWithPassword();
    const publisher = await connectClient(daemon);
    const [received] = await Promise.all([
      runScript('phpredis.php', 'runSubscriber', daemon),
      waitForAssertion(async () => expect(await publisher.call('PUBLISH', 'news', 'one')).toBe(1)),
    ]);
    expect(received).toEqual(['news', 'one']);
  });
});

describe('Symfony Messenger', () => {
  /**
   * Runs `scenario` and asserts that the stream is empty. Returns the handler's attempts and the delayed message count.
   */
  async function runScenario(scenario) {
    const daemon = await startWithPassword();
    const attempts = await runScript('messenger.php', scenario, daemon);
    const client = await connectClient(daemon);
    expect(await client.call('XLEN', 'emails')).toBe(0);
    expect(await client.call('XPENDING', 'emails', 'symfony', '-', '+', 1)).toEqual([]);
    return { attempts, delayed: await client.call('ZCARD', 'emails__queue') };
  }

  test('delayed messages survive a kill, and none is delivered early', async () => {
    const { attempts, delayed } = await runScenario('sendDelayedMessages');
    expect(attempts).toMatchObject([{ subject: 'welcome' }, { subject: 'reminder' }]);
    // Symfony rounds the due time down to a millisecond.
    expect(attempts[1].waitedMs).toBeGreaterThan(1499);
    expect(delayed).toBe(1);
  });

  test('a message whose handler fails is retried', async () => {
    expect(await runScenario('retryMessage')).toMatchObject({
      attempts: [{ subject: 'flaky' }, { subject: 'flaky' }],
      delayed: 0,
    });
  });

  test('the pending message of a crashed worker is redelivered', async () => {
    expect(await runScenario('redeliverMessage')).toMatchObject({ attempts: [{ subject: 'invoice' }], delayed: 0 });
  });
});
