import { isError, type Reply } from '../../../client/decoder.ts';
import { CLOSED } from '../simulated-client.ts';
import { HANG_MS } from './simulated-object-store.ts';

/** The maximum duration of a failing request, plus the 500 ms for which the daemon caches a read error. */
export const FAILURE_WINDOW_MS = HANG_MS + 600;

/** Whether `reply` is a read error caused by the object store failure at `storeFailedAtMs`. */
export function isFailedRead(reply: Reply, sentAtMs: number, storeFailedAtMs: number): boolean {
  const isReadError = reply === CLOSED || (isError(reply) && reply.error.includes('the log could not be read'));
  return isReadError && storeFailedAtMs > sentAtMs - FAILURE_WINDOW_MS;
}
