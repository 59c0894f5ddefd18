import { MIB } from '../../../base/limits.ts';
import { parseRangeText } from '../../../execution/id-arguments.ts';
import { peekStream } from '../../../execution/lookup.ts';
import { compareIds, StreamId } from '../../../index/stream-id.ts';
import { HttpError } from '../errors.ts';
import { EntryChunker } from '../formats/entry-chunker.ts';
import type { EntryEncoder, Format } from '../formats/format.ts';
import { createOmittingEncoder } from '../formats/large-value.ts';
import { negotiateFormat, streamResponse } from '../respond.ts';
import { buildBlockArgs, clampPageSize, readEntryCount } from './command-args.ts';
import { isPastLastId, resolveCursor } from './cursor.ts';
import { defineRoute, type PageOptions, type RouteInput, STREAM } from './route.ts';
import { COUNT, defineInteger, defineNullableString, defineObject, defineString, ENTRIES, WAIT } from './schemas.ts';

const TRUE_VALUES = ['', '1', 'true'];

type PageQuery = PageOptions & {
  start?: string;
  end?: string;
  reverse?: string;
  wait?: number;
  maxEntryBytes?: number;
};
type PageInput = RouteInput<PageQuery>;

/** The result of a read command whose reply has been parsed up to its first entry. */
interface ReadResult {
  readonly count: number;
  /** The ID after which a long poll reads. Undefined for a range read. */
  readonly cursor?: string;
  readonly isStreamDeleted: boolean;
}

export const PAGE_ROUTE = defineRoute<PageQuery>('GET', `${STREAM}/entries`, {
  summary: 'Read a page of entries',
  query: {
    after: defineString('Continue past this ID, in the read direction. `$` is the current last ID'),
    start: defineString('The minimum ID'),
    end: defineString('The maximum ID'),
    count: COUNT,
    reverse: { ...defineString('Newest first'), enum: [...TRUE_VALUES, '0', 'false'] },
    wait: WAIT,
    maxEntryBytes: defineInteger('A larger entry has `omitted` instead of `fields`', MIB),
  },
  response: defineObject('A page, truncated at about 4 MB', {
    entries: ENTRIES,
    next: defineNullableString('`after` for the next page. Null at the end, unless `wait` is set'),
    deleted: { type: 'boolean', description: 'Present if the stream that issued `after` was deleted' },
  }),
  async handle(input) {
    const { context, query, reply } = input;
    const format = negotiateFormat(reply.request);
    const pageSize = clampPageSize(context, query.count);
    const result = await (query.wait === undefined ? readRange : readBlocking)(input, pageSize);
    if (result.isStreamDeleted) return { entries: [], next: result.cursor === undefined ? null : '0-0', deleted: true };
    const encoder = query.maxEntryBytes === undefined ? format : omitLargeEntries(format, query.maxEntryBytes);
    const entries = new EntryChunker(context.replies, Math.min(pageSize, result.count), encoder);
    context.response.appendBytes(format.encodePrefix(0, 1));
    while (!entries.isDone && context.response.length < context.limits.httpPageBytes) {
      if (entries.tryRead()) entries.appendAvailable(context.response);
      else await entries.readMore();
    }
    entries.truncate();
    const { response } = context;
    const hasNext = result.cursor !== undefined || entries.writtenCount < result.count;
    const suffix = format.encodeSuffix({ next: hasNext ? (entries.lastId ?? result.cursor) : null });
    if (entries.isDone) response.appendBytes(suffix);
    response.bytes.set(format.encodePrefix(entries.writtenCount, 1));
    const buffered = response.bytes.subarray(0, response.length);
    if (!entries.isDone) return streamResponse(reply, format.contentType, completePage(buffered, entries, suffix), 0);
    context.reportBufferedBytes();
    reply.type(format.contentType);
    return buffered;
  },
});

/** Streams the remainder of a page that reached `httpPageBytes` inside its last entry. */
async function* completePage(buffered: Buffer, entries: EntryChunker, suffix: Buffer): AsyncGenerator<Buffer, void> {
  yield buffered;
  while (!entries.isDone) yield await entries.next();
  yield suffix;
}

/**
 * Returns an encoder that replaces the fields of an entry above `maxEntryBytes` with their count and size. Only
 * `createSliceEncoder` checks the size, because `maxEntryBytes` is at least 1 MiB, and such entries are always read in
 * slices.
 */
function omitLargeEntries(format: Format, maxEntryBytes: number): EntryEncoder {
  return {
    appendEntry: format.appendEntry,
    createSliceEncoder(id, scan, isFirst) {
      if (scan.byteCount <= maxEntryBytes) return format.createSliceEncoder(id, scan, isFirst);
      const omitted = { fields: scan.binaryFlags.length / 2, bytes: scan.byteCount };
      return createOmittingEncoder(format.encodeListItem({ id, omitted }, isFirst));
    },
  };
}

/** `StreamId.MAX` is slow to format and parse, so it is sent as `+`. */
function formatBound(bound: StreamId): string {
  return bound === StreamId.MAX ? '+' : String(bound);
}

function isReversed({ reverse }: PageQuery): boolean {
  return reverse !== undefined && TRUE_VALUES.includes(reverse);
}

/** `from` and `to` are the page's bounds in read order. `from` is undefined if no ID follows `after`. */
type Bounds = [from: StreamId | undefined, to: StreamId, after: StreamId | undefined];

async function resolveBounds({ context, key, query }: PageInput): Promise<Bounds> {
  const { after, start = '-', end = '+' } = query;
  const [low, high] = parseRangeText(start, end);
  const cursor = after === undefined ? undefined : await resolveCursor(context, key, after);
  if (isReversed(query)) return [cursor && compareIds(cursor, high) <= 0 ? cursor.previous() : high, low, cursor];
  return [cursor && compareIds(cursor, low) >= 0 ? cursor.next() : low, high, cursor];
}

/** Requests `pageSize + 1` entries to detect whether a next page exists. */
async function readRange(input: PageInput, pageSize: number): Promise<ReadResult> {
  const { context, key, query } = input;
  const [from, to, after] = await resolveBounds(input);
  const command = isReversed(query) ? 'XREVRANGE' : 'XRANGE';
  let isStreamDeleted = false;
  const bounds = [formatBound(from ?? to), formatBound(to)];
  context.send([command, key, ...bounds, 'COUNT', String(from ? pageSize + 1 : 0)], () => {
    if (after && !isReversed(query)) isStreamDeleted = isPastLastId(peekStream(context.session, key), after);
  });
  const count = await context.replies.readArrayLength();
  return { count, isStreamDeleted };
}

async function readBlocking(input: PageInput, pageSize: number): Promise<ReadResult> {
  const { context, key, query } = input;
  const { end = '+', wait } = query;
  if (isReversed(query) || end !== '+') throw new HttpError(400, 'wait cannot be used with reverse or end');
  const [from, last, after = StreamId.MIN] = await resolveBounds(input);
  const cursor = String(from ? (from.previous() ?? from) : last);
  let streamNumber: number | undefined;
  let isStreamDeleted = false;
  const buildCommand = (): string[] => {
    const stream = peekStream(context.session, key);
    streamNumber = stream?.number;
    isStreamDeleted = isPastLastId(stream, after);
    const blockArgs = buildBlockArgs(context, isStreamDeleted ? 0 : wait);
    return ['XREAD', 'COUNT', String(pageSize), ...blockArgs, 'STREAMS', key, cursor];
  };
  const isDeletedNow = (): boolean =>
    streamNumber !== undefined && streamNumber !== peekStream(context.session, key)?.number;
  context.isWaitObsolete = isDeletedNow;
  context.send(buildCommand, () => {
    isStreamDeleted ||= isDeletedNow();
  });
  const count = await readEntryCount(context.replies);
  return { count, cursor, isStreamDeleted };
}
