/** Writes ten times `--local-max` at full speed, then reads it all back. */

import { expectBacklogIntact } from '../read-back.ts';
import { formatQuantity, GB } from '../report/units.ts';
import { createMaxTarget, createPingRow, createRow } from '../scale/rows.ts';
import { type Scenario, scaleCount } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { measureMs } from '../timing.ts';
import { createReadingFactory, getEntryBytes } from '../traffic/entries.ts';
import { Backlog } from '../traffic/fillers.ts';
import { KEY } from '../workloads/setup.ts';
import { getArchiveMetric, waitUntilArchived } from './daemon.ts';
import { watchDirectorySize } from './peak-size.ts';

const TOTAL_BYTES = 5 * GB;
const PAYLOAD_BYTES = 4096;
const LOCAL_MIB = 500;
/** The minimum `--local-max`. The data directory must hold a few batches, whose size does not depend on `--scale`. */
const MIN_LOCAL_MIB = 16;

export const tiering: Scenario = {
  name: 'tiering',
  async run(context) {
    const entries = scaleCount(TOTAL_BYTES / getEntryBytes(PAYLOAD_BYTES), context.factor);
    const backlog = new Backlog([KEY], entries, createReadingFactory(PAYLOAD_BYTES));
    const localMib = Math.max(MIN_LOCAL_MIB, scaleCount(LOCAL_MIB, context.factor));
    const limit = ['--local-max', `${localMib}mb`];
    const objectStore = await context.getObjectStore();
    const results = await context.runOnMillrace(
      (session) => measureTiering(session, backlog),
      [...objectStore.getFlags('tiering'), ...limit],
      objectStore.env,
    );
    const bytes = TOTAL_BYTES * context.factor;
    const computeRate = (ms: number) => (1000 * bytes) / ms;
    const target = createMaxTarget(localMib * 2 ** 20, 'bytes');
    return [
      createRow(`${formatQuantity(bytes, 'bytes')} of 4 KB entries added and archived`, 'bytes/s', results, (each) =>
        computeRate(each.addMs),
      ),
      createRow('read back, with every entry compared', 'bytes/s', results, (each) => computeRate(each.readMs)),
      createRow('evicted from the directory', 'bytes', results, (each) => each.evictedBytes),
      createRow(`peak size of the directory, ${limit.join(' ')}`, 'bytes', results, (each) => each.peakBytes, target),
      createPingRow(results),
    ];
  },
};

async function measureTiering(session: ScenarioSession, backlog: Backlog) {
  const { client, server } = session;
  const { result, peakBytes } = await watchDirectorySize(server.dir, async () => {
    const addMs = await measureMs(async () => {
      await session.runLoadStep('adding', [backlog.createFiller()], backlog.entries);
      await waitUntilArchived(client);
    });
    session.reportProgress('reading back');
    const readMs = await measureMs(() => expectBacklogIntact(client, backlog));
    return { addMs, readMs, evictedBytes: await getArchiveMetric(client, 'evicted_bytes') };
  });
  return { ...result, peakBytes };
}
