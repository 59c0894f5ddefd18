import { HttpError } from '../errors.ts';
import type { ReplyValue } from '../reply-reader.ts';
import { toRecord } from './command-args.ts';
import { defineDeleteRoute, defineRoute, formatPath, GROUP } from './route.ts';
import { defineArray, defineInteger, defineObject, defineOptions, defineString } from './schemas.ts';
import { GROUP_SUMMARY, readSummary } from './summary.ts';

const CONSUMER = defineObject('A consumer', {
  name: defineString('The consumer name'),
  pending: defineInteger('The pending entry count'),
  idle: defineInteger('Ms since the last read or claim attempt'),
  inactive: defineInteger('Ms since the last delivery, or -1', -1),
});

export function createNoGroupError(): HttpError {
  return new HttpError(404, 'NOGROUP No such key or consumer group');
}

export const GROUP_ROUTES = [
  defineRoute<unknown, { start: string }>('PUT', GROUP, {
    summary: 'Create a group, and its stream if missing',
    body: defineOptions({
      start: { ...defineString('Deliver after this ID: `0` for all entries, `$` for new ones'), default: '$' },
    }),
    isBodyOptional: true,
    status: 201,
    response: defineObject('Created', { path: GROUP_SUMMARY.path }),
    async handle({ context, key, item: group, body }) {
      await context.call(['XGROUP', 'CREATE', key, group, body.start, 'MKSTREAM']);
      return { path: formatPath(key, group) };
    },
  }),

  defineRoute('GET', GROUP, {
    summary: 'Describe a group and its consumers',
    response: defineObject('The group', { ...GROUP_SUMMARY, consumers: defineArray(CONSUMER) }),
    async handle({ context, key, item: group }) {
      context.send(['MR.INFO', key]);
      context.send(['XINFO', 'CONSUMERS', key, group]);
      const groupPath = formatPath(key, group);
      const summary = (await readSummary(context.replies, key)).groups.find(({ path }) => path === groupPath);
      const consumers = (await context.replies.readValue()) as ReplyValue[];
      if (!summary) throw createNoGroupError();
      return { ...summary, consumers: consumers.map(toRecord) };
    },
  }),

  defineDeleteRoute(GROUP, 'Delete a group', ({ key, item }) => ['XGROUP', 'DESTROY', key, item], createNoGroupError),
];
