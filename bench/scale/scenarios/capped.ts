import { runLoad } from '../../load.ts';
import { formatCount, formatQuantity, GB, MB } from '../../report/units.ts';
import { getEntryBytes, PAYLOAD_BYTES } from '../../traffic/entries.ts';
import { limitWorkloads } from '../../traffic/limit-workloads.ts';
import { BULK_PIPELINE } from '../../traffic/producers.ts';
import { countLiveEntries, createPairProducers, expectPairIntact } from '../capped-pair.ts';
import { getAllocatedBytes } from '../directory-size.ts';
import { createBelowTarget, createPingRow, createRow } from '../rows.ts';
import { runWithSampling } from '../sampling.ts';
import { type Scenario, type ScenarioContext, scaleCount } from '../scenario.ts';
import { countIds, type ScenarioSession } from '../scenario-session.ts';

const TOTAL_BYTES = 5 * GB;
const MARGIN_BYTES = 300 * MB;
const LARGE_PAYLOAD_BYTES = 1024;
const MAX_RUN_SECONDS = 120;
const CALIBRATION_SECONDS = 2;
const SAMPLE_PAUSE_MS = 50;

export const capped: Scenario = {
  name: 'capped',
  async run(context) {
    const totalBytes = TOTAL_BYTES * context.factor;
    const payloadBytes = await choosePayloadBytes(context);
    const entries = scaleCount(TOTAL_BYTES / getEntryBytes(payloadBytes), context.factor, BULK_PIPELINE);
    const results = await context.runOnBothServers((session) => measureDiskUsage(session, entries, payloadBytes));
    const traffic = `${formatQuantity(totalBytes, 'bytes')} of ${formatCount(payloadBytes)}-byte entries`;
    const share = `worst share of 2 x live data + ${formatQuantity(MARGIN_BYTES, 'bytes')}`;
    return [
      createRow(`peak disk, ${traffic}`, 'bytes', results, (each) => each.peakBytes),
      createRow(`disk, ${share}`, 'share', results, (each) => each.worstShare, createBelowTarget(1, 'share')),
      createPingRow(results),
    ];
  },
};

/** Returns `LARGE_PAYLOAD_BYTES` if the slower server would exceed `MAX_RUN_SECONDS` with the default payload. */
async function choosePayloadBytes({ factor, runOnBothServers }: ScenarioContext): Promise<number> {
  const { own, peer = own } = await runOnBothServers(async ({ server, reportProgress }) => {
    reportProgress('calibrating');
    const load = await runLoad(
      server,
      createPairProducers(PAYLOAD_BYTES),
      factor < 1 ? CALIBRATION_SECONDS / 4 : CALIBRATION_SECONDS,
    );
    return { bytesPerSecond: (load.ids * getEntryBytes(PAYLOAD_BYTES)) / load.seconds };
  });
  const seconds = TOTAL_BYTES / Math.min(own.bytesPerSecond, peer.bytesPerSecond);
  return seconds > MAX_RUN_SECONDS ? LARGE_PAYLOAD_BYTES : PAYLOAD_BYTES;
}

async function measureDiskUsage(session: ScenarioSession, entries: number, payloadBytes: number) {
  const producers = limitWorkloads(createPairProducers(payloadBytes), entries);
  let peakBytes = 0;
  let worstShare = 0;
  const sampleDiskUsage = async () => {
    const { busy, slow } = countLiveEntries(countIds(producers));
    const allowedBytes = 2 * (busy + slow) * getEntryBytes(payloadBytes) + MARGIN_BYTES;
    const bytes = await getAllocatedBytes(session.server.dir);
    peakBytes = Math.max(peakBytes, bytes);
    worstShare = Math.max(worstShare, bytes / allowedBytes);
  };
  await runWithSampling(SAMPLE_PAUSE_MS, sampleDiskUsage, async () => {
    await session.runLoadStep('adding', producers, entries);
    await sampleDiskUsage();
    session.reportProgress('reading the slow stream back');
    await expectPairIntact(session.client, entries, payloadBytes);
  });
  return { peakBytes, worstShare };
}
