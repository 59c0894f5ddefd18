import { expect, test } from 'vitest';
import { listUnsupportedFeatures } from '../../../src/tools/import/stream/unsupported-features.ts';

test("a stream's retention, schedule and policies are listed only when it has them", () => {
  const none = ['retention', ['max-age', null], 'scheduled', '0', 'groups', [['name', 'g', 'policy', null]]];
  const all = ['retention', ['max-age', '5'], 'scheduled', '2', 'groups', [['policy', ['max-deliveries', '3']]]];
  expect(listUnsupportedFeatures(['length', '3'])).toEqual([]);
  expect(listUnsupportedFeatures(none)).toEqual([]);
  expect(listUnsupportedFeatures(all)).toEqual(['retention settings', 'scheduled entries', 'group policies']);
});
