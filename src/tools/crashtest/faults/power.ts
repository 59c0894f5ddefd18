import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Fault } from './fault.ts';
import { Volume } from './volume.ts';

export function createPowerFault(workDirectory: string): Fault {
  const volume = new Volume(workDirectory);
  const canary = join(volume.root, 'canary');

  /** Resolves to true if an unsynced file was lost. */
  async function cutPower(): Promise<boolean> {
    writeFileSync(canary, 'unsynced');
    await volume.cutPower();
    const hasSurvived = existsSync(canary) && readFileSync(canary, 'latin1') === 'unsynced';
    rmSync(canary, { force: true });
    return !hasSurvived;
  }

  return {
    dir: join(volume.root, 'data'),
    async prepare() {
      await volume.create();
      // Fail before any server starts if this machine cannot simulate a power cut.
      await cutPower();
    },
    async inject(round) {
      // Kill the server first, because it could acknowledge writes after the file system has shut down.
      await round.killServer();
      const isLoss = await cutPower();
      await round.recoverServer();
      return isLoss ? { name: 'unsynced data dropped' } : { name: 'unsynced data survived', isMiss: true };
    },
    release: () => volume.unmount(),
  };
}
