import { expectPending } from '../../checks.ts';
import { type ClientWorkload, runLoad } from '../../load.ts';
import { computeSum } from '../../statistics.ts';
import { createConsumers } from '../../traffic/consumers.ts';
import { PAYLOAD_BYTES } from '../../traffic/entries.ts';
import { limitWorkloads } from '../../traffic/limit-workloads.ts';
import { createBulkProducers } from '../../traffic/producers.ts';
import { warmUpServer } from '../../workloads/setup.ts';
import { createPairProducers, expectPairIntact } from '../capped-pair.ts';
import { createPingRow, createRow, type Row, type Target } from '../rows.ts';
import { runWithSampling } from '../sampling.ts';
import type { Pair, Probed, Scenario } from '../scenario.ts';
import { countIds, type ScenarioSession } from '../scenario-session.ts';

const SECONDS = 60;
/** The fraction of the run that the first and the last measurement window each cover: 10 s of a 60 s run. */
const WINDOW_SHARE = 1 / 6;
const SAMPLES = 600;
/** The minimum ratio of the last window's rate to the first's. */
const LAST_WINDOW_SHARE = 0.8;
const KEY = 'jobs';
const GROUP = 'g';
/** The queue's length limit: large enough for consumers to lag temporarily, and small enough to trigger reclamation. */
const QUEUE_CAP = 1_000_000;

interface Rates {
  readonly overall: number;
  readonly first: number;
  readonly last: number;
}

export const sustained: Scenario = {
  name: 'sustained',
  async run({ factor, runOnBothServers }) {
    const seconds = SECONDS * factor;
    const adds = await runOnBothServers((session) => measureAdds(session, seconds));
    const queue = await runOnBothServers((session) =>
      measureQueue(session, seconds, Math.ceil(QUEUE_CAP * Math.min(1, factor))),
    );
    return [
      ...createRows('adds to a capped and a slow stream', adds, seconds),
      ...createRows('added, read by a group and acknowledged', queue, seconds),
    ];
  },
};

function createRows(label: string, results: Pair<Probed<Rates>>, seconds: number): Row[] {
  const formatSeconds = (length: number) => `${Number(length.toPrecision(3))} s`;
  const window = formatSeconds(seconds * WINDOW_SHARE);
  const steady: Target = {
    text: `at least ${LAST_WINDOW_SHARE}x row above`,
    isMet: (own) => own >= results.own.first * LAST_WINDOW_SHARE,
  };
  return [
    createRow(`${label}, ${formatSeconds(seconds)}`, 'entries/s', results, (each) => each.overall),
    createRow(`the same, first ${window}`, 'entries/s', results, (each) => each.first),
    createRow(`the same, last ${window}`, 'entries/s', results, (each) => each.last, steady),
    createPingRow(results),
  ];
}

async function measureAdds(session: ScenarioSession, seconds: number): Promise<Rates> {
  session.reportProgress(`adding for ${seconds} s`);
  const producers = createPairProducers(PAYLOAD_BYTES);
  const rates = await measureRates(session, producers, seconds, () => countIds(producers));
  await expectPairIntact(session.client, countIds(producers), PAYLOAD_BYTES);
  return rates;
}

async function measureQueue(session: ScenarioSession, seconds: number, cap: number): Promise<Rates> {
  // The stream starts at its cap, so that adds trim in the first window as they do in the last.
  await session.runLoadStep(
    'filling',
    limitWorkloads(createBulkProducers(KEY, { clients: 4, payloadBytes: PAYLOAD_BYTES }), cap),
    cap,
  );
  session.reportProgress(`adding, reading and acknowledging for ${seconds} s`);
  await session.client.call('XGROUP', 'CREATE', KEY, GROUP, '$');
  const producers = createBulkProducers(KEY, { clients: 4, payloadBytes: PAYLOAD_BYTES, trim: ['MAXLEN', '~', cap] });
  const readers = createConsumers(KEY, GROUP, { clients: 8, count: 100, blockMs: 20 });
  const countAcknowledged = () => computeSum(readers.map(({ scanner }) => scanner.integerSum));
  const rates = await measureRates(session, [...producers, ...readers], seconds, countAcknowledged);
  await expectPending(session.client, KEY, GROUP, countIds(readers) - countAcknowledged());
  return rates;
}

async function measureRates(
  { server }: ScenarioSession,
  clientWorkloads: readonly ClientWorkload[],
  seconds: number,
  countDone: () => number,
): Promise<Rates> {
  await warmUpServer(server);
  const samples: { atSeconds: number; done: number }[] = [];
  const recordSample = () => samples.push({ atSeconds: performance.now() / 1000, done: countDone() });
  await runWithSampling((seconds * 1000) / SAMPLES, recordSample, () => runLoad(server, clientWorkloads, seconds));
  recordSample();

  // Computes the rate between two points of the run, given as fractions of `seconds`.
  const computeRate = (fromShare: number, toShare: number) => {
    const getTimeSeconds = (share: number) => samples[0].atSeconds + share * seconds;
    const from = samples.findLast(({ atSeconds }) => atSeconds <= getTimeSeconds(fromShare)) ?? samples[0];
    const to = samples.find(({ atSeconds }) => atSeconds >= getTimeSeconds(toShare)) ?? samples[samples.length - 1];
    return (to.done - from.done) / (to.atSeconds - from.atSeconds);
  };
  return { overall: computeRate(0, 1), first: computeRate(0, WINDOW_SHARE), last: computeRate(1 - WINDOW_SHARE, 1) };
}
