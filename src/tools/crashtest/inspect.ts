// Reads a stream and its consumer group from the server, skipping corrupt entries.

import { ConnectionClosedError, ReplyError } from '../../client/connection.ts';
import { isBefore, ZERO_ID } from '../../client/stream-id.ts';
import { LIMITS } from './limits.ts';
import {
  type Entry,
  type ExpectedState,
  GROUP_SUBJECT,
  type PendingOwner,
  type StreamState,
} from './model/expected-state.ts';
import type { Client } from './server/client.ts';
import type { Server } from './server/server.ts';

/** The maximum number of entries to read, in case a faulty server returns entries indefinitely. */
const MAX_READ_COUNT = 2 * LIMITS.maxStreamLength;

export async function readStreamState(server: Server, expected: ExpectedState): Promise<StreamState> {
  const { entries, corruptIds } = await readEntries(server, expected);
  try {
    return { entries, corruptIds, ...(await server.withClient((client) => readGroup(client, expected.key))) };
  } catch (error) {
    if (!isCorruptionError(error)) throw error;
    return { entries, corruptIds: corruptIds.add(GROUP_SUBJECT), lastDeliveredId: undefined, pending: new Map() };
  }
}

function isCorruptionError(error: unknown): boolean {
  return error instanceof ReplyError && /damage|corrupt|checksum|\bcrc/i.test(error.reply);
}

/** Reads all entries of stream `key`. Halves `count` after each failed read, to isolate the unreadable entry. */
async function readEntries(server: Server, { key, knownIds }: ExpectedState) {
  const entries: Entry[] = [];
  const corruptIds = new Set<string>();
  let client = server.connect();
  let afterId = ZERO_ID;
  let count: number = LIMITS.entriesPerPage;
  let knownIndex = 0;
  while (entries.length < MAX_READ_COUNT) {
    try {
      const page = await client.readEntriesAfter(key, afterId, count);
      entries.push(...page);
      const highestId = page.reduce((highest, { id }) => (isBefore(highest, id) ? id : highest), afterId);
      if (highestId === afterId) break;
      afterId = highestId;
      count = Math.min(2 * count, LIMITS.entriesPerPage);
    } catch (error) {
      // Reconnect, because a server that detects corruption in the middle of a reply can only close the connection.
      if (error instanceof ConnectionClosedError && count > 1) client = server.connect();
      else if (!isCorruptionError(error)) throw error;
      if (count > 1) {
        count >>= 1;
        continue;
      }
      while (knownIndex < knownIds.length && !isBefore(afterId, knownIds[knownIndex])) knownIndex++;
      afterId = knownIds[knownIndex] ?? afterId;
      corruptIds.add(knownIds[knownIndex] ?? 'an entry in flight');
      if (knownIndex === knownIds.length) break;
    }
  }
  client.close();
  return { entries, corruptIds };
}

async function readGroup(client: Client, key: string) {
  const pending = new Map<string, PendingOwner>();
  const lastDeliveredId = await client.getLastDeliveredId(key);
  let afterId = ZERO_ID;
  while (lastDeliveredId !== undefined && pending.size < MAX_READ_COUNT) {
    const page = await client.readPendingAfter(key, afterId, LIMITS.entriesPerPage);
    for (const [id, owner] of page) pending.set(id, owner);
    const lastId = page.at(-1)?.[0] ?? afterId;
    if (!isBefore(afterId, lastId)) break;
    afterId = lastId;
  }
  return { lastDeliveredId, pending };
}
