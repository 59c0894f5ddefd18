// Starts the server on the data directory with one bit flipped, then on an unmodified copy. A violation that occurs
// only after the first start is attributed to the bit flip.
import { lstatSync, renameSync, rmSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { join } from 'node:path';
import { createOutageViolation, type ViolationKind } from '../model/violation.ts';
import type { Round } from '../round.ts';
import type { Fault } from './fault.ts';
import { flipOneBit } from './flip-bit.ts';

const TRUNCATION_PATTERN = /\bcut\b|truncat/i;
const WRONG_DATA_KINDS: readonly ViolationKind[] = ['duplicated', 'reordered', 'altered', 'invented'];

export function createBitflipFault(workDirectory: string, { mustStartAfterFlip = false }): Fault {
  const [dir, copy] = [join(workDirectory, 'data'), join(workDirectory, 'original')];
  return {
    dir,
    async inject(round) {
      const { server, random } = round;
      if (random.isOneIn(2)) await server.stop();
      await round.killServer();
      const filter = (path: string) => !lstatSync(path).isSocket();
      await cp(dir, copy, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true, filter });
      const location = flipOneBit(dir, pickEntryLabel(round), random);
      const result = location === undefined ? undefined : await startWithCorruption(round, mustStartAfterFlip);
      await server.kill();
      rmSync(dir, { recursive: true });
      renameSync(copy, dir);
      await round.recoverServer();
      if (!result) return { name: 'no data on disk to flip', isMiss: true };

      const caused = result.violations.filter((violation) => !round.violations.has(violation));
      if (caused.length === 0) return { name: result.passedName };
      round.violations.add(
        caused.map((violation) => ({ ...violation, detail: `${violation.detail}, after a flip of ${location}` })),
      );
      return { name: caused.some(({ kind }) => kind === 'outages') ? 'failed' : result.failedName };
    },
  };
}

/** The outcome is `failedName` if the bit flip caused any of the returned `violations`, otherwise `passedName`. */
async function startWithCorruption(round: Round, mustStart: boolean) {
  const start = await round.server.start();
  if (!start.isServing) {
    const violations = start.hasExited && !mustStart ? [] : [createOutageViolation(start.reason)];
    return { passedName: 'refused to start', failedName: 'failed', violations };
  }
  const hasReportedTruncation = TRUNCATION_PATTERN.test(round.server.output);
  const { states, violations } = await round.inspectStreams();
  const isOnlyLoss = violations.every(({ kind }) => !WRONG_DATA_KINDS.includes(kind));
  let failedName = 'served wrong data';
  if (isOnlyLoss && states.some(({ corruptIds }) => corruptIds.size > 0)) failedName = 'named the damage in an error';
  else if (isOnlyLoss && hasReportedTruncation) failedName = 'lost writes to a reported cut';
  return { passedName: 'unaffected', failedName, violations };
}

function pickEntryLabel({ history, random }: Round): string {
  const { adds, entryGenerator } = random.pickOne(history.expectedStates);
  const liveAdds = [...adds.values()].filter(({ id, removal }) => id !== undefined && !removal);
  return entryGenerator.createLabel(random.pickOne(liveAdds)?.serial ?? 0);
}
