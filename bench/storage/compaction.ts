/** Configures and observes millrace's compaction. */
import { DEFAULT_LIMITS } from '../../src/base/limits.ts';
import { waitUntil } from '../../src/base/wait-until.ts';
import type { ControlClient } from '../control-client.ts';
import { scaleCount } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';

/** Compaction has finished once these INFO fields have been constant for `STABLE_MS`. */
const ACTIVITY_FIELDS = /^(compaction_written_bytes|reclaimed_bytes|rdb_saves|disk_used_bytes):.*/gm;
const STABLE_MS = 3000;
const POLL_INTERVAL_MS = 250;
const TIMEOUT_MS = 600_000;

/** Scales `--compaction-delay` down with `factor`. A full-scale run has no flags, so it measures the defaults. */
export function getCompactionFlags(factor: number): string[] {
  return factor < 1 ? ['--compaction-delay', String(scaleCount(DEFAULT_LIMITS.compactionDelayMs / 1000, factor))] : [];
}

export function getStorageMetric(client: ControlClient, field: string): Promise<number> {
  return client.getInfoNumber('persistence', field);
}

/**
 * Waits until the entries that were added by `lastAddAtMs` are due and compaction has finished, or until `timeoutMs`
 * after `lastAddAtMs`. Resolves to the milliseconds from `lastAddAtMs` to the last change, or undefined on a timeout.
 */
export async function tryWaitForCompaction(
  { client, reportProgress }: ScenarioSession,
  lastAddAtMs: number,
  timeoutMs: number,
): Promise<number | undefined> {
  reportProgress('waiting for compaction');
  const [, delaySeconds] = await client.call<string[]>('CONFIG', 'GET', 'compaction-delay');
  const dueAtMs = lastAddAtMs + 1000 * Number(delaySeconds);
  let previousState: string | undefined;
  let changedAtMs = lastAddAtMs;
  const isFinished = async () => {
    const state = (await client.getInfo('persistence')).match(ACTIVITY_FIELDS)?.join();
    if (state !== previousState) [previousState, changedAtMs] = [state, performance.now()];
    return performance.now() >= Math.max(dueAtMs, changedAtMs) + STABLE_MS;
  };
  const options = { timeoutMs: lastAddAtMs + timeoutMs - performance.now(), intervalMs: POLL_INTERVAL_MS };
  return (await waitUntil(isFinished, options)) ? changedAtMs - lastAddAtMs : undefined;
}

export async function waitForCompaction(session: ScenarioSession, lastAddAtMs = performance.now()): Promise<void> {
  if ((await tryWaitForCompaction(session, lastAddAtMs, TIMEOUT_MS)) === undefined)
    throw new Error(`compaction did not finish within ${TIMEOUT_MS / 1000} s`);
}
