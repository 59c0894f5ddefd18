import { useEffect, useLayoutEffect, useState } from 'preact/hooks';
import { formatStreamPath, getDisplayName } from '../api/names.ts';
import type { StreamPage, StreamSummary } from '../api/streams.ts';
import { AddEntryButton } from '../entries/add.tsx';
import { formatBytes, formatCompact, formatEntryCount } from '../format.ts';
import { SEARCH_DEBOUNCE_MS } from '../limits.ts';
import type { Page } from '../state/paging.ts';
import { buildLink, createStreamRoute, type Route, replaceRoute } from '../state/route.ts';
import { LoadStatus } from '../ui/status.tsx';
import { Pager } from '../ui/table.tsx';

function Search({ search }: { search: string }) {
  const [inputText, setInputText] = useState(search);
  useLayoutEffect(() => setInputText(search), [search]);
  useEffect(() => {
    const timer = setTimeout(() => inputText !== search && replaceRoute({ search: inputText }), SEARCH_DEBOUNCE_MS);
    return () => clearTimeout(timer);
  }, [inputText, search]);
  return (
    <input
      type="search"
      aria-label="Search streams"
      placeholder="Search, or a glob like orders:*"
      spellcheck={false}
      value={inputText}
      onInput={({ currentTarget }) => setInputText(currentTarget.value)}
    />
  );
}

function StreamLink({ stream: { path, length, bytes }, isSelected }: { stream: StreamSummary; isSelected: boolean }) {
  return (
    <a class="stream-link" href={buildLink(createStreamRoute(path))} aria-current={isSelected ? 'page' : undefined}>
      <bdi title={getDisplayName(path)}>{getDisplayName(path)}</bdi>
      <span title={`${formatEntryCount(length)}, ${formatBytes(bytes)}`}>{formatCompact(length)}</span>
    </a>
  );
}

export function StreamList({ route, page }: { route: Route; page: Page<StreamPage> }) {
  const { search, stream: selectedPath } = route;
  const emptyMessage = search ? 'No stream matches. Search is case-sensitive.' : 'None in this database.';
  return (
    <section class="card stream-list" aria-label="Streams">
      <header>
        <h2>Streams</h2>
        <AddEntryButton label="New stream" />
        <Search search={search} />
      </header>
      <LoadStatus resource={page} />
      {page.data?.streams.length === 0 && (
        <p class="aside">{page.pageNumber > 1 ? 'No more streams.' : emptyMessage}</p>
      )}
      {page.error !== undefined && search && (
        <a class="aside" href={buildLink(createStreamRoute(formatStreamPath(search)))}>
          Open “{search}” by name
        </a>
      )}
      <ul key={page.pageNumber}>
        {page.data?.streams.map((stream) => (
          <li key={stream.path}>
            <StreamLink stream={stream} isSelected={stream.path === selectedPath} />
          </li>
        ))}
      </ul>
      <Pager itemLabel="streams" page={page} />
    </section>
  );
}
