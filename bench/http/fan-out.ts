/** Many SSE readers follow one stream while one producer adds entries sequentially. */
import { expectStored } from '../checks.ts';
import { computeMetrics, GENERATOR_BOUND_SHARE } from '../metrics.ts';
import { formatCount } from '../report/units.ts';
import { createPingRow, createRow } from '../scale/rows.ts';
import { type Scenario, scaleCount } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { measureTiming } from '../timing.ts';
import { Backlog } from '../traffic/fillers.ts';
import { KEY } from '../workloads/setup.ts';
import { EventOrderChecker, formatEvent } from './event-order.ts';
import { EventReader, expectAllReceive } from './event-reader.ts';
import { runOnHttpDaemon, warmUpHttp } from './http-daemon.ts';

const READERS = 1000;
const WARM_UP_SECONDS = 0.5;
/** Multiplies `context.seconds`. This scenario runs only once, so it can last longer than a workload's round. */
const DURATION_FACTOR = 3;

export const fanOut: Scenario = {
  name: 'event-readers',
  async run(context) {
    const count = scaleCount(READERS, context.factor);
    const seconds = DURATION_FACTOR * context.seconds;
    const results = await runOnHttpDaemon(context, (session, origin) => measureFanOut(session, origin, count, seconds));
    const { added, generatorBusyShare } = results.own;
    const delivered = `events, ${formatCount(count)} readers who each got ${formatCount(added)} in order`;
    const bottleneck = generatorBusyShare >= GENERATOR_BOUND_SHARE ? ': it was the bottleneck' : '';
    return [
      createRow(delivered, 'entries/s', results, (each) => each.entriesPerSecond),
      createRow('CPU per event', 'µs', results, (each) => each.cpuMicrosPerEntry),
      createRow(`load generator busy${bottleneck}`, 'share', results, (each) => each.generatorBusyShare),
      createPingRow(results),
    ];
  },
};

async function measureFanOut(session: ScenarioSession, origin: string, count: number, seconds: number) {
  const backlog = new Backlog([KEY], Number.POSITIVE_INFINITY);
  const events: string[] = [];
  const readers: EventReader[] = [];
  const addAndDeliver = async (forSeconds: number) => {
    const deadlineMs = performance.now() + forSeconds * 1000;
    do {
      const number = events.length + 1;
      const [id, fields] = backlog.getEntry(0, number);
      events.push(formatEvent(backlog, number));
      await session.client.call('XADD', KEY, id, ...fields);
    } while (performance.now() < deadlineMs);
    await expectAllReceive(readers, events.length);
  };

  await warmUpHttp(session, origin);
  try {
    session.reportProgress('connecting');
    while (readers.length < count) {
      readers.push(await EventReader.open(origin, KEY, new EventOrderChecker((number) => events[number - 1])));
    }
    for (const reader of readers) reader.resume();
    session.reportProgress('adding');
    await addAndDeliver(WARM_UP_SECONDS);
    const untimed = events.length;
    const timing = await measureTiming(session.server.pid, () => addAndDeliver(seconds));
    await expectStored(session.client, [KEY], events.length);
    const entries = (events.length - untimed) * count;
    return { ...computeMetrics({ ...timing, entries }, session.getResidentBytes()), added: events.length };
  } finally {
    for (const reader of readers) reader.close();
  }
}
