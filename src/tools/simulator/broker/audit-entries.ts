// Checks that each added or scheduled entry is appended exactly once, and that no other entry is appended.
import { isError } from '../../../client/decoder.ts';
import { formatId, type Id } from '../model.ts';
import { parseId, toList } from '../read-state.ts';
import type { AuditInterval } from './audit.ts';
import {
  assertInRange,
  assertThat,
  computeDelta,
  filterByKind,
  isConfirmed,
  isPossiblyApplied,
} from './operation-records.ts';

/** The entries appended by either MR.ADD or the scheduler. */
interface Appends {
  /** Each payload that may have been appended, with the minimum timestamp of its ID. */
  readonly possible: Array<[number: number, earliestMs: number]>;
  confirmedCount: number;
}

/** Returns every ID that is known to have been in the stream during `interval`. */
export function auditEntries(interval: AuditInterval): Set<Id> {
  const { stream, before, after, expectedState } = interval;
  const ids = new Set([...before.entries.keys(), ...after.entries.keys()]);
  const [added, scheduled] = [collectAddedEntries(interval, ids), collectScheduledEntries(interval)];
  const possible = new Map([...added.possible, ...scheduled.possible]);
  const addedCount = computeDelta('entries-added', before, after);
  const confirmedCount = added.confirmedCount + scheduled.confirmedCount;
  assertInRange(`the entries-added delta of ${after.key}`, addedCount, confirmedCount, possible.size);
  for (const [id, number] of after.entries) {
    expectedState.recordPayload(stream, id, number);
    if (before.entries.has(id)) continue;
    const earliestMs = possible.get(number);
    assertThat(id > before.lastId, `${formatId(id)} reappeared in ${after.key}`);
    assertThat(earliestMs !== undefined, `payload ${number} is duplicated or unexpected in ${after.key}`);
    assertThat(id >= 1000 * earliestMs, `payload ${number} was added before it was due`);
    possible.delete(number);
  }
  return ids;
}

/** Collects the entries of MR.ADD. A batch is atomic, so one entry in the stream confirms the whole batch. */
function collectAddedEntries({ stream, after, records, expectedState }: AuditInterval, ids: Set<Id>): Appends {
  const present = new Set(after.entries.values());
  const appends: Appends = { possible: [], confirmedCount: 0 };
  for (const { numbers, reply, canBeRejected } of filterByKind(records, 'add')) {
    if (reply && isError(reply)) continue;
    for (const number of numbers) appends.possible.push([number, 0]);
    if (reply || !canBeRejected || numbers.some((number) => present.has(number)))
      appends.confirmedCount += numbers.length;
    for (const [index, id] of toList(reply ?? []).entries()) {
      expectedState.recordPayload(stream, parseId(id), numbers[index]);
      ids.add(parseId(id));
    }
  }
  return appends;
}

function collectScheduledEntries({ before, after, records, expectedState }: AuditInterval): Appends {
  const newDueTimes = filterByKind(records, 'schedule').map(({ dueMs }) => dueMs);
  const dueTimes = new Set([...before.scheduleIds.keys(), ...newDueTimes]);
  const appends: Appends = { possible: [], confirmedCount: 0 };
  for (const dueMs of dueTimes) {
    const cancels = filterByKind(records, 'cancel').filter((record) => record.dueMs === dueMs);
    if (after.scheduleIds.has(dueMs))
      assertThat(cancels.length === 0, `the entry due at ${dueMs} is scheduled after its cancellation`);
    if (after.scheduleIds.has(dueMs) || cancels.some(isConfirmed)) continue;
    appends.possible.push([expectedState.scheduled.get(dueMs) as number, expectedState.getEarliestMs(dueMs)]);
    if (!cancels.some(isPossiblyApplied)) appends.confirmedCount++;
  }
  for (const dueMs of after.scheduleIds.keys())
    assertThat(dueTimes.has(dueMs), `the entry due at ${dueMs} is scheduled again`);
  assertThat(after.stats.scheduled === after.scheduleIds.size, `${after.key} has an entry scheduled twice`);
  return appends;
}
