import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { MIB } from '../../src/base/limits.ts';

test.each([48, 256])('the old generation limit is not overestimated under --max-old-space-size=%i', (limitMib) => {
  const script = `
    import { getOldGenerationLimitBytes } from '${new URL('../../src/config/machine.ts', import.meta.url)}';
    process.stdout.write(String(getOldGenerationLimitBytes()));`;
  const args = [`--max-old-space-size=${limitMib}`, '--input-type=module', '--eval', script];
  const limitBytes = Number(execFileSync(process.execPath, args, { encoding: 'utf8' }));
  expect(limitBytes).toBeLessThanOrEqual(limitMib * MIB);
  expect(limitBytes).toBeGreaterThanOrEqual((limitMib * MIB) / 2);
});
