/** The nine headline workloads. */
import { createReadingFactory } from '../traffic/entries.ts';
import { createAddBenchmark } from './add.ts';
import { createConsumeBenchmark } from './consume.ts';
import { createRangeBenchmark } from './range.ts';
import type { Workload } from './workload.ts';

export const MEAN_TARGET = 2;

export const SINGLE_CLIENT = { clients: 1 };
export const MANY_CLIENTS = { clients: 50 };
export const PIPELINED = { clients: 50, pipeline: 16 };
export const DEEPLY_PIPELINED = { clients: 8, pipeline: 128 };
export const RANGE_100 = { clients: 8, count: 100, entries: 200_000 };
export const GROUP_100 = { clients: 8, count: 100, backlogPerSecond: 500_000 };
const GROUP_1 = { clients: 50, count: 1, backlogPerSecond: 100_000 };

export const HEADLINE: readonly Workload[] = [
  { name: 'add, 1 client', target: 1.1, run: createAddBenchmark(SINGLE_CLIENT) },
  { name: 'add, 50 clients', target: 1.2, run: createAddBenchmark(MANY_CLIENTS) },
  { name: 'add, 50 clients, pipeline 16', target: 2.5, run: createAddBenchmark(PIPELINED) },
  { name: 'add, 8 clients, pipeline 128', target: 3.5, run: createAddBenchmark(DEEPLY_PIPELINED) },
  { name: 'add, pipeline 16, 1,000 streams', target: 2.5, run: createAddBenchmark({ ...PIPELINED, streams: 1000 }) },
  {
    name: 'add, 4 KB entries',
    target: 2,
    run: createAddBenchmark({ clients: 16, pipeline: 8, createFields: createReadingFactory(4096) }),
  },
  { name: 'range of 100', target: 2.5, run: createRangeBenchmark(RANGE_100) },
  { name: 'group read and acknowledge, 100', target: 3, run: createConsumeBenchmark(GROUP_100) },
  { name: 'group read and acknowledge, 1', target: 1.2, run: createConsumeBenchmark(GROUP_1) },
];
