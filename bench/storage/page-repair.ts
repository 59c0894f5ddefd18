/** Zeroes one page of a compacted segment per round, while the daemon runs, and then reads every entry. */
import { open, readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { waitUntil } from '../../src/base/wait-until.ts';
import { PAGE_BYTES } from '../../src/log/frame.ts';
import { COMPACTED_NAME } from '../../src/log/segment.ts';
import { expectInRange } from '../checks.ts';
import { expectBacklogIntact } from '../read-back.ts';
import { formatCount } from '../report/units.ts';
import { createMinTarget, createValueRow } from '../scale/rows.ts';
import { type Scenario, scaleCount } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { ORDER_EVENTS, TimestampedBacklog } from '../traffic/datasets.ts';
import { hashToRange } from '../traffic/random.ts';
import { getCompactionFlags, getStorageMetric, waitForCompaction } from './compaction.ts';
import { addBacklog } from './side-by-side.ts';

const ROUNDS = 200;
/** The backlog is eight times the cache size, so that each round reads every block from the file. */
const BACKLOG = new TimestampedBacklog(ORDER_EVENTS, 10, 2500);
const CACHE_FLAGS = ['--cache-size', '1mb'];
const REWRITE_TIMEOUT_MS = 30_000;

export const pageRepair: Scenario = {
  name: 'page-repair',
  async run({ factor, runOnMillrace }) {
    const roundCount = scaleCount(ROUNDS, factor);
    const { own } = await runOnMillrace(
      (session) => session.runUnprobed(() => runRounds(session, roundCount)),
      [...CACHE_FLAGS, ...getCompactionFlags(factor)],
    );
    const target = createMinTarget(roundCount, 'rounds');
    const label = `rounds with a zeroed page that served all ${formatCount(BACKLOG.keys.length * BACKLOG.entries)} entries`;
    return [
      createValueRow(label, 'rounds', own.servedCount, target),
      createValueRow('rounds that restored the file byte for byte', 'rounds', own.restoredCount, target),
      createValueRow('rounds with a restart, since no read needed the page', 'rounds', own.restartCount),
    ];
  },
};

/**
 * Runs the corruption rounds, and throws if an entry is not served intact. Stops after a round that leaves the file
 * corrupt.
 */
async function runRounds(session: ScenarioSession, roundCount: number) {
  const { server } = session;
  await addBacklog(session, BACKLOG);
  await waitForCompaction(session);
  const names = (await readdir(server.dir)).filter((name) => COMPACTED_NAME.test(name));
  expectInRange('compacted segments', names.length, 1, Number.POSITIVE_INFINITY);
  const counts = { servedCount: 0, restoredCount: 0, restartCount: 0 };
  for (let round = 0; round < roundCount && counts.restoredCount === round; round++) {
    if (round % 10 === 0) session.reportProgress(`round ${round + 1} of ${roundCount}`);
    const path = join(server.dir, names[hashToRange(~round, names.length)]);
    const originalBytes = await readFile(path);
    const rebuiltCount = await getStorageMetric(server.client, 'rebuilt_pages');
    await zeroPage(path, hashToRange(round, originalBytes.length / PAGE_BYTES));
    await expectBacklogIntact(server.client, BACKLOG);
    if ((await getStorageMetric(server.client, 'rebuilt_pages')) === rebuiltCount) {
      // No read needed the zeroed page, so it holds parity or cached metadata. A restart reloads the metadata and
      // starts a scrub.
      counts.restartCount++;
      await server.restart();
      await expectBacklogIntact(server.client, BACKLOG);
    }
    counts.servedCount++;
    const isRestored = async () => originalBytes.equals(await readFile(path));
    if (await waitUntil(isRestored, { timeoutMs: REWRITE_TIMEOUT_MS })) counts.restoredCount++;
  }
  return counts;
}

async function zeroPage(path: string, pageIndex: number): Promise<void> {
  await using file = await open(path, 'r+');
  await file.write(Buffer.alloc(PAGE_BYTES), 0, PAGE_BYTES, pageIndex * PAGE_BYTES);
}
