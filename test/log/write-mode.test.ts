import { expect, test } from 'vitest';
import { chooseWriteMode, SMALL_BATCH_BYTES, type WriteConditions, type WriteMode } from '../../src/log/write-mode.ts';

const SMALL_AWAITED_BATCH: WriteConditions = {
  canWriteThrough: true,
  isLarge: false,
  stagedBytes: SMALL_BATCH_BYTES - 1,
  isSyncing: false,
  isWriteFast: true,
  isSyncFast: true,
};

test.each<[WriteMode, Partial<WriteConditions>]>([
  ['inline-write-through', {}],
  ['inline-write-through', { isWriteFast: false }],
  ['async-write-through', { stagedBytes: SMALL_BATCH_BYTES }],
  ['async-write-through', { isSyncFast: false }],
  ['async-write', { isLarge: true }],
  ['async-write', { isSyncing: true }],
  ['inline-write', { canWriteThrough: false }],
  ['inline-write', { canWriteThrough: false, stagedBytes: SMALL_BATCH_BYTES, isSyncFast: false }],
  ['async-write', { canWriteThrough: false, isWriteFast: false }],
  ['async-write', { canWriteThrough: false, isLarge: true }],
  ['async-write', { canWriteThrough: false, isSyncing: true }],
])('chooses %s for a small awaited batch with %j', (expectedMode, overrides) => {
  expect(chooseWriteMode({ ...SMALL_AWAITED_BATCH, ...overrides })).toBe(expectedMode);
});
