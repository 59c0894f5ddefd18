import { expect, test, vi } from 'vitest';
import { getEntriesPath, startHttp, startHttpServer } from '../../support/http.ts';

const createBasicHeaders = (text: string) => ({ authorization: `Basic ${Buffer.from(text).toString('base64')}` });
const createBearerHeaders = (text: string) => ({ authorization: `Bearer ${text}` });

/**
 * Returns the response status of a request. Uses a raw socket, because `fetch` forbids some of the tested `headers`.
 */
async function requestStatus(
  http,
  headers: Record<string, string>,
  request = `GET ${getEntriesPath()}`,
): Promise<number> {
  const allHeaders = { host: `127.0.0.1:${http.port}`, connection: 'close', 'content-length': 7, ...headers };
  const lines = Object.entries(allHeaders).map(([name, value]) => `${name}: ${value}\r\n`);
  const connection = await http.openRawSocket(`${request} HTTP/1.1\r\n${lines.join('')}\r\n{"a":1}`);
  await connection.closed;
  return Number(connection.received.slice(9, 12));
}

test('requires the password on every route except the health check and the console', async () => {
  const { http } = await startHttp('--requirepass', 'se:cret');
  const { paths } = (await http.get('/openapi.json', createBearerHeaders('se:cret'))).body;
  for (const [path, methods] of Object.entries(paths).filter(([path]) => path !== '/healthz')) {
    for (const method of Object.keys(methods)) {
      for (const headers of [
        {},
        createBearerHeaders('se'),
        createBasicHeaders('default:wrong'),
        { authorization: 'Digest x' },
      ]) {
        const { status } = await http.send(method.toUpperCase(), path.replace(/{\w+}/g, '1'), undefined, headers);
        expect(status, `${method} ${path}`).toBe(401);
      }
    }
  }
  expect((await http.get('/healthz')).status).toBe(200);
  for (const headers of [
    createBasicHeaders(':se:cret'),
    createBasicHeaders('default:se:cret'),
    createBearerHeaders('default:se:cret'),
  ]) {
    expect((await http.get(getEntriesPath(), headers)).status).toBe(200);
  }
  // This request reuses the connection that just authenticated.
  expect((await http.get(getEntriesPath())).status).toBe(401);
});

test("enforces a user's command and key permissions on every route", async () => {
  const { http, resp } = await startHttp(
    ...['--user', 'writer on >w %W~a +xadd', '--user', 'viewer on >v %R~a +@read +info'],
  );
  const [writer, viewer] = [createBearerHeaders('writer:w'), createBasicHeaders('viewer:v')];
  for (const key of ['a', 'b']) await resp.call('XGROUP', 'CREATE', key, 'g', 0, 'MKSTREAM');
  expect((await http.post(getEntriesPath('a'), [{ n: 1 }, { n: 2 }], writer)).status).toBe(201);
  const rejected = [
    http.post(getEntriesPath('b'), [{ n: 1 }, { n: 2 }], writer),
    http.post(getEntriesPath('a'), [{ n: 1 }, { n: 2 }], viewer),
    http.post('/multi-exec', [['XADD', 'a', '*', 'n', 3]], writer),
    http.post('/', ['FLUSHALL'], viewer),
    http.get(getEntriesPath('a'), writer),
    http.get('/metrics', writer),
    http.get('/v1/streams/b', viewer),
    http.get('/v1/streams/b/events', viewer),
    http.send('DELETE', '/v1/streams/a', undefined, viewer),
  ];
  expect((await Promise.all(rejected)).map(({ status }) => status)).toEqual(rejected.map(() => 403));
  expect((await http.get('/v1/streams', viewer)).body.streams).toMatchObject([{ key: 'a', length: 2 }]);
  expect((await http.get('/metrics', viewer)).body.match(/^millrace_group_lag.*/gm)).toEqual([
    'millrace_group_lag{db="0",stream="a",group="g"} 2',
  ]);
  for (const token of ['viewer:wrong', 'typo:v'])
    expect((await http.get(getEntriesPath('a'), createBearerHeaders(token))).status).toBe(401);
});

test.each([[[]], [['--requirepass', 'pw']]])('rejects cross-origin requests with flags %j', async (flags) => {
  const { http } = await startHttp('--http-allow-origin', 'https://App.example/', ...flags);
  const rebound = `evil.example:${http.port}`;
  const foreign = [
    { origin: 'https://evil.example' },
    { origin: 'null' },
    { origin: 'http://127.0.0.1:1' },
    { origin: 'https://app.example.evil.example' },
    { 'sec-fetch-site': 'cross-site' },
    { 'sec-fetch-site': 'same-site' },
    { host: rebound },
    { host: '127.0.0.1.evil.example' },
    { host: 'intranet' },
    { host: rebound, origin: `http://${rebound}`, 'sec-fetch-site': 'same-origin' },
  ];
  for (const headers of foreign) {
    for (const request of [
      `GET ${getEntriesPath()}`,
      `POST ${getEntriesPath()}`,
      `OPTIONS ${getEntriesPath()}`,
      'GET /metrics',
    ]) {
      expect(
        await requestStatus(http, { ...headers, ...createBearerHeaders('pw') }, request),
        JSON.stringify(headers),
      ).toBe(403);
    }
  }
  expect((await http.get('/v1/streams', createBearerHeaders('pw'))).body.streams).toEqual([]);
  for (const headers of [{ origin: http.url }, { host: 'localhost' }, { host: '[::1]:1' }, { host: 'app.example' }]) {
    expect(await requestStatus(http, { ...headers, ...createBearerHeaders('pw') })).toBe(200);
  }
  const origin = 'https://app.example';
  const preflight = await http.send('OPTIONS', getEntriesPath(), undefined, {
    origin,
    'access-control-request-headers': 'authorization',
  });
  const add = await http.post(getEntriesPath(), { a: 1 }, { origin, ...createBearerHeaders('pw') });
  expect([preflight, add].map(({ status, headers }) => [status, headers.get('access-control-allow-origin')])).toEqual([
    [204, origin],
    [201, origin],
  ]);
});

test('when exposed, accepts a single-label host, and a public host only with a password', async () => {
  const { http, services } = await startHttpServer({}, true);
  expect(await requestStatus(http, { host: 'millrace:7379' })).toBe(200);
  expect(await requestStatus(http, { host: 'mq.example', ...createBearerHeaders('anything') })).toBe(403);
  services.users.setDefaultPassword('pw');
  expect(await requestStatus(http, { host: 'mq.example', ...createBearerHeaders('pw') })).toBe(200);
  expect(await requestStatus(http, { host: 'mq.example' })).toBe(401);
});

test('closes slow and idle connections, and rejects oversized headers', async () => {
  const { http, services } = await startHttpServer({ httpHeadersMs: 200, httpRequestMs: 400, httpIdleMs: 100 });
  const start = `POST ${getEntriesPath()} HTTP/1.1\r\nhost: localhost\r\n`;
  const texts = ['', start, `${start}content-length: 9\r\n\r\n{"a":1}`, `${start}content-length: 7\r\n\r\n{"a":1}`];
  const clients = await Promise.all(
    [...texts, `${start}x: ${'x'.repeat(40_000)}`, '*1\r\n$4\r\nPING\r\n'].map(http.openRawSocket),
  );
  await Promise.all(clients.map(({ closed }) => closed));
  expect(clients.map(({ received }) => received.slice(9, 12))).toEqual(['408', '408', '408', '201', '431', '400']);
  await vi.waitUntil(() => services.statistics.connectedClients === 0);
  expect([services.sessions.size, services.statistics.clientBufferBytes]).toEqual([0, 0]);
});

test('limits incomplete bodies and pipelined requests', async () => {
  const { http, services } = await startHttpServer({ allClientsBufferBytes: 1_000_000, httpPipelinedRequests: 3 });
  const head = `POST ${getEntriesPath()} HTTP/1.1\r\nhost: localhost\r\ncontent-length: 5000000\r\n\r\n`;
  await (await http.openRawSocket(head + ' '.repeat(1_000_000))).closed;
  const piped = await http.openRawSocket(
    `GET ${getEntriesPath()}?wait=60000 HTTP/1.1\r\nhost: localhost\r\n\r\n`.repeat(5),
  );
  await vi.waitUntil(() => services.sessions.size === 3 && services.blockedReads.count === 1);
  await http.post(getEntriesPath(), { a: 1 });
  await vi.waitFor(() =>
    expect(piped.received.match(/(?<=HTTP\/1.1 )\d+/g)).toEqual(['200', '200', '200', '429', '429']),
  );
});

test('HTTP and RESP share maxclients', async () => {
  const { http, resp } = await startHttp();
  await resp.call('CONFIG', 'SET', 'maxclients', 1);
  const rejected = await http.openRawSocket();
  await rejected.closed;
  expect(rejected.received).toMatch(/^HTTP\/1.1 503 .*max number of clients/s);
});

test('a graceful shutdown completes long polls and ends event streams', async () => {
  const { http, daemon, resp } = await startHttp();
  const reader = await http.openEventStream('/v1/streams/s/events');
  const poll = http.get(`${getEntriesPath()}?wait=60000`);
  const wait = ['XREAD', 'BLOCK', 0, 'STREAMS', 'other', '$'];
  const pipeline = http.post('/pipeline', [['INCR', 'n'], wait, wait, ['INCR', 'n']]);
  await vi.waitUntil(async () => `${await resp.call('INFO')}`.includes('blocked_clients:3'));
  expect(await daemon.stop()).toMatchObject({ code: 0 });
  expect((await pipeline).body.map(({ result }) => result)).toEqual([1, null, null, 2]);
  expect([(await poll).body, await reader.ended]).toEqual([{ entries: [], next: '0-0' }, undefined]);
});
