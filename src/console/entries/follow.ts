import { useEffect, useState } from 'preact/hooks';
import { type Entry, readEntries } from '../api/entries.ts';
import { revision } from '../api/request.ts';
import {
  FOLLOW_INTERVAL_MS,
  FOLLOW_RELOAD_MS,
  FOLLOW_WAIT_MS,
  MAX_FOLLOWED_CHARACTERS,
  MAX_FOLLOWED_ROWS,
  REFRESH_INTERVAL_MS,
} from '../limits.ts';
import { useObservable } from '../state/observable.ts';
import type { Resource } from '../state/resource.ts';
import { sleep, startPolling } from '../state/resource.ts';

function limitEntries(entries: readonly Entry[]): Entry[] {
  let characterCount = 0;
  return entries.slice(0, MAX_FOLLOWED_ROWS).filter(({ fields }) => {
    const isWithinLimit = characterCount < MAX_FOLLOWED_CHARACTERS;
    for (const { name, value } of fields) characterCount += name.length + value.length;
    return isWithinLimit;
  });
}

/** Long-polls for entries after `rows`. Returns undefined if the caller must reload the newest entries instead. */
async function pollNewEntries(stream: string, rows: readonly Entry[], signal: AbortSignal) {
  const query = { after: rows[0]?.id ?? '0', count: MAX_FOLLOWED_ROWS, wait: FOLLOW_WAIT_MS };
  let entries: readonly Entry[] = [];
  for (let waitedMs = 0; entries.length === 0; waitedMs += FOLLOW_WAIT_MS) {
    if (waitedMs >= FOLLOW_RELOAD_MS) return undefined;
    const page = await readEntries(stream, query, signal);
    // A full page means that entries arrive faster than the console reads them, so the caller reloads the newest
    // entries.
    if (page.deleted || page.entries.length === MAX_FOLLOWED_ROWS) return undefined;
    entries = page.entries;
  }
  return limitEntries([...entries.toReversed(), ...rows]);
}

/** Tails `stream`, newest first. Uses long polling, because EventSource cannot send an Authorization header. */
export function useLiveEntries(stream: string): Resource<readonly Entry[]> {
  const [state, setState] = useState<Resource<readonly Entry[]>>({});
  useEffect(() => {
    let rows: readonly Entry[] | undefined;
    return startPolling(async (signal) => {
      try {
        rows &&= await pollNewEntries(stream, rows, signal);
        rows ??= (await readEntries(stream, { reverse: 1, count: MAX_FOLLOWED_ROWS }, signal)).entries;
        setState({ data: rows });
      } catch (error) {
        if (signal.aborted) return;
        rows = undefined;
        setState(({ data }) => ({ data, error }));
        await sleep(REFRESH_INTERVAL_MS);
      }
    }, FOLLOW_INTERVAL_MS);
  }, [stream, useObservable(revision)]);
  return state;
}
