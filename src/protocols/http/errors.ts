import { ClientError, getErrorMessage } from '../../base/errors.ts';
import { fromBytes } from '../../base/text.ts';

export class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Maps an error reply to the status of the first matching pattern. The default is 400. */
const STATUSES: ReadonlyArray<readonly [RegExp, number]> = [
  [/^(?:NOAUTH|WRONGPASS) /, 401],
  [/^NOPERM /, 403],
  [/^(?:NOGROUP |ERR no such key|ERR The XGROUP subcommand requires the key)/, 404],
  [/^(?:BUSYGROUP|WRONGTYPE) /, 409],
  [/^ERR (?:The ID specified in XADD is equal|The stream has exhausted|this idempotency key)/, 409],
  [/^ERR Elements are too large/, 413],
  [
    /^ERR (?:entries (?:of '.*' )?are (?:damaged|corrupt)|the log could not be read|the snapshot was not written)/s,
    500,
  ],
  [/^(?:EXECABORT Transaction discarded because of: )?READONLY /, 503],
  [/^(?:EXECABORT Transaction discarded because of: )?OOM /, 507],
];

/** Duplicates part of `STATUS_CODES`, to avoid loading `node:http` at startup. */
const STATUS_TEXTS = {
  400: 'Bad Request',
  408: 'Request Timeout',
  431: 'Request Header Fields Too Large',
  503: 'Service Unavailable',
};

/** Converts `bytes`, the Latin-1 text of a RESP error reply, to an `HttpError`. */
export function createCommandError(bytes: string): HttpError {
  return new HttpError(STATUSES.find(([pattern]) => pattern.test(bytes))?.[1] ?? 400, fromBytes(bytes));
}

/** Converts a `ClientError` or a Fastify 4xx error to an `HttpError`. Returns undefined for an internal error. */
export function toHttpError(error: unknown): HttpError | undefined {
  if (error instanceof HttpError) return error;
  if (error instanceof ClientError) return createCommandError(error.message);
  const { statusCode = 500 } = error as { statusCode?: number };
  return statusCode < 500 ? new HttpError(statusCode, getErrorMessage(error)) : undefined;
}

/** Formats a complete response for a socket that has no parsed request. */
export function formatRawErrorResponse(status: keyof typeof STATUS_TEXTS, error: string): string {
  const body = JSON.stringify({ error });
  const headers = `content-type: application/json\r\ncontent-length: ${Buffer.byteLength(body)}\r\nconnection: close`;
  return `HTTP/1.1 ${status} ${STATUS_TEXTS[status]}\r\n${headers}\r\n\r\n${body}`;
}
