import { peekStream } from '../../../execution/lookup.ts';
import { parseIdText } from '../../../index/id-parser.ts';
import { compareIds, StreamId } from '../../../index/stream-id.ts';
import type { Stream } from '../../../types/stream/stream.ts';
import type { RequestContext } from '../request-context.ts';

/** Returns true if `cursor` exceeds `stream.lastId`, which implies that `cursor` is from a deleted stream. */
export function isPastLastId(stream: Stream | undefined, cursor: StreamId): boolean {
  return compareIds(cursor, stream?.lastId ?? StreamId.MIN) > 0;
}

/** Parses `after`. `$` resolves to the stream's last ID, so that later reads can resume from it. */
export async function resolveCursor(context: RequestContext, key: string, after: string): Promise<StreamId> {
  if (after !== '$') return parseIdText(after);
  let lastId = StreamId.MIN;
  await context.call(['XREAD', 'STREAMS', key, '$'], () => {
    lastId = peekStream(context.session, key)?.lastId ?? StreamId.MIN;
  });
  return lastId;
}
