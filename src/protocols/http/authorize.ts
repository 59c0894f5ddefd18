import type { FastifyReply, FastifyRequest } from 'fastify';
import { authenticateSession } from '../../commands/server/acl.ts';
import type { Session } from '../../execution/session.ts';
import { getBodyType } from './body/receive.ts';
import type { HttpClient } from './client.ts';
import { HttpError } from './errors.ts';
import type { OriginRules } from './origins.ts';
import { decodeQuery } from './url.ts';

const PREFLIGHT_SECONDS = 600;
const AUTHORIZATION = /^(basic|bearer)(?: +(.*))?$/is;

/** Checks the origin, credentials and host before the body is read. Returns false after answering a CORS preflight. */
export function authorizeRequest(
  request: FastifyRequest,
  reply: FastifyReply,
  client: HttpClient,
  rules: OriginRules,
): boolean {
  const { headers } = request.raw;
  const { isPublic = false } = request.routeOptions.config;
  if (request.method === 'GET') reply.header('x-content-type-options', 'nosniff').header('cache-control', 'no-store');
  rules.checkOrigin(headers, isPublic);
  if (rules.isAllowed(headers.origin)) {
    reply.header('access-control-allow-origin', headers.origin).header('vary', 'origin');
    if (request.method === 'OPTIONS') {
      reply.header('access-control-allow-methods', 'GET, POST, PUT, DELETE');
      reply.header('access-control-allow-headers', headers['access-control-request-headers'] ?? '');
      reply.header('access-control-max-age', PREFLIGHT_SECONDS).code(204).send();
      return false;
    }
  }

  request.requestContext = client.beginRequest(reply.raw);
  const { session } = request.requestContext;
  if (!isPublic && headers.authorization !== undefined) authenticateHeader(session, headers.authorization);
  if (!isPublic && session.mustAuthenticate) {
    session.services.statistics.countError('NOAUTH');
    throw new HttpError(401, 'NOAUTH Authentication required. Send the password as Bearer or Basic');
  }
  rules.checkHost(headers.host, isPublic || !session.user.acceptsAnyPassword);
  if (isPublic) return true;

  if (request.method !== 'GET') headers['content-type'] = getBodyType(headers['content-type']);
  const query = request.query as Record<string, string>;
  decodeQuery(query);
  if (query.db !== undefined) session.database = parseDatabase(query.db, session.services.limits.databases);
  return true;
}

function parseDatabase(text: string, databaseCount: number): number {
  if (/^\d+$/.test(text) && Number(text) < databaseCount) return Number(text);
  throw new HttpError(400, `db must be a number from 0 to ${databaseCount - 1}`);
}

/** Accepts `Basic`, `Bearer password` or `Bearer user:password`. Node decodes `authorization` as Latin-1. */
function authenticateHeader(session: Session, authorization: string): void {
  const { users } = session.services;
  const [, scheme, token = ''] = AUTHORIZATION.exec(authorization) ?? [];
  if (!scheme) throw new HttpError(401, 'Authorization must be Bearer or Basic');
  const isBasic = scheme.toLowerCase() === 'basic';
  const text = isBasic ? Buffer.from(token, 'base64').toString('latin1') : token;
  const colonIndex = text.indexOf(':');
  // The default user's password may contain a colon, so a Bearer token is first tried as that password.
  const isPassword =
    colonIndex < 0 || (!isBasic && !users.default.acceptsAnyPassword && users.authenticateUser('default', text));
  if (isPassword) authenticateSession(session, 'default', text);
  else authenticateSession(session, text.slice(0, colonIndex) || 'default', text.slice(colonIndex + 1));
}
