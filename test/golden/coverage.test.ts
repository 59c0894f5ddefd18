// Decodes the golden files as docs/format.md specifies, without the code under test.
import { addExtension, unpack } from 'msgpackr';
import { expect, test } from 'vitest';
import { createRange } from '../support/entries.ts';
import { readFixture } from './fixtures.ts';
import { decodeEffects, readBatches, readSnapshotChunks } from './reference-reader.ts';

addExtension({ type: 1, unpack: (bytes) => Buffer.from(bytes).toString('hex') });

const RARE_KINDS = `flush setExpiry renameKey setIdempotency forgetAdds dropReferences setIds createGroup moveGroup
  setRetention setPolicy count destroyGroup createConsumer markActive removeConsumer`.split(/\s+/);
const COUNTERS = 'dropped dropped-unfinished redelivered dead-lettered redriven missed consumers-removed'.split(' ');

test.each(['crash', 'clean-stop', 'backup'])('%s has every snapshot record, and replays every effect', (name) => {
  const files = [...readFixture(name)];
  const [snapshotName, snapshot] = files.findLast(([file]) => file.endsWith('.snapshot'));
  const records = readSnapshotChunks(snapshot).flatMap((chunk) => unpack(chunk));
  expect(new Set(records.map(([code]) => code))).toEqual(new Set(createRange(1, 14)));
  const counters = records.filter(([code]) => code >= 13).flatMap((record) => Object.keys(record[2] ?? {}));
  expect(new Set(counters)).toEqual(new Set(COUNTERS));

  const effects = files
    .filter(([file]) => file.endsWith('.log') && Number.parseInt(file, 10) >= Number.parseInt(snapshotName, 10))
    .flatMap(([, bytes]) => readBatches(bytes).flatMap(decodeEffects));
  expect(new Set(effects.map(({ code }) => code))).toEqual(new Set(createRange(0, 18)));
  expect(new Set(effects.flatMap(({ kind }) => kind ?? []))).toEqual(new Set(RARE_KINDS));
});

test('the archive has a catalog, and segments that are not in its data directory', () => {
  const objectNames = [...readFixture('archive-objects').keys()];
  const localFiles = readFixture('archive-directory');
  expect(objectNames).toContainEqual(expect.stringMatching(/^catalog\./));
  const segmentNames = objectNames.flatMap((name) => name.match(/^\d+\.log/) ?? []);
  expect(segmentNames.filter((name) => !localFiles.has(name))).not.toEqual([]);
});
