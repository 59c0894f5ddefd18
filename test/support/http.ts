import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { onTestFinished, vi } from 'vitest';
import { systemClock as clock } from '../../src/base/clock.ts';
import { DEFAULT_LIMITS, type Limits } from '../../src/base/limits.ts';
import { RealDisk } from '../../src/disk/real-disk.ts';
import { HttpServer } from '../../src/protocols/http/http-server.ts';
import { createServer } from '../../src/server/create-server.ts';
import { Listeners, type ProtocolServer } from '../../src/transport/listeners.ts';
import type { TransportContext } from '../../src/transport/transport-context.ts';
import { startDaemon } from './daemon.ts';
import { findFreePort } from './server.ts';
import { createTempDirectory } from './temp-directory.ts';

export function createHttpClient(port: number) {
  const url = `http://127.0.0.1:${port}`;
  /** Sends an HTTP request. A body that is neither text nor bytes is sent as JSON. */
  const sendRequest = async (method: string, path: string, body?: unknown, headers = {}) => {
    const isRaw = body === undefined || typeof body === 'string' || body instanceof Uint8Array;
    const response = await fetch(url + path, { method, headers, body: isRaw ? body : JSON.stringify(body) });
    const bytes = Buffer.from(await response.arrayBuffer());
    const isJson = response.headers.get('content-type')?.includes('json');
    return {
      status: response.status,
      headers: response.headers,
      bytes,
      body: isJson ? JSON.parse(`${bytes}`) : `${bytes}`,
    };
  };
  /** Connects, writes `text`, and accumulates the response bytes in `received`. */
  const openRawSocket = async (text = '') => {
    const socket = connect(port, '127.0.0.1');
    const closed = new Promise((resolve) => socket.on('close', resolve));
    const result = { socket, received: '', closed };
    onTestFinished(() => void socket.destroy());
    socket.on('data', (chunk) => {
      result.received += chunk.toString('latin1');
    });
    await once(
      socket.on('error', () => socket.destroy()),
      'connect',
    );
    socket.write(text, 'latin1');
    return result;
  };
  /** Opens an SSE stream, and accumulates its blocks in `blocks`. */
  const openEventStream = async (path: string, headers = {}) => {
    const abortController = new AbortController();
    onTestFinished(() => abortController.abort());
    const response = await fetch(url + path, { headers, signal: abortController.signal });
    const blocks: string[] = [];
    const ended = (async () => {
      let text = '';
      for await (const part of response.body.pipeThrough(new TextDecoderStream())) {
        const parts = (text + part).split('\n\n');
        text = parts.pop();
        for (const block of parts) blocks.push(block);
      }
    })().catch(() => 'aborted');
    const getEvents = () => blocks.filter((block) => block.includes('data: '));
    const waitForEvents = (count: number) => vi.waitUntil(() => getEvents().length >= count, 20_000).then(getEvents);
    return { response, blocks, waitForEvents, ended };
  };
  return {
    url,
    port,
    send: sendRequest,
    openRawSocket,
    openEventStream,
    get: (path: string, headers?: object) => sendRequest('GET', path, undefined, headers),
    post: (path: string, body?: unknown, headers?: object) => sendRequest('POST', path, body, headers),
  };
}

/** Starts the daemon process, with an HTTP client and a RESP client. */
export async function startHttp(...args: string[]) {
  const port = await findFreePort();
  const daemon = await startDaemon({ args: ['--http-port', String(port), ...args] });
  const waitUntilReady = () => vi.waitUntil(() => daemon.program.stdout.includes('ready to accept'), 30_000);
  const restartDaemon = () => daemon.restart().then(waitUntilReady);
  await waitUntilReady();
  return { daemon, restart: restartDaemon, http: createHttpClient(port), resp: await daemon.connect() };
}

/** Starts an in-process server that listens for one protocol on a loopback port. */
export async function startProtocolServer(
  createProtocolServer: (transport: TransportContext) => ProtocolServer,
  limits: Partial<Limits> = {},
) {
  const logger = { debug() {}, info() {}, warn() {}, error() {} };
  const disk = await RealDisk.openExclusive(createTempDirectory());
  const options = { policy: 'always', limits: { ...DEFAULT_LIMITS, ...limits }, clock, logger, randomBytes };
  const server = await createServer({ ...options, disk, version: '0', settings: new Map() });
  const { services, storage, transport } = server;
  const listeners = new Listeners(services, logger, [{ host: '127.0.0.1', isOptional: false }], 100);
  const port = await findFreePort();
  await listeners.openPort(createProtocolServer(transport), port);
  onTestFinished(async () => {
    listeners.close();
    await transport.clients.close();
    await server.close();
    disk.releaseLock();
  });
  return { port, services, storage, disk };
}

/** Starts an in-process HTTP server, for limits and faults that no setting controls. */
export async function startHttpServer(limits: Partial<Limits> = {}, isExposed = false) {
  const options = { allowedOrigins: [], isExposed, isTls: false };
  const server = await startProtocolServer((transport) => new HttpServer(transport, options), limits);
  return { ...server, http: createHttpClient(server.port) };
}

export const getEntriesPath = (key = 's') => `/v1/streams/${key}/entries`;
