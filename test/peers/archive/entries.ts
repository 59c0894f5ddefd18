import { hash } from 'node:crypto';
import { expect } from 'vitest';
import { expectArchived } from '../../support/archive.ts';
import type { Client } from '../../support/client.ts';
import { buildEntries, buildXadd, createRange } from '../../support/entries.ts';

export const KEY = 'orders';

const BULK_KEY = 'bulk';
const BULK_VALUE_BYTES = 20_003;
/** The bulk entries' IDs, in 60 groups of 10. */
const BULK_IDS = createRange(0, 59).map((page) => createRange(10 * page + 1, 10 * page + 10));
export const BULK_ENTRIES = BULK_IDS.flat().length;
export const BULK_BYTES = BULK_ENTRIES * BULK_VALUE_BYTES;

/** The values are random, so that compaction does not change their size. */
const createBulkValue = (id: number) =>
  hash('shake256', String(id), { outputLength: BULK_VALUE_BYTES, outputEncoding: 'base64' }).slice(0, BULK_VALUE_BYTES);

export async function addEntries(client: Client, first: number, last: number): Promise<void> {
  const ids = createRange(first, last);
  expect(await client.pipeline(ids.map((id) => buildXadd(KEY, id)))).toEqual(ids.map((id) => `${id}-0`));
}

/** Asserts that the stream contains exactly the entries with IDs 1 to `last`. */
export async function expectEntries(client: Client, last: number): Promise<void> {
  expect(await client.call('XRANGE', KEY, '-', '+')).toEqual(buildEntries(createRange(1, last)));
}

/** Adds 12 MB to `BULK_KEY`, and waits until they are archived. */
export async function addBulkEntries(client: Client): Promise<void> {
  for (const ids of BULK_IDS) {
    const replies = await client.pipeline(ids.map((id) => ['XADD', BULK_KEY, id, 'v', createBulkValue(id)]));
    expect(replies).toEqual(ids.map((id) => `${id}-0`));
  }
  await expectArchived(client);
}

export async function expectBulkEntries(client: Client): Promise<void> {
  for (const ids of BULK_IDS) {
    const page = await client.call('XRANGE', BULK_KEY, ids[0], '+', 'COUNT', ids.length);
    // Compares booleans, because a diff of the values would be too large to read.
    const matches =
      Array.isArray(page) && page.map(([id, [, value]], index) => [id, value === createBulkValue(ids[index])]);
    expect(matches || page).toEqual(ids.map((id) => [`${id}-0`, true]));
  }
}
