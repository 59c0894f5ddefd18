/** Measures the latency of MR.WAITARCHIVE after each XADD, from one client. */
import { createRow } from '../scale/rows.ts';
import { type Scenario, scaleCount } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { Histogram } from '../statistics.ts';
import { measureMs } from '../timing.ts';
import { createReadingFactory } from '../traffic/entries.ts';
import { KEY } from '../workloads/setup.ts';
import { waitUntilArchived } from './daemon.ts';

const WAITS = 300;
const TIMEOUT_MS = 15_000;

export const waitArchive: Scenario = {
  name: 'wait-archive',
  async run(context) {
    const objectStore = await context.getObjectStore();
    const results = await context.runOnMillrace(
      (session) => measureWaitLatency(session, scaleCount(WAITS, context.factor)),
      objectStore.getFlags('waiting'),
      objectStore.env,
    );
    return [
      createRow(
        'MR.WAITARCHIVE after one add, median',
        'ms',
        results,
        ({ latency }) => latency.getPercentile(50) / 1000,
      ),
      createRow('the same, 99th percentile', 'ms', results, ({ latency }) => latency.getPercentile(99) / 1000),
    ];
  },
};

async function measureWaitLatency({ client, reportProgress }: ScenarioSession, waits: number) {
  reportProgress('adding and waiting');
  const latency = new Histogram();
  const createFields = createReadingFactory();
  const deadlineMs = performance.now() + TIMEOUT_MS;
  for (let number = 0; number < waits && performance.now() < deadlineMs; number++) {
    await client.call('XADD', KEY, '*', ...createFields(number));
    latency.record(1000 * (await measureMs(() => waitUntilArchived(client))));
  }
  return { latency };
}
