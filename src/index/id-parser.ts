// Parses stream IDs as Redis does.
import { MINUS, parseShortDecimal, STAR } from '../base/ascii.ts';
import { ClientError } from '../base/errors.ts';
import { StreamId, type Uint64 } from './stream-id.ts';

export const MAX_UINT64 = 2n ** 64n - 1n;
const MAX_ID_BYTES = 127;
/** Redis reads each part with C's `strtoull`, which allows leading spaces, a sign and leading zeros. */
const C_INTEGER = /^[ \t-\r]*([+-]?)(\d+)$/;
const NEGATIVE_INTEGER = /^-[1-9]\d*$/;

export function createInvalidIdError(): ClientError {
  return new ClientError('ERR Invalid stream ID specified as stream command argument');
}

/** Parses `ms-seq`, or `ms` with `defaultSeq`. Returns undefined for any other input. */
export function tryParseId(bytes: Buffer, start: number, end: number, defaultSeq: Uint64): StreamId | undefined {
  if (end - start > MAX_ID_BYTES) return undefined;
  const dash = findDashOrEnd(bytes, start, end);
  const ms = parseIdPart(bytes, start, dash);
  const seq = dash === end ? defaultSeq : parseIdPart(bytes, dash + 1, end);
  return ms === undefined || seq === undefined ? undefined : StreamId.of(ms, seq);
}

/** Parses `ms-*` as the ID `ms-0`. Returns undefined for any other input. */
export function tryParseAutoSequenceId(bytes: Buffer, start: number, end: number): StreamId | undefined {
  if (end - start > MAX_ID_BYTES || bytes[end - 1] !== STAR || findDashOrEnd(bytes, start, end) !== end - 2)
    return undefined;
  return tryParseId(bytes, start, end - 2, 0);
}

export function tryParseIdText(text: string): StreamId | undefined {
  return tryParseId(Buffer.from(text, 'latin1'), 0, text.length, 0);
}

export function parseIdText(text: string): StreamId {
  const id = tryParseIdText(text);
  if (!id) throw createInvalidIdError();
  return id;
}

function findDashOrEnd(bytes: Buffer, start: number, end: number): number {
  let offset = start;
  while (offset < end && bytes[offset] !== MINUS) offset++;
  return offset;
}

function parseIdPart(bytes: Buffer, start: number, end: number): Uint64 | undefined {
  const shortValue = parseShortDecimal(bytes, start, end);
  if (shortValue >= 0) return shortValue;
  const text = bytes.toString('latin1', start, end);
  const [, sign, digits] = C_INTEGER.exec(text) ?? [];
  if (digits === undefined || BigInt(digits) > MAX_UINT64) return undefined;
  if (NEGATIVE_INTEGER.test(text) && BigInt(digits) <= 2n ** 63n) return undefined;
  return sign === '-' ? BigInt.asUintN(64, -BigInt(digits)) : BigInt(digits);
}
