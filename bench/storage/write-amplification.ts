/** Measures disk bytes written per byte of entry values, including the background work after the last add. */
import { expectPending, expectStored } from '../checks.ts';
import { type ClientWorkload, sumReplies } from '../load.ts';
import { formatCount } from '../report/units.ts';
import { createRow, createValueRow } from '../scale/rows.ts';
import { type Scenario, scaleCount } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { ACK_COMMANDS, createConsumers } from '../traffic/consumers.ts';
import { ORDER_EVENTS } from '../traffic/datasets.ts';
import type { Argument } from '../traffic/encoding.ts';
import { limitWorkloads } from '../traffic/limit-workloads.ts';
import { BULK_PIPELINE, createProducers } from '../traffic/producers.ts';
import { readIoCounter } from '../usage.ts';
import { GROUP, KEY } from '../workloads/setup.ts';
import { getStorageMetric } from './compaction.ts';
import { addAndCompact, mapPair, runSideBySide } from './side-by-side.ts';

const ENTRIES = 2_000_000;
const CAP = 10_000;
const PRODUCERS = { clients: 4, pipeline: BULK_PIPELINE, createFields: ORDER_EVENTS.createFields };
const CONSUMERS = { clients: 8, count: 100, blockMs: 20, createAckCommands: ACK_COMMANDS['XACK, XDEL'] };

function createAdds(entryCount: number, trim: readonly Argument[] = []): ClientWorkload[] {
  return limitWorkloads(
    createProducers(PRODUCERS, () => [KEY, ...trim, '*']),
    entryCount,
  );
}

async function runQueue(session: ScenarioSession, entryCount: number): Promise<void> {
  await session.client.call('XGROUP', 'CREATE', KEY, GROUP, '$', 'MKSTREAM');
  const consumers = createConsumers(KEY, GROUP, CONSUMERS);
  // XACK and XDEL each reply 1 per entry.
  const isDrained = () => sumReplies(consumers).integerSum === 2 * entryCount;
  const finiteConsumers = consumers.map(({ scanner, next }) => ({
    scanner,
    next: () => (isDrained() ? undefined : next()),
  }));
  await session.runLoadStep('adding and consuming', [...createAdds(entryCount), ...finiteConsumers], 2 * entryCount);
  await expectPending(session.client, KEY, GROUP, 0);
  await expectStored(session.client, [KEY], 0);
}

async function runStream(session: ScenarioSession, entryCount: number, maxLength?: number): Promise<void> {
  await session.runLoadStep('adding', createAdds(entryCount, maxLength ? ['MAXLEN', maxLength] : []), entryCount);
  await expectStored(session.client, [KEY], Math.min(entryCount, maxLength ?? entryCount));
}

/** Reads the server's counters of bytes written to files and of page cache bytes dirtied. Undefined without /proc. */
async function readWriteCounters({ server, client }: ScenarioSession) {
  const socketBytes = await client.getInfoNumber('stats', 'total_net_output_bytes');
  const writtenBytes = readIoCounter(server.pid, 'wchar');
  const dirtiedBytes = readIoCounter(server.pid, 'write_bytes');
  if (writtenBytes === undefined || dirtiedBytes === undefined) return undefined;
  return { fileBytes: writtenBytes - socketBytes, dirtiedBytes };
}

function createScenario(name: string, runTraffic: typeof runQueue): Scenario {
  return {
    name,
    run: (context) =>
      runSideBySide(context, async (sessions) => {
        const entryCount = scaleCount(ENTRIES, context.factor, BULK_PIPELINE);
        const valueBytes = entryCount * ORDER_EVENTS.valueBytes;
        const starts = await addAndCompact(sessions, async (session) => {
          const start = await readWriteCounters(session);
          await runTraffic(session, entryCount);
          return { session, start };
        });
        const results = await mapPair(starts, async ({ session, start }) => ({
          start,
          end: await readWriteCounters(session),
        }));
        const createCounterRow = (label: string, counter: 'fileBytes' | 'dirtiedBytes') =>
          createRow(
            label,
            'factor',
            results,
            ({ start, end }) => start && end && (end[counter] - start[counter]) / valueBytes,
          );
        const compactionBytes = await getStorageMetric(sessions.own.client, 'compaction_written_bytes');
        return [
          createCounterRow(`written to files per byte of ${formatCount(entryCount)} JSON events`, 'fileBytes'),
          createValueRow('of that, compacted segments', 'factor', compactionBytes / valueBytes),
          createCounterRow('page cache dirtied per byte, an upper bound', 'dirtiedBytes'),
        ];
      }),
  };
}

export const WRITE_AMPLIFICATION_SCENARIOS = [
  createScenario('writes-queue', runQueue),
  createScenario('writes-max-length', (session, entryCount) => runStream(session, entryCount, CAP)),
  createScenario('writes-unbounded', runStream),
];
