import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';
/**
 * The ports to choose from. They are below the ephemeral range, so that no outgoing connection binds the chosen port
 * while a server starts.
 */
const PORT_RANGE = [20_000, 32_000] as const;
const MAX_ATTEMPTS = 100;

export async function isPortFree(port: number): Promise<boolean> {
  const listener = createServer().listen(port, LOOPBACK);
  try {
    await once(listener, 'listening');
  } catch {
    return false;
  }
  await once(listener.close(), 'close');
  return true;
}

export async function findFreePort(): Promise<number> {
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const port = randomInt(...PORT_RANGE);
    if (await isPortFree(port)) return port;
  }
  throw new Error(`no free port in ${PORT_RANGE.join('-')} on ${LOOPBACK}`);
}
