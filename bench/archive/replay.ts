/** Compares replaying compacted, archived history from a restored daemon with downloading its objects directly. */
import { readdir, rm } from 'node:fs/promises';
import { formatCommand } from '../../src/client/encoder.ts';
import { expectInRange } from '../checks.ts';
import type { ClientWorkload } from '../load.ts';
import { formatCount, MB } from '../report/units.ts';
import { createMinTarget, createPingRow, createRow, type Row } from '../scale/rows.ts';
import { type Scenario, scaleCount } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { ID_DEPTH, ReplyScanner } from '../scanner.ts';
import { computeMedian, computePairedRatios, computeSum } from '../statistics.ts';
import { getCompactionFlags, waitForCompaction } from '../storage/compaction.ts';
import { measureMs } from '../timing.ts';
import { createArray, createBatch } from '../traffic/encoding.ts';
import { createReadingFactory, getEntryBytes } from '../traffic/entries.ts';
import { Backlog } from '../traffic/fillers.ts';
import { KEY } from '../workloads/setup.ts';
import { getArchiveMetric, runTool, waitUntilArchived } from './daemon.ts';
import { selectCompactedParts } from './parts.ts';
import type { Seaweed } from './seaweed.ts';
import { waitUntilSnapshotArchived } from './snapshot.ts';

const HISTORIES = [
  { payloadBytes: 100, bytes: 400 * MB },
  { payloadBytes: 4096, bytes: 800 * MB },
];
/**
 * The minimum scale factor. A smaller history would fit in the daemon's caches, so a second replay would fetch nothing.
 */
const MIN_FACTOR = 0.3;
const PAGE_ENTRIES = 1000;
const CONCURRENCIES = [1, 4];
const ROUNDS = 3;
/** The number of replays per round. The first replay includes the JIT compilation of the S3 library. */
const PASSES = 2;
const MIN_RATIO = 0.5;
/** The minimum fraction of the archived bytes that a replay must download. Less means that it read local files. */
const MIN_FETCHED_SHARE = 0.95;

export const replay: Scenario = {
  name: 'replay',
  async run(context) {
    const objectStore = await context.getObjectStore();
    const rows: Row[] = [];
    for (const { payloadBytes, bytes } of HISTORIES) {
      const backlog = new Backlog(
        [KEY],
        scaleCount(bytes / getEntryBytes(payloadBytes), Math.max(MIN_FACTOR, context.factor)),
        createReadingFactory(payloadBytes),
      );
      const prefix = `replay-${payloadBytes}`;
      const results = await context.runOnMillrace(
        (session) => measureReplay(session, objectStore, prefix, backlog),
        [...objectStore.getFlags(prefix), ...getCompactionFlags(context.factor)],
        objectStore.env,
      );
      const createRateRow = (label: string, column: number) =>
        createRow(label, 'bytes/s', results, ({ rounds }) => computeMedian(rounds.map((rates) => rates[column])));
      const target = createMinTarget(MIN_RATIO, 'ratio');
      const createRatioRow = (label: string, column: number, against: number) => {
        const computeRatio = (rounds: number[][]) =>
          computeMedian(computePairedRatios(rounds.map((rates) => [rates[column], rates[against]])));
        return createRow(label, 'ratio', results, ({ rounds }) => computeRatio(rounds), target);
      };
      rows.push(
        createRateRow(`${formatCount(payloadBytes)}-byte entries from the store, just after a start`, 0),
        createRateRow('the same again, fetched anew', 1),
        ...CONCURRENCIES.flatMap((count, index) => [
          createRateRow(`download of the same objects, ${count} at a time`, PASSES + index),
          createRatioRow('the first replay against that', 0, PASSES + index),
          createRatioRow('the second', 1, PASSES + index),
        ]),
        createRow('restore, and start', 'ms', results, (each) => each.restoreMs),
        createPingRow(results),
      );
    }
    return rows;
  },
};

/** Archives `backlog`, and measures in each round the rates of the daemon's replays and of the direct downloads. */
async function measureReplay(session: ScenarioSession, objectStore: Seaweed, prefix: string, backlog: Backlog) {
  await session.runLoadStep('adding', [backlog.createFiller()], backlog.entries);
  await waitForCompaction(session);
  await session.client.call('SAVE');
  await waitUntilArchived(session.client);
  await waitUntilSnapshotArchived(session.server.dir, objectStore.bucket, prefix);
  const fileNames = await readdir(session.server.dir);

  const [rounds, restoreTimes]: [number[][], number[]] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    restoreTimes.push(await session.runUnprobed(() => wipeAndRestore(session, objectStore, prefix)));
    const parts = selectCompactedParts(await objectStore.bucket.list(prefix), fileNames);
    expectInRange('objects of compacted segments', parts.length, 1, Number.POSITIVE_INFINITY);
    const bytes = computeSum(parts.map((part) => part.bytes));
    const rates: number[] = [];
    for (let pass = 0; pass < PASSES; pass++) {
      const before = await getArchiveMetric(session.client, 'downloaded_bytes');
      const { seconds } = await session.runLoadStep('replaying', [createPager(backlog.entries)], backlog.entries);
      const fetched = (await getArchiveMetric(session.client, 'downloaded_bytes')) - before;
      expectInRange('bytes fetched by the replay', fetched, MIN_FETCHED_SHARE * bytes, Number.POSITIVE_INFINITY);
      rates.push(bytes / seconds);
    }
    session.reportProgress('downloading');
    for (const concurrency of CONCURRENCIES) {
      const keys = parts.map(({ key }) => key);
      rates.push(
        (1000 * bytes) /
          (await session.runUnprobed(() => measureMs(() => downloadObjects(objectStore, keys, concurrency)))),
      );
    }
    rounds.push(rates);
  }
  return { rounds, restoreMs: computeMedian(restoreTimes) };
}

/**
 * Deletes the data directory and restores it from the archive. Resolves to the milliseconds for restore and startup.
 */
async function wipeAndRestore(
  { server, reportProgress }: ScenarioSession,
  objectStore: Seaweed,
  prefix: string,
): Promise<number> {
  reportProgress('restoring');
  await server.kill();
  await rm(server.dir, { recursive: true });
  return measureMs(async () => {
    const source = [objectStore.bucket.getUrl(prefix), '--archive-endpoint', objectStore.endpoint];
    await runTool(objectStore, ['restore', ...source, '--dir', server.dir]);
    await server.start();
  });
}

/** Creates a workload that reads `entries` entries one page at a time. */
function createPager(entries: number): ClientWorkload {
  const scanner = new ReplyScanner(ID_DEPTH.XRANGE);
  const createPageRequest = () =>
    createBatch([formatCommand(['XRANGE', KEY, scanner.ids + 1, '+', 'COUNT', PAGE_ENTRIES])]);
  return { scanner, next: () => (scanner.replies * PAGE_ENTRIES < entries ? createPageRequest() : undefined) };
}

async function downloadObjects({ bucket }: Seaweed, keys: readonly string[], concurrency: number): Promise<void> {
  const queue = keys.values();
  await Promise.all(
    createArray(concurrency, async () => {
      for (const key of queue) await bucket.download(key);
    }),
  );
}
