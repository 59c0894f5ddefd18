// Checks that the broker's tasks run no earlier than their deadlines, and within a tolerance after them.
import { formatId, type Id, isAckedByAll, type PendingRow } from '../model.ts';
import { assertEqual, assertThat } from './operation-records.ts';
import type { GroupView, Policy, StreamView } from './view.ts';

/** Allows for timer granularity and for the delay in detecting a clock step. */
const TOLERANCE_MS = 300;

/** The result of one XREADGROUP with the ID `>`. */
export interface Delivery {
  readonly atMs: number;
  readonly count: number;
  readonly ids: readonly Id[];
  readonly pendingAfter: number;
}

const isExhausted = ({ deliveries }: PendingRow, { maxdeliver = Infinity }: Policy): boolean =>
  deliveries >= maxdeliver;

function computeDueMs(row: PendingRow, policy: Policy): number {
  if (row.consumer === '') return 0;
  const { ackwait, backoff } = policy;
  if (!backoff || (ackwait && isExhausted(row, policy))) return row.atMs + (ackwait ?? Infinity);
  return row.atMs + (ackwait ?? 0) + getBackoffMs(row, policy);
}

function getBackoffMs({ deliveries }: PendingRow, { backoff = '0' }: Policy): number {
  const delaysMs = backoff.split(',').map(Number);
  return delaysMs[Math.max(1, Math.min(deliveries, delaysMs.length)) - 1];
}

/** Checks the due time of `after`, which is pending entry `before` after XNACK FAIL at `atMs`. */
export function checkBackoff(before: PendingRow, after: PendingRow, policy: Policy, atMs: number): void {
  const isDelayed = before.consumer !== '' && policy.backoff && !isExhausted(before, policy);
  const [actualMs, expectedMs] = [computeDueMs(after, policy), isDelayed ? atMs + getBackoffMs(before, policy) : 0];
  assertEqual(`the due time of ${formatId(after.id)} after XNACK FAIL`, actualMs, expectedMs);
}

/** Checks that an XAUTOCLAIM at `atMs`, with a min-idle-time above 0, was allowed to claim `ids`. */
export function checkClaim({ name, policy, pending }: GroupView, ids: readonly Id[], atMs: number): void {
  for (const row of pending.filter(({ id }) => ids.includes(id))) {
    const isInBackoff = row.atMs + (policy.ackwait ?? Infinity) <= atMs && atMs < computeDueMs(row, policy);
    assertThat(!isExhausted(row, policy), `${name} claimed ${formatId(row.id)} past MAXDELIVER`);
    assertThat(!isInBackoff, `${name} claimed ${formatId(row.id)} during its BACKOFF`);
  }
}

/** Checks `delivery` against the preceding state of the stream and `group`. Returns the redelivered entry count. */
export function checkDelivery({ entries }: StreamView, group: GroupView, delivery: Delivery): number {
  const { name, policy, lastId } = group;
  const { ids, atMs, count, pendingAfter } = delivery;
  const isDue = (row: PendingRow): boolean =>
    group.hasPolicy && !isExhausted(row, policy) && computeDueMs(row, policy) <= atMs;
  const due = new Set(group.pending.filter(isDue).map(({ id }) => id));
  const unread = [...entries.keys()].filter((id) => id > lastId);
  assertEqual(`the lag of ${name}`, group.stats.lag, unread.length + due.size);
  const redeliveredIds = ids.filter((id) => id <= lastId);
  for (const id of redeliveredIds) assertThat(due.delete(id), `${name} redelivered ${formatId(id)} before it was due`);
  const isSkipped = redeliveredIds.length < count && [...due].some((id) => entries.has(id));
  assertThat(!isSkipped, `${name} did not redeliver a due entry`);

  const deadLetterCount = group.pending.filter(
    (row) => isExhausted(row, policy) && computeDueMs(row, policy) <= atMs,
  ).length;
  const pendingCapacity =
    (policy.maxpending ?? Infinity) - (pendingAfter - (ids.length - redeliveredIds.length) - deadLetterCount);
  const expected = [
    ...redeliveredIds,
    ...unread.slice(0, Math.max(0, Math.min(count - redeliveredIds.length, pendingCapacity))),
  ];
  assertEqual(`the delivery to ${name}`, ids.map(formatId), expected.map(formatId));
  return redeliveredIds.length;
}

/** A period in which no client wrote and the clock did not step. */
export interface IdlePeriod {
  /** The wall time at the start of the period. */
  readonly sinceMs: number;
  readonly durationMs: number;
  /** Entries added before the period, whose add times the daemon has recorded. */
  readonly olderIds: ReadonlySet<Id>;
  /** Whether the clock stepped forward within MAXAGE before the period, which delays expiry by ID. */
  readonly followsForwardStep: boolean;
  /**
   * Whether the disk may be full, which suspends the broker tasks that log one effect per pending entry or ID range.
   */
  readonly canDiskBeFull: boolean;
}

/** Asserts that all work due at `period.sinceMs` has completed, or has reported an error. */
export function checkNothingOverdue(stream: StreamView, period: IdlePeriod): void {
  const { sinceMs, durationMs, canDiskBeFull } = period;
  // `waitMs` is doubled because a clock step can restart a timeout once.
  const hasElapsed = (waitMs = Infinity): boolean => !canDiskBeFull && 2 * waitMs + TOLERANCE_MS < durationMs;
  const { key, entries, retention, groups } = stream;
  const [nextDueMs = Infinity] = stream.scheduleIds.keys();
  assertThat(nextDueMs > sinceMs || stream.stats['schedule-error'], `${key} has an overdue scheduled entry`);
  for (const id of entries.keys()) {
    const isFinished = isAckedByAll(groups, id);
    const isOldById = !period.followsForwardStep && id < 1000 * (sinceMs - (retention.maxage ?? Infinity));
    const isOld = isOldById || (period.olderIds.has(id) && hasElapsed(retention.maxage));
    const isRemovable = isOld || (retention.acked && isFinished && !canDiskBeFull);
    assertThat(!isRemovable, `${key} retains ${formatId(id)} past its retention`);
  }
  for (const { name, policy, hasPolicy, pending, consumers, stats } of groups) {
    assertThat(consumers.length === 0 || !hasElapsed(policy.consumerttl), `${name} has a consumer past CONSUMERTTL`);
    for (const { id, atMs } of hasPolicy && !canDiskBeFull ? pending : []) {
      assertThat(atMs <= sinceMs + durationMs, `${name} delivered ${formatId(id)} ahead of the clock`);
      assertThat(
        entries.has(id) || stats.redriven,
        `${name} has a pending entry for the removed entry ${formatId(id)}`,
      );
    }
    const isOverdue = pending.some((row) => isExhausted(row, policy) && computeDueMs(row, policy) <= sinceMs);
    assertThat(!isOverdue || stats['dead-letter-error'], `${name} has a dead letter that is overdue`);
  }
}
