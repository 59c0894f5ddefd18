/** Measures ioredis with its default options: many concurrent calls on one connection. */
import { Redis } from 'ioredis';
import { LOOPBACK } from '../../src/client/loopback.ts';
import { expectStored } from '../checks.ts';
import { STALL_MS } from '../load.ts';
import { measureTiming, type Timing } from '../timing.ts';
import { createArray } from '../traffic/encoding.ts';
import { createReadingFactory } from '../traffic/entries.ts';
import { expectIntact } from './add.ts';
import { type ConsumeOptions, expectConsumed, fillForGroups } from './consume.ts';
import { GROUP, KEY } from './setup.ts';
import type { BenchmarkFunction, BenchmarkRun } from './workload.ts';

const POOL_ENTRIES = 4096;

/** Runs one step of a concurrent task. Resolves to false when no work remains. */
type Step = (redis: Redis, task: number) => Promise<boolean>;

async function runTasks({ endpoint, seconds }: BenchmarkRun, tasks: number, step: Step): Promise<Timing> {
  const redis = new Redis({ host: LOOPBACK, port: endpoint.port, retryStrategy: null, socketTimeout: STALL_MS });
  // Ignore error events, because each error also rejects the pending command.
  redis.on('error', () => {});
  try {
    await redis.ping();
    return await measureTiming(endpoint.pid, (latency) => {
      const deadlineMs = performance.now() + seconds * 1000;
      const runTask = async (task: number) => {
        for (let hasMore = true; hasMore && performance.now() < deadlineMs;) {
          const startMs = performance.now();
          hasMore = await step(redis, task);
          latency.record((performance.now() - startMs) * 1000);
        }
      };
      return Promise.all(createArray(tasks, runTask));
    });
  } finally {
    redis.disconnect();
  }
}

export function createIoredisAddBenchmark(tasks: number): BenchmarkFunction {
  const createFields = createReadingFactory();
  return async (benchmarkRun) => {
    const pool = createArray(POOL_ENTRIES, createFields);
    let entries = 0;
    const timing = await runTasks(benchmarkRun, tasks, async (redis) => {
      if (await redis.xadd(KEY, '*', ...pool[entries++ % pool.length])) return true;
      throw new Error('XADD returned no ID');
    });
    await expectStored(benchmarkRun.client, [KEY], entries);
    await expectIntact(benchmarkRun.client, [KEY], createFields, pool.length);
    return { ...timing, entries };
  };
}

export function createIoredisConsumeBenchmark(shape: ConsumeOptions): BenchmarkFunction {
  return async (benchmarkRun) => {
    await fillForGroups(benchmarkRun, [GROUP], shape.backlogPerSecond);
    const progress = { delivered: 0, acknowledged: 0 };
    const timing = await runTasks(benchmarkRun, shape.clients, async (redis, task) => {
      const reply = await redis.xreadgroup('GROUP', GROUP, `c${task}`, 'COUNT', shape.count, 'STREAMS', KEY, '>');
      if (!reply) return false;
      const ids = (reply as [string, [string, unknown][]][])[0][1].map(([id]) => id);
      const acknowledged = await redis.xack(KEY, GROUP, ...ids);
      progress.delivered += ids.length;
      progress.acknowledged += acknowledged;
      return true;
    });
    await expectConsumed(benchmarkRun.client, GROUP, shape, progress);
    return { ...timing, entries: progress.acknowledged };
  };
}
