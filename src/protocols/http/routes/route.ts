// Routes are declared as data, from which both the Fastify routes and the OpenAPI document are generated.
import { Readable } from 'node:stream';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { Command, RequestContext } from '../request-context.ts';
import { encodeResponse } from '../respond.ts';
import { percentDecode, percentEncode } from '../url.ts';
import { defineInteger, defineObject, defineOptions, type Properties, type Schema } from './schemas.ts';

export const STREAMS = '/v1/streams';
export const STREAM = `${STREAMS}/:key`;
export const GROUP = `${STREAM}/groups/:group`;

export interface PageOptions {
  after?: string;
  count: number;
}

/**
 * Returns the API path of a stream or group. Percent-encoding represents a non-UTF-8 `key` or `group` exactly, which a
 * JSON string cannot.
 */
export function formatPath(key: string, group?: string): string {
  return `${STREAMS}/${percentEncode(key)}${group === undefined ? '' : `/groups/${percentEncode(group)}`}`;
}

export interface RouteInput<Query = unknown, Body = unknown> {
  readonly context: RequestContext;
  /**
   * `key` and `item` are the decoded path parameters, or '' if absent. `item` is a group name, an entry ID or a ticket.
   */
  readonly key: string;
  readonly item: string;
  readonly query: Query;
  readonly body: Body;
  readonly reply: FastifyReply;
}

interface RouteDefinition<Query, Body> {
  readonly summary: string;
  readonly description?: string;
  /** If true, the route needs no authentication and also serves HEAD. */
  readonly isPublic?: boolean;
  /** If true, the route has no `db` parameter. */
  readonly isGlobal?: boolean;
  readonly query?: Properties;
  /** `headers` is used only for OpenAPI, so `handle` must validate the values. */
  readonly headers?: Properties;
  readonly body?: Schema;
  /** If true, `handle` receives the body as an unvalidated `Value[]`. */
  readonly hasRawBody?: boolean;
  readonly isBodyOptional?: boolean;
  readonly extraBodyType?: string;
  readonly status?: number;
  readonly responseType?: string;
  /** `response` is used only for OpenAPI. */
  readonly response: Schema;
  /** Returns a buffer or stream to send unchanged, or an object to encode in the negotiated format. */
  handle(input: RouteInput<Query, Body>): Promise<object>;
}

export interface Route extends RouteDefinition<unknown, unknown> {
  readonly methods: string[];
  readonly url: string;
}

export function defineRoute<Query = unknown, Body = unknown>(
  method: string,
  url: string,
  definition: RouteDefinition<Query, Body>,
): Route {
  const { isGlobal, isPublic, query } = definition;
  return {
    ...definition,
    methods: isPublic ? [method, 'HEAD'] : [method],
    url,
    query: isGlobal ? query : { ...query, db: defineInteger('The database index. Default: 0') },
  };
}

/** Defines a DELETE route that throws `createError(item)` if its command returns 0. */
export function defineDeleteRoute(
  url: string,
  summary: string,
  buildCommand: (input: RouteInput) => Command,
  createError: (item: string) => Error,
): Route {
  return defineRoute('DELETE', url, {
    summary,
    response: defineObject('Deleted', { deleted: defineInteger('Always 1') }),
    async handle(input) {
      const deleted = await input.context.call(buildCommand(input));
      if (deleted === 0) throw createError(input.item);
      return { deleted };
    },
  });
}

export function registerRoute(app: FastifyInstance, route: Route): void {
  const { methods, url, query, body, isPublic, hasRawBody, status = 200 } = route;
  app.route<{ Params: Record<string, string | undefined> }>({
    method: methods,
    url,
    config: { isPublic, hasRawBody },
    schema: { ...(query && { querystring: defineOptions(query) }), ...(body && !hasRawBody && { body }) },
    preValidation: route.isBodyOptional ? setDefaultBody : undefined,
    async handler({ requestContext: context, params, query, body }, reply) {
      const key = percentDecode(params.key ?? '');
      const item = percentDecode(params.group ?? params.id ?? params.ticket ?? '');
      const result = await route.handle({ context, key, item, query, body, reply });
      reply.code(status);
      return result instanceof Uint8Array || result instanceof Readable ? result : encodeResponse(reply, result);
    },
  });
}

async function setDefaultBody(request: FastifyRequest): Promise<void> {
  request.body ??= {};
}
