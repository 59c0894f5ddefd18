/**
 * Blocked readers follow a stream that grows at a fixed rate. Latency is measured from an add's scheduled send time to
 * its delivery, which avoids coordinated omission.
 */

import { encodeBulkString, formatCommand } from '../../src/client/encoder.ts';
import { LOOPBACK } from '../../src/client/loopback.ts';
import { expectCount, expectEqual, expectStored } from '../checks.ts';
import { type ClientWorkload, runLoad } from '../load.ts';
import { ID_DEPTH, IdFrames, ReplyScanner } from '../scanner.ts';
import { computeSum, Histogram } from '../statistics.ts';
import { type Batch, createArray, createBatch } from '../traffic/encoding.ts';
import { Backlog } from '../traffic/fillers.ts';
import { waitForStep } from '../wait-for-step.ts';
import { getMonotonicMs, withPacer } from './pacer.ts';
import { KEY } from './setup.ts';
import type { BenchmarkFunction } from './workload.ts';

/** The delay before the first add, in which the start message reaches the pacer thread. */
const LEAD_MS = 5;
const TIMEOUT_SECONDS = 20;

export interface FollowOptions {
  readonly readers: number;
  readonly addsPerSecond: number;
}

/** Creates a reader that calls `onEntry` for each entry. `reads[n]` is the blocking read to send after n entries. */
function createFollower(reads: readonly Batch[], frames: IdFrames, onEntry: (index: number) => void): ClientWorkload {
  const scanner = new ReplyScanner(ID_DEPTH.XREAD, frames);
  let seen = 0;
  return {
    scanner,
    next() {
      while (seen < scanner.ids) onEntry(seen++);
      return reads.at(seen);
    },
  };
}

export function createFollowBenchmark({ readers, addsPerSecond }: FollowOptions): BenchmarkFunction {
  const intervalMs = 1000 / addsPerSecond;
  return async ({ endpoint, client, seconds }) => {
    const adds = Math.ceil(addsPerSecond * seconds);
    const backlog = new Backlog([KEY], adds);
    const entries = createArray(adds, (index) => backlog.getEntry(0, index + 1));
    const commands = entries.map(([id, fields]) => formatCommand(['XADD', KEY, id, ...fields]));
    const reads = createArray(adds, (seen) =>
      createBatch([formatCommand(['XREAD', 'BLOCK', 0, 'STREAMS', KEY, seen])]),
    );

    let startMs = 0;
    const latency = new Histogram();
    const slowestMs = createArray(adds, () => 0);
    const recordLatency = (index: number) => {
      slowestMs[index] = getMonotonicMs() - (startMs + index * intervalMs);
      latency.record(slowestMs[index] * 1000);
    };
    const received = createArray(readers, () => new IdFrames(adds));
    const followers = received.map((frames) => createFollower(reads, frames, recordLatency));
    const areBlocked = async () => (await client.getInfo('clients')).includes(`\nblocked_clients:${readers}\r`);

    const [load, added] = await withPacer({ host: LOOPBACK, port: endpoint.port, commands, intervalMs }, (startPacer) =>
      Promise.all([
        runLoad(endpoint, followers, seconds + TIMEOUT_SECONDS),
        waitForStep('blocking the readers', areBlocked, TIMEOUT_SECONDS * 1000).then(() => {
          startMs = getMonotonicMs() + LEAD_MS;
          return startPacer(startMs);
        }),
      ]),
    );

    expectCount('IDs returned by XADD', added, adds);
    const ids = entries.map(([id]) => encodeBulkString(id)).join('');
    for (const frames of received) expectEqual('IDs that a reader got', frames.toString(), ids);
    await expectStored(client, [KEY], adds);
    expectEqual('entries read back', await client.readRange(KEY, '-', '+'), entries);
    // Count only the time with an entry in flight, because idle time between adds would hide a bottleneck.
    const generatorBusyShare = Math.min(1, (load.generatorBusyShare * load.seconds * 1000) / computeSum(slowestMs));
    return { ...load, seconds: adds / addsPerSecond, latency, generatorBusyShare, entries: load.ids };
  };
}
