import * as fc from 'fast-check';
import { pack, unpack } from 'msgpackr';
import { expect, test } from 'vitest';
import { getEntriesPath, startHttp, startHttpServer } from '../../support/http.ts';

const MSGPACK = { 'content-type': 'application/msgpack', accept: 'application/msgpack' };
const percentEncode = (bytes: Uint8Array) => Buffer.from(bytes).toString('hex').replace(/../g, '%$&');

test('numbers keep their digits, fields their order and duplicates, and nested values become JSON', async () => {
  const { http, resp } = await startHttp();
  const body = String.raw`{"z":9007199254740993,"10":1.10,"2":-1E+400,"__proto__":null,"z":true,"é":"\ud83d\ude00\n",
    "o": { "b": [1.0, "\"x"], "1": {} }}`;
  expect((await http.post(`${getEntriesPath()}?id=1`, body)).status).toBe(201);
  expect(await resp.call('XRANGE', 's', '-', '+')).toEqual([
    [
      '1-0',
      ['z', '9007199254740993', '10', '1.10', '2', '-1E+400', '__proto__', 'null', 'z', 'true', 'é', '😀\n'].concat([
        'o',
        String.raw`{"b":[1.0,"\"x"],"1":{}}`,
      ]),
    ],
  ]);
});

test.each([
  ['an array', '[{"a":"1"},{"b":{"c":2}}]'],
  ['NDJSON', '{"a":"1"}\n{"b":{"c":2}}\n'],
  ['NDJSON with a BOM, CRLF and blank lines', '\ufeff\r\n{"a":"1"}\r\n\r\n \t\r\n{"b":{"c":2}}\r\n\r\n'],
  ['NDJSON that curl -d has joined', '{"a":"1"}{"b":{"c":2}}'],
  ['indented JSON with a BOM and CRLF', '\ufeff[\r\n\t{"a": "1"},\r\n\t{"b": {\r\n\t\t"c": 2\r\n\t}}\r\n]\r\n'],
])('%s is parsed identically for any content type', async (_name, body) => {
  const { http } = await startHttpServer();
  const types = [
    'application/json',
    'application/x-ndjson',
    'application/x-www-form-urlencoded',
    'text/plain',
    'json',
    '',
  ];
  for (const [index, type] of types.entries()) {
    await http.post(getEntriesPath(`s${index}`), Buffer.from(body), type ? { 'content-type': type } : {});
    const { entries } = (await http.get(getEntriesPath(`s${index}`))).body;
    expect(entries.map(({ fields }) => fields)).toEqual([{ a: '1' }, { b: '{"c":2}' }]);
  }
});

test('round-trips arbitrary bytes in keys, names and values', async () => {
  const { http, resp } = await startHttp();
  const bytes = fc.oneof(
    fc.uint8Array({ maxLength: 12 }).map((array) => Buffer.from(array)),
    fc.string({ unit: 'binary', maxLength: 9 }).map((text) => Buffer.from(text)),
    fc.string({ unit: 'binary-ascii', maxLength: 20 }).map((text) => Buffer.from(text)),
    fc.string({ maxLength: 20 }).map((text) => Buffer.from(text)),
  );
  const key = bytes.filter((name) => !['.', '..'].includes(`${name}`));
  const pairs = fc.array(fc.tuple(bytes, bytes), { minLength: 1, maxLength: 3 });
  const property = fc.property(key, pairs, async (name, fields) => {
    await resp.call('XADD', name, '1-1', ...fields.flat());
    const [entry] = (await http.get(getEntriesPath(percentEncode(name)))).body.entries;
    const isText = fields.flat().every((part) => Buffer.from(`${part}`).equals(part));
    const texts = fields.map((pair) => pair.map(String));
    if (isText && new Set(texts.map(([field]) => field)).size === fields.length) {
      expect(Object.entries(entry.fields).sort()).toEqual(texts.sort());
    } else {
      expect(entry).toEqual({ id: '1-1', base64: fields.map((pair) => pair.map((part) => part.toString('base64'))) });
    }
    const [{ path }] = (await http.get('/v1/streams')).body.streams;
    expect((await http.send('DELETE', path)).status).toBe(200);
  });
  await fc.assert(property, { seed: 7, numRuns: 300 });
});

test('any JSON value is stored as JSON.stringify writes it', async () => {
  const { http } = await startHttpServer();
  const property = fc.property(fc.jsonValue({ stringUnit: 'binary' }), async (value) => {
    await http.post(`${getEntriesPath()}?maxlen=1`, JSON.stringify({ v: [value] }, undefined, 2));
    expect((await http.get(getEntriesPath())).body.entries[0].fields).toEqual({ v: JSON.stringify([value]) });
  });
  await fc.assert(property, { seed: 7, numRuns: 200 });
});

test('a long key works in a path', async () => {
  const { http, resp } = await startHttp();
  const key = 'a/b?c#d é%'.repeat(1000);
  await http.post(getEntriesPath(encodeURIComponent(key)), { a: 1 });
  expect(await resp.call('XLEN', key)).toBe(1);
});

test('MessagePack works in requests and responses, with binary values and 64-bit numbers', async () => {
  const { http } = await startHttpServer();
  const blob = Buffer.of(0xff, 0);
  const sent = [{ blob, n: 2n ** 63n - 1n, x: 1.5, at: new Date(0), o: { k: ['é', null] } }, { a: 'b' }];
  const added = await http.post(`${getEntriesPath()}?id=1-*`, pack(sent), MSGPACK);
  expect([added.status, unpack(added.bytes)]).toEqual([201, { ids: ['1-0', '1-1'] }]);
  const fields = { blob, n: '9223372036854775807', x: '1.5', at: '1970-01-01T00:00:00.000Z', o: '{"k":["é",null]}' };
  const entries = [
    { id: '1-0', fields },
    { id: '1-1', fields: { a: 'b' } },
  ];
  expect(unpack((await http.get(getEntriesPath(), MSGPACK)).bytes)).toEqual({ entries, next: null });
  await http.send('PUT', '/v1/streams/s/groups/g', pack({ start: '0' }), MSGPACK);
  const postGroupRequest = async (route: string) =>
    unpack((await http.post(`/v1/streams/s/groups/g/${route}`, pack({ consumer: 'c' }), MSGPACK)).bytes);
  expect(await postGroupRequest('read')).toEqual({ entries });
  expect(await postGroupRequest('claim')).toEqual({ entries, next: null, removed: [] });
});

test('entries larger than a chunk are read whole, in bounded pages and in one group read', async () => {
  const { http } = await startHttpServer({ httpPageBytes: 1_000_000 });
  const values = Array.from({ length: 12 }, (_, index) => `${index}"é`.repeat(80_000));
  await http.post(
    getEntriesPath(),
    values.map((v) => ({ v })),
  );
  const pages = [];
  for (let after = '0'; after !== null; after = pages.at(-1).next) {
    pages.push((await http.get(`${getEntriesPath()}?after=${after}`)).body);
  }
  expect(pages.length).toBeGreaterThan(2);
  expect(pages.flatMap(({ entries }) => entries.map(({ fields }) => fields.v))).toEqual(values);
  await http.send('PUT', '/v1/streams/s/groups/g', { start: 0 });
  const { entries } = (await http.post('/v1/streams/s/groups/g/read', { consumer: 'c' })).body;
  expect(entries.map(({ fields }) => fields.v)).toEqual(values);
});
