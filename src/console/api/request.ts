import { RESPONSE_TIMEOUT_MS } from '../limits.ts';
import { Observable } from '../state/observable.ts';
import { route } from '../state/route.ts';
import { authorization, signOut } from './credentials.ts';

/** The statuses that a proxy returns when the daemon is down. */
const GATEWAY_STATUSES = [502, 503, 504];
/**
 * Matches a `.` or `..` path segment. Browsers normalize these even when percent-encoded, which would send the request
 * to another route.
 */
const DOT_SEGMENT = /\/(?:\.|%2e){1,2}(?:\/|$)/i;

export const isReachable = new Observable(true);
/** Incremented to invalidate all loaded resources. */
export const revision = new Observable(0);

export class HttpStatusError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export class UnreachableError extends Error {
  constructor() {
    super('The daemon did not respond.');
  }
}

export function hasStatus(error: unknown, status: number): boolean {
  return error instanceof HttpStatusError && error.status === status;
}

type Query = Record<string, string | number | undefined>;

interface Options {
  readonly method?: 'POST' | 'PUT' | 'DELETE';
  readonly query?: Query;
  readonly json?: string;
  readonly signal?: AbortSignal;
  readonly authorization?: string;
}

/** Returns a relative URL, so that the console works under a proxy's path prefix. */
function buildUrl(path: string, query: Query = {}): string {
  if (DOT_SEGMENT.test(path))
    throw new HttpStatusError(400, 'A browser cannot request the name “.” or “..”. Use redis-cli.');
  const parameters = Object.entries(query).filter(([, value]) => value !== undefined);
  return `.${path}?${parameters.map(([name, value = '']) => `${name}=${encodeURIComponent(value)}`).join('&')}`;
}

async function fetchText(url: string, { method, query, json, signal, ...options }: Options) {
  const headers = new Headers(json === undefined ? {} : { 'content-type': 'application/json' });
  const credentials = options.authorization ?? authorization.value;
  if (credentials) headers.set('authorization', credentials);
  const timeout = AbortSignal.timeout(RESPONSE_TIMEOUT_MS + Number(query?.wait ?? 0));
  const combinedSignal = signal ? AbortSignal.any([signal, timeout]) : timeout;
  // 'omit' prevents the browser's own password dialog on a 401.
  const response = await fetch(url, { method, headers, body: json, credentials: 'omit', signal: combinedSignal });
  return { status: response.status, text: await response.text() };
}

function parseErrorMessage(text: string): string | undefined {
  try {
    return JSON.parse(text).error;
  } catch {
    return undefined;
  }
}

export async function requestText(path: string, options: Options = {}): Promise<string> {
  const response = await fetchText(buildUrl(path, options.query), options).catch(() => undefined);
  options.signal?.throwIfAborted();
  if (!response || GATEWAY_STATUSES.includes(response.status)) {
    isReachable.set(false);
    throw new UnreachableError();
  }
  if (!isReachable.value) revision.set(revision.value + 1);
  isReachable.set(true);
  if (response.status === 401) signOut();
  if (response.status >= 400)
    throw new HttpStatusError(response.status, parseErrorMessage(response.text) ?? `HTTP status ${response.status}`);
  return response.text;
}

/** Sends a request to the selected database. A mutating request invalidates all resources. */
export async function requestJson<T>(path: string, options: Options = {}): Promise<T> {
  const text = await requestText(path, { ...options, query: { ...options.query, db: route.value.db || undefined } });
  if (options.method) revision.set(revision.value + 1);
  return JSON.parse(text);
}

export function deleteResource(path: string): Promise<unknown> {
  return requestJson(path, { method: 'DELETE' });
}
