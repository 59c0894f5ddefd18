import { expect, onTestFinished, test, vi } from 'vitest';
import { BackgroundJob } from '../../src/base/background-job.ts';
import { createSystemError } from '../../src/base/errors.ts';
import { JOB_INTERVALS_MS, JOB_RETRY_DELAY_MS } from '../../src/base/tuning.ts';
import { SimulatedClock } from '../../src/tools/simulator/clock.ts';

const INTERVAL_MS = JOB_INTERVALS_MS.broker;

function startJob(runStep: (job: BackgroundJob) => void = () => undefined) {
  const clock = new SimulatedClock();
  const job = new BackgroundJob(clock);
  const logger = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() };
  const stepTimesMs: number[] = [];
  job.run('broker', logger, () => {
    stepTimesMs.push(Math.round(clock.elapsedMs()));
    runStep(job);
  });
  onTestFinished(() => clock.runUntilSettled(job.stop()));
  return { clock, job, logger, stepTimesMs };
}

test('runs one step per interval until it is stopped', async () => {
  const { clock, job, stepTimesMs } = startJob();
  await clock.advanceTime(2.5 * INTERVAL_MS);
  void job.stop();
  await clock.advanceTime(2 * INTERVAL_MS);
  expect(stepTimesMs).toEqual([INTERVAL_MS, 2 * INTERVAL_MS]);
});

test('wakeWithin shortens the current sleep, and never extends it', async () => {
  const { clock, job, stepTimesMs } = startJob();
  for (const delayMs of [30, 10, 20, Infinity]) job.wakeWithin(delayMs);
  await clock.advanceTime(20);
  job.wakeWithin(5 * INTERVAL_MS);
  await clock.advanceTime(INTERVAL_MS);
  expect(stepTimesMs).toEqual([10, 10 + INTERVAL_MS]);
});

test('wakeWithin during a step shortens the next sleep', async () => {
  const { clock, job, stepTimesMs } = startJob((runningJob) => runningJob.wakeWithin(10));
  job.wake();
  await clock.advanceTime(25);
  expect(stepTimesMs.map((atMs) => Math.floor(atMs / 10))).toEqual([0, 1, 2]);
});

test('logs a system error, and retries the step after the retry delay', async () => {
  const { clock, logger, stepTimesMs } = startJob(() => {
    throw createSystemError(5, 'read failed');
  });
  await clock.advanceTime(JOB_RETRY_DELAY_MS + 2 * INTERVAL_MS);
  expect(stepTimesMs).toEqual([INTERVAL_MS, INTERVAL_MS + JOB_RETRY_DELAY_MS]);
  expect(logger.error).toHaveBeenCalledWith({ cause: 'EIO: read failed' }, expect.stringContaining('broker'));
});
