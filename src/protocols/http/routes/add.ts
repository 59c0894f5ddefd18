import { ObjectValue, toByteString, type Value } from '../body/value.ts';
import { HttpError } from '../errors.ts';
import { buildTrimArgs, type TrimOptions } from './command-args.ts';
import { defineRoute, type RouteInput, STREAM } from './route.ts';
import { defineArray, defineObject, defineString, TRIM_OPTIONS } from './schemas.ts';

export const FIELDS = {
  type: 'object',
  minProperties: 1,
  additionalProperties: true,
  description: 'Names and values. A value that is not a string is stored as JSON',
};

type AddQuery = TrimOptions & { id?: string };
export type RawBody = Value[] | undefined;

export const ADD_ROUTE = defineRoute<AddQuery, RawBody>('POST', `${STREAM}/entries`, {
  summary: 'Add entries atomically',
  description: 'The body is an object of fields, or an array or NDJSON of them.',
  query: { id: defineString('The ID of a single entry, or `ms-*` for any number of entries'), ...TRIM_OPTIONS },
  headers: { 'Idempotency-Key': defineString('A retry with the same key stores nothing and returns the same IDs') },
  body: { oneOf: [FIELDS, defineArray(FIELDS)] },
  hasRawBody: true,
  extraBodyType: 'application/x-ndjson',
  status: 201,
  response: defineObject('Stored', { ids: defineArray(defineString('In the order of the body')) }),
  async handle(input) {
    const ids = await input.context.callLastCommand(buildAddCommand(input, parseEntries(input)));
    return { ids: Array.isArray(ids) ? ids : [ids] };
  },
});

export function parseEntries({ body = [], context }: RouteInput<unknown, RawBody>): ObjectValue[] {
  const maxCount = context.limits.httpBatchEntries;
  const entries = body.length === 1 && Array.isArray(body[0]) ? body[0] : body;
  if (entries.length === 0) throw new HttpError(400, 'the body has no entry: expected an object such as {"a":"1"}');
  if (entries.length > maxCount) throw new HttpError(413, `the body exceeds the limit of ${maxCount} entries`);
  return entries.map((entry, index) => {
    if (entry instanceof ObjectValue && entry.names.length > 0) return entry;
    throw new HttpError(400, `entry ${index + 1} of the body is not an object with at least one field`);
  });
}

function buildAddCommand({ context, key, query, reply }: RouteInput<AddQuery>, entries: ObjectValue[]): string[] {
  const { id = '*' } = query;
  const token = reply.request.headers['idempotency-key'] as string | undefined;
  // `id` must start with a digit or `*`, because XADD could otherwise parse it as an option.
  if (!/^[\d*]/.test(id)) throw new HttpError(400, 'id must be an ID, such as 5-1, or 5-* or *');
  if (token !== undefined && id !== '*') throw new HttpError(400, 'Idempotency-Key cannot be used with id');
  if (token === '') throw new HttpError(400, 'Idempotency-Key is empty');
  const isBatch = entries.length > 1 || token !== undefined;
  const args = [isBatch ? 'MR.ADD' : 'XADD', key, ...buildTrimArgs(query)];
  if (token !== undefined) args.push('IDMP', context.session.user.name, token);
  args.push(id);
  for (const entry of entries) {
    if (isBatch) args.push(String(entry.names.length));
    appendFields(args, entry);
  }
  return args;
}

export function appendFields(args: string[], { names, values }: ObjectValue): void {
  for (let index = 0; index < names.length; index++) args.push(names[index], toByteString(values[index]));
}
