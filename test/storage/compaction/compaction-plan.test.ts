import { expect, test } from 'vitest';
import { MIB } from '../../../src/base/limits.ts';
import { CompactedSegment, FIRST_COMPACTED_PAGE, Segment } from '../../../src/log/segment.ts';
import { type CompactionState, planCompaction } from '../../../src/storage/compaction/compaction-plan.ts';

const SEGMENT_BYTES = 100 * MIB;

/** Creates a commit log segment usage for each of `livePercents`. Each segment's `firstPage` is its array index. */
const createLogUsages = (livePercents: number[], isRemote = false) =>
  livePercents.map((percent, index) => ({
    segment: new Segment(index, SEGMENT_BYTES),
    isRemote,
    bytes: SEGMENT_BYTES,
    liveBytes: percent * MIB,
  }));

const createCompactedUsages = (livePercents: number[], bytes = SEGMENT_BYTES) =>
  livePercents.map((percent, index) => ({
    segment: new CompactedSegment(FIRST_COMPACTED_PAGE + index, Math.ceil(bytes / 4080), bytes),
    isRemote: false,
    bytes,
    liveBytes: (percent * bytes) / 100,
  }));

function getPlan(usages, state: Partial<CompactionState> = {}) {
  const plan = planCompaction(Object.freeze(usages), {
    priority: 'quiescent',
    segmentBytes: SEGMENT_BYTES,
    minReclaimableBytes: 10 * MIB,
    replayFromPage: 1000,
    activePage: 1000,
    matureEndPage: 1000,
    isThrottled: false,
    isReusingBlocks: false,
    isArchiveReachable: false,
    drainedSegments: new WeakSet(),
    ...state,
  });
  const getIndexes = (selected) => selected.map(({ segment }) => segment.firstPage % FIRST_COMPACTED_PAGE);
  return { ...plan, dead: getIndexes(plan.dead), batches: plan.batches.map(getIndexes) };
}

test.each([
  ['quiescent', [1, 2, 3]],
  ['lowSpace', [1, 2, 3, 4, 5]],
] as const)('priority %s deletes dead segments, and rewrites those below its live fraction', (priority, expected) => {
  const { dead, batches } = getPlan(createCompactedUsages([0, 49, 50, 74, 75, 89, 90]), { priority });
  expect([dead, batches.flat()]).toEqual([[0], expected]);
});

test('sparse segments are ordered by live fraction, in batches of one segment, or half of one on a full disk', () => {
  const usages = createCompactedUsages([60, 30, 10, 20, 20]);
  expect(getPlan(usages).batches).toEqual([[2, 3, 4, 1], [0]]);
  expect(getPlan(usages, { priority: 'lowSpace' }).batches).toEqual([[2, 3, 4], [1], [0]]);
});

test.each([
  ['busy', [0, 1]],
  ['idle', [0, 1, 2]],
] as const)('priority %s keeps one segment of garbage, in the fullest sparse segments', (priority, expected) => {
  const usages = createCompactedUsages([10, 20, 49, 50, 65, 75]);
  expect(getPlan(usages.slice(0, 1), { priority }).batches).toEqual([]);
  expect(getPlan(usages, { priority }).batches.flat()).toEqual(expected);
});

test('under load, up to minReclaimableBytes of garbage is kept', () => {
  const usages = createCompactedUsages([40, 10]);
  expect(getPlan(usages, { priority: 'busy', minReclaimableBytes: 120 * MIB }).batches).toEqual([[1]]);
  expect(getPlan(usages, { priority: 'busy', minReclaimableBytes: 150 * MIB }).batches).toEqual([]);
});

test('on a full disk, the limit of half a segment applies to the compressed size of a batch', () => {
  const usages = createCompactedUsages([45, 45, 45]);
  for (const { segment } of usages) segment.fileBytes /= 10;
  expect(getPlan(usages, { priority: 'lowSpace' }).batches).toEqual([[0, 1], [2]]);
});

test('mature commit log segments are compacted in order, unless ingest needs the CPU', () => {
  const usages = createLogUsages([90, 80, 90, 90]);
  expect(getPlan(usages, { matureEndPage: 3 }).batches).toEqual([[0], [1], [2]]);
  expect(getPlan(usages, { priority: 'busy', isThrottled: true }).batches).toEqual([]);
});

test('immature segments are rewritten only for four segments of garbage, or on a full disk', () => {
  const state = { matureEndPage: 0 };
  expect(getPlan(createLogUsages([1, 1, 1, 1]), state).batches).toEqual([]);
  expect(getPlan(createLogUsages([2, 2, 1, 2, 2]), state).batches).toEqual([[2]]);
  expect(getPlan(createLogUsages([1, 95]), { ...state, priority: 'lowSpace' }).batches).toEqual([[0], [1]]);
});

test('a segment with many scattered reads is compacted at any age and load, after a roll if it is active', () => {
  const usages = createLogUsages([90, 90, 90]);
  const state = { priority: 'busy', isThrottled: true, matureEndPage: 0, replayFromPage: 0, activePage: 2 } as const;
  expect(getPlan(usages, state)).toMatchObject({ batches: [], needsRoll: false });
  for (const { segment } of usages.slice(1)) segment.scatteredReadCount = SEGMENT_BYTES / 4096 / 4;
  expect(getPlan(usages, state)).toMatchObject({ batches: [[1]], needsRoll: true });
});

test('small compacted segments are merged once there are eight', () => {
  expect(getPlan(createCompactedUsages(Array(7).fill(100), MIB)).batches).toEqual([]);
  expect(getPlan(createCompactedUsages(Array(8).fill(100), MIB)).batches).toEqual([[0, 1, 2, 3, 4, 5, 6, 7]]);
});

test('segments that recovery replays are kept, and request snapshots unless the daemon is busy', () => {
  const expected = { dead: [0], batches: [], waitingFromPage: 2, needsRoll: false, needsSnapshots: true };
  expect(getPlan(createLogUsages([0, 100, 0, 10]), { replayFromPage: 1, matureEndPage: 0 })).toEqual(expected);
  const usages = createLogUsages([0]);
  expect(getPlan(usages, { replayFromPage: 0, priority: 'busy' }).needsSnapshots).toBe(false);
  expect(getPlan(usages, { replayFromPage: 0, minReclaimableBytes: 200 * MIB }).needsSnapshots).toBe(false);
});

test.each([
  ['quiescent', true, [[1]]],
  ['quiescent', false, []],
  ['lowSpace', true, []],
] as const)('evicted segments at priority %s, archive reachable: %s', (priority, isArchiveReachable, batches) => {
  expect(getPlan(createLogUsages([0, 10], true), { priority, isArchiveReachable })).toMatchObject({
    dead: [0],
    batches,
  });
});

test('while reserve blocks are reused, nothing is copied, and snapshots require four dead segments', () => {
  const state = { isReusingBlocks: true, replayFromPage: 2 };
  const expected = { dead: [0], batches: [], needsSnapshots: false };
  expect(getPlan(createLogUsages([0, 10, 0, 0, 0, 10]), state)).toMatchObject(expected);
  expect(getPlan(createLogUsages([0, 10, 0, 0, 0, 0]), state).needsSnapshots).toBe(true);
});
