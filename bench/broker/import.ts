/**
 * Measures `millrace import` of one long stream from the first peer server, or from a second millrace without peers.
 */
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { LOOPBACK } from '../../src/client/loopback.ts';
import { expectEqual, expectStored } from '../checks.ts';
import { createMillraceProgram } from '../programs.ts';
import { formatCount } from '../report/units.ts';
import { createPingRow, createRow, type Target } from '../scale/rows.ts';
import { runWithSampling } from '../scale/sampling.ts';
import { type Scenario, scaleCount } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { readThrottledRange } from '../scale/throttled-read.ts';
import { type Server, withServer } from '../servers.ts';
import { measureMs } from '../timing.ts';
import { Backlog } from '../traffic/fillers.ts';
import { readResidentBytes } from '../usage.ts';
import { fillBacklog, KEY } from '../workloads/setup.ts';

const ENTRIES = 3_000_000;
const MIN_RATE = 200_000;
const MIN_SHARE = 0.7;
const SAMPLE_MS = 50;

export const importScenario: Scenario = {
  name: 'import',
  async run({ factor, programs, parentDir, runOnMillrace }) {
    const backlog = new Backlog([KEY], scaleCount(ENTRIES, factor));
    const from = programs[1] ?? programs[0];
    const results = await withServer(from, parentDir, async (source) => {
      await fillBacklog({ endpoint: source, client: source.client, seconds: 0 }, backlog);
      return runOnMillrace((session) => measureImport(session, source, backlog.entries));
    });
    const target: Target = {
      text: `${formatCount(MIN_RATE)}/s, or ${MIN_SHARE}x row above`,
      isMet: (own) => own >= Math.min(MIN_RATE, MIN_SHARE * results.own.readRate),
    };
    return [
      createRow(`one connection reads from ${from.name}`, 'entries/s', results, (each) => each.readRate),
      createRow(
        `import of ${formatCount(backlog.entries)}, verified`,
        'entries/s',
        results,
        (each) => each.rate,
        target,
      ),
      createRow('its peak memory', 'bytes', results, (each) => each.peakBytes),
      createRow('a second run, with nothing new', 'ms', results, (each) => each.secondRunMs),
      createPingRow(results),
    ];
  },
};

async function measureImport({ server, client, reportProgress }: ScenarioSession, source: Server, entries: number) {
  const readMs = await measureMs(() => readThrottledRange(source.port, KEY, Number.POSITIVE_INFINITY));
  const [node, script] = createMillraceProgram('always').command;
  const getUrl = ({ port }: Server) => `redis://${LOOPBACK}:${port}`;
  const args = [script, 'import', getUrl(source), '--to', getUrl(server), '--state', join(source.dir, 'import-state')];
  let peakBytes = 0;
  const runImport = () => {
    const running = promisify(execFile)(node, args);
    const sampleMemory = () => {
      peakBytes = Math.max(peakBytes, readResidentBytes(running.child.pid ?? 0) ?? 0);
    };
    return runWithSampling(SAMPLE_MS, sampleMemory, () => running);
  };
  reportProgress('importing');
  const [firstMs, secondRunMs] = [await measureMs(runImport), await measureMs(runImport)];
  await expectStored(client, [KEY], entries);
  const [copied, original] = await Promise.all([client, source.client].map((each) => each.readNewestEntries(KEY, 100)));
  expectEqual('the newest entries', copied, original);
  return { readRate: (1000 * entries) / readMs, rate: (1000 * entries) / firstMs, peakBytes, secondRunMs };
}
