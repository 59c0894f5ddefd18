import uPlot from 'uplot';
import { MIN_CHART_SECONDS } from '../limits.ts';
import type { Measure } from './point.ts';

export interface PlotStyle {
  /** The label of each plotted measure. */
  readonly lines: Partial<Record<Measure, string>>;
  readonly formatValue: (value: number) => string;
  /** The tick intervals of the value axis. The default is decimal. */
  readonly tickSteps?: number[];
}

const FONT = '11px Inter, system-ui, sans-serif';
const TIME_FORMAT = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });
const FILL_ALPHA = '1c';

/** Returns a getter for the CSS color `name`. uPlot calls it on every redraw, so the chart follows theme changes. */
const createColorGetter = (name: string) => () => getComputedStyle(document.body).getPropertyValue(name);

/** Returns the indexes of values between two gaps, which have no line segment and need a marker. */
function findIsolatedPoints({ data }: uPlot, series: number): number[] {
  const isGap = (index: number) => (data[series][index] ?? null) === null;
  return Array.from(data[0], (_, index) => index).filter(
    (pointIndex) => !isGap(pointIndex) && isGap(pointIndex - 1) && isGap(pointIndex + 1),
  );
}

export function createPlot(container: HTMLElement, style: PlotStyle, onHover: (index?: number) => void): uPlot {
  const axis = { font: FONT, stroke: createColorGetter('--muted'), ticks: { show: false } };
  const options: uPlot.Options = {
    width: container.clientWidth,
    height: container.clientHeight,
    padding: [8, 4, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    hooks: { setCursor: [({ cursor }) => onHover(cursor.idx ?? undefined)] },
    scales: {
      x: {
        range: ({ data: [times] }) => {
          const end = times[times.length - 1] ?? Date.now() / 1000;
          return [Math.min(times[0] ?? end, end - MIN_CHART_SECONDS), end];
        },
      },
      y: { range: (_plot, _min, max) => [0, max > 0 ? max * 1.15 : 1] },
    },
    axes: [
      {
        ...axis,
        size: 22,
        space: 90,
        grid: { show: false },
        values: (plot, times) =>
          times.map((time) => (plot.valToPos(time, 'x') > plot.width - 84 ? null : TIME_FORMAT.format(time * 1000))),
      },
      {
        ...axis,
        size: 56,
        space: 24,
        incrs: style.tickSteps,
        grid: { stroke: createColorGetter('--border'), width: 1 },
        values: (_plot, values) => values.map((value) => (value === 0 ? '0' : style.formatValue(value))),
      },
    ],
    series: [
      {},
      ...Object.keys(style.lines).map((_line, index) => ({
        width: 1.75,
        stroke: createColorGetter(`--series-${index}`),
        fill: index === 0 ? () => createColorGetter('--series-0')() + FILL_ALPHA : undefined,
        points: { show: false, filter: findIsolatedPoints, size: 4, fill: createColorGetter(`--series-${index}`) },
      })),
    ],
  };
  return new uPlot(options, [[], ...Object.keys(style.lines).map(() => [])], container);
}
