import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createMillraceProgram } from '../../bench/programs.ts';
import { Server } from '../../bench/servers.ts';
import { RangeReads } from '../../bench/storage/range-reads.ts';
import { ACK_COMMANDS } from '../../bench/traffic/consumers.ts';
import { ORDER_EVENTS, TimestampedBacklog } from '../../bench/traffic/datasets.ts';
import { createAddBenchmark, createAddTrimBenchmark, createIdempotentAddBenchmark } from '../../bench/workloads/add.ts';
import { createConsumeBenchmark, createProduceConsumeBenchmark } from '../../bench/workloads/consume.ts';
import { createFollowBenchmark } from '../../bench/workloads/follow.ts';
import { createIoredisAddBenchmark } from '../../bench/workloads/ioredis.ts';
import { createClaimPendingBenchmark, createListPendingBenchmark } from '../../bench/workloads/pending.ts';
import { createRangeBenchmark } from '../../bench/workloads/range.ts';
import { fillBacklog } from '../../bench/workloads/setup.ts';
import type { BenchmarkFunction } from '../../bench/workloads/workload.ts';
import { findFreePort } from '../../src/client/loopback.ts';
import { type CommandRewriter, withRewritingProxy } from './rewriting-proxy.ts';

const SHORT_RUN_SECONDS = 0.05;
/** The time limit of finite workloads, long enough that the injected fault occurs even on a slow machine. */
const LONG_RUN_SECONDS = 20;
const ADDS = { clients: 2, pipeline: 4 };
const GROUP = { clients: 2, count: 5, backlogPerSecond: 2 };
const PAGES = { clients: 2, count: 10, pending: 1000 };

const rewriteCommand =
  (commandName: string, rewriter: CommandRewriter): CommandRewriter =>
  (args) =>
    args[0].toUpperCase() === commandName ? rewriter(args) : args;
const removeArgs =
  (first: string, count: number): CommandRewriter =>
  (args) =>
    args.includes(first) ? args.toSpliced(args.indexOf(first), count) : args;
const dropAdds = rewriteCommand('XADD', () => ['ECHO', '1-0']);
const alterAdds = rewriteCommand('XADD', (args) => args.with(-1, 'other'));

const readTimestampedBacklog: BenchmarkFunction = async (benchmarkRun) => {
  const { endpoint, client, seconds } = benchmarkRun;
  const backlog = new TimestampedBacklog(ORDER_EVENTS, 3, 100);
  await fillBacklog(benchmarkRun, backlog);
  const load = await new RangeReads(backlog, { clients: 2, count: 25 }).measureReads(endpoint, client, seconds);
  return { ...load, entries: load.ids };
};

const FAULT_CASES: Record<string, [BenchmarkFunction, CommandRewriter, expectedMessage: RegExp, seconds?: number]> = {
  'acknowledges adds and drops them': [createAddBenchmark(ADDS), dropAdds, /entries stored/],
  'drops the adds of a transaction': [createAddBenchmark({ ...ADDS, inTransaction: true }), dropAdds, /entries stored/],
  "drops ioredis's adds": [createIoredisAddBenchmark(2), dropAdds, /entries stored/],
  'stores other fields': [createAddBenchmark(ADDS), alterAdds, /never sent/],
  'replies with an error': [
    createAddBenchmark(ADDS),
    rewriteCommand('XADD', (args) => args.slice(0, 2)),
    /error reply/,
  ],
  'ignores IDMP': [createIdempotentAddBenchmark(ADDS), removeArgs('IDMP', 3), /entries stored/],
  'ignores MAXLEN': [
    createAddTrimBenchmark(ADDS, { by: 'MAXLEN', operator: '=', retainedCount: 8 }),
    removeArgs('MAXLEN', 3),
    /entries kept/,
  ],
  'ignores MINID': [
    createAddTrimBenchmark(ADDS, { by: 'MINID', operator: '=', retainedCount: 8 }),
    removeArgs('MINID', 3),
    /entries kept/,
  ],
  'truncates ranges': [
    createRangeBenchmark({ clients: 2, count: 100, entries: 200 }),
    rewriteCommand('XRANGE', (args) => args.with(-1, '99')),
    /entries returned/,
  ],
  'returns other fields': [
    createRangeBenchmark({ clients: 2, count: 100, entries: 200, streams: 2, isReversed: true }),
    alterAdds,
    /XREVRANGE s0/,
  ],
  'truncates ranges of timestamped entries': [
    readTimestampedBacklog,
    rewriteCommand('XRANGE', (args) => args.with(-1, '24')),
    /entries returned/,
  ],
  'returns other timestamped entries': [readTimestampedBacklog, alterAdds, /XRANGE s\d/],
  'counts acknowledgements without applying them': [
    createConsumeBenchmark(GROUP),
    rewriteCommand('XACK', (args) => ['EXISTS', ...args.slice(3).fill('s0')]),
    /entries pending/,
    LONG_RUN_SECONDS,
  ],
  'acknowledges without deleting': [
    createConsumeBenchmark({ ...GROUP, createAckCommands: ACK_COMMANDS.XACKDEL }),
    rewriteCommand('XACKDEL', ([, key, group, , , ...ids]) => ['XACK', key, group, ...ids]),
    /entries stored/,
    LONG_RUN_SECONDS,
  ],
  'keeps no pending entries': [
    createProduceConsumeBenchmark(ADDS, GROUP),
    rewriteCommand('XREADGROUP', (args) => args.toSpliced(4, 0, 'NOACK')),
    /acknowledged|pending/,
    0.5,
  ],
  'lists too few pending entries': [
    createListPendingBenchmark(PAGES),
    rewriteCommand('XPENDING', (args) => args.with(-1, '9')),
    /entries listed/,
  ],
  'handles a claim as a read': [
    createClaimPendingBenchmark(PAGES),
    rewriteCommand('XAUTOCLAIM', (args) => ['XREAD', 'COUNT', '1', 'STREAMS', args[1], '0']),
    /entries claimed/,
  ],
  'repeats an entry to a blocked reader': [
    createFollowBenchmark({ readers: 2, addsPerSecond: 100 }),
    rewriteCommand('XREAD', () => ['XREAD', 'COUNT', '1', 'BLOCK', '0', 'STREAMS', 's0', '0']),
    /IDs that a reader got/,
  ],
};

let server: Server;

beforeAll(async () => {
  server = new Server(
    createMillraceProgram('no'),
    await findFreePort(),
    mkdtempSync(join(tmpdir(), 'millrace-bench-')),
  );
  await server.start();
});

afterAll(async () => {
  await server.kill();
  rmSync(server.dir, { recursive: true });
});

async function runThroughProxy(rewriter: CommandRewriter, benchmark: BenchmarkFunction, seconds: number) {
  const { client } = server;
  await client.call('FLUSHALL');
  return withRewritingProxy(server.port, rewriter, (port) => benchmark({ endpoint: { port }, client, seconds }));
}

test.each(Object.entries(FAULT_CASES))(
  'a workload passes on a correct server, and fails on one that %s',
  async (_, [benchmark, rewriter, expectedMessage, seconds = SHORT_RUN_SECONDS]) => {
    expect((await runThroughProxy((args) => args, benchmark, seconds)).seconds).toBeGreaterThan(0);
    await expect(runThroughProxy(rewriter, benchmark, seconds)).rejects.toThrow(expectedMessage);
  },
);
