// These routes accept commands as JSON arrays, and are compatible with Upstash's REST API.
import { fromBytes } from '../../../base/text.ts';
import { toByteString, type Value } from '../body/value.ts';
import { HttpError } from '../errors.ts';
import { JSON_FORMAT } from '../formats/json.ts';
import { ResultEncoder } from '../formats/result-encoder.ts';
import type { CommandArgs, RequestContext } from '../request-context.ts';
import { streamResponse } from '../respond.ts';
import type { RawBody } from './add.ts';
import { defineRoute, type Route } from './route.ts';
import { defineArray, defineObject, defineString } from './schemas.ts';

/** Commands that change connection state, or do not produce exactly one reply. */
const CONNECTION_COMMANDS = /^(?:[ps]?(?:un)?subscribe|auth|hello|quit|reset|multi|exec|discard|watch|unwatch)$/i;

const COMMAND = { ...defineArray({}, 'A command name and its arguments'), minItems: 1 };
const RESULT = defineObject('A reply. With `Upstash-Encoding: base64`, its strings are in base64', {
  result: { description: 'As in RESP2' },
  error: defineString('Replaces `result`'),
});

export const COMMAND_ROUTES = [
  defineCommandRoute('/', 'Run a command', async (context, values, results) => {
    context.send(parseCommandArgs(context, values));
    return results.encodeSingle();
  }),

  defineCommandRoute('/pipeline', 'Run commands in order', async (context, values, results) => {
    for (const command of parseCommands(context, values)) context.send(command);
    return results.encodeList(values.length);
  }),

  defineCommandRoute('/multi-exec', 'Run commands as one transaction', async (context, values, results) => {
    const commands = parseCommands(context, values);
    // MULTI is awaited separately, so that `commands` do not run if MULTI is rejected.
    await context.call(['MULTI']);
    for (const command of commands) context.send(command);
    for (let queuedCount = 0; queuedCount < commands.length; queuedCount++) await context.replies.readValue();
    context.send(['EXEC']);
    return results.encodeList(await context.replies.readArrayLength());
  }),
];

function defineCommandRoute(
  url: string,
  summary: string,
  runCommands: (
    context: RequestContext,
    values: Value[],
    results: ResultEncoder,
  ) => Promise<AsyncGenerator<Buffer, void>>,
): Route {
  return defineRoute<unknown, RawBody>('POST', url, {
    summary,
    body: url === '/' ? COMMAND : defineArray(COMMAND),
    hasRawBody: true,
    response: url === '/' ? RESULT : defineArray(RESULT, 'One result per command'),
    async handle({ context, body = [], reply }) {
      if (body.length !== 1 || !Array.isArray(body[0])) throw new HttpError(400, 'the body must be one array');
      const results = new ResultEncoder(context.replies, reply.request.headers['upstash-encoding'] === 'base64');
      return streamResponse(reply, JSON_FORMAT.contentType, await runCommands(context, body[0], results));
    },
  });
}

function parseCommands(context: RequestContext, values: Value[]): CommandArgs[] {
  const maxCount = context.limits.httpBatchEntries;
  if (values.length > maxCount) throw new HttpError(413, `the body exceeds the limit of ${maxCount} commands`);
  return values.map((command) => parseCommandArgs(context, command));
}

function parseCommandArgs({ services }: RequestContext, command: Value): CommandArgs {
  if (!Array.isArray(command) || command.length === 0) {
    throw new HttpError(400, 'a command must be an array of its name and arguments, such as ["XLEN","orders"]');
  }
  const args = command.map(toByteString);
  // Resolve an alias from `rename-command` to the original name.
  const name = services.table.topLevel.get(args[0].toLowerCase())?.command.name ?? args[0];
  if (!CONNECTION_COMMANDS.test(name)) return args;
  throw new HttpError(400, `ERR ${fromBytes(args[0]).toUpperCase()} needs a RESP connection`);
}
