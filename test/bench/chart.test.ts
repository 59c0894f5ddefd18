import { expect, test } from 'vitest';
import { type Bar, drawChart } from '../../bench/report/chart.ts';
import { createLogAxis } from '../../bench/report/log-axis.ts';
import { computeSpread } from '../../bench/statistics.ts';

const renderChart = (text: string, ...bars: Bar[]) => drawChart({ title: text, subtitle: text, footnote: text, bars });

test('escapes markup in labels', () => {
  const name = '<b a="1">&';
  const svg = renderChart(name, { label: name, ratio: computeSpread([1]) });
  expect(svg).not.toContain('<b ');
  expect(svg).toContain('&#60;b a=&#34;1&#34;&#62;&#38;');
});

test('0.5x and 2x are equidistant from 1x, and the axis includes every ratio', () => {
  const { ticks, getPosition } = createLogAxis([0.2, 3], 100, 600);
  expect(ticks).toEqual([0.125, 0.25, 0.5, 1, 2, 4]);
  expect([0.125, 0.5, 1, 2, 4].map(getPosition)).toEqual([100, 300, 400, 500, 600]);
});

test('reciprocal ratios have equal bar widths, and a failure is labelled', () => {
  const bars = [0.5, 2].map((ratio) => ({ label: 'row', ratio: computeSpread([ratio]) }));
  const svg = renderChart('chart', ...bars, { label: 'broken', ratio: undefined });
  const getBarWidth = (style: string) => Number(new RegExp(`width="([\\d.]+)"[^>]*class="${style}"`).exec(svg)?.[1]);
  expect(getBarWidth('loss')).toBeGreaterThan(100);
  expect(getBarWidth('loss')).toBe(getBarWidth('win'));
  expect(svg).toContain('>failed<');
  expect(svg).not.toContain('NaN');
});
