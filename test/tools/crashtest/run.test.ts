import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { quoteShellArgument } from '../../../src/tools/crashtest/server/command-line.ts';
import { Crashtest, isRunning, listViolationKinds, runCrashtestReport } from '../../support/crashtest.ts';
import { createTempDirectory } from '../../support/temp-directory.ts';

const MOCK = [process.execPath, join(import.meta.dirname, 'mock-server.ts')].map(quoteShellArgument).join(' ');

const getMockArgs = (bug: string) => ['--server', `${MOCK} {port} "{dir}" ${bug}`];

test('millrace keeps every acknowledged write across several kills', async () => {
  const report = await runCrashtestReport('--rounds', '3');
  expect(report).toMatchObject({ server: 'millrace', passed: true, rounds: 3, outcomes: { killed: 3 }, examples: [] });
  const { adds, deliveries, acknowledgements, entriesCompared } = report.work;
  expect(Math.min(adds, deliveries, acknowledgements, entriesCompared)).toBeGreaterThanOrEqual(300);
});

test('prints a table and progress lines, and ignores MILLRACE_* environment variables', async () => {
  const { code, stdout, stderr } = await new Crashtest(['--rounds', '1'], { MILLRACE_REQUIREPASS: 'x' }).waitForExit();
  expect(code).toBe(0);
  expect(stderr).toMatch(/^seed 1, round 1\/1: [\d,]+ adds; killed; recovered in [\d,]+ ms; ok\n$/);
  expect(stdout).toMatch(/entries lost +0\n.*PASSED/s);
});

test('millrace restarts with all its data after a flipped bit', async () => {
  const report = await runCrashtestReport('--fault', 'bitflip', '--rounds', '2');
  expect(report).toMatchObject({ passed: true, outcomes: { unaffected: 2 } });
});

test('the fields of --json keep their names', async () => {
  const report = await runCrashtestReport('--rounds', '1', ...getMockArgs('loses-entry'));
  const joinKeys = (value: object) => Object.keys(value).join(' ');
  expect([report, report.work, report.violations, report.recoveryMs, report.examples[0]].map(joinKeys)).toEqual([
    'server fault seed passed rounds failedRounds seconds work violations outcomes recoveryMs examples',
    'adds deliveries acknowledgements claims deletions refusals inFlight entriesCompared',
    'lost duplicated reordered altered invented acknowledgementsUndone deliveriesUndone deletionsUndone outages',
    'least median most',
    'round kind text',
  ]);
  expect(report.examples[0].kind).toBe('lost');
});

describe('a mock server', () => {
  test('with no bug passes', async () => {
    expect(await runCrashtestReport('--rounds', '2', ...getMockArgs('none'))).toMatchObject({ passed: true });
  });

  test.each([
    ['loses-entry', 'lost'],
    ['duplicates-entry', 'duplicated'],
    ['alters-entry', 'altered'],
    ['never-recovers', 'outages'],
  ])('with the bug %s has exactly one violation', async (bug, kind) => {
    const report = await runCrashtestReport('--rounds', '1', ...getMockArgs(bug));
    expect(listViolationKinds(report)).toEqual([kind]);
    expect(report.violations[kind]).toBe(1);
  });

  test('that drops acknowledgements fails every round', async () => {
    const report = await runCrashtestReport('--rounds', '2', ...getMockArgs('drops-acknowledgements'));
    expect(listViolationKinds(report)).toEqual(['acknowledgementsUndone']);
    expect(report.failedRounds).toBe(2);
  });

  test('that fails a round, and then never starts again, still gets a report', async () => {
    const markerPath = quoteShellArgument(join(createTempDirectory(), 'started'));
    const onlyOnce = `mkdir ${markerPath} && ${MOCK} {port} {dir} none`;
    const report = await runCrashtestReport('--rounds', '3', '--server', onlyOnce);
    expect(report).toMatchObject({ rounds: 1, violations: { outages: 1 } });
  });

  test('that reports corruption after a kill has lost those entries, and no others', async () => {
    const report = await runCrashtestReport('--rounds', '1', ...getMockArgs('cannot-read'));
    expect(listViolationKinds(report)).toEqual(['lost']);
    expect(report.violations.lost).toBeLessThanOrEqual(4);
    expect(report.work.entriesCompared).toBeGreaterThan(50);
  });

  test('that exits on a flipped bit passes, and the run continues', async () => {
    const report = await runCrashtestReport(
      '--fault',
      'bitflip',
      '--rounds',
      '2',
      ...getMockArgs('exits-on-corruption'),
    );
    expect(report).toMatchObject({ passed: true, outcomes: { 'refused to start': 2 } });
  });

  test.each([
    ['hides-corruption', 'served wrong data'],
    ['truncates-journal', 'lost writes to a reported cut'],
  ])('with the bug %s fails after a bit flip', async (bug, outcome) => {
    const report = await runCrashtestReport('--fault', 'bitflip', '--rounds', '1', ...getMockArgs(bug));
    expect(report).toMatchObject({ failedRounds: 1, outcomes: { [outcome]: 1 } });
    expect(report.examples[0].text).toMatch(/is missing, after a flip of bit \d at offset \d+ of journal$/);
  });
});

describe('exits 2 with a one-line error for', () => {
  test.each([
    ['no placeholders', ['--server', 'redis-server'], '--server must contain {port} and {dir}'],
    ['a missing program', ['--server', 'no-such-program {port} {dir}'], /status 127.*not found/],
    ['a silent server', ['--timeout', '1', '--server', 'sleep 60 # {port} {dir}'], 'did not respond on port'],
    ['a missing command', getMockArgs('has-no-groups'), 'XREADGROUP was rejected: ERR unknown command'],
    [
      'too few confirmed operations',
      ['--timeout', '5', ...getMockArgs('delivers-nothing')],
      'fewer than 100 adds, deliveries or acknowledgements',
    ],
    ['a bad number', ['--rounds', '0'], /(whole number|integer) (from|between) 1/],
    ['an unknown fault', ['--fault', 'flood'], 'Allowed choices are kill, power, bitflip, full'],
  ])('%s', async (_, args, reason) => {
    const { code, stdout, stderr } = await new Crashtest(args).waitForExit();
    expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
    expect(stderr).toMatch(/^.*\n$/);
    expect(stderr).toMatch(reason);
  });

  test('no root, or no programs, for a fault that mounts', async () => {
    const { code, stderr } = await new Crashtest(['--fault', 'power'], { PATH: createTempDirectory() }).waitForExit();
    expect(code).toBe(2);
    expect(stderr).toMatch(/needs root on Linux|needs fallocate on PATH: install util-linux/);
  });

  test('a server whose data the fault cannot reach', async () => {
    const elsewhere = `${MOCK} {port} ${quoteShellArgument(createTempDirectory())} none # {dir}`;
    const { code, stderr } = await new Crashtest([
      '--fault',
      'bitflip',
      '--rounds',
      '1',
      '--server',
      elsewhere,
    ]).waitForExit();
    expect(code).toBe(2);
    expect(stderr).toMatch('the fault never reached the server');
  });
});

describe.runIf(process.platform === 'linux')('a wrapper script', () => {
  /** Creates a script that records the PID of each process that it forks. */
  function createWrapperScript(fork: string, end: string) {
    const directory = join(createTempDirectory(), 'my scripts');
    mkdirSync(directory);
    const [script, pidFile] = [join(directory, 'start it'), join(directory, 'pids')];
    const body = `${fork} ${MOCK} "$1" "$2" none &\necho $! >> ${quoteShellArgument(pidFile)}\n${end}\n`;
    writeFileSync(script, `#!/bin/sh\n${body}`, { mode: 0o755 });
    return {
      args: ['--server', `"${script}" {port} '{dir}'`],
      readPids: () => readFileSync(pidFile, 'utf8').trim().split('\n').map(Number),
    };
  }

  test.each([
    ['waits for its child', '', 'wait'],
    ['starts a daemon', 'setsid', ''],
  ])('that %s is killed with all its descendants', async (_, fork, end) => {
    const { args, readPids } = createWrapperScript(fork, end);
    expect(await runCrashtestReport('--rounds', '1', ...args)).toMatchObject({ passed: true });
    expect(readPids().map(isRunning)).toEqual([false, false]);
  });

  test.each([
    ['SIGINT', 130],
    ['SIGTERM', 143],
  ] as const)('is cleaned up after %s', async (signal, status) => {
    const { args, readPids } = createWrapperScript('', 'wait');
    const run = new Crashtest(['--rounds', '1000', ...args]);
    await vi.waitFor(() => expect(run.program.stderr).toMatch('round 1/'), 60_000);
    run.program.child.kill(signal);
    expect(await run.waitForExit()).toMatchObject({ code: status, stdout: '' });
    expect(readPids().filter(isRunning)).toEqual([]);
  });
});
