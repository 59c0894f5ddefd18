import { describe, expect, test } from 'vitest';
import { startWithPassword } from './access.ts';
import { runScript } from './script.ts';

describe.each(['2', '3'])('redis-py over RESP%s', (PROTOCOL) => {
  const runScenario = async (scenario) => runScript('redis_py.py', scenario, await startWithPassword(), { PROTOCOL });

  test('three blocked threads share a pipeline of jobs, and each job is processed once', async () => {
    expect(await runScenario('run_workers')).toMatchObject({
      pages: Array.from({ length: 60 }, (_, page) => page),
      groups: [{ name: 'workers', consumers: 3, pending: 0, 'entries-read': 60, lag: 0 }],
      stream: { length: 60, 'last-entry': [expect.any(String), { page: '59' }] },
    });
  });

  test("after a kill, a retried add is deduplicated and a crashed worker's job is claimed", async () => {
    const { added, ...result } = await runScenario('run_recovery');
    expect(result).toMatchObject({
      addedAgain: added,
      claimed: ['0-0', [[added, { page: '1' }]], []],
      pending: [{ message_id: added, consumer: 'ann', times_delivered: 2 }],
      full: { length: 1, groups: [{ name: 'workers', 'pel-count': 1 }] },
      databases: ['db8'],
    });
  });

  test('four threads that append under WATCH never repeat or skip a version', async () => {
    expect(await runScenario('run_transactions')).toEqual(Array.from({ length: 40 }, (_, index) => index + 1));
  });

  test('the asyncio client receives pattern messages', async () => {
    expect(await runScenario('run_pubsub')).toEqual([
      { type: 'psubscribe', pattern: null, channel: 'news.*', data: 1 },
      { type: 'pmessage', pattern: 'news.*', channel: 'news.sport', data: 'héllo' },
    ]);
  });
});
