import { HttpError } from '../errors.ts';
import { appendFields, FIELDS, parseEntries, type RawBody } from './add.ts';
import { buildOptionArgs, clampPageSize } from './command-args.ts';
import { defineDeleteRoute, defineRoute, type PageOptions, STREAM } from './route.ts';
import { COUNT, defineArray, defineInteger, defineObject, defineString, defineThreshold, NEXT } from './schemas.ts';

const SCHEDULED = `${STREAM}/scheduled`;
const TICKET = defineString('The ID of the scheduled entry');
const DUE_TIME = 'The due time, in Unix ms';

export const SCHEDULE_ROUTES = [
  defineRoute<{ at?: string; in?: string }, RawBody>('POST', SCHEDULED, {
    summary: 'Store an entry now, and add it to the stream when it is due',
    query: { at: defineThreshold(DUE_TIME), in: defineThreshold('The delay in ms, instead of `at`') },
    body: FIELDS,
    hasRawBody: true,
    status: 201,
    response: defineObject('Stored', { ticket: TICKET }),
    async handle(input) {
      const dueArgs = [...buildOptionArgs('AT', input.query.at), ...buildOptionArgs('IN', input.query.in)];
      if (dueArgs.length !== 2) throw new HttpError(400, 'exactly one of at and in is required');
      const entries = parseEntries(input);
      if (entries.length > 1) throw new HttpError(400, 'expected one entry: use /multi-exec to schedule several');
      const command = ['MR.SCHEDULE', input.key, ...dueArgs];
      appendFields(command, entries[0]);
      return { ticket: await input.context.callLastCommand(command) };
    },
  }),

  defineRoute<PageOptions>('GET', SCHEDULED, {
    summary: 'List scheduled entries by due time',
    query: { after: defineString('Start after this ticket'), count: COUNT },
    response: defineObject('A page', {
      scheduled: defineArray(defineObject('An entry', { ticket: TICKET, at: defineInteger(DUE_TIME) })),
      next: NEXT,
    }),
    async handle({ context, key, query }) {
      const pageSize = clampPageSize(context, query.count);
      const command = ['MR.SCHEDULED', key, 'COUNT', `${pageSize + 1}`, ...buildOptionArgs('AFTER', query.after)];
      const rows = (await context.call(command)) as Array<[string, number]>;
      const scheduled = rows.slice(0, pageSize).map(([ticket, at]) => ({ ticket, at }));
      return { scheduled, next: rows.length > pageSize ? scheduled[pageSize - 1].ticket : null };
    },
  }),

  defineDeleteRoute(
    `${SCHEDULED}/:ticket`,
    'Cancel a scheduled entry',
    ({ key, item }) => ['MR.UNSCHEDULE', key, item],
    (ticket) => new HttpError(404, `no scheduled entry ${ticket}: it may already have been added`),
  ),
];
