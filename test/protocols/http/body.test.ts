import * as fc from 'fast-check';
import { Packr } from 'msgpackr';
import { expect, test } from 'vitest';
import { DEFAULT_LIMITS } from '../../../src/base/limits.ts';
import { fromBytes } from '../../../src/base/text.ts';
import { BodyBuilder } from '../../../src/protocols/http/body/builder.ts';
import { parseJson } from '../../../src/protocols/http/body/json.ts';
import { parseMsgpack } from '../../../src/protocols/http/body/msgpack.ts';
import { toByteString } from '../../../src/protocols/http/body/value.ts';
import { getEntriesPath, startHttpServer } from '../../support/http.ts';

function decodeBody(parseBody: typeof parseMsgpack, body: Buffer, limits = DEFAULT_LIMITS): string[] {
  const builder = new BodyBuilder(limits);
  parseBody(body, builder, limits);
  return builder.values.map((value) => fromBytes(toByteString(value)));
}

const decodeHex = (hex: string) => decodeBody(parseMsgpack, Buffer.from(hex, 'hex'));

test('JSON is accepted exactly when JSON.parse accepts it, with the same value', async () => {
  const tokens = [...'[]{},:" \n\\-.e+01u', 'true', 'null', '"a"', '"\\n"', '"\\u00e9é"', '"a":'];
  const property = fc.property(fc.array(fc.constantFrom(...tokens), { maxLength: 7 }), (parts) => {
    const text = `[${parts.join('')}]`;
    const tryParseJson = (getText: () => string) => {
      try {
        return JSON.parse(getText());
      } catch {
        return 'rejected';
      }
    };
    expect(tryParseJson(() => decodeBody(parseJson, Buffer.from(text)).join(' '))).toEqual(tryParseJson(() => text));
  });
  await fc.assert(property, { seed: 7, numRuns: 3000 });
});

test.each([{ useRecords: false }, { useRecords: true }, { useRecords: true, maxOwnStructures: 500 }])(
  'what msgpackr packs with %o is read as the same JSON',
  async (options) => {
    const shapes = Array.from({ length: 300 }, (_, index) => ({ [`name${index % 150}`]: index % 60 }));
    const property = fc.property(fc.jsonValue({ stringUnit: 'binary' }), (value) => {
      const sent = JSON.parse(JSON.stringify([value, shapes, value]));
      expect(decodeBody(parseMsgpack, new Packr(options).pack(sent))).toEqual([JSON.stringify(sent)]);
    });
    await fc.assert(property, { seed: 7, numRuns: 50 });
  },
);

test('MessagePack keeps duplicate names, the order and spelling of record names, and nanoseconds', () => {
  expect(decodeHex('82a16101a16102')).toEqual(['{"a":1,"a":2}']);
  expect(decodeHex('d4724093a132a131a95f5f70726f746f5f5f010203')).toEqual(['{"2":1,"1":2,"__proto__":3}']);
  expect(decodeHex('d6ff00000001')).toEqual(['1970-01-01T00:00:01.000Z']);
  expect(decodeHex('d7ffee6b27fc00000001')).toEqual(['1970-01-01T00:00:01.999999999Z']);
  expect(decodeHex('c70cff000f4240ffffffffffffffff')).toEqual(['1969-12-31T23:59:59.001Z']);
});

test.each([
  ['an array that declares 4 billion elements', 'ddffffffff01', 'ends inside a value'],
  ['a string that declares 4 GB', 'dbffffffff61', 'ends inside a value'],
  ['invalid UTF-8 beside a real U+FFFD', '92a3efbfbda1ff', 'not UTF-8'],
  ['a structured-clone reference', 'd67000000001', 'not type 112'],
  ['bundled strings', 'd66200000001', 'not type 98'],
  ['a typed array', 'c70274010a', 'not type 116'],
  ['a timestamp of 2 bytes', 'd5ff0000', 'timestamp is invalid'],
  ['the unused marker', 'c1', '0xc1'],
])('%s is rejected', (_name, hex, reason) => {
  expect(() => decodeHex(hex)).toThrow(reason);
});

test('the limit on values applies before the rest of a body is read', () => {
  const limits = { ...DEFAULT_LIMITS, argumentsPerCommand: 10 };
  expect(() => decodeBody(parseMsgpack, Buffer.from(`dc00ff${'80'.repeat(10)}c1`, 'hex'), limits)).toThrow(
    'limit of 10 values',
  );
  expect(() => decodeBody(parseJson, Buffer.from(`[${'{},'.repeat(10)}?`), limits)).toThrow('limit of 10 values');
});

test('a full batch may have nested values in every entry, and an option may not repeat', async () => {
  const { http } = await startHttpServer({ httpBatchEntries: 3 });
  const entry = '{"a":[1],"b":{"c":[]}}';
  for (const body of [entry.repeat(3), `[${entry},${entry},${entry}]`]) await http.post(getEntriesPath(), body);
  const { entries } = (await http.get(getEntriesPath())).body;
  expect(entries.map(({ fields }) => fields)).toEqual(Array(6).fill({ a: '[1]', b: '{"c":[]}' }));
  const rejection = await http.post('/v1/streams/s/trim', '{"maxlen":5,"maxlen":0}');
  expect(rejection.body.error).toBe('option maxlen occurs more than once');
});

test('decoded values count towards the client buffer limit', async () => {
  const { http } = await startHttpServer({ clientBufferBytes: 1_000_000 });
  expect((await http.post(getEntriesPath(), { a: 'x'.repeat(100_000) })).status).toBe(201);
  await expect(http.post('/', ['XADD', 's', '*', ...Array(50_000).fill(1)])).rejects.toThrow('fetch failed');
});
