import { describe, expect, test } from 'vitest';
import { checkStreamState } from '../../../src/tools/crashtest/model/check.ts';
import { EntryGenerator } from '../../../src/tools/crashtest/model/entry-generator.ts';
import {
  type AddRecord,
  type Entry,
  ExpectedState,
  GROUP_SUBJECT,
  type StreamState,
} from '../../../src/tools/crashtest/model/expected-state.ts';

const entryGenerator = new EntryGenerator(1);

/** Creates an expected state with the confirmed entries 1-0, 2-0 and 3-0 from one producer. */
function createFixture() {
  const expectedState = new ExpectedState('s', entryGenerator);
  const createEntry = (add: AddRecord, id: string): Entry => ({ id, fields: entryGenerator.createFields(add.serial) });
  const adds = [1, 2, 3].map(() => expectedState.recordAddSent('p'));
  const [a, b, c] = adds.map((add, index) => {
    expectedState.recordAddConfirmed(add, `${index + 1}-0`);
    return createEntry(add, `${index + 1}-0`);
  });
  const createState = (changes: Partial<StreamState> = {}): StreamState => ({
    entries: [a, b, c],
    corruptIds: new Set(),
    lastDeliveredId: '0-0',
    pending: new Map(),
    ...changes,
  });
  const findViolations = (changes?: Partial<StreamState>) =>
    [...expectedState.violations, ...checkStreamState(expectedState, createState(changes))].map(
      ({ kind, subject }) => `${kind} ${subject.slice(2)}`,
    );
  const deliverEntries = (...entries: Entry[]) =>
    expectedState.recordDeliveries('w', entries).map(({ delivery }) => delivery);
  return {
    expectedState,
    adds,
    a,
    b,
    c,
    createEntry,
    createState,
    findViolations,
    deliverEntries,
  };
}

function createPendingState(id: string, consumer = 'w', deliveries = 1) {
  return { lastDeliveredId: id, pending: new Map([[id, { consumer, deliveries }]]) };
}

describe('entries', () => {
  test('that match the replies pass', () => {
    expect(createFixture().findViolations()).toEqual([]);
  });

  test('that are missing are lost, unless their read failed with a corruption error', () => {
    const { a, c, findViolations } = createFixture();
    expect(findViolations({ entries: [a, c] })).toEqual(['lost 2-0']);
    expect(findViolations({ entries: [a, c], corruptIds: new Set(['2-0']) })).toEqual([]);
    expect(findViolations({ entries: [a], corruptIds: new Set(['2-0']) })).toEqual(['lost 3-0']);
  });

  test('that occur twice are duplicated, at any index', () => {
    const { a, b, c, findViolations } = createFixture();
    expect(findViolations({ entries: [a, b, c, { ...b, id: '4-0' }] })).toEqual(['duplicated 4-0']);
    expect(findViolations({ entries: [a, { ...c, id: '1-1' }, b, c] })).toEqual(['duplicated 1-1']);
    expect(findViolations({ entries: [a, b, b, c] })).toEqual(['duplicated 2-0']);
  });

  test("that are out of order, or under each other's IDs, are reordered", () => {
    const { a, b, c, findViolations } = createFixture();
    expect(findViolations({ entries: [a, c, b] })).toEqual(['reordered 2-0']);
    const swapped = [a, { ...c, id: b.id }, { ...b, id: c.id }];
    expect(findViolations({ entries: swapped })).toEqual(['reordered 2-0', 'reordered 3-0']);
  });

  test('are reordered if one sent after another was confirmed has the lower ID', () => {
    const { expectedState, a, b, c, createEntry, findViolations } = createFixture();
    const late = expectedState.recordAddSent('other');
    expectedState.recordAddConfirmed(late, '1-5');
    expect(findViolations({ entries: [a, createEntry(late, '1-5'), b, c] })).toEqual(['reordered 1-5']);
  });

  test('in flight may overtake those of another connection, but not of their own', () => {
    const { expectedState, a, b, c, createEntry, findViolations } = createFixture();
    const [first, second, other] = ['p', 'p', 'other'].map((producer) => expectedState.recordAddSent(producer));
    expect(findViolations({ entries: [a, b, c, createEntry(other, '4-0'), createEntry(first, '5-0')] })).toEqual([]);
    expect(findViolations({ entries: [a, b, c, createEntry(second, '4-0'), createEntry(first, '5-0')] })).toEqual([
      'reordered 5-0',
    ]);
  });

  test('with any field changed, dropped or added, or with a new ID, are altered', () => {
    const { a, b, c, findViolations } = createFixture();
    const changed = b.fields.map((field, index) => b.fields.with(index, `${field}\0`));
    for (const fields of [...changed, b.fields.slice(0, 2), [...b.fields, ...b.fields], []]) {
      expect(findViolations({ entries: [a, { ...b, fields }, c] })).toEqual(['altered 2-0']);
    }
    expect(findViolations({ entries: [a, { ...b, id: '2-1' }, c] })).toEqual(['altered 2-1']);
  });

  test('that were never sent, or were rejected, are invented', () => {
    const { expectedState, a, b, c, createEntry, findViolations } = createFixture();
    const rejected = expectedState.recordAddSent('p');
    expectedState.recordAddRejected(rejected);
    expect(findViolations()).toEqual([]);
    expect(findViolations({ entries: [a, b, c, createEntry(rejected, '4-0')] })).toEqual(['invented 4-0']);
    expect(findViolations({ entries: [a, b, c, { id: '4-0', fields: ['k'] }] })).toEqual(['invented 4-0']);
  });

  test('in flight may exist or not, but only once and intact', () => {
    const { expectedState, a, b, c, createEntry, findViolations } = createFixture();
    const d = createEntry(expectedState.recordAddSent('p'), '4-0');
    expect(findViolations()).toEqual([]);
    expect(findViolations({ entries: [a, b, c, d] })).toEqual([]);
    expect(findViolations({ entries: [a, b, c, d, { ...d, id: '5-0' }] })).toEqual(['duplicated 5-0']);
    expect(findViolations({ entries: [a, b, c, { ...d, fields: d.fields.slice(0, 2) }] })).toEqual(['altered 4-0']);
  });

  test('in flight must exist once a consumer has received them', () => {
    const { expectedState, createEntry, findViolations, deliverEntries } = createFixture();
    deliverEntries(createEntry(expectedState.recordAddSent('p'), '4-0'));
    expect(findViolations()).toEqual(['lost 4-0', 'deliveriesUndone 4-0']);
  });

  test('in flight keep the outcome that a check found', () => {
    const { expectedState, a, b, c, createEntry, createState, findViolations } = createFixture();
    const [kept, dropped] = [
      createEntry(expectedState.recordAddSent('p'), '4-0'),
      createEntry(expectedState.recordAddSent('p'), '5-0'),
    ];
    expectedState.resetToState(createState({ entries: [a, b, c, kept] }));
    expect(findViolations({ entries: [a, b, c, dropped] })).toEqual(['deletionsUndone 5-0', 'lost 4-0']);
    expect(expectedState.adds.size).toBe(4);
  });
});

describe('a deletion', () => {
  test('is optional in flight, and required once confirmed', () => {
    const { expectedState, adds, b, c, findViolations } = createFixture();
    expectedState.recordRemovalSent([adds[0]]);
    expect([...findViolations(), ...findViolations({ entries: [b, c] })]).toEqual([]);
    expectedState.recordRemovalReply([adds[0]], 1);
    expect(findViolations({ entries: [b, c] })).toEqual([]);
    expect(findViolations()).toEqual(['deletionsUndone 1-0']);
  });

  test('that was rejected does not explain a missing entry', () => {
    const { expectedState, adds, b, c, findViolations } = createFixture();
    expectedState.recordRemovalSent([adds[0]]);
    expectedState.recordRemovalReply([adds[0]], undefined);
    expect(findViolations({ entries: [b, c] })).toEqual(['lost 1-0']);
  });

  test('that finds nothing to delete reports a loss', () => {
    const { expectedState, adds, b, c, findViolations } = createFixture();
    expectedState.recordRemovalReply([adds[0]], 0);
    expect(findViolations({ entries: [b, c] })).toEqual(['lost 1-0']);
  });
});

describe('a delivery', () => {
  test('is undone if the last delivered ID regressed, or its pending entry is missing or changed', () => {
    const { a, findViolations, deliverEntries } = createFixture();
    deliverEntries(a);
    expect(findViolations(createPendingState('1-0'))).toEqual([]);
    const states = [
      {},
      { lastDeliveredId: undefined },
      { lastDeliveredId: '1-0' },
      createPendingState('1-0', 'x'),
      createPendingState('1-0', 'w', 2),
    ];
    for (const state of states) expect(findViolations(state)).toEqual(['deliveriesUndone 1-0']);
  });

  test('is not checked if reading the group fails with a corruption error', () => {
    const { a, findViolations, deliverEntries } = createFixture();
    deliverEntries(a);
    expect(findViolations({ lastDeliveredId: undefined, corruptIds: new Set([GROUP_SUBJECT]) })).toEqual([]);
  });

  test('in flight is optional, but only to the reading consumer, and without skipping entries', () => {
    const { expectedState, findViolations } = createFixture();
    expect(findViolations(createPendingState('1-0'))).toEqual(['deliveriesUndone 1-0']);
    expectedState.readingConsumers.add('w');
    expect([...findViolations(), ...findViolations(createPendingState('1-0'))]).toEqual([]);
    expect(findViolations(createPendingState('1-0', 'x'))).toEqual(['deliveriesUndone 1-0']);
    expect(findViolations(createPendingState('2-0'))).toEqual(['deliveriesUndone 1-0']);
  });

  test('that repeats an entry, or changes it, is detected immediately', () => {
    const { expectedState, a, b, deliverEntries } = createFixture();
    deliverEntries(a);
    deliverEntries(a, { ...b, fields: [] });
    expect(expectedState.violations.map(({ kind }) => kind)).toEqual(['duplicated', 'altered']);
  });

  test('moves to a claimant: optionally in flight, and permanently once confirmed', () => {
    const { expectedState, a, findViolations, deliverEntries } = createFixture();
    const deliveries = deliverEntries(a);
    expectedState.recordChangeSent(deliveries, 'x');
    expect([
      ...findViolations(createPendingState('1-0')),
      ...findViolations(createPendingState('1-0', 'x', 2)),
    ]).toEqual([]);
    expectedState.recordChangeReply(deliveries, 1);
    expect(findViolations(createPendingState('1-0', 'x', 2))).toEqual([]);
    expect(findViolations(createPendingState('1-0'))).toEqual(['deliveriesUndone 1-0']);
  });
});

describe('an acknowledgement', () => {
  test('is optional in flight, and required once confirmed, in later rounds too', () => {
    const { expectedState, a, createState, findViolations, deliverEntries } = createFixture();
    const deliveries = deliverEntries(a);
    expectedState.recordChangeSent(deliveries);
    expect([...findViolations(createPendingState('1-0')), ...findViolations({ lastDeliveredId: '1-0' })]).toEqual([]);
    expectedState.recordChangeReply(deliveries, 1);
    expect(findViolations(createPendingState('1-0'))).toEqual(['acknowledgementsUndone 1-0']);
    expectedState.resetToState(createState({ lastDeliveredId: '1-0' }));
    expect(findViolations()).toEqual(['acknowledgementsUndone 1-0']);
  });

  test('that was rejected leaves the entry pending', () => {
    const { expectedState, a, findViolations, deliverEntries } = createFixture();
    const deliveries = deliverEntries(a);
    expectedState.recordChangeSent(deliveries);
    expectedState.recordChangeReply(deliveries, undefined);
    expect(findViolations(createPendingState('1-0'))).toEqual([]);
    expect(findViolations({ lastDeliveredId: '1-0' })).toEqual(['deliveriesUndone 1-0']);
  });
});
