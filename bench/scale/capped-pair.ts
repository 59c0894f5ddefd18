/** A pair of streams: a capped high-rate stream, and an uncapped low-rate stream that receives 1% of the entries. */

import { expectCount, expectStored } from '../checks.ts';
import type { ControlClient } from '../control-client.ts';
import type { ClientWorkload } from '../load.ts';
import { BULK_PIPELINE, createBulkProducers } from '../traffic/producers.ts';

const BUSY_KEY = 'capped';
const SLOW_KEY = 'slow';
const CAP = 10_000;
const PAGE_ENTRIES = 500;

export function createPairProducers(payloadBytes: number): ClientWorkload[] {
  return createBulkProducers(BUSY_KEY, { clients: 8, payloadBytes, trim: ['MAXLEN', CAP], slowKey: SLOW_KEY });
}

/** Returns each stream's length after `added` XADDs. */
export function countLiveEntries(added: number): { busy: number; slow: number } {
  const slow = Math.floor(added / BULK_PIPELINE);
  return { busy: Math.min(CAP, added - slow), slow };
}

/**
 * Verifies both streams. Reads the whole low-rate stream, because XLEN would not reveal an entry lost in compaction.
 */
export async function expectPairIntact(client: ControlClient, added: number, payloadBytes: number): Promise<void> {
  const { busy, slow } = countLiveEntries(added);
  await expectStored(client, [BUSY_KEY], busy);
  await expectStored(client, [SLOW_KEY], slow);
  let intactCount = 0;
  let page = await client.readRange(SLOW_KEY, '-', '+', 'COUNT', PAGE_ENTRIES);
  while (page.length > 0) {
    intactCount += page.filter(([, fields]) => fields.at(-1)?.length === payloadBytes).length;
    page = await client.readRange(SLOW_KEY, `(${page[page.length - 1][0]}`, '+', 'COUNT', PAGE_ENTRIES);
  }
  expectCount('whole entries in the slow stream (XRANGE)', intactCount, slow);
}
