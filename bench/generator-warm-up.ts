/** Runs each kind of traffic once, so that JIT compilation of the load generator is not measured. */
import { type Program, withServer } from './servers.ts';
import { createAddBenchmark } from './workloads/add.ts';
import { createConsumeBenchmark } from './workloads/consume.ts';
import { GROUP_100, MANY_CLIENTS, PIPELINED, RANGE_100 } from './workloads/headline.ts';
import { createIoredisAddBenchmark } from './workloads/ioredis.ts';
import { createRangeBenchmark } from './workloads/range.ts';

const SECONDS = 0.25;
const BENCHMARKS = [
  createAddBenchmark(MANY_CLIENTS),
  createAddBenchmark(PIPELINED),
  createRangeBenchmark({ ...RANGE_100, entries: 5000 }),
  createConsumeBenchmark({ ...GROUP_100, count: 10, backlogPerSecond: 80_000 }),
  createIoredisAddBenchmark(50),
];

export function warmUpGenerator(program: Program, parentDir: string): Promise<void> {
  return withServer(program, parentDir, async (server) => {
    const { client } = server;
    for (const run of BENCHMARKS) {
      await run({ endpoint: server, client, seconds: SECONDS });
      await client.call('FLUSHALL');
    }
  });
}
