/** Compares the size per entry of millrace's whole data directory with the peer's memory usage. */
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { RESERVE_PREFIX } from '../../src/disk/reserve.ts';
import { expectStored } from '../checks.ts';
import { formatCount } from '../report/units.ts';
import { getAllocatedBytes } from '../scale/directory-size.ts';
import { createBelowTarget, createMaxTarget, createRow, createValueRow, type Target } from '../scale/rows.ts';
import { type Scenario, scaleCount } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { computeSum } from '../statistics.ts';
import { type Dataset, ORDER_EVENTS, RANDOM_VALUES, SENSOR_READINGS, TimestampedBacklog } from '../traffic/datasets.ts';
import type { Backlog } from '../traffic/fillers.ts';
import { tryWaitForCompaction } from './compaction.ts';
import { RangeReads } from './range-reads.ts';
import { addBacklog, runSideBySide } from './side-by-side.ts';

/** The directory is measured this long after the last add, or earlier if compaction has finished. */
const DEADLINE_MS = 60_000;

interface DiskUsageCase {
  readonly name: string;
  readonly dataset: Dataset;
  readonly entryCount: number;
  /** The denominator of the reported ratio, whose numerator is the size of the data directory. */
  readonly divisor: "the peer's memory" | 'the values';
  readonly target: Target;
}

const CASES: readonly DiskUsageCase[] = [
  {
    name: 'disk-sensor',
    dataset: SENSOR_READINGS,
    entryCount: 10_000_000,
    divisor: "the peer's memory",
    target: createBelowTarget(1 / 2, 'factor'),
  },
  {
    name: 'disk-json',
    dataset: ORDER_EVENTS,
    entryCount: 10_000_000,
    divisor: "the peer's memory",
    target: createBelowTarget(1 / 3, 'factor'),
  },
  {
    name: 'disk-random',
    dataset: RANDOM_VALUES,
    entryCount: 2_000_000,
    divisor: 'the values',
    target: createMaxTarget(1.1, 'factor'),
  },
];

export const DISK_USAGE_SCENARIOS = CASES.map(
  ({ name, dataset, entryCount, divisor, target }): Scenario => ({
    name,
    async run(context) {
      const backlog = new TimestampedBacklog(dataset, 1, scaleCount(entryCount, context.factor));
      const { entries } = backlog;
      const { peerBytes, totalBytes, reserveBytes, compactionMs } = await runSideBySide(
        context,
        async ({ own, peer }) => ({
          peerBytes: peer && (await measurePeerMemory(peer, backlog)),
          ...(await measureDirectory(own, backlog)),
        }),
      );
      const divisorBytes = divisor === 'the values' ? entries * dataset.valueBytes : peerBytes;
      const computeFactor = (bytes: number) => divisorBytes && bytes / divisorBytes;
      const label = `disk, or peer's memory, per entry, ${formatCount(entries)} entries`;
      return [
        createRow(label, 'bytes/entry', { own: totalBytes, peer: peerBytes }, (bytes) => bytes / entries),
        createValueRow('of that, the reserve files', 'bytes/entry', reserveBytes / entries),
        createValueRow(`the whole directory against ${divisor}`, 'factor', computeFactor(totalBytes), target),
        createValueRow('the same without the reserve files', 'factor', computeFactor(totalBytes - reserveBytes)),
        createValueRow(`last add to end of compaction, if within ${DEADLINE_MS / 1000} s`, 'ms', compactionMs),
      ];
    },
  }),
);

/** Resolves to the growth of `used_memory`, which excludes the allocator's fragmentation. */
async function measurePeerMemory(session: ScenarioSession, backlog: Backlog): Promise<number> {
  const { client } = session;
  // The AOF does not affect the size of the data, and its rewrites would dominate the duration.
  await client.call('CONFIG', 'SET', 'appendonly', 'no');
  const emptyBytes = await client.getInfoNumber('memory', 'used_memory');
  await addBacklog(session, backlog);
  await verifyBacklog(session, backlog);
  return (await client.getInfoNumber('memory', 'used_memory')) - emptyBytes;
}

async function measureDirectory(session: ScenarioSession, backlog: Backlog) {
  const { dir } = session.server;
  await addBacklog(session, backlog);
  const compactionMs = await tryWaitForCompaction(session, performance.now(), DEADLINE_MS);
  const totalBytes = await getAllocatedBytes(dir);
  const reserveNames = (await readdir(dir)).filter((name) => name.startsWith(RESERVE_PREFIX));
  const reserveBytes = computeSum(await Promise.all(reserveNames.map((name) => getAllocatedBytes(join(dir, name)))));
  await verifyBacklog(session, backlog);
  return { totalBytes, reserveBytes, compactionMs };
}

async function verifyBacklog({ client }: ScenarioSession, backlog: Backlog): Promise<void> {
  await expectStored(client, backlog.keys, backlog.entries);
  await new RangeReads(backlog, { clients: 1, count: 10 }).compareSample(client);
}
