import { Readable } from 'node:stream';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { KIB } from '../../base/limits.ts';
import type { Format } from './formats/format.ts';
import { JSON_FORMAT } from './formats/json.ts';
import { MSGPACK_FORMAT, MSGPACK_TYPE } from './formats/msgpack.ts';

/** A response up to this size is buffered, so a failure can still produce an error status. */
const MAX_BUFFERED_BYTES = 256 * KIB;

export function negotiateFormat({ headers: { accept } }: FastifyRequest): Format {
  return accept && MSGPACK_TYPE.test(accept) ? MSGPACK_FORMAT : JSON_FORMAT;
}

export function encodeResponse(reply: FastifyReply, value: object): string | Buffer {
  const format = negotiateFormat(reply.request);
  const payload = format.encodeValue(value);
  // A string `payload` is counted twice, because the socket holds a UTF-8 copy.
  const byteCount = typeof payload === 'string' ? 2 * Buffer.byteLength(payload) : payload.length;
  reply.request.requestContext.retainBytes(byteCount);
  reply.type(format.contentType);
  return payload;
}

/** Buffers `chunks` up to `maxBufferedBytes`, and streams the rest with backpressure. */
export async function streamResponse(
  reply: FastifyReply,
  contentType: string,
  chunks: AsyncGenerator<Buffer, void>,
  maxBufferedBytes = MAX_BUFFERED_BYTES,
): Promise<Buffer | Readable> {
  const { requestContext } = reply.request;
  const initialChunks: Buffer[] = [];
  reply.type(contentType);
  for (let bytes = 0; bytes <= maxBufferedBytes;) {
    const { done, value } = await chunks.next();
    if (done) return Buffer.concat(initialChunks);
    initialChunks.push(value);
    bytes += value.length;
    requestContext.setQueuedOutputBytes(bytes);
  }
  const bodyStream = Readable.from(countQueuedOutput(reply, chunks), { objectMode: false, highWaterMark: 1 });
  bodyStream.unshift(Buffer.concat(initialChunks));
  return bodyStream;
}

/**
 * Yields `chunks`, and counts the queued output against the client's buffer limits: `raw.writableLength`, plus the one
 * chunk that the `Readable` can buffer.
 */
async function* countQueuedOutput({ raw, request }: FastifyReply, chunks: AsyncGenerator<Buffer, void>) {
  for await (const chunk of chunks) {
    request.requestContext.setQueuedOutputBytes(raw.writableLength + chunk.length);
    yield chunk;
    request.requestContext.setQueuedOutputBytes(raw.writableLength);
  }
}
