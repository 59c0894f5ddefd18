import { expect, test } from 'vitest';
import { startDaemon } from '../support/daemon.ts';
import { playTranscript, readCases } from '../support/transcript-player.ts';

for (const { name, source } of readCases()) {
  test(`the replies match the transcript ${name}`, async () => {
    const mismatches = await playTranscript(source, await startDaemon());
    expect(mismatches.length, `\n${mismatches.join('\n')}\n`).toBe(0);
  });
}
