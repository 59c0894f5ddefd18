import { expectCount, expectPending } from '../../checks.ts';
import type { ControlClient, Entry } from '../../control-client.ts';
import { formatCount } from '../../report/units.ts';
import { computeMedian } from '../../statistics.ts';
import { createNonAckingConsumers } from '../../traffic/consumers.ts';
import { PAYLOAD_BYTES } from '../../traffic/entries.ts';
import { createFiller } from '../../traffic/fillers.ts';
import { limitWorkloads } from '../../traffic/limit-workloads.ts';
import { createPeerTarget, createPingRow, createRow, type Target } from '../rows.ts';
import { type Scenario, scaleCount } from '../scenario.ts';
import type { ScenarioSession } from '../scenario-session.ts';
import { takeSnapshot } from '../snapshot.ts';

const LARGE_COUNT = 5_000_000;
const SMALL_COUNT = 5000;
const GROUP = 'g';
const READERS = { clients: 4, count: 1000 };
const PAGE = 100;
const DAY_MS = 86_400_000;
const SAMPLES = 200;
/** Time limit per operation, so a command that scans the whole list gets fewer samples. */
const SAMPLING_LIMIT_MS = 3000;
/** The maximum latency ratio of the large to the small pending list, allowing for noise. A linear cost gives 1,000. */
const MAX_SLOWDOWN = 1.5;
const MEMORY = createPeerTarget("at most peer's", (own, peer) => own <= peer);

interface Operation {
  readonly name: string;
  /**
   * The expected result of `call`: the number of entries returned or affected, or of consumers in an XPENDING summary.
   */
  readonly entries: number;
  /** Runs the operation on stream `key`. `id` is a pending entry's ID, and differs on each call. */
  call(client: ControlClient, key: string, id: string): Promise<number>;
}

async function countPending(client: ControlClient, key: string, ...range: (string | number)[]): Promise<number> {
  return ((await client.call('XPENDING', key, GROUP, ...range)) as unknown[]).length;
}

/** Operations that modify the pending list come last. */
const OPERATIONS: readonly Operation[] = [
  {
    name: 'XPENDING summary',
    entries: READERS.clients,
    call: async (client, key) => (await client.getPendingSummary(key, GROUP))[3].length,
  },
  { name: 'XPENDING page by ID', entries: PAGE, call: (client, key, id) => countPending(client, key, id, '+', PAGE) },
  {
    name: 'XPENDING page by consumer',
    entries: PAGE,
    call: (client, key) => countPending(client, key, '-', '+', PAGE, `c${READERS.clients - 1}`),
  },
  {
    name: 'XPENDING IDLE, no match',
    entries: 0,
    call: (client, key) => countPending(client, key, 'IDLE', DAY_MS, '-', '+', PAGE),
  },
  {
    name: `XAUTOCLAIM COUNT ${PAGE}`,
    entries: PAGE,
    call: async (client, key, id) =>
      (await client.call<[string, Entry[]]>('XAUTOCLAIM', key, GROUP, 'claimer', 0, id, 'COUNT', PAGE))[1].length,
  },
  { name: 'XACK', entries: 1, call: (client, key, id) => client.call<number>('XACK', key, GROUP, id) },
];

export const pending: Scenario = {
  name: 'pending',
  async run({ factor, runOnBothServers }) {
    const largeCount = Math.max(SMALL_COUNT, scaleCount(LARGE_COUNT, factor, READERS.count));
    const results = await runOnBothServers((session) => measurePending(session, largeCount));
    const timings = OPERATIONS.flatMap(({ name }, index) => {
      const limitMs = results.own.medians[index].smallMs * MAX_SLOWDOWN;
      const target: Target = { text: `at most ${MAX_SLOWDOWN}x row above`, isMet: (own) => own <= limitMs };
      return [
        createRow(
          `${name}, median, ${formatCount(SMALL_COUNT)} pending`,
          'ms',
          results,
          (each) => each.medians[index].smallMs,
        ),
        createRow(
          `${name}, median, ${formatCount(largeCount)} pending`,
          'ms',
          results,
          (each) => each.medians[index].largeMs,
          target,
        ),
      ];
    });
    return [
      createRow(
        `resident memory, ${formatCount(largeCount)} pending`,
        'bytes',
        results,
        (each) => each.residentBytes,
        MEMORY,
      ),
      ...timings,
      createPingRow(results),
    ];
  },
};

async function measurePending(session: ScenarioSession, largeCount: number) {
  await createPendingEntries(session, 'many', largeCount);
  const residentBytes = session.getResidentBytes();
  await takeSnapshot(session);
  await createPendingEntries(session, 'few', SMALL_COUNT);
  const medians = [];
  for (const operation of OPERATIONS) {
    session.reportProgress(operation.name);
    medians.push(await measureBothLists(session.client, operation, largeCount));
  }
  return { residentBytes, medians };
}

async function createPendingEntries(session: ScenarioSession, key: string, entries: number): Promise<void> {
  await session.runLoadStep('adding', [createFiller(key, entries, PAYLOAD_BYTES)], entries);
  await session.client.call('XGROUP', 'CREATE', key, GROUP, '0');
  await session.runLoadStep(
    'delivering',
    limitWorkloads(createNonAckingConsumers(key, GROUP, READERS), entries / READERS.count),
    entries,
  );
  await expectPending(session.client, key, GROUP, entries);
}

/**
 * Times an operation on the small and large pending lists alternately, so that warm-up and drift affect both equally.
 */
async function measureBothLists(client: ControlClient, { name, entries, call }: Operation, largeCount: number) {
  const measureCall = async (key: string, length: number, sample: number) => {
    const id = `${1 + Math.floor(((length - PAGE) * sample) / SAMPLES)}-0`;
    const startMs = performance.now();
    const actual = await call(client, key, id);
    const elapsedMs = performance.now() - startMs;
    expectCount(`${name} with ${length} pending`, actual, entries);
    return elapsedMs;
  };
  const smallMs: number[] = [];
  const largeMs: number[] = [];
  const deadlineMs = performance.now() + SAMPLING_LIMIT_MS;
  for (let sample = 0; sample < SAMPLES && performance.now() < deadlineMs; sample++) {
    smallMs.push(await measureCall('few', SMALL_COUNT, sample));
    largeMs.push(await measureCall('many', largeCount, sample));
  }
  return { smallMs: computeMedian(smallMs), largeMs: computeMedian(largeMs) };
}
