/** One SSE reader stalls at the start of a long stream, then reads all of it. */
import { setTimeout as sleep } from 'node:timers/promises';
import { formatQuantity, MB } from '../report/units.ts';
import { createBelowTarget, createPingRow, createRow } from '../scale/rows.ts';
import { type Scenario, scaleCount } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { createReadingFactory, getEntryBytes } from '../traffic/entries.ts';
import { Backlog } from '../traffic/fillers.ts';
import { KEY } from '../workloads/setup.ts';
import { EventOrderChecker, formatEvent } from './event-order.ts';
import { EventReader, expectAllReceive } from './event-reader.ts';
import { runOnHttpDaemon, warmUpHttp } from './http-daemon.ts';

const TOTAL_BYTES = 200 * MB;
const PAYLOAD_BYTES = 4096;
/** The minimum stall duration, in which a daemon without backpressure would buffer most of the stream. */
const MIN_STALL_SECONDS = 1.5;
const STALLED_GROWTH = createBelowTarget(50 * MB, 'bytes');

export const stalledReader: Scenario = {
  name: 'stalled-reader',
  async run(context) {
    const entries = scaleCount(TOTAL_BYTES / getEntryBytes(PAYLOAD_BYTES), context.factor);
    const backlog = new Backlog([KEY], entries, createReadingFactory(PAYLOAD_BYTES));
    const seconds = Math.max(MIN_STALL_SECONDS, 3 * context.seconds);
    const results = await runOnHttpDaemon(context, (session, origin) =>
      measureStalledReader(session, origin, backlog, seconds),
    );
    const stall = `stalled for ${seconds} s with ${formatQuantity(entries * getEntryBytes(PAYLOAD_BYTES), 'bytes')} ahead`;
    return [
      createRow(`memory growth, ${stall}`, 'bytes', results, (each) => each.stalledBytes, STALLED_GROWTH),
      createRow('further growth as it then gets every entry in order', 'bytes', results, (each) => each.readingBytes),
      createPingRow(results),
    ];
  },
};

async function measureStalledReader(session: ScenarioSession, origin: string, backlog: Backlog, seconds: number) {
  await session.runLoadStep('adding', [backlog.createFiller()], backlog.entries);
  // Restart, because memory freed after the adds could hide the reader's memory usage.
  await session.restart();
  await warmUpHttp(session, origin);

  session.reportProgress('stalling');
  const { result: reader, growthBytes: stalledBytes } = await session.watchMemory(async () => {
    const opened = await EventReader.open(origin, KEY, new EventOrderChecker((number) => formatEvent(backlog, number)));
    return sleep(seconds * 1000, opened);
  });
  try {
    session.reportProgress('reading');
    reader.resume();
    const { growthBytes: readingBytes } = await session.watchMemory(() => expectAllReceive([reader], backlog.entries));
    return { stalledBytes, readingBytes };
  } finally {
    reader.close();
  }
}
