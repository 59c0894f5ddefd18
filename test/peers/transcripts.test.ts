import { expect, test } from 'vitest';
import { startRedis } from '../support/redis.ts';
import { playTranscript, readCases } from '../support/transcript-player.ts';

const redisCompatibleCases = readCases().filter(({ source }) => !source.includes('# Redis 8.8 differs:'));

for (const { name, source } of redisCompatibleCases) {
  test(`Redis's replies match ${name}`, async () => {
    const mismatches = await playTranscript(source, await startRedis());
    expect(mismatches.length, `\n${mismatches.join('\n')}\n`).toBe(0);
  });
}
