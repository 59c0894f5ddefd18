import { MAX_ENTRY_BYTES } from '../limits.ts';
import { requestJson } from './request.ts';

export interface Field {
  readonly name: string;
  readonly value: string;
  /** True if `value` is base64, because the bytes are not valid UTF-8. */
  readonly isBinary?: boolean;
}

export interface EntrySize {
  readonly fields: number;
  readonly bytes: number;
}

export interface Entry {
  readonly id: string;
  readonly fields: readonly Field[];
  /** For an entry above `MAX_ENTRY_BYTES`, `omitted` is set and `fields` is empty. */
  readonly omitted?: EntrySize;
}

export interface EntryPage {
  readonly entries: readonly Entry[];
  readonly next: string | null;
  /** True if the `after` cursor is from a deleted stream. */
  readonly deleted?: boolean;
}

interface WireEntry {
  readonly id: string;
  readonly fields?: Record<string, string> | null;
  readonly omitted?: EntrySize;
  readonly base64?: ReadonlyArray<readonly [string, string]>;
}

type EntryQuery = { count: number; after?: string; start?: string; end?: string; reverse?: 1; wait?: number };

const UTF8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

function decodeBase64Text(base64: string): string | undefined {
  const binary = atob(base64);
  try {
    return UTF8.decode(new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index)));
  } catch {
    return undefined;
  }
}

function parseEntry({ id, fields, base64, omitted }: WireEntry): Entry {
  if (omitted) return { id, fields: [], omitted };
  if (!base64) return { id, fields: Object.entries(fields ?? {}).map(([name, value]) => ({ name, value })) };
  const decoded = base64.map(([name, value]) => {
    const text = decodeBase64Text(value);
    return { name: decodeBase64Text(name) ?? `base64:${name}`, value: text ?? value, isBinary: text === undefined };
  });
  return { id, fields: decoded };
}

export async function readEntries(stream: string, query: EntryQuery, signal: AbortSignal): Promise<EntryPage> {
  const options = { query: { ...query, maxEntryBytes: MAX_ENTRY_BYTES }, signal };
  const page = await requestJson<Omit<EntryPage, 'entries'> & { entries: WireEntry[] }>(`${stream}/entries`, options);
  return { ...page, entries: page.entries.map(parseEntry) };
}

/**
 * Serializes `fields` as a JSON object by string concatenation, because a JavaScript object would reorder numeric names
 * and drop duplicates.
 */
export function serializeFields(fields: readonly Field[]): string {
  return `{${fields.map(({ name, value }) => `${JSON.stringify(name)}:${JSON.stringify(value)}`).join(',')}}`;
}

export async function addEntry(stream: string, fields: readonly Field[], id?: string): Promise<string> {
  const json = serializeFields(fields);
  const { ids } = await requestJson<{ ids: string[] }>(`${stream}/entries`, { method: 'POST', query: { id }, json });
  return ids[0];
}
