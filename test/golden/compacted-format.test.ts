// Reads a compacted segment that the current code wrote, as docs/format.md specifies, without the code under test.
import { expect, test } from 'vitest';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, runInBatches } from '../support/entries.ts';
import { addUniqueEntries, buildUniqueEntries, waitForCompaction } from '../tools/admin/stores.ts';
import { decodeEffects, readBatches, readCompactedSegment } from './reference-reader.ts';

const IDS = createRange(1, 1000);

const formatResp = (value): string =>
  Array.isArray(value) ? `*${value.length}\r\n${value.map(formatResp).join('')}` : `$${value.length}\r\n${value}\r\n`;

test('a compacted segment, its parity and its effects are as specified', async () => {
  const simulation = await Simulation.start({ limits: { segmentBytes: 1 << 20, workPerSlice: 100_000 } });
  await addUniqueEntries(simulation, ['raw'], IDS);
  await runInBatches(simulation, [['SELECT', 3], ...IDS.map((id) => buildXadd('compressed', id))]);
  await waitForCompaction(simulation);
  await simulation.stop();
  const readFile = (name: string) => Buffer.from(simulation.getFile(name).bytes);
  const [name] = simulation.listFileNames('.blocks');
  const file = readFile(name);
  const segment = readCompactedSegment(name, file);
  expect(segment).toMatchObject({ magic: 'MILLBLKS', version: 2, firstPage: 500_000_000_000 });
  expect([segment.rawBlockCount > 0, segment.rawBlockCount < segment.blockCount]).toEqual([true, true]);
  expect(segment.streams).toEqual([
    { database: 0, keyNumber: 1, text: buildUniqueEntries('raw', IDS).map(formatResp).join('') },
    { database: 3, keyNumber: 2, text: buildEntries(IDS).map(formatResp).join('') },
  ]);

  // The file has three parity groups, so any three consecutive pages can be rebuilt.
  expect(readCompactedSegment(name, file.fill(0, 0, 3 * 4096))).toEqual(segment);
  expect(() => readCompactedSegment(name, file.fill(0, 0, 4 * 4096))).toThrow('parity group 0 is invalid');

  const effects = simulation.listFileNames('.log').flatMap((log) => readBatches(readFile(log)).flatMap(decodeEffects));
  expect(effects.filter(({ code, kind }) => code === 19 || kind === 'allocatePages')).toEqual([
    { code: 0, kind: 'allocatePages' },
    { code: 19 },
    { code: 19 },
  ]);
});
