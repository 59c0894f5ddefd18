import { expect, test } from 'vitest';
import { crashAtEveryStep, flipEveryByte } from '../../../src/tools/simulator/sweep.ts';

test('recovers the expected state after a crash at any disk call of a small workload', {
  timeout: 600_000,
}, async () => {
  const counts = new Map();
  await crashAtEveryStep(2, counts);
  expect(counts.get('crash points')).toBeGreaterThan(100);
  expect(counts.get('crash points after a compaction began')).toBeGreaterThan(20);
});

// This test flips only a sample of the bytes. `millrace simulate --sweep` flips every byte, which takes minutes.
test('recovers the expected state after a bit flip in any file', { timeout: 600_000 }, async () => {
  const counts = new Map();
  await flipEveryByte(1, counts, 23);
  expect(counts.get('flips corrected')).toBeGreaterThan(100);
  expect(counts.get('flips repaired from parity')).toBeGreaterThan(20);
});
