import { useEffect, useRef, useState } from 'preact/hooks';
import type uPlot from 'uplot';
import { formatBytes, formatCompact, formatDuration } from '../format.ts';
import { createPlot, type PlotStyle } from './plot.ts';
import type { Measure, Point } from './point.ts';
import type { MetricsSample } from './sample.ts';
import type { SummaryMetrics } from './summary-metrics.ts';

interface ChartProps extends PlotStyle {
  title: string;
  note: string;
  points: readonly Point[];
}

function Chart({ title, note, points, ...style }: ChartProps) {
  const measures = Object.keys(style.lines) as Measure[];
  const container = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [hoveredIndex, setHoveredIndex] = useState<number>();

  useEffect(() => {
    const element = container.current as HTMLDivElement;
    const created = createPlot(element, style, setHoveredIndex);
    const resizeObserver = new ResizeObserver(([{ contentRect: size }]) => size.width > 0 && created.setSize(size));
    resizeObserver.observe(element);
    plot.current = created;
    return () => {
      resizeObserver.disconnect();
      created.destroy();
    };
  }, []);

  useEffect(() => {
    const lines = measures.map((measure) => points.map((point) => point[measure] ?? null));
    plot.current?.setData([points.map(({ atSeconds }) => atSeconds), ...lines]);
  }, [points]);

  const displayedPoint = points.at(hoveredIndex ?? -1);
  return (
    <section class="card chart" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <span>{note}</span>
      </header>
      <dl>
        {measures.map((measure, index) => (
          <div key={measure} class={`series-${index}`}>
            <dt>{style.lines[measure]}</dt>
            <dd>{displayedPoint?.[measure] === undefined ? '–' : style.formatValue(displayedPoint[measure])}</dd>
          </div>
        ))}
      </dl>
      <div ref={container} class="plot" aria-hidden="true" />
    </section>
  );
}

const POWERS_OF_TWO = Array.from({ length: 50 }, (_, power) => 2 ** power);

function formatDiskNote({ diskFreeBytes, compressionRatio }: MetricsSample): string {
  const compression = compressionRatio > 1 ? `, ${compressionRatio.toFixed(1)}× compression` : '';
  return `${formatBytes(diskFreeBytes)} free${compression}`;
}

export function Charts({ metrics: { points, sample, isForbidden } }: { metrics: SummaryMetrics }) {
  if (isForbidden)
    return <p class="card aside">The charts are hidden, because this user has no permission for INFO.</p>;
  return (
    <div class="charts">
      <Chart
        title="Throughput"
        note="per second"
        points={points}
        formatValue={formatCompact}
        lines={{ added: 'Entries added', read: 'Entries read', commands: 'Commands' }}
      />
      <Chart
        title="Sync latency"
        note={points.at(-1)?.added === 0 && !points.at(-1)?.syncMedianMs ? 'nothing to sync' : 'per sync of the log'}
        points={points}
        formatValue={formatDuration}
        lines={{ syncMedianMs: 'Median', syncP99Ms: '99th percentile' }}
      />
      <Chart
        title="Disk"
        note={sample ? formatDiskNote(sample) : ''}
        points={points}
        formatValue={formatBytes}
        tickSteps={POWERS_OF_TWO}
        lines={{ diskUsed: 'Used', diskLive: 'Live entries', compactionBacklog: 'To compact' }}
      />
      {sample?.archive && (
        <Chart
          title="Archive"
          note={`${formatBytes(sample.archive.lagBytes)} behind, ${formatBytes(sample.archive.bytes)} stored`}
          points={points}
          formatValue={formatDuration}
          lines={{ archiveLagMs: 'Lag' }}
        />
      )}
    </div>
  );
}
