import { useEffect, useRef } from 'preact/hooks';
import { getDisplayName } from '../api/names.ts';
import { hasStatus } from '../api/request.ts';
import { describeStream, type Stream } from '../api/streams.ts';
import { AddEntryButton } from '../entries/add.tsx';
import { Entries } from '../entries/view.tsx';
import { formatBytes, formatCount, formatIdTime } from '../format.ts';
import { GroupList } from '../groups/list.tsx';
import { GroupView } from '../groups/view.tsx';
import { REFRESH_INTERVAL_MS } from '../limits.ts';
import { RetentionView } from '../retention/view.tsx';
import { ScheduledView } from '../scheduled/view.tsx';
import { useResource } from '../state/resource.ts';
import { buildLink, createStreamRoute, type Route } from '../state/route.ts';
import { PropertyList } from '../ui/property-list.tsx';
import { EmptyState, LoadStatus } from '../ui/status.tsx';
import { DeleteStreamButton, TrimButton } from './actions.tsx';
import { Warnings } from './warnings.tsx';

function Tabs({ activeTab, stream }: { activeTab: Route['tab']; stream?: Stream }) {
  const renderLink = (tab: Route['tab'], label: string, tag?: string) => (
    <a href={buildLink({ tab, group: undefined })} aria-current={activeTab === tab ? 'page' : undefined}>
      {label} {tag && <span class="tag">{tag}</span>}
    </a>
  );
  return (
    <nav class="tabs" aria-label="Stream tabs">
      {renderLink('entries', 'Entries')}
      {renderLink('groups', 'Groups', stream && formatCount(stream.groupCount))}
      {renderLink('scheduled', 'Scheduled', stream?.scheduled ? formatCount(stream.scheduled) : undefined)}
      {renderLink('retention', 'Retention', stream?.retention ? 'on' : undefined)}
    </nav>
  );
}

/** Focuses the heading on mount, so that keyboard users skip the rest of the stream list. */
function Title({ path }: { path: string }) {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current?.focus(), []);
  return (
    <h2 ref={heading} tabIndex={-1}>
      {getDisplayName(path)}
    </h2>
  );
}

function StreamProperties({ stream: { length, bytes, entriesAdded, lastId } }: { stream: Stream }) {
  const sizes = { Entries: length, 'On disk': formatBytes(bytes), 'Total added': entriesAdded };
  return <PropertyList properties={{ ...sizes, 'Newest entry': lastId ? (formatIdTime(lastId) ?? lastId) : '–' }} />;
}

export function StreamView({ path, route }: { path: string; route: Route }) {
  const resource = useResource([path], (signal) => describeStream(path, signal), REFRESH_INTERVAL_MS);
  const stream = resource.data;
  if (hasStatus(resource.error, 404)) {
    return (
      <EmptyState title="Stream not found">
        <p>
          <bdi>{getDisplayName(path)}</bdi> was deleted, or is in another database.
        </p>
        <a href={buildLink(createStreamRoute())}>All streams</a>
      </EmptyState>
    );
  }
  return (
    <section aria-label="Stream">
      <a class="back" href={buildLink(createStreamRoute())}>
        ← All streams
      </a>
      <header class="heading">
        <Title path={path} />
        <AddEntryButton label="Add entry" variant="primary" stream={path} />
        <TrimButton path={path} />
        <DeleteStreamButton path={path} stream={stream} />
      </header>
      <LoadStatus resource={resource} />
      {stream && <StreamProperties stream={stream} />}
      {stream && <Warnings stream={stream} selectedGroup={route.group} />}
      <Tabs activeTab={route.tab} stream={stream} />
      {route.tab === 'entries' && <Entries stream={path} route={route} />}
      {route.tab === 'groups' && !route.group && stream && <GroupList stream={stream} />}
      {route.group && <GroupView key={route.group} path={route.group} />}
      {route.tab === 'scheduled' && <ScheduledView stream={path} />}
      {route.tab === 'retention' && stream && <RetentionView stream={stream} />}
    </section>
  );
}
