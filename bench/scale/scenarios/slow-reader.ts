import { formatCommand } from '../../../src/client/encoder.ts';
import { expectCount } from '../../checks.ts';
import type { ClientWorkload } from '../../load.ts';
import { formatQuantity, GB, MB } from '../../report/units.ts';
import { getEntryBytes } from '../../traffic/entries.ts';
import { createFiller } from '../../traffic/fillers.ts';
import { createBelowTarget, createPingRow, createRow } from '../rows.ts';
import { runWithSampling } from '../sampling.ts';
import { type Scenario, scaleCount } from '../scenario.ts';
import type { ScenarioSession } from '../scenario-session.ts';
import { readThrottledRange } from '../throttled-read.ts';

const TOTAL_BYTES = 5 * GB;
const PAYLOAD_BYTES = 4096;
const BYTES_PER_SECOND = 100 * MB;
const SAMPLE_PAUSE_MS = 20;
const KEY = 'long';
const OTHER_KEY = 'other';

/** Runs on millrace only: Redis would hold the data twice, in the stream and in the reply. */
export const slowReader: Scenario = {
  name: 'slow-reader',
  async run({ factor, runOnMillrace }) {
    const entries = scaleCount(TOTAL_BYTES / getEntryBytes(PAYLOAD_BYTES), factor);
    const results = await runOnMillrace((session) => measureSlowReader(session, entries));
    const read = `XRANGE of ${formatQuantity(results.own.bytes, 'bytes')} at ${formatQuantity(BYTES_PER_SECOND, 'bytes')}/s`;
    return [
      createRow(
        `memory growth, ${read}`,
        'bytes',
        results,
        (each) => each.growthBytes,
        createBelowTarget(100 * MB, 'bytes'),
      ),
      createRow("another client's slowest XADD and XRANGE meanwhile", 'ms', results, (each) => each.slowestOtherMs),
      createPingRow(results),
    ];
  },
};

async function measureSlowReader(session: ScenarioSession, entries: number) {
  const { client, server } = session;
  const sentBytes = await fillStream(session, entries);
  let slowestOtherMs = 0;
  const probeOtherClient = async () => {
    const startMs = performance.now();
    const id = String(await client.call('XADD', OTHER_KEY, '*', 'field', 'value'));
    expectCount("another client's entries (XRANGE)", (await client.readRange(OTHER_KEY, id, id)).length, 1);
    slowestOtherMs = Math.max(slowestOtherMs, performance.now() - startMs);
  };

  session.reportProgress(`reading slowly, for about ${Math.ceil(sentBytes / BYTES_PER_SECOND)} s`);
  const { result: read, growthBytes } = await session.watchMemory(() =>
    runWithSampling(SAMPLE_PAUSE_MS, probeOtherClient, () => readThrottledRange(server.port, KEY, BYTES_PER_SECOND)),
  );
  expectCount('entries returned by XRANGE', read.entries, entries);
  expectCount('bytes returned by XRANGE', read.bytes, computeReplyBytes(sentBytes, entries));
  return { bytes: read.bytes, growthBytes, slowestOtherMs };
}

/** Resolves to the number of bytes sent. */
async function fillStream(session: ScenarioSession, entries: number): Promise<number> {
  const adds = createFiller(KEY, entries, PAYLOAD_BYTES);
  let sentBytes = 0;
  const counted: ClientWorkload = {
    scanner: adds.scanner,
    next() {
      const batch = adds.next();
      sentBytes += batch?.bytes.length ?? 0;
      return batch;
    },
  };
  await session.runLoadStep('adding', [counted], entries);
  return sentBytes;
}

/** Returns the size of the XRANGE reply, which differs from the `sentBytes` of the XADDs only in the RESP headers. */
function computeReplyBytes(sentBytes: number, entries: number): number {
  let bytes = formatCommand([], entries).length + sentBytes;
  for (let id = 1; id <= entries; id++) {
    bytes +=
      formatCommand([`${id}-0`], 1).length + formatCommand([], 6).length - formatCommand(['XADD', KEY, id], 6).length;
  }
  return bytes;
}
