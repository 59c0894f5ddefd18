import { authorization } from '../api/credentials.ts';
import { listStreams } from '../api/streams.ts';
import { AddEntryButton } from '../entries/add.tsx';
import { formatBytes, formatDuration } from '../format.ts';
import { REFRESH_INTERVAL_MS, SEARCH_REFRESH_INTERVAL_MS } from '../limits.ts';
import type { MetricsSample } from '../metrics/sample.ts';
import { usePage } from '../state/paging.ts';
import type { Route } from '../state/route.ts';
import { PropertyList } from '../ui/property-list.tsx';
import { EmptyState } from '../ui/status.tsx';
import { StreamList } from './list.tsx';
import { StreamView } from './view.tsx';

function GettingStarted({ db }: { db: number }) {
  const url = new URL(`v1/streams/orders/entries${db ? `?db=${db}` : ''}`, location.href);
  const user = authorization.value ? '-u USER:PASSWORD ' : '';
  return (
    <EmptyState title="No streams yet">
      <p>A stream begins with its first entry. Add one here, and it will appear in the list.</p>
      <AddEntryButton label="Add the first entry" variant="primary" />
      <div class="examples">
        <h4>Or over HTTP</h4>
        <pre>{`curl ${user}'${url}' --json '{"item":"tea"}'`}</pre>
        <h4>Or from any Redis client</h4>
        <pre>{`${db ? `SELECT ${db}\n` : ''}XADD orders * item tea`}</pre>
      </div>
    </EmptyState>
  );
}

function ServerProperties({ sample }: { sample: MetricsSample }) {
  const { keys, entries, pendingEntries, clients, memoryBytes, atSeconds, startedAtSeconds } = sample;
  const counts = { Keys: keys, Entries: entries, Pending: pendingEntries, Clients: clients };
  const uptime = formatDuration(1000 * Math.max(0, Math.round(atSeconds - startedAtSeconds)));
  return <PropertyList properties={{ ...counts, Memory: formatBytes(memoryBytes), Uptime: uptime }} />;
}

function Overview({ sample }: { sample?: MetricsSample }) {
  return (
    <>
      <header class="heading">{sample && <h2>All databases</h2>}</header>
      {sample && <ServerProperties sample={sample} />}
      <EmptyState title="Select a stream">
        <p>Read its entries, follow it live, and monitor the lag of its groups.</p>
      </EmptyState>
    </>
  );
}

export function StreamBrowser({ route, sample }: { route: Route; sample?: MetricsSample }) {
  const { db, search, stream } = route;
  const refreshMs = search ? SEARCH_REFRESH_INTERVAL_MS : REFRESH_INTERVAL_MS;
  const page = usePage([search], ({ after }, signal) => listStreams(search, after, signal), refreshMs);
  const hasNoStreams = page.data?.streams.length === 0 && !search && page.pageNumber === 1;
  const placeholder = hasNoStreams ? <GettingStarted db={db} /> : <Overview sample={sample} />;
  return (
    <div class="browser">
      <StreamList route={route} page={page} />
      <div class="card detail">{stream ? <StreamView key={stream} path={stream} route={route} /> : placeholder}</div>
    </div>
  );
}
