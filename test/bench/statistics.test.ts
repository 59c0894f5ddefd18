import { expect, test } from 'vitest';
import { computeGeometricMean, computeMedian, computePairedRatios, Histogram } from '../../bench/statistics.ts';

test('the median orders numerically, and averages the middle two of an even count', () => {
  expect(computeMedian([100, 9, 20])).toBe(20);
  expect(computeMedian([100, 9, 20, 30])).toBe(25);
  expect(computeMedian([7])).toBe(7);
});

test('a doubling and a halving cancel in the geometric mean', () => {
  expect(computeGeometricMean([2, 0.5])).toBeCloseTo(1);
  expect(computeGeometricMean([1, 3, 9])).toBeCloseTo(3);
});

test('a paired ratio compares with whichever peer was fastest in each round', () => {
  const rounds = [
    [200, 100, 50],
    [30, 5, 10],
    [400, 10, 400],
  ];
  expect(computePairedRatios(rounds)).toEqual([2, 3, 1]);
});

test('percentiles are within half a percent', () => {
  const histogram = new Histogram();
  for (let micros = 1; micros <= 10_000; micros++) histogram.record(micros);
  for (const percent of [1, 50, 99, 100]) {
    expect(Math.abs(histogram.getPercentile(percent) / (percent * 100) - 1)).toBeLessThan(0.005);
  }
});

test('latencies beyond either end of the histogram still count', () => {
  const histogram = new Histogram();
  expect(histogram.getPercentile(50)).toBeNaN();
  histogram.record(0);
  histogram.record(1e15);
  expect(histogram.getPercentile(50)).toBe(1);
  expect(histogram.getPercentile(100)).toBeGreaterThan(3600e6);
});
