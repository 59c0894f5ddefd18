import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { FastifyInstance } from 'fastify';
import { getErrorCode, getErrorMessage } from '../../base/errors.ts';
import type { Limits } from '../../base/limits.ts';
import { enableHttpTimeouts } from '../../transport/node-internals.ts';
import type { TransportContext } from '../../transport/transport-context.ts';
import { authorizeRequest } from './authorize.ts';
import { BODY_TYPES, parseBody } from './body/receive.ts';
import type { HttpClient } from './client.ts';
import { formatRawErrorResponse, HttpError, toHttpError } from './errors.ts';
import { buildOpenApiDocument } from './openapi.ts';
import { type OriginOptions, OriginRules } from './origins.ts';
import type { RequestContext } from './request-context.ts';
import { ADD_ROUTE } from './routes/add.ts';
import { COMMAND_ROUTES } from './routes/commands.ts';
import { registerConsoleRoutes } from './routes/console.ts';
import { CONSUMER_ROUTES } from './routes/consumers.ts';
import { EVENT_ROUTE } from './routes/events.ts';
import { GROUP_ROUTES } from './routes/groups.ts';
import { MONITORING_ROUTES } from './routes/monitoring.ts';
import { PAGE_ROUTE } from './routes/pages.ts';
import { defineRoute, type Route, registerRoute } from './routes/route.ts';
import { RULE_ROUTES } from './routes/rules.ts';
import { SCHEDULE_ROUTES } from './routes/scheduled.ts';
import { STREAM_ROUTES } from './routes/streams.ts';
import { doubleEncodePath, splitQuery } from './url.ts';
import { createLazyValidatorCompiler } from './validation.ts';

declare module 'fastify' {
  interface FastifyRequest {
    requestContext: RequestContext;
  }

  interface FastifyContextConfig {
    isPublic?: boolean;
    hasRawBody?: boolean;
  }
}

export interface AppOptions extends OriginOptions {
  readonly consoleDirectory: URL;
}

const ROUTES: Route[] = [
  defineRoute('GET', '/openapi.json', {
    summary: 'Describe this API',
    isGlobal: true,
    response: { description: 'OpenAPI 3.1', type: 'object' },
    handle: async ({ context }) => buildOpenApiDocument(ROUTES, context.services.version),
  }),
  ADD_ROUTE,
  PAGE_ROUTE,
  EVENT_ROUTE,
  ...STREAM_ROUTES,
  ...GROUP_ROUTES,
  ...CONSUMER_ROUTES,
  ...RULE_ROUTES,
  ...SCHEDULE_ROUTES,
  ...COMMAND_ROUTES,
  ...MONITORING_ROUTES,
];

/** Creates the HTTP server. It does not listen, so the caller must emit `connection` for each socket. */
export async function createApp(
  { services, logger }: TransportContext,
  options: AppOptions,
  getClient: (socket: Socket) => HttpClient,
): Promise<Server> {
  const app = await createFastify(services.limits, getClient);
  const rules = new OriginRules(options);
  app.decorateRequest('requestContext');
  app.addHook('onRequest', (request, reply, done) => {
    if (authorizeRequest(request, reply, getClient(request.raw.socket), rules)) done();
  });
  app.removeAllContentTypeParsers();
  app.addContentTypeParser([...BODY_TYPES], parseBody);
  app.setNotFoundHandler(({ method, originalUrl }) => {
    throw new HttpError(404, `no such route: ${method} ${originalUrl}. See /openapi.json`);
  });
  app.setErrorHandler((error, _request, reply) => {
    const httpError = toHttpError(error);
    if (!httpError) logger.error({ err: error }, 'an HTTP request failed');
    if (httpError?.status === 401) reply.header('www-authenticate', 'Basic realm="millrace", charset="UTF-8"');
    // Fastify sets `connection: close` when it rejects a body. The header is removed, because closing would send a TCP
    // reset to a client that is still uploading.
    reply.removeHeader('connection');
    reply.code(httpError?.status ?? 500).type('application/json; charset=utf-8');
    reply.send(JSON.stringify({ error: httpError?.message ?? getErrorMessage(error) }));
  });

  for (const route of ROUTES) registerRoute(app, route);
  registerConsoleRoutes(app, options.consoleDirectory);
  await yieldToEventLoop();
  await app.ready();
  enableHttpTimeouts(app.server);
  return app.server;
}

/** Yields to the event loop after each import, to bound the latency that module loading adds for RESP clients. */
async function createFastify(limits: Limits, getClient: (socket: Socket) => HttpClient): Promise<FastifyInstance> {
  const validators = createLazyValidatorCompiler((await import('ajv')).Ajv) as never;
  await yieldToEventLoop();
  const { fastify } = await import('fastify');
  await yieldToEventLoop();
  return fastify({
    http: {
      maxHeaderSize: limits.httpHeaderBytes,
      headersTimeout: limits.httpHeadersMs,
      connectionsCheckingInterval: Math.ceil(limits.httpHeadersMs / 10),
    },
    requestTimeout: limits.httpRequestMs,
    keepAliveTimeout: limits.httpIdleMs,
    connectionTimeout: limits.stalledReplyMs,
    exposeHeadRoutes: false,
    rewriteUrl: ({ url }) => doubleEncodePath(url ?? '/'),
    routerOptions: { maxParamLength: 3 * limits.httpHeaderBytes, querystringParser: splitQuery },
    // Supplying both the validator and the serializer compiler prevents Fastify from loading its default compilers.
    schemaController: {
      compilersFactory: { buildValidator: () => validators, buildSerializer: () => () => JSON.stringify },
    },
    clientErrorHandler: (error, socket) => getClient(socket).rejectInput(formatClientError(error, limits)),
  });
}

function formatClientError(error: Error, { httpHeaderBytes, httpHeadersMs, httpRequestMs }: Limits): string {
  switch (getErrorCode(error)) {
    case 'HPE_HEADER_OVERFLOW':
      return formatRawErrorResponse(431, `the URL and headers exceed the limit of ${httpHeaderBytes} bytes`);
    case 'ERR_HTTP_REQUEST_TIMEOUT':
      return formatRawErrorResponse(408, `timeout: ${httpHeadersMs} ms for headers, ${httpRequestMs} ms per request`);
    default:
      return formatRawErrorResponse(400, `invalid HTTP/1.1 request: ${error.message}`);
  }
}
