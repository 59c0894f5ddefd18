import { buildOptionArgs, normalizeId } from './command-args.ts';
import { defineRoute, GROUP, type Route, type RouteInput, STREAM } from './route.ts';
import {
  defineArray,
  defineInteger,
  defineObject,
  defineOptions,
  defineString,
  defineThreshold,
  type Properties,
  STRINGS,
} from './schemas.ts';

export const RETENTION = {
  maxlen: defineThreshold('The maximum entry count'),
  maxbytes: defineThreshold('The maximum total size of the entries'),
  maxage: defineThreshold('The maximum age of an entry, in ms'),
  acked: { type: 'boolean', description: 'Remove an entry once every group has acknowledged it' },
  whenfull: defineString('`drop` the oldest entries, or `refuse` new ones'),
};

export const POLICY = {
  ackwait: defineThreshold('The visibility timeout: ms after which an unacknowledged entry is redelivered'),
  backoff: defineArray(defineInteger('Ms'), 'The additional delay after each successive delivery'),
  maxdeliver: defineThreshold('The delivery count after which an entry is dead-lettered'),
  deadletter: defineString('The key of the dead-letter stream'),
  maxpending: defineThreshold('The pending entry count at which delivery of new entries pauses'),
  consumerttl: defineThreshold('Ms after which an idle consumer is removed'),
};

type Settings = Record<string, string | number | boolean | number[]>;

export const RULE_ROUTES = [
  ...defineRuleRoutes(`${STREAM}/retention`, "a stream's retention", RETENTION, ({ key }) => ['MR.RETAIN', key]),
  ...defineRuleRoutes(`${GROUP}/policy`, "a group's policy", POLICY, ({ key, item }) => ['MR.POLICY', key, item]),

  defineRoute<unknown, { ids?: string[]; count?: number }>('POST', `${STREAM}/redrive`, {
    summary: 'Return the dead letters in this stream to their source groups',
    body: defineOptions({
      ids: { ...STRINGS, description: 'Only these dead letters', minItems: 1 },
      count: defineInteger('The maximum number to redrive', 1),
    }),
    isBodyOptional: true,
    response: defineObject('Redriven', { redriven: defineInteger('The number of entries made pending') }),
    async handle({ context, key, body: { ids = [], count } }) {
      const command = ['MR.REDRIVE', key, ...buildOptionArgs('COUNT', count)];
      return { redriven: await context.call(command.concat(ids.map(normalizeId))) };
    },
  }),
];

function defineRuleRoutes(
  url: string,
  name: string,
  body: Properties,
  buildPrefix: (input: RouteInput) => string[],
): Route[] {
  const response = defineObject('Stored', {});
  const setRule = async (input: RouteInput, settings: Settings) => {
    await input.context.call(buildPrefix(input).concat(toCommandArgs(settings)));
    return {};
  };
  return [
    defineRoute<unknown, Settings>('PUT', url, {
      summary: `Replace ${name}`,
      body: defineOptions(body),
      response,
      handle: (input) => setRule(input, input.body),
    }),
    defineRoute('DELETE', url, { summary: `Clear ${name}`, response, handle: (input) => setRule(input, {}) }),
  ];
}

function toCommandArgs(settings: Settings): string[] {
  return Object.entries(settings).flatMap(([name, value]) => {
    if (value === false || (Array.isArray(value) && value.length === 0)) return [];
    return value === true ? [name] : [name, String(value)];
  });
}
