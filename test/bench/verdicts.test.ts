import { expect, test } from 'vitest';
import { createComparison } from '../../bench/metrics.ts';
import { hasWorseTail, isGeneratorBound } from '../../bench/verdicts.ts';
import { createServerResult } from './server-results.ts';

const ROW = { name: 'row' };
const createBusyMetrics = (generatorBusyShare: number, entriesPerSecond = 1000) => ({
  generatorBusyShare,
  entriesPerSecond,
});

test('a ratio has the median and the extremes of its rounds', () => {
  const servers = [
    createServerResult('own', 300, 100, 400),
    createServerResult('a', 100, 200, 100),
    createServerResult('b', 50, 50, 200),
  ];
  expect(createComparison(ROW, servers).ratio).toEqual({ median: 2, lowest: 0.5, highest: 3 });
  expect(createComparison(ROW, servers.slice(0, 1)).ratio).toBeUndefined();
});

test('at a fixed rate, the server with the lower latency is the faster', () => {
  const servers = [400, 200, 800].map((p50Micros) => createServerResult('server', { p50Micros }));
  expect(createComparison({ ...ROW, isPaced: true }, servers).ratio?.median).toBe(0.5);
});

test('the generator is the bottleneck if its utilization is high in most rounds', () => {
  expect(
    createServerResult('own', createBusyMetrics(0.95), createBusyMetrics(0.92), createBusyMetrics(0.4))
      .isGeneratorBound,
  ).toBe(true);
  expect(
    createServerResult('own', createBusyMetrics(1), createBusyMetrics(0.6), createBusyMetrics(0.4)).isGeneratorBound,
  ).toBe(false);
});

test('a ratio is generator-bound only if the first server or the fastest peer is', () => {
  const compareWithPeerRate = (rate: number) =>
    createComparison(ROW, [
      createServerResult('own', 1000),
      createServerResult('a', 1000),
      createServerResult('b', createBusyMetrics(1, rate)),
    ]);
  expect(isGeneratorBound(compareWithPeerRate(2000))).toBe(true);
  expect(isGeneratorBound(compareWithPeerRate(500))).toBe(false);
});

test("p99 latency is compared with the fastest peer's", () => {
  const peers = [
    createServerResult('slow', { p99Micros: 1 }),
    createServerResult('fast', { entriesPerSecond: 9000, p99Micros: 50 }),
  ];
  expect(hasWorseTail(createComparison(ROW, [createServerResult('own', { p99Micros: 50 }), ...peers]))).toBe(false);
  expect(hasWorseTail(createComparison(ROW, [createServerResult('own', { p99Micros: 51 }), ...peers]))).toBe(true);
});
