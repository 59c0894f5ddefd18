// Checks that a view is consistent with an earlier view, the operations between the two, and the broker's rules.
import { formatId } from '../model.ts';
import { auditEntries } from './audit-entries.ts';
import { auditGroup } from './audit-group.ts';
import { auditRetention } from './audit-retention.ts';
import type { ExpectedState } from './expected-state.ts';
import {
  assertEqual,
  assertThat,
  filterByKind,
  isConfirmed,
  isPossiblyApplied,
  type OperationRecord,
} from './operation-records.ts';
import {
  type DeadLetter,
  findStreamView,
  getGroupNames,
  getStreamNumber,
  parseStreamNumber,
  type StreamView,
  type View,
} from './view.ts';

/** Two views of one stream, and the operations on the stream between the views. */
export interface AuditInterval {
  readonly stream: number;
  readonly before: StreamView;
  readonly after: StreamView;
  readonly deadLettersBefore: readonly DeadLetter[];
  readonly deadLettersAfter: readonly DeadLetter[];
  readonly records: readonly OperationRecord[];
  readonly expectedState: ExpectedState;
  /** The monotonic time of the audit. */
  readonly elapsedMs: number;
}

type AuditContext = Pick<AuditInterval, 'records' | 'expectedState' | 'elapsedMs'>;

/** Throws a Violation unless `after` is consistent with `before` and the `context.records` between them. */
export function auditViews(before: View, after: View, context: AuditContext): void {
  const records = context.records.filter(
    ({ writeNumber }) => before.writeNumber < writeNumber && writeNumber <= after.writeNumber,
  );
  const keys = computeExpectedKeys(before, records);
  const actual = new Map(after.streams.map((view) => [getStreamNumber(view), view.key]));
  assertEqual('the list of streams', [...actual].sort(), [...keys].sort());
  const deadLetterRetention =
    filterByKind(records, 'retain dead letters').at(-1)?.retention ?? before.deadLetterRetention;
  assertEqual('the retention of the dead-letter stream', after.deadLetterRetention, deadLetterRetention);
  auditDeadLetters(before, records, after);
  for (const view of after.streams) {
    const stream = getStreamNumber(view);
    const interval: AuditInterval = {
      ...context,
      stream,
      before: findStreamView(before, stream) ?? createEmptyStreamView(stream),
      after: view,
      deadLettersBefore: before.deadLetters,
      deadLettersAfter: after.deadLetters,
      records: records.filter((record) => record.stream === stream),
    };
    auditRules(interval);
    const ids = auditEntries(interval);
    auditRetention(interval, ids);
    for (const index of view.groups.keys()) auditGroup(interval, index, ids);
  }
}

function computeExpectedKeys({ streams }: View, records: readonly OperationRecord[]): Map<number, string> {
  const keys = new Map(streams.map((view) => [getStreamNumber(view), view.key]));
  for (const record of records) {
    if (record.kind === 'create' || record.kind === 'rename') keys.set(record.stream, record.key);
    else if (record.kind === 'delete') keys.delete(record.stream);
  }
  return keys;
}

function auditRules({ stream, before, after, records }: AuditInterval): void {
  const retention = filterByKind(records, 'retain').at(-1)?.retention ?? before.retention;
  assertEqual(`the retention of ${after.key}`, after.retention, retention);
  const names = after.groups.map(({ name }) => name);
  assertEqual(`the group list of ${after.key}`, names, getGroupNames(stream));
}

/** Checks that deleting a stream keeps its dead letters, and that none is added for it afterwards. */
function auditDeadLetters(before: View, records: readonly OperationRecord[], after: View): void {
  const liveStreams = [...before.streams, ...after.streams].map(getStreamNumber);
  liveStreams.push(...filterByKind(records, 'create').map(({ stream }) => stream));
  const isOrphan = ({ group }: DeadLetter): boolean => !liveStreams.includes(parseStreamNumber(group));
  const discards = filterByKind(records, 'discard');
  const remainingIds = new Set(after.deadLetters.map(({ id }) => id));
  for (const { deadLetter } of discards.filter(isConfirmed))
    assertThat(!remainingIds.has(deadLetter.id), `deleted dead letter ${formatId(deadLetter.id)} reappeared`);
  for (const { id } of before.deadLetters.filter(isOrphan)) {
    const isDiscarded = discards.some((record) => record.deadLetter.id === id && isPossiblyApplied(record));
    assertThat(remainingIds.has(id) || isDiscarded, `dead letter ${formatId(id)} of a deleted stream is lost`);
  }
  for (const { id } of after.deadLetters.filter(isOrphan)) {
    const isOld = before.deadLetters.some((deadLetter) => deadLetter.id === id);
    assertThat(isOld, `dead letter ${formatId(id)} was added for a deleted stream`);
  }
}

function createEmptyStreamView(stream: number): StreamView {
  const emptyGroup = { lastId: 0, consumers: [], pending: [], policy: {}, hasPolicy: false, stats: {} };
  const groups = getGroupNames(stream).map((name) => ({ ...emptyGroup, name, redriven: new Set<number>() }));
  return { key: '', lastId: 0, entries: new Map(), scheduleIds: new Map(), retention: {}, stats: {}, groups };
}
