import { expect, test } from 'vitest';
import { formatKeyLabel, ImportReport } from '../../../src/tools/import/report.ts';

test.each([false, true])('a key that kept changing makes the import incomplete (skipsUnsupported: %s)', (skips) => {
  const lines: string[] = [];
  const report = new ImportReport({ printLine: (line) => lines.push(line), printStatus: () => undefined }, skips);
  report.keys.copied++;
  expect(report.isComplete).toBe(true);
  report.keys.changing++;
  report.printResult();
  expect(report.isComplete).toBe(false);
  expect(lines.at(-1)).toMatch(/^1 key kept changing/);
});

test('escapes control characters in a key label', () => {
  expect(formatKeyLabel(0, Buffer.from('é\x1b"').toString('latin1'))).toBe('"é\\x1b\\x22"');
  expect(formatKeyLabel(2, 'a\xff\n')).toBe('"a\\xff\\x0a" in database 2');
});
