import { createNoSuchKeyError } from '../../../execution/errors.ts';
import { peekKey } from '../../../execution/lookup.ts';
import { HttpError } from '../errors.ts';
import type { Command, RequestContext } from '../request-context.ts';
import { buildOptionArgs, buildTrimArgs, clampPageSize, type TrimOptions } from './command-args.ts';
import { defineDeleteRoute, defineRoute, type PageOptions, type RouteInput, STREAM, STREAMS } from './route.ts';
import {
  COUNT,
  defineArray,
  defineInteger,
  defineObject,
  defineOptions,
  defineString,
  NEXT,
  TRIM_OPTIONS,
} from './schemas.ts';
import { GROUP_SUMMARY, readSummary, STREAM_SUMMARY } from './summary.ts';

/** The maximum number of keys scanned for one page, which bounds the work when few keys match. */
const MAX_SCANNED_KEYS = 200_000;
/** One SCAN of this size takes about 1 ms. */
const MAX_KEYS_PER_SCAN = 2000;

export const STREAM_ROUTES = [
  defineRoute<PageOptions & { match?: string }>('GET', STREAMS, {
    summary: 'List streams, oldest first',
    query: { after: defineString('`next` of the previous page'), match: defineString('A glob pattern'), count: COUNT },
    response: defineObject('A page, which may be short or empty before the end', {
      streams: defineArray(defineObject('A stream', STREAM_SUMMARY)),
      next: NEXT,
    }),
    async handle({ context, query: { after = '0', match, count } }) {
      const { keys, cursor } = await scanStreamKeys(context, after, match, clampPageSize(context, count));
      for (const key of keys) context.send(['MR.INFO', key]);
      const streams: object[] = [];
      for (const key of keys) {
        // Omit a stream that was deleted since the scan, or that the user may not read.
        await readSummary(context.replies, key).then(
          ({ stream }) => streams.push(stream),
          (error) => (error instanceof HttpError && error.status < 500 ? undefined : Promise.reject(error)),
        );
      }
      return { streams, next: cursor === '0' ? null : cursor };
    },
  }),

  defineRoute('GET', STREAM, {
    summary: 'Describe a stream and its groups',
    response: defineObject('The stream', {
      ...STREAM_SUMMARY,
      groups: defineArray(defineObject('A group', GROUP_SUMMARY)),
    }),
    async handle({ context, key }) {
      context.send(['MR.INFO', key]);
      const { stream, groups } = await readSummary(context.replies, key);
      return { ...stream, groups };
    },
  }),

  defineDeleteRoute(STREAM, 'Delete a stream and its groups', buildDeleteCommand, createNoSuchKeyError),

  defineRoute<TrimOptions, TrimOptions>('POST', `${STREAM}/trim`, {
    summary: 'Remove the oldest entries',
    description: 'Requires `maxlen` or `minid`, in the query or in the body.',
    query: TRIM_OPTIONS,
    body: defineOptions(TRIM_OPTIONS),
    isBodyOptional: true,
    response: defineObject('Trimmed', { trimmed: defineInteger('The number of entries removed') }),
    async handle({ context, key, query, body }) {
      const args = [...buildTrimArgs(query), ...buildTrimArgs(body)];
      if (args.length !== 2) throw new HttpError(400, 'exactly one of maxlen and minid is required');
      let exists = false;
      const trimmed = await context.call(['XTRIM', key, ...args], () => {
        exists = peekKey(context.session, key) !== undefined;
      });
      if (!exists) throw createNoSuchKeyError();
      return { trimmed };
    },
  }),

  defineDeleteRoute(
    `${STREAM}/entries/:id`,
    'Delete an entry',
    ({ key, item }) => ['XDEL', key, item],
    (id) => new HttpError(404, `no such entry: ${id}`),
  ),
];

/** DEL accepts any key type, so XLEN runs instead for a non-stream `key`, to produce the WRONGTYPE error. */
function buildDeleteCommand({ context, key }: RouteInput): Command {
  return () => [(peekKey(context.session, key)?.type ?? 'stream') === 'stream' ? 'DEL' : 'XLEN', key];
}

/** SCAN's COUNT limits examined keys, not matches, so a scan that exceeds `pageSize` is retried with a lower COUNT. */
async function scanStreamKeys(context: RequestContext, after: string, match: string | undefined, pageSize: number) {
  const keys: string[] = [];
  let cursor = after;
  let scanCount = Math.min(pageSize, MAX_KEYS_PER_SCAN);
  const { httpPageBytes } = context.limits;
  let keyBytes = 0;
  for (let scannedCount = 0; keys.length < pageSize && keyBytes < httpPageBytes && scannedCount < MAX_SCANNED_KEYS;) {
    const command = ['SCAN', cursor, 'TYPE', 'stream', 'COUNT', String(scanCount), ...buildOptionArgs('MATCH', match)];
    const [next, matchedKeys] = (await context.call(command)) as [string, string[]];
    scannedCount += scanCount;
    if (keys.length + matchedKeys.length > pageSize) {
      scanCount = pageSize - keys.length;
      continue;
    }
    const matchedBytes = matchedKeys.reduce((sum, key) => sum + key.length, 0);
    if (matchedBytes > httpPageBytes && scanCount > 1) {
      scanCount = Math.ceil(scanCount / 4);
      continue;
    }
    keyBytes += matchedBytes;
    keys.push(...matchedKeys);
    cursor = next;
    if (cursor === '0') break;
    scanCount = Math.min(MAX_KEYS_PER_SCAN, matchedKeys.length === scanCount ? pageSize - keys.length : 2 * scanCount);
  }
  return { keys, cursor };
}
