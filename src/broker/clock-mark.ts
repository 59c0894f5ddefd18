// A database that uses MAXAGE stores two values in one internal key:
//
// - The clock mark, an upper bound of the time of the last `*` add. If the clock steps back while the daemon is down,
//   the mark distinguishes automatic IDs from future IDs that a producer chose.
// - `ClockSteps.encodedHistory`, so that a forward step expires no entry early after a restart.

import { getInternalText, setInternalText } from '../types/internal-values.ts';
import type { Store } from '../types/store.ts';
import { CLOCK_MARK_NAME } from '../types/stream/internal-keys.ts';
import type { TaskContext } from './task.ts';

/** The clock mark is set `LEASE_MS` ahead of the clock, so it is rewritten at most once per `LEASE_MS`. */
const LEASE_MS = 10_000;

export function getClockText(store: Store, database: number): string {
  return getInternalText(store, database, CLOCK_MARK_NAME) ?? '0';
}

/** Returns the clock mark of `database` if the clock has stepped back since it was stored, or else undefined. */
export function getMarkBeforeStep(store: Store, database: number): number | undefined {
  const markMs = Number.parseInt(getClockText(store, database), 10);
  return markMs - LEASE_MS > store.nowMs ? markMs : undefined;
}

/**
 * Stores the clock step history of `database` and, if `renewsMark` is true, a clock mark that is not before the current
 * time. Returns the clock mark.
 */
export function saveClockState({ store, clockSteps }: TaskContext, database: number, renewsMark: boolean): number {
  const storedText = getClockText(store, database);
  let markMs = Number.parseInt(storedText, 10);
  if (renewsMark && !(store.nowMs <= markMs && markMs <= store.nowMs + LEASE_MS)) markMs = store.nowMs + LEASE_MS;
  const text = markMs + clockSteps.encodedHistory;
  if (text !== storedText) setInternalText(store, database, CLOCK_MARK_NAME, text);
  return markMs;
}
