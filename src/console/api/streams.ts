import { PAGE_ROWS } from '../limits.ts';
import type { GroupSummary } from './groups.ts';
import { STREAMS, toGlob } from './names.ts';
import { requestJson } from './request.ts';
import type { Retention } from './rules.ts';

export interface StreamSummary {
  readonly path: string;
  readonly length: number;
  readonly bytes: number;
  readonly firstId: string | null;
  readonly lastId: string | null;
  readonly entriesAdded: number;
  readonly groupCount: number;
  readonly retention: Retention | null;
  /** The number of entries whose IDs are not timestamps. */
  readonly ageless: number;
  readonly dropped: number;
  readonly droppedUnfinished: number;
  readonly scheduled: number;
  readonly scheduleError: string | null;
}

export interface Stream extends StreamSummary {
  readonly groups: readonly GroupSummary[];
}

export interface StreamPage {
  readonly streams: readonly StreamSummary[];
  readonly next: string | null;
}

/** Requests pages until `PAGE_ROWS` streams are loaded or `next` is null, because the API can return short pages. */
export async function listStreams(search: string, start: string | undefined, signal: AbortSignal): Promise<StreamPage> {
  const streams: StreamSummary[] = [];
  let after = start;
  do {
    const query = { after, match: toGlob(search), count: PAGE_ROWS - streams.length };
    const page = await requestJson<StreamPage>(STREAMS, { query, signal });
    streams.push(...page.streams);
    after = page.next ?? undefined;
  } while (after !== undefined && streams.length < PAGE_ROWS);
  return { streams, next: after ?? null };
}

export function describeStream(stream: string, signal?: AbortSignal): Promise<Stream> {
  return requestJson(stream, { signal });
}

export function trimStream(stream: string, query: Record<string, string>): Promise<{ trimmed: number }> {
  return requestJson(`${stream}/trim`, { method: 'POST', query });
}
