import { readEntries } from '../api/entries.ts';
import { MAX_FOLLOWED_ROWS } from '../limits.ts';
import { usePage } from '../state/paging.ts';

import { type Route, replaceRoute } from '../state/route.ts';
import { EmptyState, LoadStatus } from '../ui/status.tsx';
import { Pager } from '../ui/table.tsx';
import { useLiveEntries } from './follow.ts';
import { EntryTable } from './table.tsx';

interface EntriesProps {
  stream: string;
  route: Route;
}

function RangeControls({ route: { isOldestFirst, from } }: { route: Route }) {
  return (
    <>
      <select
        aria-label="Order"
        value={isOldestFirst ? 'oldest' : 'newest'}
        onChange={({ currentTarget }) => replaceRoute({ isOldestFirst: currentTarget.value === 'oldest' })}
      >
        <option value="newest">Newest first</option>
        <option value="oldest">Oldest first</option>
      </select>
      <input
        aria-label="Start at ID"
        placeholder="Start at ID"
        defaultValue={from}
        onChange={({ currentTarget }) => replaceRoute({ from: currentTarget.value.trim() })}
      />
    </>
  );
}

function PagedEntries({ stream, route: { isOldestFirst, from } }: EntriesProps) {
  const startId = from || undefined;
  const range = isOldestFirst ? { start: startId } : ({ end: startId, reverse: 1 } as const);
  const page = usePage([range], (query, signal) => readEntries(stream, { ...range, ...query }, signal));
  const entries = page.data?.entries;
  return (
    <>
      <LoadStatus resource={page} />
      {entries?.length === 0 && (
        <EmptyState title="No entries">
          <p>{from ? 'Clear “Start at ID” to see all entries.' : 'Add an entry, or follow live to see them arrive.'}</p>
        </EmptyState>
      )}
      {entries?.[0] && <EntryTable stream={stream} entries={entries} />}
      <Pager itemLabel="entries" page={page} />
    </>
  );
}

function LiveEntries({ stream }: { stream: string }) {
  const resource = useLiveEntries(stream);
  return (
    <>
      <LoadStatus resource={resource} />
      {resource.data?.length === 0 && <EmptyState title="Waiting for entries" />}
      {resource.data?.[0] && <EntryTable stream={stream} entries={resource.data} />}
    </>
  );
}

export function Entries({ stream, route }: EntriesProps) {
  const { isFollowing } = route;
  return (
    <>
      <div class="toolbar">
        {isFollowing ? (
          <p>Up to {MAX_FOLLOWED_ROWS} of the newest entries, as they arrive</p>
        ) : (
          <RangeControls route={route} />
        )}
        <button
          type="button"
          class="follow align-end"
          aria-pressed={isFollowing}
          onClick={() => replaceRoute({ isFollowing: !isFollowing, isOldestFirst: false, from: '' })}
        >
          Follow live
        </button>
      </div>
      {isFollowing ? <LiveEntries stream={stream} /> : <PagedEntries stream={stream} route={route} />}
    </>
  );
}
