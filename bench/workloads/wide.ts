/** A broad set of workloads. The target for each is parity with the fastest peer. */
import { ACK_COMMANDS } from '../traffic/consumers.ts';
import { createReadingFactory, createRecordFactory } from '../traffic/entries.ts';
import { createAddBenchmark, createAddTrimBenchmark, createIdempotentAddBenchmark } from './add.ts';
import { ALWAYS_AGAINST_EVERYSEC, EVERYSEC, HAS_IDMP, HAS_XACKDEL, LIMITED_USER, RESP3, TLS } from './conditions.ts';
import { createConsumeBenchmark, createProduceConsumeBenchmark } from './consume.ts';
import { createFollowBenchmark } from './follow.ts';
import { DEEPLY_PIPELINED, GROUP_100, MANY_CLIENTS, PIPELINED, RANGE_100, SINGLE_CLIENT } from './headline.ts';
import { createIoredisAddBenchmark, createIoredisConsumeBenchmark } from './ioredis.ts';
import { createClaimPendingBenchmark, createListPendingBenchmark } from './pending.ts';
import { createRangeBenchmark } from './range.ts';
import type { Workload } from './workload.ts';

const MAXLEN = { by: 'MAXLEN', retainedCount: 10_000 } as const;
const MINID = { by: 'MINID', retainedCount: 2000 } as const;
const INTERLEAVED = { ...RANGE_100, streams: 1000, entries: 300 };
/** A backlog of 263 MB, which is four times the size of millrace's cache. */
const BEYOND_CACHE = { clients: 8, entries: 250_000, createFields: createReadingFactory(1024) };
const GROUP_READS = { ...GROUP_100, backlogPerSecond: 250_000 };
const TEN_GROUPS = { groups: 10, clients: 2, count: 100, backlogPerSecond: 80_000 };
const QUEUE = { clients: 16, count: 10, backlogPerSecond: 125_000 };
const PAGES = { clients: 8, count: 100, pending: 250_000 };

export const WIDE: readonly Workload[] = [
  { name: 'always against everysec: add, pipeline 16', ...ALWAYS_AGAINST_EVERYSEC, run: createAddBenchmark(PIPELINED) },
  {
    name: 'always against everysec: add, pipeline 128',
    ...ALWAYS_AGAINST_EVERYSEC,
    run: createAddBenchmark(DEEPLY_PIPELINED),
  },
  { name: 'everysec: add, 1 client', ...EVERYSEC, run: createAddBenchmark(SINGLE_CLIENT) },
  { name: 'everysec: add, 50 clients', ...EVERYSEC, run: createAddBenchmark(MANY_CLIENTS) },
  { name: 'everysec: add, pipeline 16', ...EVERYSEC, run: createAddBenchmark(PIPELINED) },
  { name: 'everysec: group read of 100', ...EVERYSEC, run: createConsumeBenchmark(GROUP_READS) },
  { name: 'RESP3: add, pipeline 16', ...RESP3, run: createAddBenchmark(PIPELINED) },
  { name: 'RESP3: group read of 100', ...RESP3, run: createConsumeBenchmark({ ...GROUP_READS, isResp3: true }) },
  { name: 'TLS: add, 50 clients', ...TLS, run: createAddBenchmark(MANY_CLIENTS) },
  { name: 'TLS: add, pipeline 16', ...TLS, run: createAddBenchmark(PIPELINED) },
  { name: 'TLS: range of 100', ...TLS, run: createRangeBenchmark(RANGE_100) },
  { name: 'key patterns: add, pipeline 16', ...LIMITED_USER, run: createAddBenchmark(PIPELINED) },
  { name: 'ioredis: add, 50 at once', run: createIoredisAddBenchmark(50) },
  {
    name: 'ioredis: group read of 100',
    run: createIoredisConsumeBenchmark({ ...GROUP_100, backlogPerSecond: 150_000 }),
  },

  { name: 'add, MAXLEN exact', run: createAddTrimBenchmark(PIPELINED, { ...MAXLEN, operator: '=' }) },
  { name: 'add, MAXLEN ~', run: createAddTrimBenchmark(PIPELINED, { ...MAXLEN, operator: '~' }) },
  { name: 'add, MINID exact', run: createAddTrimBenchmark(PIPELINED, { ...MINID, operator: '=' }) },
  { name: 'add, MINID ~', run: createAddTrimBenchmark(PIPELINED, { ...MINID, operator: '~' }) },
  { name: 'add, IDMP', ...HAS_IDMP, run: createIdempotentAddBenchmark(PIPELINED) },
  { name: 'add, 16 inside MULTI', run: createAddBenchmark({ ...PIPELINED, inTransaction: true }) },
  { name: 'add, 10-byte entries', run: createAddBenchmark({ ...PIPELINED, createFields: createRecordFactory(1, 8) }) },
  {
    name: 'add, 50 fields',
    run: createAddBenchmark({ clients: 16, pipeline: 8, createFields: createRecordFactory(50, 10) }),
  },
  { name: 'add, 1 MB entries', run: createAddBenchmark({ clients: 4, createFields: createReadingFactory(1_000_000) }) },
  {
    name: 'add, 100,000 streams',
    run: createAddBenchmark({ ...PIPELINED, streams: 100_000, createsStreamsFirst: true }),
  },

  { name: 'XREVRANGE of 100', run: createRangeBenchmark({ ...RANGE_100, isReversed: true }) },
  { name: 'range of 1', run: createRangeBenchmark({ ...RANGE_100, clients: 50, count: 1 }) },
  { name: 'range of 10,000', run: createRangeBenchmark({ ...RANGE_100, clients: 4, count: 10_000 }) },
  { name: 'interleaved: range of one stream in 1,000', run: createRangeBenchmark(INTERLEAVED) },
  {
    name: 'interleaved: range of any stream in 1,000',
    run: createRangeBenchmark({ ...INTERLEAVED, streamsRead: 1000 }),
  },
  {
    name: "beyond millrace's cache, in the kernel's: range of 10",
    run: createRangeBenchmark({ ...BEYOND_CACHE, count: 10 }),
  },

  {
    name: 'producers and consumers at once',
    run: createProduceConsumeBenchmark({ clients: 8, pipeline: 16 }, GROUP_100),
  },
  {
    name: 'latency to a blocked reader, 1,000 adds/s',
    isPaced: true,
    run: createFollowBenchmark({ readers: 1, addsPerSecond: 1000 }),
  },
  {
    name: 'fan-out to 1,000 readers, 20 adds/s',
    isPaced: true,
    run: createFollowBenchmark({ readers: 1000, addsPerSecond: 20 }),
  },
  { name: '10 groups on a stream', run: createConsumeBenchmark(TEN_GROUPS) },
  {
    name: 'queue: XACK then XDEL',
    run: createConsumeBenchmark({ ...QUEUE, createAckCommands: ACK_COMMANDS['XACK, XDEL'] }),
  },
  {
    name: 'queue: XACKDEL',
    ...HAS_XACKDEL,
    run: createConsumeBenchmark({ ...QUEUE, createAckCommands: ACK_COMMANDS.XACKDEL }),
  },
  { name: 'XAUTOCLAIM of 100 in 250,000 pending', run: createClaimPendingBenchmark(PAGES) },
  { name: 'XPENDING of 100 in 250,000 pending', run: createListPendingBenchmark(PAGES) },
];
