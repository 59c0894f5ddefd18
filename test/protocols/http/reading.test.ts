import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { getEntriesPath, startHttp, startHttpServer } from '../../support/http.ts';

const EVENTS = '/v1/streams/s/events';
const GROUP = '/v1/streams/s/groups/g';
const formatEvent = (id: string) => `id: ${id}\ndata: {"id":"${id}","fields":{"a":"1"}}`;
const addIds = (http, ids: number[]) =>
  http.post(
    '/pipeline',
    ids.map((id) => ['XADD', 's', id, 'a', 1]),
  );

test('paginates to the end, in both directions and within bounds', async () => {
  const { http } = await startHttpServer({ httpPageEntries: 3 });
  await addIds(http, [1, 2, 3, 4, 5, 6]);
  const readPages = async (query: string) => {
    const found = [];
    for (let after = ''; after !== '&after=null';) {
      const { entries, next } = (await http.get(`${getEntriesPath()}?${query}${after}`)).body;
      found.push(entries.map(({ id }) => Number.parseInt(id, 10)).join(''));
      after = `&after=${next}`;
    }
    return found;
  };
  expect(await readPages('count=1000000&start=-&end=+')).toEqual(['123', '456']);
  expect(await readPages('count=2&start=2&end=4')).toEqual(['23', '4']);
  expect(await readPages('count=2&reverse&start=2&end=5')).toEqual(['54', '32']);
  expect(await readPages('start=7')).toEqual(['']);
  for (const [query, ids] of [
    ['after=0&start=6', ['6-0']],
    ['after=0&start=(5&wait=1', ['6-0']],
    ['reverse&after=9&end=1', ['1-0']],
    ['reverse&after=0', []],
  ]) {
    expect(
      (await http.get(`${getEntriesPath()}?${query}`)).body.entries.map(({ id }) => id),
      query,
    ).toEqual(ids);
  }
  expect((await http.get(`${getEntriesPath()}?start=6&wait=5`)).body).toMatchObject({
    entries: [{ id: '6-0' }],
    next: '6-0',
  });
});

test('wakes a long poll on an add, and delivers nothing to a disconnected one', async () => {
  const { http, services } = await startHttpServer();
  const waitUntilBlocked = (count: number) => vi.waitUntil(() => services.blockedReads.count === count);
  await addIds(http, [1]);
  await http.send('PUT', GROUP);
  const body = '{"consumer":"gone","wait":60000}';
  const disconnected = await http.openRawSocket(
    `POST ${GROUP}/read HTTP/1.1\r\nhost: localhost\r\ncontent-length: ${body.length}\r\n\r\n${body}`,
  );
  await waitUntilBlocked(1);
  disconnected.socket.destroy();
  await waitUntilBlocked(0);
  const polls = [
    http.get(`${getEntriesPath()}?after=$&wait=60000`),
    http.post(`${GROUP}/read`, { consumer: 'c', wait: 60_000 }),
  ];
  await waitUntilBlocked(2);
  await addIds(http, [2]);
  for (const poll of polls) expect((await poll).body.entries).toEqual([{ id: '2-0', fields: { a: '1' } }]);
  await vi.waitUntil(() => services.sessions.size === 0 && services.statistics.clientBufferBytes === 0);
});

test("a group's history shows removed entries, and a count of 64 bits keeps its digits", async () => {
  const { http } = await startHttpServer();
  await addIds(http, [1, 2, 3]);
  await http.send('PUT', GROUP, { start: '0' });
  await http.post(`${GROUP}/read`, { consumer: 'é' });
  await http.send('DELETE', `${getEntriesPath()}/1`);
  expect((await http.post(`${GROUP}/read`, { consumer: 'é', after: '0', count: 1 })).body.entries).toEqual([
    { id: '1-0', fields: null },
  ]);
  expect((await http.get(`${GROUP}/pending?consumer=%C3%A9&after=1-0&count=1`)).body).toMatchObject({
    pending: [{ id: '2-0', consumer: 'é' }],
    next: '2-0',
  });
  expect((await http.post(`${GROUP}/claim`, { consumer: 'b', ids: ['2'], minIdle: 60_000 })).body.entries).toEqual([]);
  expect((await http.post(`${GROUP}/claim`, { consumer: 'b', ids: ['2', 'FORCE'] })).status).toBe(400);
  await http.post('/', ['XNACK', 's', 'g', 'FATAL', 'IDS', 1, 3]);
  expect(`${(await http.get(`${GROUP}/pending`)).bytes}`).toContain('"deliveries":9223372036854775807');
});

test('returns 404 for a missing resource and 409 for a conflict', async () => {
  const { http } = await startHttpServer();
  await http.post('/pipeline', [
    ['SET', 'text', 'x'],
    ['XADD', 's', 5, 'a', 1],
    ['XGROUP', 'CREATE', 's', 'old', 0],
  ]);
  const cases = [
    ['GET', '/v1/streams/none', 404],
    ['DELETE', '/v1/streams/none', 404],
    ['DELETE', `${getEntriesPath()}/4`, 404],
    ['POST', '/v1/streams/none/trim?maxlen=1', 404],
    ['GET', GROUP, 404],
    ['DELETE', GROUP, 404],
    ['GET', `${GROUP}/pending`, 404],
    ['POST', `${GROUP}/read`, 404, { consumer: 'c' }],
    ['POST', `${GROUP}/claim`, 404, { consumer: 'c' }],
    ['POST', `${GROUP}/ack`, 404, { ids: [] }],
    ['POST', `${GROUP}/read`, 400, {}],
    ['POST', '/v1/streams/s/trim', 400, { maxlen: null }],
    ['POST', '/v1/streams/s/trim', 400, { maxlen: false }],
    ['PUT', '/v1/streams/s/groups/old', 409],
    ['POST', `${getEntriesPath()}?id=5`, 409, { a: 1 }],
    ['GET', '/v1/streams/text/events', 409],
    ['DELETE', '/v1/streams/text', 409],
    ['GET', '/nothing', 404],
  ];
  for (const [method, path, status, body] of cases) {
    expect(await http.send(method, path, body), `${method} ${path}`).toMatchObject({
      status,
      body: { error: expect.any(String) },
    });
  }
  expect(
    (
      await http.post('/pipeline', [
        ['GET', 'text'],
        ['XLEN', 's'],
      ])
    ).body,
  ).toEqual([{ result: 'x' }, { result: 1 }]);
});

test('lists each matching stream once, in pages of at most count', async () => {
  const { http } = await startHttpServer();
  const keys = Array.from({ length: 5000 }, (_, n) => `k${n}`);
  await http.post(
    '/pipeline',
    keys.map((key, n) => (n % 3 ? ['XADD', key, '*', 'a', 1] : ['SET', key, 1])),
  );
  const found = [];
  for (let after = '0'; after !== null;) {
    const { streams, next } = (await http.get(`/v1/streams?count=7&match=k4*9&after=${after}`)).body;
    expect(streams.length).toBeLessThanOrEqual(7);
    found.push(...streams.map(({ key }) => key));
    after = next;
  }
  expect(found).toEqual(keys.filter((key, n) => n % 3 && /^k4.*9$/.test(key)));
});

test('long names shorten the pages of streams and of pending entries', async () => {
  const { http } = await startHttpServer({ httpPageBytes: 2500 });
  const names = Array.from({ length: 12 }, (_, index) => `${index}`.padEnd(1000, 'x'));
  await addIds(http, [1, 2, 3, 4]);
  await http.send('PUT', GROUP, { start: '0' });
  await http.post(`${GROUP}/read`, { consumer: names[0] });
  expect((await http.get(`${GROUP}/pending`)).body).toMatchObject({ pending: { length: 3 }, next: '3-0' });
  await http.post(
    '/pipeline',
    names.map((name) => ['XADD', name, '*', 'a', 1]),
  );
  const found = [];
  for (let after = '0'; after !== null;) {
    const { streams, next } = (await http.get(`/v1/streams?after=${after}`)).body;
    expect(streams.length).toBeLessThanOrEqual(5);
    found.push(...streams.map(({ key }) => key));
    after = next;
  }
  expect(found).toEqual(['s', ...names]);
});

test('events start after Last-Event-ID, or with new entries, and an idle stream sends heartbeats', async () => {
  const { http } = await startHttpServer({ httpHeartbeatMs: 20 });
  await addIds(http, [1, 2]);
  const resumed = await http.openEventStream(`${EVENTS}?after=0`, { 'last-event-id': '1-0' });
  const newReader = await http.openEventStream(EVENTS);
  await addIds(http, [3]);
  expect(await resumed.waitForEvents(2)).toEqual([formatEvent('2-0'), formatEvent('3-0')]);
  expect(await newReader.waitForEvents(1)).toEqual([formatEvent('3-0')]);
  expect(newReader.blocks[0]).toBe('id: 2-0');
  await vi.waitUntil(() => newReader.blocks.at(-1) === ': heartbeat');
});

test('sends a trimmed event only to a reader that missed entries, also after a snapshot and a restart', async () => {
  const { http, restart } = await startHttp();
  await addIds(http, [1, 2, 3]);
  await http.post('/pipeline', [['XTRIM', 's', 'MAXLEN', 1], ['SAVE']]);
  await restart();
  const [behind, caughtUp, oldest] = await Promise.all(
    [1, 2, 0].map((id) => http.openEventStream(`${EVENTS}?after=${id}`)),
  );
  const formatTrimEvent = (after, through, firstId) =>
    `event: trimmed\ndata: ${JSON.stringify({ after, through, firstId })}`;
  expect(await behind.waitForEvents(2)).toEqual([formatTrimEvent('1-0', '2-0', '3-0'), formatEvent('3-0')]);
  expect((await (await http.openEventStream(EVENTS, { 'last-event-id': '0-0' })).waitForEvents(1))[0]).toBe(
    formatTrimEvent('0-0', '2-0', '3-0'),
  );
  expect(await oldest.waitForEvents(1)).toEqual([formatEvent('3-0')]);
  await http.post(`${getEntriesPath()}?id=4&maxlen=1`, { a: 1 });
  await caughtUp.waitForEvents(2);
  await http.post(`${getEntriesPath()}?id=5-*&maxlen=1`, [{ a: 1 }, { a: 1 }]);
  expect(await caughtUp.waitForEvents(4)).toEqual([
    formatEvent('3-0'),
    formatEvent('4-0'),
    formatTrimEvent('4-0', '5-0', '5-1'),
    formatEvent('5-1'),
  ]);
});

test('sends a deleted event when a stream is replaced, and reads the new one from its start', async () => {
  const { http } = await startHttpServer({ httpHeartbeatMs: 50 });
  await addIds(http, [5]);
  const reader = await http.openEventStream(EVENTS);
  await http.post('/multi-exec', [
    ['DEL', 's'],
    ['XADD', 's', 1, 'a', 1],
    ['XADD', 's', 9, 'a', 1],
  ]);
  expect(await reader.waitForEvents(3)).toEqual([
    'event: deleted\nid: 0-0\ndata: {"after":"5-0"}',
    formatEvent('1-0'),
    formatEvent('9-0'),
  ]);
});

test('sends a deleted event for a cursor past the last ID, whether the stream was recreated or is missing', async () => {
  const { http } = await startHttpServer();
  const deletedEvent = 'event: deleted\nid: 0-0\ndata: {"after":"5-0"}';
  const early = await http.openEventStream(`${EVENTS}?after=5`);
  await early.waitForEvents(1);
  await addIds(http, [1, 2]);
  const resumed = await http.openEventStream(EVENTS, { 'last-event-id': '5-0' });
  for (const reader of [early, resumed])
    expect(await reader.waitForEvents(3)).toEqual([deletedEvent, formatEvent('1-0'), formatEvent('2-0')]);
});

test('sets deleted for a page past the last ID, and for a poll whose stream is replaced', async () => {
  const { http, services } = await startHttpServer();
  const getPage = async (query: string) => (await http.get(`${getEntriesPath()}?${query}`)).body;
  await addIds(http, [5]);
  expect(await getPage('after=5')).toEqual({ entries: [], next: null });
  expect(await getPage('after=6')).toEqual({ entries: [], next: null, deleted: true });
  expect(await getPage('after=6&wait=100000')).toEqual({ entries: [], next: '0-0', deleted: true });
  const poll = getPage('after=5&wait=100000');
  await vi.waitUntil(() => services.blockedReads.count === 1);
  await http.post('/multi-exec', [
    ['DEL', 's'],
    ['XADD', 's', 1, 'a', 1],
    ['XADD', 's', 9, 'a', 1],
  ]);
  expect(await poll).toEqual({ entries: [], next: '0-0', deleted: true });
});

test('applies backpressure to a stalled reader, and then delivers every entry in order', async () => {
  const { http, services } = await startHttpServer();
  const reader = await http.openRawSocket(`GET ${EVENTS}?after=0 HTTP/1.0\r\n\r\n`);
  reader.socket.pause();
  const ids = [];
  const batch = JSON.stringify({ v: 'x'.repeat(2000) }).repeat(2000);
  for (let iteration = 0; iteration < 10; iteration++) ids.push(...(await http.post(getEntriesPath(), batch)).body.ids);
  expect(services.statistics.entriesRead).toBeLessThan(ids.length / 2);
  expect(services.statistics.clientBufferBytes).toBeLessThan(1_000_000 + 4 * batch.length);
  reader.socket.resume();
  await vi.waitUntil(() => reader.received.includes(`id: ${ids.at(-1)}\n`), { timeout: 30_000, interval: 200 });
  expect(reader.received.match(/(?<=^id: ).*/gm)).toEqual(ids);
});

test('reports corruption as a 500 that names the file, and in the metrics', async () => {
  const { http, daemon, resp, restart } = await startHttp();
  await http.post(getEntriesPath(), [{ v: 'x'.repeat(9000) }, { v: 'precious' }, { v: 'x'.repeat(9000) }]);
  await resp.call('SAVE');
  await daemon.stop();
  const name = readdirSync(daemon.dir).sort()[0];
  const bytes = readFileSync(join(daemon.dir, name));
  bytes[bytes.indexOf('precious')] ^= 3;
  writeFileSync(join(daemon.dir, name), bytes);
  await restart();
  for (let attempt = 0; attempt < 2; attempt++) {
    expect(await http.get(getEntriesPath())).toMatchObject({
      status: 500,
      body: { error: expect.stringContaining(name) },
    });
  }
  expect((await http.get('/metrics')).body).toContain('millrace_damaged_pages 1\n');
});

test.each([[['DEL', 's']], [['FLUSHALL']], [['RENAME', 's', 't']]])(
  '%j ends the wait of an event reader and a poll immediately, but not of a raw XREAD',
  async (command) => {
    const { http, services } = await startHttpServer({ httpHeartbeatMs: 1_000_000 });
    await addIds(http, [5]);
    const reader = await http.openEventStream(EVENTS);
    const poll = http.get(`${getEntriesPath()}?after=5&wait=100000`);
    const rawRead = http.post('/', ['XREAD', 'BLOCK', 0, 'STREAMS', 's', 5]);
    await vi.waitUntil(() => services.blockedReads.count === 3);
    await http.post('/', command);
    expect((await poll).body).toEqual({ entries: [], next: '0-0', deleted: true });
    expect(await reader.waitForEvents(1)).toEqual(['event: deleted\nid: 0-0\ndata: {"after":"5-0"}']);
    await addIds(http, [6]);
    expect((await rawRead).body).toEqual({ result: [['s', [['6-0', ['a', '1']]]]] });
  },
);
