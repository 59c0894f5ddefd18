import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';

const BYTE_COUNT = 8_000_000;

test('a nested string whose escapes exceed the heap is converted to JSON', () => {
  const script = `
    import { toByteString } from '${new URL('../../../src/protocols/http/body/value.ts', import.meta.url)}';
    const json = toByteString([Buffer.alloc(${BYTE_COUNT}, 1).toString('latin1')]);
    process.stdout.write(String(json.length));`;
  const args = ['--max-old-space-size=32', '--input-type=module', '--eval', script];
  expect(Number(execFileSync(process.execPath, args, { encoding: 'utf8' }))).toBe(6 * BYTE_COUNT + '[""]'.length);
});
