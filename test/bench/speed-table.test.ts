import { expect, test } from 'vitest';
import { type Comparison, createComparison } from '../../bench/metrics.ts';
import { formatNotes, SpeedTable } from '../../bench/report/speed-table.ts';
import { createServerResult } from './server-results.ts';

function formatCells(comparison: Comparison): string[] {
  const row = new SpeedTable(['row'], ['own', 'peer']).formatRow(comparison);
  return row
    .split('|')
    .slice(2, -1)
    .map((cell) => cell.trim());
}

test('a row contains both rates, the ratio, its spread, the verdict and both costs', () => {
  const comparison = createComparison({ name: 'row', target: 2.5 }, [
    createServerResult('own', 2000, 3000),
    createServerResult('peer', 1000, 1000),
  ]);
  expect(formatCells(comparison)).toEqual([
    '2,500',
    '1,000',
    '2.50x',
    '2.00–3.00',
    '2.5x met',
    '2.00 / 2.00',
    '5.00 / 5.00',
  ]);
});

test('a narrow loss is in bold, and is not rounded up to parity', () => {
  const own = createServerResult('own', { entriesPerSecond: 999, p99Micros: 3000 });
  const cells = formatCells(createComparison({ name: 'row' }, [own, createServerResult('peer', 1000)]));
  expect(cells.slice(2, 6)).toEqual(['**0.99x**', '-', '1x **missed**', '**3.00** / 2.00']);
});

test('a skipped peer is shown with its missing feature', () => {
  const comparison = createComparison(
    { name: 'row' },
    [createServerResult('own', 1000)],
    [{ name: 'peer', lacks: 'TLS' }],
  );
  expect(formatCells(comparison).slice(1, 3)).toEqual(['no TLS', '-']);
});

test('a generator-bound rate is marked and explained', () => {
  const comparison = createComparison({ name: 'row' }, [
    createServerResult('own', { generatorBusyShare: 1 }),
    createServerResult('peer', 500),
  ]);
  expect(formatCells(comparison).slice(0, 2)).toEqual(['†1,000', '500']);
  expect(formatNotes([comparison])).toContain('† The load generator was the bottleneck');
});
