import { expectCount, expectEqual } from './checks.ts';
import type { ControlClient } from './control-client.ts';
import type { Backlog } from './traffic/fillers.ts';

const PAGE_ENTRIES = 500;

/** Checks that each stream contains exactly its first `entries` entries of `backlog`, byte for byte. */
export async function expectBacklogIntact(
  client: ControlClient,
  backlog: Backlog,
  entries = backlog.entries,
): Promise<void> {
  for (const [stream, key] of backlog.keys.entries()) {
    let read = 0;
    for (;;) {
      const page = await client.readRange(key, backlog.getTimestamp(stream, read + 1), '+', 'COUNT', PAGE_ENTRIES);
      if (page.length === 0) break;
      for (const entry of page) expectEqual('an entry read back', entry, backlog.getEntry(stream, ++read));
    }
    expectCount('entries read back', read, entries);
  }
}
