import { constants } from 'node:os';

/** The Linux errno for corrupt file system metadata, which `os.constants.errno` does not define. */
const EUCLEAN = 117;

/** Maps each errno to its name. If an errno has two names, such as `EAGAIN` and `EWOULDBLOCK`, the first is used. */
const ERRNO_NAMES = new Map(
  Object.entries({ ...constants.errno, EUCLEAN })
    .map(([name, errno]) => [errno, name] as const)
    .toReversed(),
);

/** Matches the `code` that Node assigns to an errno for which libuv has no name. */
const UNNAMED_CODE = /^(UNKNOWN$|Unknown system error)/;

/** An invalid request. The message is the complete reply, including its code (`ERR`, `NOGROUP`). */
export class ClientError extends Error {}

/** A fatal error that the operator can fix. Printed as one line, without a stack trace. */
export class OperatorError extends Error {}

/** Stops the daemon if `condition` is false, since continuing could write incorrect data. */
export function assert(condition: unknown, invariant: string): asserts condition {
  if (!condition) throw new Error(`broken invariant: ${invariant}`);
}

/** Returns the errno name of `error`, including `EDQUOT`, `EBADMSG` and `EUCLEAN`, which Node cannot name. */
export function getErrorCode(error: unknown): string | undefined {
  const { code, errno = 0 } = (error ?? {}) as NodeJS.ErrnoException;
  return code && UNNAMED_CODE.test(code) ? (ERRNO_NAMES.get(-errno) ?? 'EUNKNOWN') : code;
}

/** Creates an error like Node's system errors, for a positive `errno`. */
export function createSystemError(errno: number, description: string): NodeJS.ErrnoException {
  const code = ERRNO_NAMES.get(errno) ?? 'EUNKNOWN';
  return Object.assign(new Error(`${code}: ${description}`), { code, errno: -errno });
}

export function getErrorMessage(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const { code, message } = error as NodeJS.ErrnoException;
  return code && UNNAMED_CODE.test(code) ? message.replace(code, getErrorCode(error) ?? code) : message;
}

export function isSystemError(error: unknown): boolean {
  return /^E[A-Z]+$/.test(getErrorCode(error) ?? '');
}

/**
 * Returns whether `error` reports a device read failure, a file system checksum mismatch or corrupt file system
 * metadata.
 */
export function isCorruptionError(error: unknown): boolean {
  return ['EIO', 'EBADMSG', 'EUCLEAN'].includes(getErrorCode(error) ?? '');
}

export function isDiskFull(error: unknown): boolean {
  return getErrorCode(error) === 'ENOSPC' || getErrorCode(error) === 'EDQUOT';
}
