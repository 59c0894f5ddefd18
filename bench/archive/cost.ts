/** Measures the archive's CPU cost: two daemons receive the same adds, and one also uploads them. */
import { expectCount } from '../checks.ts';
import { runLoad } from '../load.ts';
import { createMaxTarget, createRow, type Row } from '../scale/rows.ts';
import { type Scenario, scaleCount } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { type Server, withServer } from '../servers.ts';
import { computeMedian, computePairedRatios } from '../statistics.ts';
import { createReadingFactory } from '../traffic/entries.ts';
import { limitWorkloads } from '../traffic/limit-workloads.ts';
import { createProducers } from '../traffic/producers.ts';
import { readCpuSeconds } from '../usage.ts';
import { KEY } from '../workloads/setup.ts';
import { waitUntilArchived } from './daemon.ts';

const SHAPES = [
  { name: '100-byte entry', clients: 50, pipeline: 16, payloadBytes: 100, entries: 600_000 },
  { name: '4 KB entry', clients: 16, pipeline: 8, payloadBytes: 4096, entries: 40_000 },
];
const ROUNDS = 5;
const MAX_RATIO = 1.3;
const RUN_TIMEOUT_SECONDS = 120;

type Shape = (typeof SHAPES)[number];

export const archiveCost: Scenario = {
  name: 'archive-cost',
  async run(context) {
    const objectStore = await context.getObjectStore();
    const rows: Row[] = [];
    for (const shape of SHAPES) {
      const { name, clients, pipeline, payloadBytes } = shape;
      const entries = scaleCount(shape.entries, context.factor, pipeline);
      const flags = objectStore.getFlags(`cost-${payloadBytes}`);
      // Run without the prober, because PINGs would count towards the CPU time.
      const results = await withServer(context.programs[0], context.parentDir, (plain) =>
        context.runOnMillrace(
          (session) => session.runUnprobed(() => measureArchiveCost(session, plain, { ...shape, entries })),
          flags,
          objectStore.env,
        ),
      );
      const createCostRow = (label: string, side: number) =>
        createRow(label, 'µs', results, ({ rounds }) => computeMedian(rounds.map((costs) => costs[side])));
      const target = createMaxTarget(MAX_RATIO, 'ratio');
      rows.push(
        createCostRow(`CPU per ${name}, ${clients} clients, pipeline ${pipeline}`, 1),
        createCostRow('the same with an archive', 0),
        createRow(
          'with against without',
          'ratio',
          results,
          ({ rounds }) => computeMedian(computePairedRatios(rounds)),
          target,
        ),
      );
    }
    return rows;
  },
};

/** Measures, in each round, the CPU microseconds per entry of `archiving` and of `plain`, which has no archive. */
async function measureArchiveCost({ server: archiving, reportProgress }: ScenarioSession, plain: Server, shape: Shape) {
  const servers = [archiving, plain];
  const rounds: number[][] = [];
  // Round 0 is JIT warm-up, and is discarded.
  for (let round = 0; round <= ROUNDS; round++) {
    reportProgress(`${shape.name}, round ${round} of ${ROUNDS}`);
    // Measure both servers over the whole round, to include deferred background work.
    const before = servers.map(readCpuMicros);
    for (const server of round % 2 === 0 ? servers : servers.toReversed()) {
      await addEntries(server, shape);
      if (server === archiving) await waitUntilArchived(server.client);
    }
    if (round > 0) rounds.push(servers.map((server, index) => (readCpuMicros(server) - before[index]) / shape.entries));
  }
  return { rounds };
}

async function addEntries(server: Server, { clients, pipeline, payloadBytes, entries }: Shape): Promise<void> {
  const clientWorkloads = createProducers(
    { clients, pipeline, createFields: createReadingFactory(payloadBytes) },
    () => [KEY, '*'],
  );
  const { ids } = await runLoad(server, limitWorkloads(clientWorkloads, entries), RUN_TIMEOUT_SECONDS);
  expectCount('entries added', ids, entries);
}

function readCpuMicros({ pid }: Server): number {
  const seconds = readCpuSeconds(pid);
  if (seconds === undefined) throw new Error('CPU time is read from /proc, which this system lacks');
  return seconds * 1e6;
}
