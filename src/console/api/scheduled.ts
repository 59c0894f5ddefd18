import type { PageQuery } from '../state/paging.ts';
import { type Field, serializeFields } from './entries.ts';
import { requestJson } from './request.ts';

export interface ScheduledEntry {
  readonly ticket: string;
  readonly at: number;
}

export type DueTime = { in: number } | { at: number };

type ScheduledPage = { scheduled: ScheduledEntry[]; next: string | null };

export function listScheduled(stream: string, query: PageQuery, signal: AbortSignal): Promise<ScheduledPage> {
  return requestJson(`${stream}/scheduled`, { query, signal });
}

export function scheduleEntry(stream: string, fields: readonly Field[], due: DueTime): Promise<{ ticket: string }> {
  return requestJson(`${stream}/scheduled`, { method: 'POST', query: due, json: serializeFields(fields) });
}
