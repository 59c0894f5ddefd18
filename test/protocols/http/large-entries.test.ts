import { isUtf8 } from 'node:buffer';
import { unpack } from 'msgpackr';
import { expect, test, vi } from 'vitest';
import { getEntriesPath, startHttp, startHttpServer } from '../../support/http.ts';

const MSGPACK = { accept: 'application/msgpack' };
const GROUP = '/v1/streams/s/groups/g';
const TEXT = 'é€😀"\\\n\0a'.repeat(40_000);
const INVALID_AT_END = Buffer.concat([Buffer.from(TEXT), Buffer.of(0xe2, 0x82)]);
const MANY_FIELDS = Array.from({ length: 20_000 }, (_, index) => [`name${index}`, index % 7 ? `${index}` : '']);

type Pairs = Array<Array<string | Buffer>>;

const toBase64 = (part: string | Buffer) => Buffer.from(part).toString('base64');
const isText = (part: string | Buffer) => isUtf8(Buffer.from(part));
/** Compares values as JSON text, because the `toEqual` diff of several megabytes takes minutes to print. */
const isSameJson = (actual: unknown, expected: unknown) => JSON.stringify(actual) === JSON.stringify(expected);

function getExpectedEntry(id: string, pairs: Pairs, allowsBinaryValues: boolean) {
  const hasUniqueNames = new Set(pairs.map(([name]) => toBase64(name))).size === pairs.length;
  const fitsObject = pairs.every(([name, value]) => isText(name) && (allowsBinaryValues || isText(value)));
  if (hasUniqueNames && fitsObject) return { id, fields: Object.fromEntries(pairs) };
  return { id, base64: pairs.map((pair) => pair.map(toBase64)) };
}

test.each<[string, Pairs]>([
  [
    'text with escapes and multi-byte characters',
    [
      ['a', TEXT],
      ['b', ''],
    ],
  ],
  [
    'a value that is invalid only in its last bytes',
    [
      ['a', 'x'],
      ['b', INVALID_AT_END],
    ],
  ],
  [
    'a name that is not UTF-8',
    [
      ['a', TEXT],
      [Buffer.of(0xff), 'x'],
    ],
  ],
  ['many fields', MANY_FIELDS],
  ['many fields, of which the last repeats the first', [...MANY_FIELDS, ['name0', 'again']]],
  [
    'long names that differ in the last byte',
    [
      [`${TEXT}1`, 'x'],
      [`${TEXT}2`, 'y'],
    ],
  ],
  [
    'a long name that is repeated',
    [
      [TEXT, 'x'],
      [TEXT, 'y'],
    ],
  ],
])('a large entry with %s is the same through every route and format', async (_name, pairs) => {
  const { http, resp } = await startHttp();
  const stored: Pairs[] = [[['a', '1']], pairs, pairs, [['a', '2']]];
  for (const [index, fields] of stored.entries()) await resp.call('XADD', 's', `${index + 1}-0`, ...fields.flat());
  await resp.call('XGROUP', 'CREATE', 's', 'g', '0');
  const [json, binary] = [false, true].map((allowsBinaryValues) =>
    stored.map((fields, index) => getExpectedEntry(`${index + 1}-0`, fields, allowsBinaryValues)),
  );
  const events = await (await http.openEventStream('/v1/streams/s/events?after=0')).waitForEvents(4);
  const toResult = (part: string | Buffer) => (isText(part) ? part : { base64: toBase64(part) });
  const cases = {
    page: [(await http.get(`${getEntriesPath()}?count=2`)).body, { entries: json.slice(0, 2), next: '2-0' }],
    binaryPage: [unpack((await http.get(getEntriesPath(), MSGPACK)).bytes), { entries: binary, next: null }],
    read: [(await http.post(`${GROUP}/read`, { consumer: 'c' })).body.entries, json],
    claim: [unpack((await http.post(`${GROUP}/claim`, { consumer: 'd' }, MSGPACK)).bytes).entries, binary],
    events: [events.map((block) => JSON.parse(block.slice(block.indexOf('{')))), json],
    command: [
      (await http.post('/', ['XRANGE', 's', '-', '+'])).body.result,
      stored.map((fields, index) => [`${index + 1}-0`, fields.flat().map(toResult)]),
    ],
  };
  for (const [route, [actual, expected]] of Object.entries(cases))
    expect(isSameJson(actual, expected), route).toBe(true);
});

test('a large string is returned completely, as text or in base64', async () => {
  const { http, resp } = await startHttp();
  await resp.call('SET', 'text', TEXT);
  await resp.call('SET', 'binary', INVALID_AT_END);
  const commands = [
    ['GET', 'text'],
    ['GET', 'binary'],
  ];
  const plain = (await http.post('/pipeline', commands)).body;
  expect(isSameJson(plain, [{ result: TEXT }, { result: { base64: toBase64(INVALID_AT_END) } }])).toBe(true);
  const encoded = (await http.post('/pipeline', commands, { 'upstash-encoding': 'base64' })).body;
  expect(isSameJson(encoded, [{ result: toBase64(TEXT) }, { result: toBase64(INVALID_AT_END) }])).toBe(true);
});

test('a page ends with the entry that exceeds its size limit, and maxEntryBytes omits larger entries', async () => {
  const { http } = await startHttpServer({ httpPageBytes: 100_000 });
  const value = 'x'.repeat(2 ** 20);
  await http.post(`${getEntriesPath()}?id=1-*`, [{ a: '1' }, { v: value }, { a: '2' }]);
  const createSmallEntry = (id: string, a: string) => ({ id, fields: { a } });
  for (const [headers, decode] of [
    [{}, JSON.parse],
    [MSGPACK, unpack],
  ]) {
    const page = decode((await http.get(getEntriesPath(), headers)).bytes);
    expect(
      isSameJson(page, { entries: [createSmallEntry('1-0', '1'), { id: '1-1', fields: { v: value } }], next: '1-1' }),
    ).toBe(true);
    expect(decode((await http.get(`${getEntriesPath()}?maxEntryBytes=${2 ** 20}`, headers)).bytes)).toEqual({
      entries: [
        createSmallEntry('1-0', '1'),
        { id: '1-1', omitted: { fields: 1, bytes: 2 ** 20 + 1 } },
        createSmallEntry('1-2', '2'),
      ],
      next: null,
    });
  }
});

test('a paused reader of an entry above the client buffer limit is charged for one slice, and receives the whole entry', async () => {
  const { http, services } = await startHttpServer();
  const valueBytes = 7_000_000;
  const header = Buffer.of(0x81, 0xa1, 0x76, 0xc6, 0, 0, 0, 0);
  header.writeUInt32BE(valueBytes, 4);
  await http.post(getEntriesPath(), Buffer.concat([header, Buffer.alloc(valueBytes)]), {
    'content-type': MSGPACK.accept,
  });
  services.limits.clientBufferBytes = 5_000_000;
  const reader = await http.openRawSocket();
  reader.socket.pause().write('POST / HTTP/1.0\r\ncontent-length: 22\r\n\r\n["XRANGE","s","-","+"]');
  // The RESP reply buffer holds at most 256 KB, so a total above 400,000 bytes must include encoded HTTP output.
  await vi.waitUntil(() => services.statistics.clientBufferBytes > 400_000 && services.sessions.size === 1, 10_000);
  reader.socket.resume();
  await reader.closed;
  expect(reader.received.endsWith(`["v","${'\\u0000'.repeat(valueBytes)}"]]]}`)).toBe(true);
  await vi.waitUntil(() => services.statistics.clientBufferBytes === 0);
});
