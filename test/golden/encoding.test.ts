// The current code must write the same bytes and field names as the release that wrote the golden data.
import { describe, expect, test } from 'vitest';
import { ByteBuffer } from '../../src/base/byte-buffer.ts';
import { RESTORED_CODEC } from '../../src/cli/admin.ts';
import { msgpack } from '../../src/keyspace/msgpack.ts';
import { Capture } from '../../src/storage/snapshot/capture.ts';
import { Restorer } from '../../src/storage/snapshot/restore.ts';
import { REPAIR_REPORT_CODEC } from '../../src/tools/admin/report-json.ts';
import { EffectReader, PLACEHOLDER_RESOLVER } from '../../src/types/effect-reader.ts';
import { encodeEffect } from '../../src/types/effect-writer.ts';
import { readFixture } from './fixtures.ts';
import { readBatches, readSnapshotChunks } from './reference-reader.ts';

const readFiles = (suffix: string) => [...readFixture('backup')].filter(([name]) => name.endsWith(suffix));

test.each(readFiles('.log'))('the effects of %s are encoded again to the same bytes', (_name, segment) => {
  const expected = Buffer.concat(readBatches(segment));
  expect(expected.length).toBeGreaterThan(0);
  const encoded = new ByteBuffer(0);
  for (const reader = new EffectReader(expected, PLACEHOLDER_RESOLVER); !reader.isDone;)
    encodeEffect(encoded, reader.readEffect());
  expect(Buffer.from(encoded.slice()).toString('latin1')).toBe(expected.toString('latin1'));
});

test.each(readFiles('.snapshot'))('the records of %s are encoded again to the same bytes', (_name, snapshot) => {
  const chunks = readSnapshotChunks(snapshot);
  const restorer = new Restorer(16);
  for (const record of chunks.flatMap((chunk) => msgpack.unpack(chunk))) restorer.applyRecord(record);
  const records = [...new Capture(restorer.keyspace).generateRecords()];
  // Version 2 appends one field to the end record.
  expect(records.at(-1).splice(2)).toEqual([0]);
  for (const chunk of chunks) {
    const encoded = msgpack.pack(records.splice(0, msgpack.unpack(chunk).length));
    expect(encoded.toString('latin1')).toBe(chunk.toString('latin1'));
  }
  expect(records).toEqual([]);
});

describe('--json keeps the field names of the release', () => {
  const REPAIR_REPORT = `{
    "folder": "data", "isDamaged": true, "wouldStart": false, "segments": 1, "logBytes": 2, "keys": 3, "entries": 4,
    "findings": [{ "kind": "damage", "file": "f", "offset": 5, "bytes": 6, "problem": "p", "stopsStart": true }],
    "lost": [{ "database": 0, "key": "a", "firstId": "1-0", "lastId": "2-0", "count": 2 }],
    "maybeLost": [{ "database": 1, "key": { "base64": "/w==" }, "afterId": "3-0", "beforeId": null }],
    "maybeLostChanges": true,
    "nameless": [{ "database": 2, "key": "b", "group": "g", "consumer": "c" }],
    "orphans": 7,
    "raised": [{ "database": 3, "key": "c", "lastId": "4-0" }]
  }`;
  const RESTORE_REPORT = '{ "keys": 1, "entries": 2, "fetchedBytes": 3, "evictedBytes": 4, "lostObjects": ["o"] }';

  // A codec drops unknown fields, so a round trip detects a renamed field.
  test.each([
    ['check --repair', REPAIR_REPORT_CODEC, REPAIR_REPORT],
    ['restore from an archive', RESTORED_CODEC, RESTORE_REPORT],
  ])('%s', (_name, codec, text) => {
    expect(codec.encode(codec.decode(JSON.parse(text)))).toEqual(JSON.parse(text));
  });
});
