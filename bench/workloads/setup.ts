/** Untimed setup, which is identical for every server. */
import { expectCount } from '../checks.ts';
import type { ControlClient } from '../control-client.ts';
import { type ClientWorkload, runLoad } from '../load.ts';
import type { Endpoint } from '../load-connection.ts';
import { createReadingFactory, getStreamKey } from '../traffic/entries.ts';
import type { Backlog } from '../traffic/fillers.ts';
import { createProducers } from '../traffic/producers.ts';
import { waitForStep } from '../wait-for-step.ts';
import type { BenchmarkRun } from './workload.ts';

const WARM_UP_SECONDS = 0.5;
const PRELOAD_TIMEOUT_SECONDS = 300;
const BACKGROUND_WORK = /^(aof_rewrite_in_progress|aof_rewrite_scheduled|rdb_bgsave_in_progress):1/m;

export const KEY = getStreamKey(0);
export const GROUP = 'g';

/** Adds to a separate stream for `WARM_UP_SECONDS`, so that startup costs are not measured. */
export async function warmUpServer(endpoint: Endpoint): Promise<void> {
  const clientWorkloads = createProducers({ clients: 8, pipeline: 16, createFields: createReadingFactory() }, () => [
    'warm',
    '*',
  ]);
  await runLoad(endpoint, clientWorkloads, WARM_UP_SECONDS);
}

/**
 * Runs `clientWorkloads` to completion and waits for any AOF rewrite or snapshot, so that setup does not affect the
 * measurement. Resolves to the number of entries added or read.
 */
export async function preloadEntries(
  { endpoint, client }: BenchmarkRun,
  clientWorkloads: readonly ClientWorkload[],
): Promise<number> {
  const { ids } = await runLoad(endpoint, clientWorkloads, PRELOAD_TIMEOUT_SECONDS);
  await waitForBackgroundWork(client);
  return ids;
}

/** Waits until no AOF rewrite or snapshot is running or scheduled. */
export function waitForBackgroundWork(client: ControlClient): Promise<void> {
  return waitForStep('background work', async () => !BACKGROUND_WORK.test(await client.getInfo('persistence')));
}

export async function fillBacklog(benchmarkRun: BenchmarkRun, backlog: Backlog): Promise<void> {
  expectCount(
    'entries in the backlog',
    await preloadEntries(benchmarkRun, [backlog.createFiller()]),
    backlog.keys.length * backlog.entries,
  );
}
