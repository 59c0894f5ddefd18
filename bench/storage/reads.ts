/** Compares the read rate of millrace's compacted history with that of the peer's in-memory data, in paired rounds. */
import { formatCount, formatQuantity, GB, MB } from '../report/units.ts';
import { createGeneratorRow, createMinTarget, createRow, createValueRow, type Row } from '../scale/rows.ts';
import { type Pair, type Scenario, scaleCount } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { computeMedian, computePairedRatios } from '../statistics.ts';
import { ORDER_EVENTS, TimestampedBacklog } from '../traffic/datasets.ts';
import type { Backlog } from '../traffic/fillers.ts';
import { RangeReads, type ReadShape } from './range-reads.ts';
import { addAndCompact, addBacklog, mapPair, runSideBySide, type Sessions } from './side-by-side.ts';

const ROUNDS = 3;
const ROUND_SECONDS = 1;
const MIN_ROUND_SECONDS = 0.1;
const REPLAY_BYTES = 2 * GB;
const RANDOM_READ_BYTES = 300 * MB;
const REPLAY: ReadShape = { clients: 1, count: 1000, isSequential: true };
const RANGES: readonly ReadShape[] = [
  { clients: 8, count: 25, pipeline: 4 },
  { clients: 8, count: 500 },
];
/** Without pipelining, the load generator's system calls would limit the rate of small reads. */
const SINGLE_ENTRIES: ReadShape = { clients: 8, count: 1, pipeline: 16 };

interface Round {
  readonly entriesPerSecond: number;
  readonly generatorBusyShare: number;
}

function createBacklog(totalBytes: number, streamCount: number, factor: number): Backlog {
  const entriesPerStream = scaleCount(totalBytes / ORDER_EVENTS.valueBytes / streamCount, factor);
  return new TimestampedBacklog(ORDER_EVENTS, streamCount, entriesPerStream);
}

async function measureRound({ server, client }: ScenarioSession, reads: RangeReads, factor: number): Promise<Round> {
  const roundSeconds = Math.max(MIN_ROUND_SECONDS, ROUND_SECONDS * factor);
  const { ids, seconds, generatorBusyShare } = await reads.measureReads(server, client, roundSeconds);
  return { entriesPerSecond: ids / seconds, generatorBusyShare };
}

/** Measures the read rates of the servers alternately. Round 0 is JIT warm-up, and is discarded. */
async function measureRounds(sessions: Sessions, reads: RangeReads, factor: number): Promise<Pair<Round>[]> {
  const rounds: Pair<Round>[] = [];
  for (let round = 0; round <= ROUNDS; round++) {
    sessions.own.reportProgress(`reading, round ${round} of ${ROUNDS}`);
    rounds.push(await mapPair(sessions, (session) => measureRound(session, reads, round > 0 ? factor : factor / 2)));
  }
  return rounds.slice(1);
}

function createRows(label: string, rounds: readonly Pair<Round>[], minRatio: number): Row[] {
  const pairs = rounds.flatMap(({ own, peer }) => (peer ? [{ own, peer }] : []));
  const results = { own: rounds.map(({ own }) => own), peer: rounds[0].peer && pairs.map(({ peer }) => peer) };
  const ratios = computePairedRatios(pairs.map(({ own, peer }) => [own.entriesPerSecond, peer.entriesPerSecond]));
  const getMedian = (side: Round[], metric: keyof Round) => computeMedian(side.map((round) => round[metric]));
  const busyShares = [results.own, results.peer].flatMap((side) => (side ? getMedian(side, 'generatorBusyShare') : []));
  return [
    createRow(label, 'entries/s', results, (side) => getMedian(side, 'entriesPerSecond')),
    createValueRow(
      'the same, against the peer',
      'ratio',
      results.peer && computeMedian(ratios),
      createMinTarget(minRatio, 'ratio'),
    ),
    createGeneratorRow(Math.max(...busyShares)),
  ];
}

const streamReplay: Scenario = {
  name: 'stream-replay',
  run: (context) =>
    runSideBySide(context, async (sessions) => {
      const { factor } = context;
      const backlog = createBacklog(REPLAY_BYTES, 1000, factor);
      await addAndCompact(sessions, (session) => addBacklog(session, backlog));
      const rounds = await measureRounds(sessions, new RangeReads(backlog, REPLAY), factor);
      return createRows(`one stream among 1,000, ${formatQuantity(REPLAY_BYTES * factor, 'bytes')} in all`, rounds, 2);
    }),
};

const createRangesScenario = (streamCount: number): Scenario => ({
  name: `ranges-${streamCount}-streams`,
  run: (context) =>
    runSideBySide(context, async (sessions) => {
      const { factor } = context;
      const backlog = createBacklog(RANDOM_READ_BYTES, streamCount, factor);
      const allReads = RANGES.map((shape) => new RangeReads(backlog, shape));
      const labels = RANGES.map(({ count }) => `random ranges of ${formatCount(Math.min(count, backlog.entries))}`);
      const firstRounds = await addAndCompact(sessions, async (session) => {
        await addBacklog(session, backlog);
        return measureRound(session, allReads[0], factor);
      });
      const rows = [
        createRow(`${labels[0]}, just after the last add`, 'entries/s', firstRounds, (each) => each.entriesPerSecond),
      ];
      for (const [index, reads] of allReads.entries()) {
        const label = `${labels[index]}, ${formatQuantity(RANDOM_READ_BYTES * factor, 'bytes')} in all`;
        rows.push(...createRows(label, await measureRounds(sessions, reads, factor), 1));
      }
      return rows;
    }),
});

const singleEntries: Scenario = {
  name: 'single-entries',
  run: (context) =>
    runSideBySide(context, async (sessions) => {
      const { own, peer } = sessions;
      const { factor } = context;
      const backlog = createBacklog(RANDOM_READ_BYTES, 10, factor);
      const reads = new RangeReads(backlog, SINGLE_ENTRIES);
      await addAndCompact(sessions, (session) => addBacklog(session, backlog));
      const label = `random entries, ${formatQuantity(RANDOM_READ_BYTES * factor, 'bytes')} in all, default cache`;
      const rows = createRows(label, await measureRounds(sessions, reads, factor), 0.7);
      if (!peer) return rows;

      const cacheBytes = await peer.client.getInfoNumber('memory', 'used_memory');
      await own.server.stop();
      await own.server.start(['--cache-size', String(cacheBytes)]);
      // Warm the cache with range reads, which fill it faster than single-entry reads.
      await new RangeReads(backlog, RANGES[0]).measureReads(own.server, own.client, ROUNDS * ROUND_SECONDS * factor);
      const cacheLabel = `with a cache of the peer's memory, ${formatQuantity(cacheBytes, 'bytes')}`;
      return [...rows, ...createRows(cacheLabel, await measureRounds(sessions, reads, factor), 1)];
    }),
};

export const READ_SCENARIOS = [streamReplay, ...[10, 100, 1000].map(createRangesScenario), singleEntries];
