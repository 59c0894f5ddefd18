import type { PageQuery } from '../state/paging.ts';
import { requestJson } from './request.ts';
import type { Policy } from './rules.ts';

export interface GroupSummary {
  readonly path: string;
  readonly consumerCount: number;
  readonly pending: number;
  readonly lastDeliveredId: string;
  readonly lag: number;
  readonly policy: Policy | null;
  readonly redelivered: number;
  readonly deadLettered: number;
  readonly redriven: number;
  readonly missed: number;
  readonly consumersRemoved: number;
  readonly deadLetterError: string | null;
}

export interface Consumer {
  readonly name: string;
  readonly pending: number;
  readonly idle: number;
  /** Milliseconds since the last delivery, or -1 if there was none. */
  readonly inactive: number;
}

export interface Group extends GroupSummary {
  readonly consumers: readonly Consumer[];
}

export interface PendingEntry {
  readonly id: string;
  readonly consumer: string;
  /** Milliseconds since the last delivery, or -1 if the entry was released. */
  readonly idle: number;
  readonly deliveries: number;
}

export function describeGroup(group: string, signal: AbortSignal): Promise<Group> {
  return requestJson(group, { signal });
}

export function createGroup(group: string, start: string): Promise<{ path: string }> {
  return requestJson(group, { method: 'PUT', json: JSON.stringify({ start }) });
}

type PendingPage = { pending: PendingEntry[]; next: string | null };

export function listPending(group: string, query: PageQuery, signal: AbortSignal): Promise<PendingPage> {
  return requestJson(`${group}/pending`, { query, signal });
}

export function acknowledgeEntries(group: string, ids: readonly string[]): Promise<{ acknowledged: number }> {
  return requestJson(`${group}/ack`, { method: 'POST', json: JSON.stringify({ ids }) });
}

export async function claimEntries(group: string, ids: readonly string[], consumer: string, minIdle: number) {
  const json = JSON.stringify({ ids, consumer, minIdle });
  return (await requestJson<{ entries: unknown[] }>(`${group}/claim`, { method: 'POST', json })).entries.length;
}
