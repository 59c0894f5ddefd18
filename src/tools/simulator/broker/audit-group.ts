// Checks that each entry has exactly one state per group, and changes state only by these transitions.
//
//   unread ──> pending <──> dead-lettered ──> finished, by XDEL
//      │          ├─────────────────────────> finished, by XACK
//      └──────────┴─────────────────────────> finished, by XTRIM or by retention (counted as missed), unless redriven
import { formatId, type Id } from '../model.ts';
import type { AuditInterval } from './audit.ts';
import {
  assertEqual,
  assertInRange,
  assertThat,
  computeDelta,
  filterByKind,
  isConfirmed,
  isPossiblyApplied,
  type OperationRecord,
} from './operation-records.ts';
import type { DeadLetter, GroupView, Policy, StreamView } from './view.ts';

type EntryState = 'unread' | 'pending' | 'dead-lettered' | 'finished';

/** The views and operations of one consumer group in an `AuditInterval`. */
interface GroupInterval {
  readonly before: GroupView;
  readonly after: GroupView;
  /** The operations on the group or on its dead letters. */
  readonly records: readonly OperationRecord[];
  /** Every policy that the group had during the interval. */
  readonly policies: readonly Policy[];
}

export function auditGroup(interval: AuditInterval, index: number, streamIds: ReadonlySet<Id>): void {
  const [before, after] = [interval.before.groups[index], interval.after.groups[index]];
  const records = interval.records.filter((record) => 'group' in record && record.group === after.name);
  const policies = [before.policy, ...filterByKind(records, 'policy').map(({ policy }) => policy)];
  const group = { before, after, records, policies };
  assertEqual(`the policy of ${after.name}`, after.policy, policies.at(-1));
  assertThat(after.lastId >= before.lastId, `the last delivered ID of ${after.name} regressed`);
  auditEntryStates(interval, group, streamIds);
  auditDeadLetters(interval, group);
  auditDeliveries(group);
}

const filterDeadLetters = (deadLetters: readonly DeadLetter[], { name }: GroupView): DeadLetter[] =>
  deadLetters.filter(({ group }) => group === name);

function getEntryStates(group: GroupView, deadLetters: readonly DeadLetter[]): Map<Id, EntryState> {
  const states = new Map<Id, EntryState>(group.pending.map(({ id }) => [id, 'pending']));
  for (const { sourceId: id } of filterDeadLetters(deadLetters, group)) {
    assertThat(!states.has(id), `${formatId(id)} is both dead-lettered and ${states.get(id)} in ${group.name}`);
    states.set(id, 'dead-lettered');
  }
  return states;
}

function getUntrackedState(id: Id, stream: StreamView, group: GroupView): EntryState {
  return id > stream.lastId || (id > group.lastId && stream.entries.has(id)) ? 'unread' : 'finished';
}

function auditEntryStates(interval: AuditInterval, group: GroupInterval, streamIds: ReadonlySet<Id>): void {
  const { before, after, records } = group;
  const { name } = after;
  const earlier = getEntryStates(before, interval.deadLettersBefore);
  const later = getEntryStates(after, interval.deadLettersAfter);
  const acks = filterByKind(records, 'acknowledge');
  const discards = filterByKind(records, 'discard');
  let missed = 0;
  for (const id of new Set([...streamIds, ...earlier.keys(), ...later.keys()])) {
    const from = earlier.get(id) ?? getUntrackedState(id, interval.before, before);
    const to = later.get(id) ?? getUntrackedState(id, interval.after, after);
    const removals = [
      ...acks.filter((ack) => ack.id === id),
      ...discards.filter(({ deadLetter }) => deadLetter.sourceId === id),
    ];
    const transition = `for ${name}, ${formatId(id)} was ${from} and is ${to}`;
    if (from === 'finished' || removals.some(isConfirmed)) {
      assertThat(to === 'finished', `${transition}, expected finished`);
      continue;
    }
    const isDetached = from === 'dead-lettered' || before.redriven.has(id);
    const isInStream = interval.after.entries.has(id);
    if (to === 'pending' && isDetached) after.redriven.add(id);
    if (to !== 'finished' || removals.some(isPossiblyApplied)) continue;
    assertThat(!isDetached && !isInStream, `${transition}, so it is lost`);
    if (from === 'unread' || interval.before.entries.has(id)) missed++;
  }
  // A pending entry whose stream entry was dropped counts as missed, unless it had been dead-lettered.
  if (computeDelta('redriven', before, after) === 0) {
    for (const { id } of after.pending) {
      if (streamIds.has(id) && !interval.after.entries.has(id) && !after.redriven.has(id)) missed++;
    }
  }
  const min = filterByKind(interval.records, 'trim').length > 0 ? 0 : missed;
  assertInRange(`the missed delta of ${name}`, computeDelta('missed', before, after), min, Infinity);
}

function auditDeadLetters(interval: AuditInterval, { before, after, records, policies }: GroupInterval): void {
  const { name } = after;
  const earlier = filterDeadLetters(interval.deadLettersBefore, before);
  const later = filterDeadLetters(interval.deadLettersAfter, after);
  const newDeadLetters = later.filter(({ id }) => !earlier.some((deadLetter) => deadLetter.id === id));
  const minDeliveries = Math.min(...policies.map(({ maxdeliver }) => maxdeliver ?? Infinity));
  for (const { sourceId, number } of later) interval.expectedState.recordPayload(interval.stream, sourceId, number);
  for (const { sourceId, deliveries } of newDeadLetters)
    assertThat(deliveries >= minDeliveries, `${formatId(sourceId)} was dead-lettered after ${deliveries} deliveries`);
  const [deadLettered, redriven] = ['dead-lettered', 'redriven'].map((counter) => computeDelta(counter, before, after));
  assertInRange(`the dead-lettered delta of ${name}`, deadLettered, newDeadLetters.length, Infinity);
  assertInRange(`the redriven delta of ${name}`, redriven, 0, Infinity);
  const discards = filterByKind(records, 'discard');
  const missingCount = earlier.length + deadLettered - redriven - later.length;
  const [min, max] = [isConfirmed, isPossiblyApplied].map((predicate) => discards.filter(predicate).length);
  assertInRange(`the number of missing dead letters of ${name}`, missingCount, min, max);
}

function auditDeliveries({ before, after, records, policies }: GroupInterval): void {
  const { name } = after;
  const reads = filterByKind(records, 'read');
  const [min, max] = [0, Infinity].map((fallback) =>
    reads.reduce((sum, { redelivered }) => sum + (redelivered ?? fallback), 0),
  );
  assertInRange(`the redelivered delta of ${name}`, computeDelta('redelivered', before, after), min, max);
  const claimCount = filterByKind(records, 'claim').length;
  const deletions = filterByKind(records, 'delete consumer');
  const knownConsumers = [...after.consumers, ...deletions.map(({ consumer }) => consumer)];
  assertInRange(
    `the consumers-removed delta of ${name}`,
    computeDelta('consumers-removed', before, after),
    before.consumers.filter((consumer) => !knownConsumers.includes(consumer)).length,
    policies.some(({ consumerttl }) => consumerttl) ? before.consumers.length + reads.length + claimCount : 0,
  );
}
