import { expectCount, expectStored } from '../../checks.ts';
import type { ControlClient } from '../../control-client.ts';
import { formatCount } from '../../report/units.ts';
import { createStreamsFiller } from '../../traffic/fillers.ts';
import { createPeerTarget, createPingRow, createRow } from '../rows.ts';
import { type Scenario, scaleCount } from '../scenario.ts';
import type { ScenarioSession } from '../scenario-session.ts';
import { takeSnapshot } from '../snapshot.ts';

const STREAMS = 1_000_000;
const ENTRIES_EACH = 3;
const BATCH_KEYS = 1000;
const MEMORY = createPeerTarget("less than peer's", (own, peer) => own < peer);

export const streams: Scenario = {
  name: 'streams',
  async run({ factor, runOnBothServers }) {
    const count = scaleCount(STREAMS, factor);
    const results = await runOnBothServers((session) => measureStreams(session, count));
    const description = `${formatCount(count)} streams of ${ENTRIES_EACH} entries`;
    return [
      createRow(`resident memory, ${description}`, 'bytes', results, (each) => each.residentBytes, MEMORY),
      createRow(`list them with SCAN COUNT ${BATCH_KEYS}`, 'ms', results, (each) => each.listMs),
      createRow('start to first answer after kill -9', 'ms', results, (each) => each.restartMs),
      createRow(`delete them, ${formatCount(BATCH_KEYS)} to a DEL`, 'ms', results, (each) => each.deleteMs),
      createPingRow(results),
    ];
  },
};

async function measureStreams(session: ScenarioSession, count: number) {
  await session.runLoadStep('adding', [createStreamsFiller(count, ENTRIES_EACH)], count * ENTRIES_EACH);
  const residentBytes = session.getResidentBytes();

  session.reportProgress('listing');
  const listStartMs = performance.now();
  const listed = await scanKeys(session.client);
  const listMs = performance.now() - listStartMs;
  const keys = [...new Set(listed)];
  expectCount('streams listed (SCAN)', keys.length, count);

  const restartMs = await session.restart();
  expectCount('streams after the restart (DBSIZE)', await session.client.call<number>('DBSIZE'), count);
  const sample = keys.filter((_, index) => index % BATCH_KEYS === 0);
  await expectStored(session.client, sample, sample.length * ENTRIES_EACH);
  await takeSnapshot(session);

  session.reportProgress('deleting');
  const deleteStartMs = performance.now();
  let deleted = 0;
  for (let index = 0; index < count; index += BATCH_KEYS)
    deleted += await session.client.call<number>('DEL', ...keys.slice(index, index + BATCH_KEYS));
  const deleteMs = performance.now() - deleteStartMs;
  expectCount('streams deleted (DEL)', deleted, count);
  expectCount('streams left (DBSIZE)', await session.client.call<number>('DBSIZE'), 0);
  return { residentBytes, listMs, restartMs, deleteMs };
}

/** Returns the keys of a complete SCAN iteration, which may include duplicates. */
async function scanKeys(client: ControlClient): Promise<string[]> {
  const keys: string[] = [];
  let cursor = '0';
  do {
    const [next, page] = await client.call<[string, string[]]>('SCAN', cursor, 'COUNT', BATCH_KEYS);
    keys.push(...page);
    cursor = next;
  } while (cursor !== '0');
  return keys;
}
