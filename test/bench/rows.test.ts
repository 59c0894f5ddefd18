import { expect, test } from 'vitest';
import { createBelowTarget, createPeerTarget, createRatioRow, createRow } from '../../bench/scale/rows.ts';

const half = createPeerTarget('half', (own, peer) => own <= peer / 2);
const isTargetMet = (own: number | undefined, peer: number | undefined, target = half) =>
  createRow('measure', 'ms', { own, peer }, (metric) => metric, target).met;

test("a target applies to millrace's value, not the peer's", () => {
  expect(isTargetMet(5, 10)).toBe(true);
  expect(isTargetMet(6, 10)).toBe(false);
  expect(isTargetMet(49, 127, createBelowTarget(50, 'ms'))).toBe(true);
  expect(isTargetMet(50, 1, createBelowTarget(50, 'ms'))).toBe(false);
});

test('a target is neither met nor missed if a required value is missing', () => {
  expect(isTargetMet(5, undefined)).toBeUndefined();
  expect(isTargetMet(undefined, 10)).toBeUndefined();
});

test("a ratio row divides millrace's value by the peer's, and has no verdict without a peer", () => {
  const createHalfRow = (own: number, peer?: number) =>
    createRatioRow('measure', 'factor', { own, peer }, (metric) => metric, createBelowTarget(0.5, 'factor'));
  expect(createHalfRow(4, 10)).toMatchObject({ millrace: 0.4, met: true });
  expect(createHalfRow(5, 10)).toMatchObject({ millrace: 0.5, met: false });
  expect(createHalfRow(4)).toMatchObject({ millrace: undefined, met: undefined });
});
