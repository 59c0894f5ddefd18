/** Compares a minute of adds to an unbounded stream on millrace, on the peer and on `--previous-build`. */
import { expectStored } from '../checks.ts';
import { runLoad } from '../load.ts';
import { computeMetrics } from '../metrics.ts';
import { createGeneratorRow, createMinTarget, createRatioRow, createRow, createValueRow } from '../scale/rows.ts';
import type { Scenario } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { ORDER_EVENTS } from '../traffic/datasets.ts';
import { createProducers } from '../traffic/producers.ts';
import { KEY, warmUpServer } from '../workloads/setup.ts';
import { getCompactionFlags, getStorageMetric } from './compaction.ts';

const SECONDS = 60;
const SHAPE = { clients: 50, pipeline: 16, createFields: ORDER_EVENTS.createFields };

export const sustainedAdds: Scenario = {
  name: 'sustained-adds',
  async run({ factor, programs, previousBuild, runOnMillrace, runOnProgram }) {
    const seconds = SECONDS * factor;
    const measure = (session: ScenarioSession) => measureAdds(session, seconds);
    const previous = previousBuild && (await runOnProgram(previousBuild, measure));
    const { own } = await runOnMillrace(
      async (session) => ({
        ...(await measure(session)),
        writtenBytes: await getStorageMetric(session.client, 'compaction_written_bytes'),
        backlogBytes: await getStorageMetric(session.client, 'compaction_backlog_bytes'),
      }),
      getCompactionFlags(factor),
    );
    const peer = programs.length > 1 ? await runOnProgram(programs[1], measure) : undefined;
    const label = `JSON events, ${SHAPE.clients} clients, pipeline ${SHAPE.pipeline}, ${Number(seconds.toFixed(1))} s`;
    return [
      createRow(label, 'entries/s', { own, peer }, (each) => each.entriesPerSecond),
      createValueRow('the same on the previous build', 'entries/s', previous?.entriesPerSecond),
      createRatioRow(
        'this build against the previous one',
        'ratio',
        { own, peer: previous },
        (each) => each.entriesPerSecond,
        createMinTarget(0.95, 'ratio'),
      ),
      createRow('CPU per entry', 'µs', { own, peer }, (each) => each.cpuMicrosPerEntry),
      createValueRow('the same on the previous build', 'µs', previous?.cpuMicrosPerEntry),
      createValueRow('written by compaction meanwhile', 'bytes', own.writtenBytes),
      createValueRow('compaction backlog at the end', 'bytes', own.backlogBytes),
      createGeneratorRow(Math.max(...[own, previous, peer].map((each) => each?.generatorBusyShare ?? 0))),
    ];
  },
};

async function measureAdds({ server, client, reportProgress }: ScenarioSession, seconds: number) {
  const producers = createProducers(SHAPE, () => [KEY, '*']);
  await warmUpServer(server);
  reportProgress(`adding for ${seconds} s`);
  const load = await runLoad(server, producers, seconds);
  await expectStored(client, [KEY], load.ids);
  return computeMetrics({ ...load, entries: load.ids }, undefined);
}
