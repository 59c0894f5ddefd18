/** Renders speed ratios as bars from 1x: to the right where millrace is faster, and to the left where it is slower. */
import type { Spread } from '../statistics.ts';
import { STYLE } from './chart-style.ts';
import { createLogAxis, type LogAxis } from './log-axis.ts';
import { GENERATOR_MARK } from './speed-table.ts';
import { renderElement, renderTextElement } from './svg.ts';
import { formatRatio } from './units.ts';

const WIDTH = 880;
const MARGIN = 24;
const PLOT = { left: 340, right: 770, top: 100 };
const ROW_HEIGHT = 26;
const BAR_HEIGHT = 14;
const LINE_HEIGHT = 20;
/** The offset from the vertical centre of a text line to its baseline. */
const BASELINE = 4.5;
/** The width of one legend character in a wide font. */
const LETTER_WIDTH = 6.6;

export interface Bar {
  readonly label: string;
  /** millrace's speed relative to the peer. Undefined if the workload failed. */
  readonly ratio: Spread | undefined;
  readonly target?: number;
  readonly isGeneratorBound?: boolean;
  readonly isSummary?: boolean;
}

export interface Chart {
  readonly title: string;
  readonly subtitle: string;
  readonly footnote: string;
  readonly bars: readonly Bar[];
}

function renderLabel(x: number, y: number, text: string, style = ''): string {
  return renderTextElement('text', { x, y: y + BASELINE, class: style }, text);
}

function renderBar(from: number, to: number, y: number, style: 'win' | 'loss'): string {
  const width = Math.abs(to - from);
  return renderElement('rect', {
    x: Math.min(from, to),
    y: y - BAR_HEIGHT / 2,
    width,
    height: BAR_HEIGHT,
    class: style,
  });
}

function renderWhisker(from: number, to: number, y: number): string {
  const [left, right] = [from.toFixed(1), to.toFixed(1)];
  return renderElement('path', { d: `M${left} ${y - 4}v8m0 -4H${right}m0 -4v8`, fill: 'none', class: 'mark' });
}

function renderDiamond(x: number, y: number): string {
  return renderElement('path', { d: `M${x.toFixed(1)} ${y - 5}l5 5l-5 5l-5 -5z`, class: 'target' });
}

function renderBand(y: number): string {
  const [x, width] = [MARGIN / 2, WIDTH - MARGIN];
  return renderElement('rect', { x, y: y - ROW_HEIGHT / 2, width, height: ROW_HEIGHT, rx: 4, class: 'band' });
}

function renderGrid({ ticks, getPosition }: LogAxis, bottom: number): string[] {
  return ticks.flatMap((tick) => {
    const x = getPosition(tick);
    const [text, style] = [tick < 1 ? `1/${1 / tick}x` : `${tick}x`, `small middle ${tick === 1 ? 'strong' : 'faint'}`];
    return [
      renderElement('line', { x1: x, x2: x, y1: PLOT.top, y2: bottom, class: tick === 1 ? 'mark' : 'grid' }),
      renderLabel(x, PLOT.top - 12, text, style),
      renderLabel(x, bottom + 12, text, style),
    ];
  });
}

function renderRow(
  { label: name, ratio, target, isGeneratorBound, isSummary }: Bar,
  { getPosition }: LogAxis,
  y: number,
) {
  const parts = [renderLabel(PLOT.left - 16, y, name, isSummary ? 'end strong' : 'end')];
  const valueX = WIDTH - MARGIN - 10;
  if (!ratio) return [...parts, renderLabel(valueX, y, 'failed', 'end strong lost')];
  const isLoss = ratio.median < 1;
  parts.push(renderBar(getPosition(1), getPosition(ratio.median), y, isLoss ? 'loss' : 'win'));
  if (ratio.lowest < ratio.highest) parts.push(renderWhisker(getPosition(ratio.lowest), getPosition(ratio.highest), y));
  if (target !== undefined) parts.push(renderDiamond(getPosition(target), y));
  parts.push(renderLabel(valueX, y, `${formatRatio(ratio.median)}x`, isLoss ? 'end strong lost' : 'end strong'));
  if (isGeneratorBound) parts.push(renderLabel(valueX + 3, y, GENERATOR_MARK, 'faint'));
  return parts;
}

/** Renders a legend entry for each marker that `bars` use. */
function renderLegend(bars: readonly Bar[], y: number): string[] {
  const keys: [isUsed: boolean, text: string, draw: (x: number) => string][] = [
    [true, 'faster', (x) => renderBar(x, x + 18, y, 'win')],
    [true, 'slower', (x) => renderBar(x, x + 18, y, 'loss')],
    [
      bars.some(({ ratio }) => ratio && ratio.lowest < ratio.highest),
      'worst to best round',
      (x) => renderWhisker(x, x + 18, y),
    ],
    [bars.some(({ target }) => target !== undefined), 'target', (x) => renderDiamond(x + 12, y)],
    [
      bars.some((bar) => bar.isGeneratorBound),
      'limited by the load generator',
      (x) => renderLabel(x + 12, y, GENERATOR_MARK, 'faint'),
    ],
  ];
  const parts = [];
  let x = MARGIN;
  for (const [, text, draw] of keys.filter(([isUsed]) => isUsed)) {
    parts.push(draw(x), renderLabel(x + 25, y, text, 'small faint'));
    x += 45 + text.length * LETTER_WIDTH;
  }
  return parts;
}

export function drawChart({ title, subtitle, footnote, bars }: Chart): string {
  const marked = bars.flatMap(({ ratio, target = 1 }) => (ratio ? [ratio.lowest, ratio.highest, target] : []));
  const axis = createLogAxis(marked, PLOT.left, PLOT.right);
  const getRowCenter = (index: number) => PLOT.top + (index + 0.5) * ROW_HEIGHT;
  const bottom = PLOT.top + bars.length * ROW_HEIGHT;
  const legendY = bottom + 44;
  const height = legendY + LINE_HEIGHT + MARGIN + 4;
  const svg = renderElement(
    'svg',
    { xmlns: 'http://www.w3.org/2000/svg', width: WIDTH, height, viewBox: `0 0 ${WIDTH} ${height}`, role: 'img' },
    renderTextElement('title', {}, title),
    renderElement('style', {}, STYLE),
    renderElement('rect', { x: 0.5, y: 0.5, width: WIDTH - 1, height: height - 1, rx: 8, class: 'paper' }),
    renderLabel(MARGIN, 32, title, 'title'),
    renderLabel(MARGIN, 55, subtitle, 'faint'),
    ...bars.flatMap((_, index) => (index % 2 === 0 ? renderBand(getRowCenter(index)) : [])),
    ...renderGrid(axis, bottom),
    ...bars.flatMap((bar, index) => renderRow(bar, axis, getRowCenter(index))),
    ...renderLegend(bars, legendY),
    renderLabel(MARGIN, legendY + LINE_HEIGHT + 4, footnote, 'small faint'),
  );
  return `${svg}\n`;
}
