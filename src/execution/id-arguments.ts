import { ClientError } from '../base/errors.ts';
import { createInvalidIdError, MAX_UINT64, tryParseId } from '../index/id-parser.ts';
import { StreamId, type Uint64 } from '../index/stream-id.ts';
import { Request } from './request.ts';

const OPEN_PARENTHESIS = 0x28;
export function tryParseIdArgument(request: Request, index: number): StreamId | undefined {
  return tryParseId(request.source.bytes, request.starts[index], request.ends[index], 0);
}

export function parseIdArgument(request: Request, index: number): StreamId {
  return parseId(request, index, 0, 0);
}

export function parseIdArguments(request: Request, first: number, end = request.count): StreamId[] {
  const ids: StreamId[] = [];
  for (let index = first; index < end; index++) ids.push(parseIdArgument(request, index));
  return ids;
}

/** Parses an ID, or `-` or `+` as the minimum or maximum ID. */
export function parseBound(request: Request, index: number, defaultSeq: Uint64 = 0): StreamId {
  if (request.isSymbol(index, '-')) return StreamId.MIN;
  if (request.isSymbol(index, '+')) return StreamId.MAX;
  return parseId(request, index, 0, defaultSeq);
}

/** Returns the inclusive start of a range. A `(` prefix excludes the given ID. */
export function parseRangeStart(request: Request, index: number): StreamId {
  const excluded = parseExclusiveId(request, index, 0);
  const start = excluded ? excluded.next() : parseBound(request, index);
  if (!start) throw new ClientError('ERR invalid start ID for the interval');
  return start;
}

/** Returns the inclusive end of a range. A `(` prefix excludes the given ID. */
export function parseRangeEnd(request: Request, index: number): StreamId {
  const excluded = parseExclusiveId(request, index, MAX_UINT64);
  const end = excluded ? excluded.previous() : parseBound(request, index, MAX_UINT64);
  if (!end) throw new ClientError('ERR invalid end ID for the interval');
  return end;
}

export function parseRangeText(start: string, end: string): [StreamId, StreamId] {
  const request = Request.fromArgs([start, end]);
  return [parseRangeStart(request, 0), parseRangeEnd(request, 1)];
}

function parseExclusiveId(request: Request, index: number, defaultSeq: Uint64): StreamId | undefined {
  const isExclusive = request.source.bytes[request.starts[index]] === OPEN_PARENTHESIS;
  return isExclusive ? parseId(request, index, 1, defaultSeq) : undefined;
}

function parseId({ source, starts, ends }: Request, index: number, prefixBytes: number, defaultSeq: Uint64): StreamId {
  const id = tryParseId(source.bytes, starts[index] + prefixBytes, ends[index], defaultSeq);
  if (!id) throw createInvalidIdError();
  return id;
}
