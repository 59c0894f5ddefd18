/** Request and response bodies of the HTTP API. */
import { Packr } from 'msgpackr';
import { createArray } from '../traffic/encoding.ts';

export interface BodyFormat {
  readonly type: string;
  encode(value: unknown): Buffer;
  decode(body: Buffer): unknown;
}

export const JSON_BODY: BodyFormat = {
  type: 'application/json',
  encode: (value) => Buffer.from(JSON.stringify(value)),
  decode: (body) => JSON.parse(body.toString()),
};

const packr = new Packr({ useRecords: false });

export const MSGPACK_BODY: BodyFormat = {
  type: 'application/msgpack',
  encode: (value) => packr.pack(value),
  decode: (body) => packr.unpack(body),
};

export function toFieldsObject(fields: readonly string[]): Record<string, string> {
  return Object.fromEntries(createArray(fields.length / 2, (pair) => [fields[2 * pair], fields[2 * pair + 1]]));
}

export function toEntryObject([id, fields]: readonly [string, string[]]) {
  return { id, fields: toFieldsObject(fields) };
}

/**
 * Counts `substring` without parsing `body`, which would make the generator the bottleneck. Autocannon decodes every
 * body as UTF-8, which corrupts MessagePack but preserves its ASCII bytes.
 */
export function countOccurrences(body: string, substring: string): number {
  let count = 0;
  for (let offset = body.indexOf(substring); offset >= 0; offset = body.indexOf(substring, offset + substring.length))
    count++;
  return count;
}
