import { ReplyError } from '../../client/connection.ts';

const SERVER_WIDE =
  /^(EXECABORT .*? because of: )?(OOM|READONLY|MISCONF|LOADING|BUSY |MASTERDOWN|NOREPLICAS|NOAUTH|CLUSTERDOWN)/;

/** The import leaves the target key unchanged, and prints this error's message. */
export class KeyRejectedError extends Error {}

/** The copy cannot be updated in place, for example because the source key was deleted and recreated. */
export class DivergenceError extends Error {}

/** Another client modified the key since it was last read. */
export class ConcurrentModificationError extends Error {}

/** True if the key or group was deleted, or changed type, between two commands. */
export function isRaceError(error: unknown): boolean {
  return error instanceof ReplyError && /^(WRONGTYPE|NOGROUP|ERR no such key)/.test(error.reply);
}

/** True for an error reply that concerns one command or key, not the whole server. */
export function isCommandError(error: unknown): error is ReplyError {
  return error instanceof ReplyError && !SERVER_WIDE.test(error.reply);
}

/** A rejection handler for a command that the server may lack or deny to the user. */
export function ignoreCommandError(error: unknown): undefined {
  if (isCommandError(error)) return undefined;
  throw error;
}
