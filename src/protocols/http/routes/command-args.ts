import { fromBytes } from '../../../base/text.ts';
import { parseIdText } from '../../../index/id-parser.ts';
import type { ReplyReader, ReplyValue } from '../reply-reader.ts';
import type { RequestContext } from '../request-context.ts';

export interface TrimOptions {
  maxlen?: string | number;
  minid?: string | number;
}

export function buildOptionArgs(name: string, value: string | number | undefined): string[] {
  return value === undefined ? [] : [name, String(value)];
}

/** Throws unless `text` is an ID, so that a command cannot parse it as an option. */
export function normalizeId(text: string): string {
  return String(parseIdText(text));
}

export function buildTrimArgs({ maxlen, minid }: TrimOptions): string[] {
  return [...buildOptionArgs('MAXLEN', maxlen), ...buildOptionArgs('MINID', minid)];
}

export function clampPageSize({ limits }: RequestContext, count: number): number {
  return Math.min(count, limits.httpPageEntries);
}

/** Returns the BLOCK option for `waitMs`. Omits the option if `waitMs` is 0, because `BLOCK 0` blocks forever. */
export function buildBlockArgs({ limits }: RequestContext, waitMs: number | undefined): string[] {
  return buildOptionArgs('BLOCK', waitMs ? Math.min(waitMs, limits.httpWaitMs) : undefined);
}

/** Reads a single-stream XREAD or XREADGROUP reply up to its entries, and returns their count. */
export async function readEntryCount(replies: ReplyReader): Promise<number> {
  if ((await replies.readArrayLength()) === 0) return 0;
  await replies.readArrayLength();
  await replies.readValue();
  return replies.readArrayLength();
}

/** Converts a flat name-value `reply` to an object with camelCase names and UTF-8 strings. */
export function toRecord(reply: ReplyValue): Record<string, ReplyValue> {
  const parts = reply as ReplyValue[];
  const record: Record<string, ReplyValue> = {};
  for (let index = 0; index < parts.length; index += 2) {
    const name = (parts[index] as string).replace(/-(.)/g, (_dash, letter: string) => letter.toUpperCase());
    const value = parts[index + 1];
    record[name] = typeof value === 'string' ? fromBytes(value) : value;
  }
  return record;
}
