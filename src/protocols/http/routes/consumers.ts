import type { FastifyReply } from 'fastify';
import type { Int64 } from '../../../base/int64.ts';
import { DEFAULT_LIMITS } from '../../../base/limits.ts';
import { fromBytes } from '../../../base/text.ts';
import { peekStream } from '../../../execution/lookup.ts';
import { HttpError } from '../errors.ts';
import { EntryChunker } from '../formats/entry-chunker.ts';
import { negotiateFormat, streamResponse } from '../respond.ts';
import { buildBlockArgs, buildOptionArgs, clampPageSize, normalizeId, readEntryCount } from './command-args.ts';
import { createNoGroupError } from './groups.ts';
import { defineRoute, GROUP, type PageOptions } from './route.ts';
import {
  COUNT,
  defineArray,
  defineInteger,
  defineObject,
  defineOptions,
  defineString,
  ENTRIES,
  NEXT,
  STRINGS,
  WAIT,
} from './schemas.ts';

const CONSUMER = defineString('The consumer name. An unknown name creates a consumer');
const MIN_IDLE = defineInteger('Only entries that were last delivered at least this many ms ago');
const READ_OPTIONS = {
  consumer: CONSUMER,
  count: COUNT,
  wait: WAIT,
  after: defineString("Read the consumer's pending entries after this ID, instead of new entries"),
};
const CLAIM_OPTIONS = {
  consumer: CONSUMER,
  minIdle: { ...MIN_IDLE, default: 0 },
  ids: {
    ...STRINGS,
    minItems: 1,
    maxItems: DEFAULT_LIMITS.httpPageEntries,
    description: 'The entries to claim. If omitted, the pending list is scanned',
  },
  start: defineString('Scan from this ID: `next` of the previous claim'),
  count: COUNT,
};
const PENDING_ENTRY = defineObject('A pending entry', {
  id: defineString('The entry ID'),
  consumer: defineString('The owner, or empty if the entry was released'),
  idle: defineInteger('Ms since the last delivery, or -1 if the entry was released', -1),
  deliveries: defineInteger('The delivery count'),
});

type ClaimBody = { consumer: string; minIdle: number; ids?: string[]; start?: string; count: number };
type PendingRow = [id: string, owner: string, idle: Int64, deliveries: Int64];

export const CONSUMER_ROUTES = [
  defineRoute<unknown, PageOptions & { consumer: string; wait?: number }>('POST', `${GROUP}/read`, {
    summary: 'Deliver entries to a consumer. They are pending until acknowledged',
    body: defineOptions(READ_OPTIONS, ['consumer']),
    response: defineObject('The delivered entries', { entries: ENTRIES }),
    async handle({ context, key, item: group, body: { consumer, count, wait, after = '>' }, reply }) {
      const options = ['COUNT', String(clampPageSize(context, count)), ...buildBlockArgs(context, wait)];
      context.send(['XREADGROUP', 'GROUP', group, consumer, ...options, 'STREAMS', key, after]);
      return streamEntries(reply, await readEntryCount(context.replies));
    },
  }),

  defineRoute<unknown, { ids: string[] }>('POST', `${GROUP}/ack`, {
    summary: 'Acknowledge entries',
    body: defineOptions({ ids: STRINGS }, ['ids']),
    response: defineObject('Acknowledged', { acknowledged: defineInteger('The number that were pending') }),
    async handle({ context, key, item: group, body }) {
      // No entry has ID 0, so XACK with that ID only runs the permission and existence checks.
      const ids = body.ids.length > 0 ? body.ids : ['0'];
      let exists = false;
      const acknowledged = await context.call(['XACK', key, group].concat(ids), () => {
        exists = peekStream(context.session, key)?.groups?.getByName(group) !== undefined;
      });
      if (!exists) throw createNoGroupError();
      return { acknowledged };
    },
  }),

  defineRoute<unknown, ClaimBody>('POST', `${GROUP}/claim`, {
    summary: 'Transfer pending entries to a consumer',
    body: defineOptions(CLAIM_OPTIONS, ['consumer']),
    response: defineObject('The claimed entries', {
      entries: ENTRIES,
      next: { ...NEXT, description: '`start` for the next scan, or null at the end' },
      removed: { ...STRINGS, description: 'Scanned pending IDs whose entries were deleted' },
    }),
    async handle({ context, key, item: group, body: { consumer, minIdle, ids, start, count }, reply }) {
      const { replies } = context;
      const args = [key, group, consumer, String(minIdle)];
      if (ids) {
        if (start !== undefined) throw new HttpError(400, 'ids and start are mutually exclusive');
        context.send(['XCLAIM', ...args].concat(ids.map(normalizeId)));
        return streamEntries(reply, await replies.readArrayLength());
      }
      context.send(['XAUTOCLAIM', ...args, start ?? '0', 'COUNT', String(clampPageSize(context, count))]);
      await replies.readArrayLength();
      const cursor = await replies.readValue();
      return streamEntries(reply, await replies.readArrayLength(), 2, async () => ({
        next: cursor === '0-0' ? null : cursor,
        removed: await replies.readValue(),
      }));
    },
  }),

  defineRoute<PageOptions & { consumer?: string; minIdle?: number }>('GET', `${GROUP}/pending`, {
    summary: 'List the delivered, unacknowledged entries',
    query: {
      after: defineString('Start after this ID'),
      count: COUNT,
      consumer: defineString('Only entries that this consumer owns'),
      minIdle: MIN_IDLE,
    },
    response: defineObject('A page', { pending: defineArray(PENDING_ENTRY), next: NEXT }),
    async handle({ context, key, item: group, query: { after, count, consumer, minIdle } }) {
      const pageSize = clampPageSize(context, count);
      const range = [after === undefined ? '-' : `(${after}`, '+', String(pageSize + 1)];
      context.send(['XPENDING', key, group, ...buildOptionArgs('IDLE', minIdle), ...range].concat(consumer ?? []));
      const rowCount = await context.replies.readArrayLength();
      const pending = [];
      let nameBytes = 0;
      while (pending.length < Math.min(pageSize, rowCount) && nameBytes < context.limits.httpPageBytes) {
        const [id, owner, idle, deliveries] = (await context.replies.readValue()) as PendingRow;
        pending.push({ id, consumer: fromBytes(owner), idle, deliveries });
        nameBytes += owner.length;
      }
      return { pending, next: pending.length < rowCount ? pending[pending.length - 1].id : null };
    },
  }),
];

/** Sends all `count` entries without a size limit, because the group has already recorded their delivery. */
function streamEntries(reply: FastifyReply, count: number, suffixMemberCount = 0, readSuffix = async () => ({})) {
  const format = negotiateFormat(reply.request);
  const entries = new EntryChunker(reply.request.requestContext.replies, count, format);
  async function* generateChunks(): AsyncGenerator<Buffer, void> {
    yield format.encodePrefix(count, suffixMemberCount);
    while (!entries.isDone) yield await entries.next();
    yield format.encodeSuffix(await readSuffix());
  }
  return streamResponse(reply, format.contentType, generateChunks());
}
