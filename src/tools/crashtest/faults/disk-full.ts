import { join } from 'node:path';
import { LIMITS } from '../limits.ts';
import type { Round } from '../round.ts';
import type { Fault, Outcome } from './fault.ts';
import { Volume } from './volume.ts';

const REFILL_MS = 100;
const MAX_FULL_DURATION_MS = 300;

export function createDiskFullFault(workDirectory: string): Fault {
  const volume = new Volume(workDirectory);

  /** Allocates all free space repeatedly, until the server rejects a command or closes a connection. */
  async function keepDiskFull(round: Round): Promise<void> {
    const { load } = round;
    const { rejections } = load.work;
    const hasDetectedFullDisk = () => load.work.rejections > rejections || load.failure !== undefined;
    for (let ms = 0; ms < LIMITS.fullDiskMs && !hasDetectedFullDisk(); ms += REFILL_MS) {
      await volume.allocateFreeSpace();
      await round.runLoad(REFILL_MS, hasDetectedFullDisk);
    }
  }

  async function runWithFullDisk(round: Round): Promise<Outcome> {
    const { load, random } = round;
    const [isKilledWhileFull, fullDurationMs] = [random.isOneIn(2), random.nextInt(MAX_FULL_DURATION_MS)];
    await keepDiskFull(round);
    const addsBefore = load.work.adds;
    await round.runLoad(fullDurationMs + REFILL_MS);
    if (load.failure !== undefined) return { name: 'exited or hung up' };
    const isStillAdding = load.work.adds > addsBefore || load.hasReachedLimit;
    if (load.work.rejections === 0 && isStillAdding) return { name: 'never noticed', isMiss: true };
    const behavior = load.work.rejections > 0 ? 'refused' : 'paused';
    if (isKilledWhileFull) return { name: `${behavior}, and was killed while full` };

    await volume.releaseSpace();
    const targetAdds = load.work.adds + LIMITS.minOperationCount;
    await round.runLoad(LIMITS.resumeMs, () => load.work.adds >= targetAdds);
    return { name: `${behavior}, and ${load.work.adds >= targetAdds ? 'resumed' : 'did not resume'} with space` };
  }

  return {
    dir: join(volume.root, 'data'),
    prepare: () => volume.create(),
    async inject(round) {
      const outcome = await runWithFullDisk(round);
      await round.killServer();
      await volume.releaseSpace();
      await round.recoverServer();
      return outcome;
    },
    release: () => volume.unmount(),
  };
}
