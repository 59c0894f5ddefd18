import type { IncomingMessage } from 'node:http';
import type { FastifyRequest } from 'fastify';
import { KIB } from '../../../base/limits.ts';
import { HttpError } from '../errors.ts';
import { MSGPACK_TYPE } from '../formats/msgpack.ts';
import { BodyBuilder } from './builder.ts';
import { parseJson } from './json.ts';
import { parseMsgpack } from './msgpack.ts';
import { createBodyTooLargeError, toOptions } from './value.ts';

/** A body is held in memory as socket chunks, text, parsed values and an encoded command. */
const BODY_COPY_COUNT = 4;
/** The heap overhead of one chunk, whose payload can be a single byte. */
const CHUNK_BYTES = 200;

/** A body above this size is parsed under the loop budget, so that concurrent parses do not stall the event loop. */
const SMALL_BODY_BYTES = 16 * KIB;
const PARSE_MS_PER_BYTE = 2e-5;

type ParseCallback = (error: Error | null, body?: unknown) => void;

export const BODY_TYPES = ['application/json', 'application/msgpack'] as const;

/**
 * Returns the element of `BODY_TYPES` for `contentType`. Any type other than MessagePack is parsed as JSON, because
 * `curl -d` sends a form content type.
 */
export function getBodyType(contentType: string | undefined): string {
  return BODY_TYPES[Number(contentType !== undefined && MSGPACK_TYPE.test(contentType))];
}

function decodeBody({ requestContext, headers, routeOptions }: FastifyRequest, bytes: Buffer): unknown {
  const { limits } = requestContext;
  const builder = new BodyBuilder(limits);
  if (headers['content-type'] === BODY_TYPES[1]) parseMsgpack(bytes, builder, limits);
  else parseJson(bytes, builder);
  requestContext.retainBytes(builder.bufferedBytes);
  const { values } = builder;
  if (routeOptions.config.hasRawBody) return values;
  if (values.length > 1) throw new HttpError(400, 'the body has more than one value');
  return values.length > 0 ? toOptions(values[0]) : undefined;
}

/** Replaces Fastify's body reader, which does not count the body against the client buffer limits. */
export function parseBody(request: FastifyRequest, payload: IncomingMessage, done: ParseCallback): void {
  const { requestContext, headers } = request;
  const { limits } = requestContext;
  const { 'content-encoding': encoding = 'identity', 'content-length': declaredBytes } = headers;
  if (encoding !== 'identity') {
    done(new HttpError(415, `unsupported content-encoding ${encoding}: send the body uncompressed`));
    return;
  }
  if (Number(declaredBytes) > limits.httpBodyBytes) {
    done(createBodyTooLargeError(limits));
    return;
  }
  const chunks: Buffer[] = [];
  let bytes = 0;
  const parseBytes = (received: Buffer): void => {
    let body: unknown;
    try {
      body = decodeBody(request, received);
    } catch (error) {
      done(error as Error);
      return;
    }
    done(null, body);
  };
  const onEnd = (): void => {
    const received = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks.splice(0));
    if (bytes <= SMALL_BODY_BYTES) parseBytes(received);
    else requestContext.acquireTimeSlice(bytes * PARSE_MS_PER_BYTE).then(() => parseBytes(received), done);
  };
  const onData = (chunk: Buffer): void => {
    bytes += chunk.length;
    if (bytes > limits.httpBodyBytes) {
      payload.off('data', onData).off('end', onEnd);
      done(createBodyTooLargeError(limits));
    } else {
      chunks.push(chunk);
      requestContext.retainBytes(BODY_COPY_COUNT * chunk.length + CHUNK_BYTES);
    }
  };
  payload.on('data', onData).on('end', onEnd);
}
