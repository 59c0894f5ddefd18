/** Compares the HTTP API with a bare fastify route, and with the peers' RESP. */
import type { Scenario } from '../scale/scenario.ts';
import { createAddBenchmark } from '../workloads/add.ts';
import { createConsumeBenchmark } from '../workloads/consume.ts';
import { GROUP_100, RANGE_100 } from '../workloads/headline.ts';
import { createRangeBenchmark } from '../workloads/range.ts';
import type { Workload } from '../workloads/workload.ts';
import { createHttpAccess } from './access.ts';
import { createHttpAddBenchmark } from './add.ts';
import { createBareRouteBaseline } from './bare-route.ts';
import { type BodyFormat, JSON_BODY, MSGPACK_BODY } from './bodies.ts';
import { createHttpConsumeBenchmark } from './consume.ts';
import { fanOut } from './fan-out.ts';
import { createHttpPageBenchmark } from './paging.ts';
import { stalledReader } from './stalled-reader.ts';

/** One entry per request, on enough connections that the daemon has requests to process during an fsync. */
const SINGLES = { clients: 256, pipeline: 1, format: JSON_BODY };
const BATCHES = { clients: 8, pipeline: 100 };
const PAGES = { ...RANGE_100, entries: 50_000 };

const createBatchBenchmarks = (format: BodyFormat) => ({
  run: createHttpAddBenchmark({ ...BATCHES, format }),
  runOnPeers: createAddBenchmark(BATCHES),
});
const createPageBenchmarks = (format: BodyFormat) => ({
  run: createHttpPageBenchmark(PAGES, format),
  runOnPeers: createRangeBenchmark(PAGES),
});

export const HTTP_WORKLOADS: readonly Workload[] = [
  {
    name: `HTTP add, ${SINGLES.clients} clients`,
    target: 0.7,
    run: createHttpAddBenchmark(SINGLES),
    baseline: createBareRouteBaseline(SINGLES),
  },
  { name: 'HTTP add of 100, JSON', target: 0.5, ...createBatchBenchmarks(JSON_BODY) },
  { name: 'HTTP page of 100, JSON', target: 0.5, ...createPageBenchmarks(JSON_BODY) },
  { name: 'HTTP add of 100, MessagePack', target: null, ...createBatchBenchmarks(MSGPACK_BODY) },
  { name: 'HTTP page of 100, MessagePack', target: null, ...createPageBenchmarks(MSGPACK_BODY) },
  {
    name: 'HTTP group read and acknowledge, 100',
    target: null,
    run: createHttpConsumeBenchmark(GROUP_100),
    runOnPeers: createConsumeBenchmark(GROUP_100),
  },
].map((workload): Workload => ({ ...workload, createAccess: createHttpAccess }));

export const HTTP_SCENARIOS: readonly Scenario[] = [fanOut, stalledReader];
