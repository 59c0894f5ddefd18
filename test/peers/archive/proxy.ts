import { once } from 'node:events';
import { createServer, request as forward, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import type { Seaweed } from '../../../bench/archive/seaweed.ts';

/** S3's error code for each status. */
const ERROR_CODES = { 409: 'ConditionalRequestConflict', 503: 'SlowDown' };

export type InjectedFault =
  'none' | 'reset' | 'hang' | 'lost response' | 'ignore conditions' | keyof typeof ERROR_CODES;

export interface ProxyRequest {
  readonly method: string;
  readonly key: string;
  readonly headers: IncomingMessage['headers'];
}

/** Starts a fault-injecting proxy to `objectStore` for the current test. `selectFault` selects each request's fault. */
export async function startProxy(objectStore: Seaweed) {
  const proxy = { endpoint: '', selectFault: (_request: ProxyRequest): InjectedFault => 'none', clearFaults };
  const server = createServer((request, response) => {
    const { method, headers, url } = request;
    const key = decodeURIComponent(url.split('?')[0]).split('/').slice(2).join('/');
    handleRequest(objectStore, proxy.selectFault({ method, key, headers }), key, request, response).catch(() =>
      response.destroy(),
    );
  });
  /** Stops injecting faults, and closes the connections of hanging requests. */
  function clearFaults() {
    proxy.selectFault = () => 'none';
    server.closeAllConnections();
  }
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  proxy.endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return proxy;
}

async function handleRequest(
  objectStore: Seaweed,
  fault: InjectedFault,
  key: string,
  request: IncomingMessage,
  response: ServerResponse,
) {
  if (fault === 'reset') return response.destroy();
  const body = await buffer(request);
  if (fault === 'hang') return;
  if (typeof fault === 'number') {
    const error = `<Error><Code>${ERROR_CODES[fault]}</Code><Message>Please try again.</Message></Error>`;
    return response.writeHead(fault, { 'content-type': 'application/xml' }).end(error);
  }
  // Conditional headers are signed and cannot be removed, so the proxy sends its own unconditional PUT.
  if (fault === 'ignore conditions')
    return response.writeHead(200, { etag: await objectStore.bucket.put(key, body) }).end();

  const { method, headers, url: path } = request;
  const [upstreamResponse] = await once(forward(objectStore.endpoint, { method, headers, path }).end(body), 'response');
  const upstreamBody = await buffer(upstreamResponse);
  if (fault === 'lost response') return response.destroy();
  return response.writeHead(upstreamResponse.statusCode, upstreamResponse.headers).end(upstreamBody);
}
