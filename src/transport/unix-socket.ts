import { once } from 'node:events';
import { chmod, lstat, unlink } from 'node:fs/promises';
import { connect, type Server } from 'node:net';
import { getErrorCode, getErrorMessage, OperatorError } from '../base/errors.ts';

/** The size of `sun_path`. Node would silently truncate a longer path. */
const MAX_PATH_BYTES = 107;
const OWNER_ONLY_UMASK = 0o077;

/** Starts `listener` on the Unix socket `path` with permissions `mode`. Closing `listener` removes the socket file. */
export async function listenOnPath(listener: Server, path: string, mode: number, backlog: number): Promise<void> {
  try {
    if (Buffer.byteLength(path) > MAX_PATH_BYTES) throw new Error(`the path length is over ${MAX_PATH_BYTES} bytes`);
    await removeStaleSocket(path);
    // Only the owner may connect until `mode` is applied.
    const umask = process.umask(OWNER_ONLY_UMASK);
    listener.listen({ path, backlog });
    process.umask(umask);
    await once(listener, 'listening');
    await chmod(path, mode);
  } catch (error) {
    throw new OperatorError(`cannot listen on the Unix socket ${path}: ${getErrorMessage(error)}`);
  }
}

/** Removes a socket file that a killed daemon left at `path`. Throws for a live socket or any other file. */
async function removeStaleSocket(path: string): Promise<void> {
  try {
    if (!(await lstat(path)).isSocket()) throw new Error('the path exists and is not a socket');
    const probe = connect(path);
    await once(probe, 'connect');
    probe.destroy();
    throw new Error('another process is listening on the socket');
  } catch (error) {
    if (getErrorCode(error) === 'ECONNREFUSED') await unlink(path);
    else if (getErrorCode(error) !== 'ENOENT') throw error;
  }
}
