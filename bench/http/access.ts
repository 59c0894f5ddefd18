/** Flags and URLs for a daemon's HTTP API. */

import { findFreePort, LOOPBACK } from '../../src/client/loopback.ts';
import { expectCount } from '../checks.ts';
import { STALL_MS } from '../load.ts';
import type { Endpoint } from '../load-connection.ts';

export async function createHttpAccess() {
  const httpPort = await findFreePort();
  return { flags: ['--http-port', String(httpPort)], endpoint: { httpPort } };
}

export function getOrigin({ httpPort }: Pick<Endpoint, 'httpPort'>): string {
  if (httpPort === undefined) throw new Error('the server was started without an HTTP port');
  return `http://${LOOPBACK}:${httpPort}`;
}

export function getStreamPath(key: string): string {
  return `/v1/streams/${key}`;
}

/** Sends an untimed GET to `url`, and requires status 200. */
export async function fetchBody(url: string, headers: Record<string, string> = {}): Promise<Buffer> {
  const response = await fetch(url, { headers, signal: AbortSignal.timeout(STALL_MS) });
  expectCount(`the status of GET ${url}`, response.status, 200);
  return Buffer.from(await response.arrayBuffer());
}
