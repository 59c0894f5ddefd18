// An event stream is a loop of blocking reads. The next read runs only after the client has consumed the previous
// events, so a stalled client holds only its cursor and one or two chunks.

import { peekStream } from '../../../execution/lookup.ts';
import { parseIdText } from '../../../index/id-parser.ts';
import { compareIds, getMaxId, StreamId } from '../../../index/stream-id.ts';
import type { Stream } from '../../../types/stream/stream.ts';
import { HttpError } from '../errors.ts';
import { EntryChunker } from '../formats/entry-chunker.ts';
import type { EntryEncoder } from '../formats/format.ts';
import { appendJsonEntry, createJsonEntryEncoder } from '../formats/json.ts';
import { createOmittingEncoder } from '../formats/large-value.ts';
import type { RequestContext } from '../request-context.ts';
import { streamResponse } from '../respond.ts';
import { buildOptionArgs, readEntryCount } from './command-args.ts';
import { isPastLastId, resolveCursor } from './cursor.ts';
import { defineRoute, STREAM } from './route.ts';
import { defineString } from './schemas.ts';

const ENTRIES_PER_READ = '256';
const HEARTBEAT = Buffer.from(': heartbeat\n\n');

const EVENT_ENCODER: EntryEncoder = {
  appendEntry(out, entry) {
    out.appendText('id: ');
    out.append(entry.source, entry.starts[0], entry.ends[0]);
    out.appendText('\ndata: ');
    appendJsonEntry(out, entry);
    out.appendText('\n\n');
  },
  createSliceEncoder: (id, scan) => createJsonEntryEncoder(id, scan, `id: ${id}\ndata: `, '\n\n'),
};

const DISCARDING_ENCODER: EntryEncoder = { appendEntry() {}, createSliceEncoder: () => createOmittingEncoder('') };

export const EVENT_ROUTE = defineRoute<{ after?: string }>('GET', `${STREAM}/events`, {
  summary: 'Follow a stream as Server-Sent Events',
  description: "Each entry is a message with the entry's ID. The named events are `trimmed`, `deleted` and `failed`.",
  query: { after: defineString('Start after this ID: `0` for the oldest entry. Default: `$`') },
  headers: { 'Last-Event-ID': defineString('Overrides `after`') },
  responseType: 'text/event-stream',
  response: defineString('Events'),
  handle({ context, key, query, reply }) {
    const lastEventId = reply.request.headers['last-event-id'] as string | undefined;
    const events = new EventSubscription(context, key).generateEvents(query.after ?? '$', lastEventId);
    // Disables response buffering in nginx.
    reply.header('x-accel-buffering', 'no');
    return streamResponse(reply, 'text/event-stream', events, 0);
  },
});

/** The identity and trim position of a stream, captured when XREAD replies. */
interface StreamTrimState {
  /** The stream's key number, which is never reused, so a different number means that the stream was recreated. */
  readonly number: number;
  readonly maxTrimmedId: StreamId;
  readonly firstId: StreamId | undefined;
}

class EventSubscription {
  private readonly context: RequestContext;
  private readonly key: string;
  private cursor = StreamId.MIN;
  /** No `trimmed` event is sent for IDs up to `knownTrimmedId`. */
  private knownTrimmedId = StreamId.MIN;
  private trimState: StreamTrimState | undefined = undefined;
  /** True if the last read detected that `cursor` is from a deleted stream. */
  private isStreamDeleted = false;

  constructor(context: RequestContext, key: string) {
    this.context = context;
    this.key = key;
  }

  /** Yields the Server-Sent Events of the stream. An error before the first chunk becomes an HTTP error response. */
  async *generateEvents(requestedId: string, lastEventId: string | undefined): AsyncGenerator<Buffer, void> {
    const { replies, limits } = this.context;
    const after = lastEventId || requestedId;
    this.cursor = await resolveCursor(this.context, this.key, after);
    let count = await this.startRead(undefined);
    // A client that starts from the oldest entry has missed no trimmed entries.
    if (!lastEventId && compareIds(this.cursor, StreamId.MIN) === 0)
      this.knownTrimmedId = this.trimState?.maxTrimmedId ?? StreamId.MIN;
    // The event ID lets a browser that reconnects before the first entry resume from `cursor`.
    yield after === '$' ? Buffer.from(`id: ${this.cursor}\n\n`) : HEARTBEAT;
    let entries: EntryChunker | undefined;
    try {
      for (;;) {
        while (this.isStreamDeleted) {
          yield Buffer.from(`event: deleted\nid: 0-0\ndata: ${JSON.stringify({ after: String(this.cursor) })}\n\n`);
          count = await this.resetCursor(count);
        }
        const trimEvent = this.createTrimEvent();
        if (trimEvent) yield trimEvent;
        entries = new EntryChunker(replies, count, EVENT_ENCODER);
        while (!entries.isDone) yield await entries.next();
        if (entries.lastId) this.cursor = parseIdText(entries.lastId);

        // Ending the response at shutdown is safe, because `EventSource` reconnects automatically.
        if (this.context.client.isStopping) return;
        count = await this.startRead(limits.httpHeartbeatMs);
        if (count === 0 && !this.isStreamDeleted) yield HEARTBEAT;
      }
    } catch (error) {
      // Inside an entry, the error closes the connection, so that the client discards the partial entry. A `failed`
      // event would make the client dispatch it.
      if (!(error instanceof HttpError) || entries?.isInsideEntry) throw error;
      yield formatNamedEvent('failed', { error: error.message });
    }
  }

  private startRead(blockMs: number | undefined): Promise<number> {
    const { context, key } = this;
    const isDeleted = (stream: Stream | undefined): boolean =>
      (this.trimState !== undefined && this.trimState.number !== stream?.number) || isPastLastId(stream, this.cursor);
    const isDeletedNow = (): boolean => isDeleted(peekStream(context.session, key));
    context.isWaitObsolete = isDeletedNow;
    const buildCommand = (): string[] => {
      const block = buildOptionArgs('BLOCK', isDeletedNow() ? undefined : blockMs);
      return ['XREAD', 'COUNT', ENTRIES_PER_READ, ...block, 'STREAMS', key, `${this.cursor}`];
    };
    context.send(buildCommand, () => {
      const stream = peekStream(context.session, key);
      this.isStreamDeleted = isDeleted(stream);
      const isMissing = stream && compareIds(this.cursor, stream.maxTrimmedId) < 0;
      const firstId = isMissing ? stream.entries.getFirst()?.id : undefined;
      this.trimState = stream && { number: stream.number, maxTrimmedId: stream.maxTrimmedId, firstId };
    });
    return readEntryCount(context.replies);
  }

  /**
   * Discards `unreadCount` entries and restarts the read at ID 0-0, because a recreated stream may have lower IDs.
   * Returns the entry count of the new read.
   */
  private async resetCursor(unreadCount: number): Promise<number> {
    const unread = new EntryChunker(this.context.replies, unreadCount, DISCARDING_ENCODER);
    while (!unread.isDone) await unread.next();
    this.cursor = this.knownTrimmedId = StreamId.MIN;
    return this.startRead(undefined);
  }

  private createTrimEvent(): Buffer | undefined {
    const { trimState, cursor } = this;
    if (!trimState || compareIds(trimState.maxTrimmedId, getMaxId(cursor, this.knownTrimmedId)) <= 0) return undefined;
    const { maxTrimmedId, firstId } = trimState;
    this.knownTrimmedId = maxTrimmedId;
    const data = { after: `${cursor}`, through: `${maxTrimmedId}`, firstId: firstId?.toString() ?? null };
    return formatNamedEvent('trimmed', data);
  }
}

function formatNamedEvent(name: string, data: object): Buffer {
  return Buffer.from(`event: ${name}\ndata: ${JSON.stringify(data)}\n\n`);
}
