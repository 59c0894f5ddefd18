/** Fills one stream, then kills and restarts the server. */
import { expectStored } from '../checks.ts';
import { PAYLOAD_BYTES } from '../traffic/entries.ts';
import { limitWorkloads } from '../traffic/limit-workloads.ts';
import { createBulkProducers } from '../traffic/producers.ts';
import type { ScenarioSession } from './scenario-session.ts';

const KEY = 'backlog';

export interface BacklogMetrics {
  readonly residentBytes: number | undefined;
  readonly restartMs: number;
}

export async function fillStream(session: ScenarioSession, entries: number): Promise<void> {
  await session.runLoadStep(
    'adding',
    limitWorkloads(createBulkProducers(KEY, { clients: 8, payloadBytes: PAYLOAD_BYTES }), entries),
    entries,
  );
}

export async function fillAndCrash(session: ScenarioSession, entries: number): Promise<BacklogMetrics> {
  await fillStream(session, entries);
  const residentBytes = session.getResidentBytes();
  const restartMs = await session.restart();
  await expectStored(session.client, [KEY], entries);
  return { residentBytes, restartMs };
}
