import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { RECORD_CODEC } from '../../src/archive/directory-record.ts';
import { DocumentCodec } from '../../src/archive/documents.ts';
import { CATALOG_CODEC, MANIFEST_CODEC } from '../../src/archive/manifest.ts';

const parseJsonLine = (bytes: Buffer) => JSON.parse(bytes.toString().split('\n')[0]);

test.each([
  ['archive-objects/manifest', MANIFEST_CODEC],
  ['archive-objects/catalog.e22b8c792437c84a.1', CATALOG_CODEC],
  ['archive-directory/archive', RECORD_CODEC],
] as Array<[string, DocumentCodec<object>]>)(
  '%s of format 1 is encoded as it was read, apart from the version',
  (path, codec) => {
    const bytes = readFileSync(new URL(`../golden/v1/${path}`, import.meta.url));
    const [line] = codec.encode(codec.decode(bytes, path)).toString().split('\n');
    expect(line).toBe(bytes.toString().split('\n')[0].replace('"format":1', '"format":2'));
  },
);

test("every field of the directory's record has its documented name", () => {
  const bytes = RECORD_CODEC.encode({
    location: { url: 's3://b', endpoint: 'http://e' },
    tokens: ['t'],
    sharedEnd: 7,
    evictedSequence: 3,
    isFenced: true,
    isRedundant: false,
    wasPromoted: true,
    evicted: { file: [[9, 1]] },
  });
  expect(bytes.toString().split('\n')[0]).toBe(
    '{"format":2,"tokens":["t"],"evicted":{"file":[[9,1]]},"evictedSequence":3,"sharedEnd":7,"isRedundant":false,' +
      '"location":{"url":"s3://b","endpoint":"http://e"},"isFenced":true,"wasPromoted":true}',
  );
});

test('any one flipped bit in a document is corrected, and two are detected', () => {
  const record = { tokens: ['token'], evicted: {} };
  const bytes = RECORD_CODEC.encode(record);
  const flipBits = (offset: number, mask: number) =>
    bytes.map((byte, index) => (index === offset ? byte ^ mask : byte));
  for (const offset of bytes.keys()) {
    for (let bit = 0; bit < 8; bit++) expect(RECORD_CODEC.decode(flipBits(offset, 1 << bit), 'path')).toEqual(record);
    expect(() => RECORD_CODEC.decode(flipBits(offset, 0xc0), 'path')).toThrow('path is corrupt');
  }
});

test('a document stores serialized names, not property names', () => {
  const codec = new DocumentCodec<{ count: number }>({ count: 'c' });
  expect(parseJsonLine(codec.encode({ count: 7 }))).toEqual({ format: 2, c: 7 });
  expect(codec.decode(codec.encode({ count: 7 }), 'path')).toEqual({ count: 7 });
});
