import type { ControlClient } from '../control-client.ts';
import { waitForStep } from '../wait-for-step.ts';
import type { ScenarioSession } from './scenario-session.ts';

/** Calls BGSAVE and waits until the snapshot is written. */
export async function takeSnapshot({ client, reportProgress }: ScenarioSession): Promise<void> {
  reportProgress('BGSAVE');
  await waitForStep('BGSAVE', () => tryStartSnapshot(client));
  await waitForStep('BGSAVE', async () => (await client.getInfo('persistence')).includes('rdb_bgsave_in_progress:0'));
  if (!(await client.getInfo('persistence')).includes('rdb_last_bgsave_status:ok')) throw new Error('BGSAVE failed');
}

/** Sends BGSAVE, and returns false if it is rejected, as Redis does during an AOF rewrite. */
async function tryStartSnapshot(client: ControlClient): Promise<boolean> {
  try {
    await client.call('BGSAVE');
    return true;
  } catch (error) {
    if ((error as Error).message.includes('Another child process is active')) return false;
    throw error;
  }
}
