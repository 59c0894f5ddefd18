import { Packr } from 'msgpackr';
import { expect, test, vi } from 'vitest';
import { getEntriesPath, startHttp, startHttpServer } from '../../support/http.ts';

const MSGPACK = { 'content-type': 'application/msgpack' };

test('rejects an invalid body with its cause, and stores nothing', async () => {
  const { http, storage } = await startHttpServer({ httpBodyBytes: 100_000, httpBatchEntries: 100, entryBytes: 5000 });
  const validEntry = '{"a":1}\n';
  const cases = [
    ['', '', 400, 'no entry'],
    ['', '[]', 400, 'no entry'],
    ['', `${validEntry}{"a":}`, 400, 'line 2, column 6'],
    ['', `${validEntry}{"a":01}`, 400, 'expected a value, but found 01'],
    ['', `${validEntry}{"a":1.}`, 400, 'expected a value'],
    ['', `${validEntry}{"a":"\\x"}`, 400, 'valid escapes'],
    ['', `${validEntry}{"a":"b`, 400, 'a closed string'],
    ['', `${validEntry}// note`, 400, 'not JSON'],
    ['', 'a=1&b=2', 400, 'not JSON'],
    ['', `${validEntry}{"a":"\\ud800"}`, 400, 'lone surrogate'],
    ['', Buffer.from(`\ufeff${validEntry}`, 'utf16le'), 400, 'not UTF-8'],
    ['', `${validEntry}{}`, 400, 'entry 2'],
    ['', `[${validEntry},7]`, 400, 'entry 2'],
    ['', `{"a":${'['.repeat(50_000)}`, 400, 'nested more than 64'],
    ['', Buffer.alloc(90_000, 0x91), 400, 'nested more than 64', MSGPACK],
    ['', Buffer.of(0x81, 0xa1), 400, 'not MessagePack', MSGPACK],
    ['', Buffer.of(0x81, 0xa1, 0x61, 0x91, 0xc4, 0), 400, 'cannot hold binary', MSGPACK],
    ['', Buffer.from('81a161a2fffe', 'hex'), 400, 'not UTF-8', MSGPACK],
    ['', new Packr({ useBigIntExtension: true }).pack({ a: 2n ** 800n }), 400, 'extensions', MSGPACK],
    [
      '',
      new Packr().pack(Array.from({ length: 99 }, () => ({ ['n'.repeat(4000)]: 1 }))),
      413,
      'http-max-body',
      MSGPACK,
    ],
    ['?id=5', validEntry, 400, 'Idempotency-Key cannot', { 'idempotency-key': 'k' }],
    ['', validEntry, 415, 'gzip', { 'content-encoding': 'gzip' }],
    ['', validEntry.repeat(101), 413, '100 entries'],
    ['', ' '.repeat(3_000_000), 413, 'http-max-body'],
    ['', `${validEntry}{"a":"${'x'.repeat(5001)}"}`, 413, 'proto-max-bulk-len'],
    ['', `${validEntry}{"a":"${'x'.repeat(4000)}","b":"${'x'.repeat(4000)}"}`, 413, 'proto-max-bulk-len'],
    ['?id=5-1', validEntry + validEntry, 400, 'one ID'],
    ['?id=NOMKSTREAM', validEntry, 400, 'id must be'],
    ['?id=0-0', validEntry, 400, 'greater than 0-0'],
    ['?id=1&id=2', validEntry, 400, 'more than once'],
    ['?maxlen=', validEntry, 400, 'maxlen in the query must be an unsigned integer'],
    ['?maxlen=%20', validEntry, 400, 'maxlen in the query must be an unsigned integer'],
    ['?maxlen=1&minid=1', validEntry, 400, 'not compatible'],
    ['?maxLen=1', validEntry, 400, 'unknown option "maxLen"'],
    ['?db=16', validEntry, 400, 'from 0 to 15'],
    ['?minid=%zz', validEntry, 400, 'hexadecimal'],
  ];
  for (const [query, body, status, reason, headers] of cases) {
    const response = await http.post(getEntriesPath() + query, body, headers);
    expect([response.status, response.body.error]).toEqual([status, expect.stringContaining(reason)]);
  }
  expect(storage.store.keyspace.usage.records).toBe(0);
});

test('a batch that exhausts the ID sequence stores nothing', async () => {
  const { http } = await startHttpServer();
  await http.post(`${getEntriesPath()}?id=5-18446744073709551614`, { a: 1 });
  expect((await http.post(`${getEntriesPath()}?id=5-*`, [{ a: 2 }, { a: 3 }])).status).toBe(409);
  expect((await http.get('/v1/streams/s')).body.length).toBe(1);
});

test('applies the db, maxlen and minid parameters', async () => {
  const { http } = await startHttpServer();
  const readIds = async (query: string) => (await http.get(getEntriesPath() + query)).body.entries.map(({ id }) => id);
  await http.post(`${getEntriesPath()}?db=3&id=1-*&maxlen=2`, '{"a":1}'.repeat(4));
  expect([await readIds('?db=3'), await readIds('')]).toEqual([['1-2', '1-3'], []]);
  await http.post(`${getEntriesPath()}?db=3&id=2&minid=1-3`, { a: 1 });
  expect(await readIds('?db=3')).toEqual(['1-3', '2-0']);
});

test('returns the same IDs for a retry after a crash, and rejects a different body with the same key', async () => {
  const { http, restart } = await startHttp();
  const addEntries = (key: string, body: unknown) => http.post(getEntriesPath(), body, { 'idempotency-key': key });
  const batch = Array.from({ length: 500 }, (_, n) => ({ n }));
  const [first, racing] = await Promise.all([addEntries('k', batch), addEntries('k', batch)]);
  expect(racing.body).toEqual(first.body);
  await Promise.all(Array.from({ length: 150 }, (_, n) => addEntries(`other ${n}`, { n })));
  await restart();
  expect(await addEntries('k', batch)).toMatchObject({ status: 201, body: first.body });
  expect((await addEntries('k', batch.slice(1))).status).toBe(409);
  const { entries } = (await http.get(`${getEntriesPath()}?count=1000`)).body;
  expect(entries).toHaveLength(650);
  expect(entries.slice(0, 500).map(({ id }) => id)).toEqual(first.body.ids);
});

test('withholds responses and events until the write is synced', async () => {
  const { http, storage } = await startHttpServer({ inlineIoThresholdMs: 0 });
  const reader = await http.openEventStream('/v1/streams/s/events');
  const { tail } = storage.log.writer;
  const writeThrough = tail.writeThrough.bind(tail);
  let releaseWrite: () => void;
  const writeBarrier = new Promise<void>((resolve) => {
    releaseWrite = resolve;
  });
  tail.writeThrough = () => writeBarrier.then(writeThrough);
  const statuses = [];
  const recordStatus = (request) => request.then((response) => statuses.push(response.status));
  const requests = [recordStatus(http.post(getEntriesPath(), { a: 1 }))];
  await vi.waitUntil(() => storage.store.entriesAdded === 1);
  requests.push(
    ...[getEntriesPath(), '/v1/streams', '/v1/streams/s', '/metrics'].map((path) => recordStatus(http.get(path))),
  );
  expect((await http.get(getEntriesPath('quiet'))).status).toBe(200);
  await new Promise((resolve) => setTimeout(resolve, 200));
  expect([statuses, reader.blocks]).toEqual([[], ['id: 0-0']]);
  releaseWrite();
  await Promise.all([...requests, reader.waitForEvents(1)]);
  expect(statuses.sort()).toEqual([200, 200, 200, 200, 201]);
});

test('a full disk is a 507 that stores nothing, and adds resume after a trim', async () => {
  const { http } = await startHttp('--max-disk', '4mb');
  const batch = Array.from({ length: 50 }, () => ({ v: 'x'.repeat(1000) }));
  const retryAdd = () => http.post(getEntriesPath('other'), batch.concat(batch), { 'idempotency-key': 'k' });
  const { body: stored } = await retryAdd();
  let accepted = 0;
  let response = await http.post(getEntriesPath(), batch);
  for (; response.status === 201; response = await http.post(getEntriesPath(), batch)) accepted += batch.length;
  expect([response.status, response.body.error]).toEqual([507, expect.stringContaining('quota')]);
  expect((await retryAdd()).body).toEqual(stored);
  expect((await http.post('/multi-exec', [['XADD', 's', '*', 'v', 'x'.repeat(60_000)]])).status).toBe(507);
  expect((await http.post('/v1/streams/s/trim?maxlen=0')).body).toEqual({ trimmed: accepted });
  await vi.waitUntil(async () => (await http.post(getEntriesPath(), batch)).status === 201, 30_000);
});

test('requests on one connection run in order, and get their responses although invalid input follows', async () => {
  const { http } = await startHttpServer();
  const formatRequest = (line: string, body = '') =>
    `${line} HTTP/1.1\r\nhost: localhost\r\ncontent-length: ${body.length}\r\n\r\n${body}`;
  const client = await http.openRawSocket(
    [
      formatRequest(`POST ${getEntriesPath()}?id=1`, '{"a":1}'),
      formatRequest('POST /pipeline', '[["XREAD","BLOCK",20,"STREAMS","s","$"],["XADD","s",2,"a",1]]'),
      formatRequest('GET /v1/streams/s'),
      formatRequest('DELETE /v1/streams/s'),
      formatRequest('GET /v1/streams/s'),
      'junk\r\n\r\n',
    ].join(''),
  );
  await client.closed;
  expect(client.received.match(/(?<=HTTP\/1.1 )\d+|"length":\d/g)).toEqual([
    '201',
    '200',
    '200',
    '"length":2',
    '200',
    '404',
  ]);
});
