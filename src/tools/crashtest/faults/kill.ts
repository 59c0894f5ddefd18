import { join } from 'node:path';
import type { Fault } from './fault.ts';

export function createKillFault(workDirectory: string): Fault {
  return {
    dir: join(workDirectory, 'data'),
    async inject(round) {
      await round.killServer();
      await round.recoverServer();
      return { name: 'killed' };
    },
  };
}
