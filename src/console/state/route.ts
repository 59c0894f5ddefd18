// The route is stored in the URL fragment, such as #/streams/orders/groups/billing?db=1&search=ord.
import { Observable } from './observable.ts';

export interface Route {
  readonly db: number;
  readonly search: string;
  /** The API path of the selected stream. */
  readonly stream?: string;
  readonly tab: 'entries' | 'groups' | 'scheduled' | 'retention';
  /** The API path of the selected group. */
  readonly group?: string;
  readonly isFollowing: boolean;
  readonly isOldestFirst: boolean;
  /** The first entry ID to display. */
  readonly from: string;
}

const API_PREFIX = '/v1';
const ROUTE_PATTERN = /^(\/streams\/[^/\\#]*)(?:\/(scheduled|retention)|(\/groups)(\/[^/\\#]*)?)?$/;

function parseRoute(hash: string): Route {
  const [path, queryText] = hash.slice(1).split('?');
  const [, stream, tab = 'entries', groups, group] = ROUTE_PATTERN.exec(path) ?? [];
  const query = new URLSearchParams(queryText);
  return {
    db: Number(query.get('db')) || 0,
    search: query.get('search') ?? '',
    stream: stream && API_PREFIX + stream,
    tab: groups ? 'groups' : (tab as Route['tab']),
    group: group && API_PREFIX + path,
    isFollowing: query.has('follow'),
    isOldestFirst: query.has('oldest'),
    from: query.get('from') ?? '',
  };
}

export const route = new Observable(parseRoute(location.hash));
addEventListener('hashchange', () => route.set(parseRoute(location.hash)));

export function buildLink(changes: Partial<Route>): string {
  const { db, search, stream, tab, group, isFollowing, isOldestFirst, from } = { ...route.value, ...changes };
  const path = group ?? (stream && tab !== 'entries' ? `${stream}/${tab}` : stream);
  const options = Object.entries({ db, search, follow: Number(isFollowing), oldest: Number(isOldestFirst), from });
  const query = new URLSearchParams(options.filter(([, value]) => value).map(([name, value]) => [name, `${value}`]));
  return `#${path?.slice(API_PREFIX.length) ?? '/'}${query.size > 0 ? `?${query}` : ''}`;
}

/** Returns the route changes that select `stream`, or clear the selection if `stream` is undefined. */
export function createStreamRoute(stream?: string): Partial<Route> {
  return { stream, tab: 'entries', group: undefined, isFollowing: false, isOldestFirst: false, from: '' };
}

export function pushRoute(changes: Partial<Route>): void {
  history.pushState(null, '', buildLink(changes));
  route.set(parseRoute(location.hash));
}

export function replaceRoute(changes: Partial<Route>): void {
  history.replaceState(null, '', buildLink(changes));
  route.set(parseRoute(location.hash));
}
