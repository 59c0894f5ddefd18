import { expect, test } from 'vitest';
import { type Selection, selectSuites } from '../../bench/selection.ts';
import { WIDE } from '../../bench/workloads/wide.ts';

const listScenarios = (selection: Selection) =>
  selectSuites(selection)
    .flatMap(({ scenarios }) => scenarios)
    .map(({ name }) => name);

const listSuites = (selection: Selection) =>
  selectSuites(selection)
    .filter(({ workloads }) => workloads.length > 0)
    .map(({ name, workloads, rounds }) => [name, workloads.length, rounds]);

test('the quick mode runs the headline workloads and the HTTP targets, and the full one every suite', () => {
  expect(listSuites({})).toEqual([
    ['speed', 9, 2],
    ['http', 3, 1],
  ]);
  expect(listSuites({ suite: 'http' })).toEqual([['http', 6, 1]]);
  expect(listScenarios({})).toEqual(['event-readers', 'stalled-reader']);
  expect(listSuites({ full: true })).toEqual([
    ['speed', 9, 5],
    ['wide', WIDE.length, 3],
    ['http', 6, 5],
  ]);
  expect(listScenarios({ full: true })).toContain('capped');
  expect(listSuites({ full: true, suite: 'speed', rounds: 7 })).toEqual([['speed', 9, 7]]);
});

test('a pattern applies to every suite', () => {
  const only = /^range of 100$|MULTI|capped/;
  expect(listSuites({ only })).toEqual([
    ['speed', 1, 2],
    ['wide', 1, 2],
  ]);
  expect(listScenarios({ only })).toEqual(['capped']);
});

test("the mean's target applies only to the complete suite", () => {
  expect(selectSuites({})[0].meanTarget).toBe(2);
  expect(selectSuites({ only: /add/ })[0].meanTarget).toBeUndefined();
});

test('the huge scenario runs only when selected by name', () => {
  expect(listScenarios({ suite: 'all' })).not.toContain('huge');
  expect(listScenarios({ suite: 'all', only: /./ })).not.toContain('huge');
  expect(listScenarios({ suite: 'all', only: /huge/ })).toEqual(['huge']);
  expect(listScenarios({ suite: 'all', huge: true })).toContain('huge');
});

test('a selection that leaves nothing to run is rejected', () => {
  expect(() => selectSuites({ suite: 'speed', only: /capped/ })).toThrow(/matches nothing/);
});
