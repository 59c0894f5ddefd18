import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { Crashtest, listViolationKinds, runCrashtestReport } from '../support/crashtest.ts';
import { requireRedis } from '../support/redis.ts';

function getRedisArgs(flags = ''): string[] {
  return ['--server', `${requireRedis('redis-server')} --bind 127.0.0.1 --port {port} --dir {dir} ${flags}`];
}

const ALWAYS = '--appendonly yes --appendfsync always';

test("a kill loses writes with Redis's default settings", async () => {
  const report = await runCrashtestReport('--rounds', '1', ...getRedisArgs());
  expect(listViolationKinds(report)).toEqual(expect.arrayContaining(['lost', 'acknowledgementsUndone']));
});

test('kills cause no violation on Redis with appendfsync always', async () => {
  expect(await runCrashtestReport('--rounds', '5', ...getRedisArgs(ALWAYS))).toMatchObject({
    passed: true,
    examples: [],
  });
});

describe('on a loop-mounted file system', () => {
  beforeEach(({ skip }) => {
    const canMount = process.getuid?.() === 0 && !spawnSync('xfs_io', ['-V']).error;
    skip(!canMount && process.env.CI !== 'true', 'needs root, and xfs_io from xfsprogs');
  });

  test('millrace loses nothing to power cuts', async () => {
    expect(await runCrashtestReport('--fault', 'power', '--rounds', '4')).toMatchObject({ passed: true, examples: [] });
  });

  test('power cuts cause no violation on Redis with appendfsync always', async () => {
    const report = await runCrashtestReport('--fault', 'power', '--rounds', '3', ...getRedisArgs(ALWAYS));
    expect(report).toMatchObject({ passed: true, examples: [] });
  });

  test('a power cut loses unsynced writes', async () => {
    const report = await runCrashtestReport(
      '--fault',
      'power',
      '--rounds',
      '2',
      ...getRedisArgs('--appendonly yes --appendfsync no'),
    );
    expect(listViolationKinds(report)).toContain('lost');
  });

  test('millrace rejects adds on a full disk, resumes with space, and loses nothing', async () => {
    const report = await runCrashtestReport('--fault', 'full', '--rounds', '4');
    expect(report).toMatchObject({ passed: true, examples: [] });
    expect(Object.keys(report.outcomes)).toContain('refused, and resumed with space');
  });

  test('an interruption leaves no mount', async () => {
    const run = new Crashtest(['--fault', 'power', '--rounds', '1000']);
    const readMounts = () => readFileSync('/proc/mounts', 'utf8');
    await vi.waitFor(() => expect(run.program.stderr).toMatch('round 1/'), 60_000);
    await vi.waitFor(() => expect(readMounts()).toContain(run.uniqueName), 60_000);
    run.program.child.kill('SIGINT');
    expect(await run.waitForExit()).toMatchObject({ code: 130 });
    expect(readMounts()).not.toContain(run.uniqueName);
  });
});
