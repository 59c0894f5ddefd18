// Exhaustive fault injection on one small workload: a crash at every disk call, or a bit flip in every byte.
import { getErrorMessage } from '../../base/errors.ts';
import { createSeededRandom } from '../../base/random.ts';
import { PAGE_BYTES } from '../../log/frame.ts';
import { Violation } from './durability.ts';
import { KeyWorkload } from './key-workload.ts';
import { getVisibleState, isSameState, type State } from './model.ts';
import { readState } from './read-state.ts';
import { type EventCounts, incrementCount, SimulationRun } from './run.ts';
import { Simulation } from './simulation.ts';

const LIMITS = {
  compactionDelayMs: 0,
  segmentBytes: 1.5 * PAGE_BYTES,
  inlineIoThresholdMs: 0,
  inlineReadPages: 0,
  replyChunkBytes: 8 * PAGE_BYTES,
};
const STEPS_BETWEEN_SNAPSHOTS = 14;
/** The idle time after which the daemon has detected low traffic and run compaction. */
const IDLE_MS = 1300;
/** An idle time that allows only one compaction step, so that most of the commit log remains. */
const COMPACTION_STEP_MS = 110;
/** The number of power failures per crash point. Each failure persists a random subset of the unsynced sectors. */
const POWER_FAILURES_PER_STEP = 3;

export class SweepFailure extends Violation {
  readonly trace: readonly string[];

  constructor(location: string, cause: unknown, { trace }: SimulationRun) {
    super(`${location}: ${getErrorMessage(cause)}`, { cause });
    this.trace = trace;
  }
}

/** Runs a workload that is determined by the seed. The last command is DBSIZE, with no idle time after its reply. */
async function runSmallWorkload(run: SimulationRun, idleMs: number): Promise<void> {
  const { simulation } = run;
  run.usesSmallPayloads = true;
  if (!(await run.tryToStart(false))) return;
  run.workload = new KeyWorkload(run, [new Map()]);
  for (const command of ['SAVE', 'SAVE', 'DBSIZE']) {
    await run.runWorkload(STEPS_BETWEEN_SNAPSHOTS, false);
    if (command === 'SAVE') await run.waitIdle(idleMs);
    if (!run.isDown) await simulation.clock.runUntilSettled(simulation.connect().send(command), () => run.isDown);
  }
}

export async function crashAtEveryStep(seed: number, counts: EventCounts): Promise<void> {
  for (let step = 0, hasHalted = true; hasHalted; step++) {
    for (let variant = 0; variant <= POWER_FAILURES_PER_STEP; variant++) {
      const simulation = new Simulation({ seed: step * 8 + variant, limits: LIMITS });
      const run = new SimulationRun(simulation, createSeededRandom(seed));
      try {
        simulation.disk.remainingCalls = step;
        await runSmallWorkload(run, IDLE_MS);
        await run.stop();
        hasHalted = simulation.disk.isHalted;
        if (variant === 0 && run.counts.has('effect allocatePages'))
          incrementCount(counts, 'crash points after a compaction began');
        await run.crash(variant > 0);
        await run.recover(false);
        simulation.kill();
      } catch (cause) {
        throw new SweepFailure(`after a ${variant > 0 ? 'power failure' : 'kill'} at step ${step}`, cause, run);
      }
    }
    incrementCount(counts, 'crash points');
  }
}

/** Flips one bit in every `stride`-th byte of each file, one at a time. */
export async function flipEveryByte(seed: number, counts: EventCounts, stride = 1): Promise<void> {
  for (const isStopped of [true, false]) {
    const run = new SimulationRun(new Simulation({ seed, limits: LIMITS }), createSeededRandom(seed));
    await runSmallWorkload(run, COMPACTION_STEP_MS);
    if (isStopped) await run.stop();
    await run.crash(false);
    const { simulation } = run;
    const expected = getVisibleState((run.workload as KeyWorkload).history.states.at(-1) as State, 0);
    for (const [name, { size }] of simulation.disk.files) {
      for (let offset = 0; offset < size; offset += stride) {
        try {
          incrementCount(counts, await checkFlip(simulation, name, offset, expected));
        } catch (cause) {
          const outage = isStopped ? 'clean stop' : 'kill';
          throw new SweepFailure(`after a ${outage} and a bit flip in ${name} at offset ${offset}`, cause, run);
        }
      }
    }
  }
}

/**
 * Flips a bit at `offset` in a copy of file `name`, and throws unless the daemon recovers `expected`. Returns the
 * label of the outcome.
 */
async function checkFlip(original: Simulation, name: string, offset: number, expected: State): Promise<string> {
  const simulation = new Simulation({ limits: LIMITS });
  simulation.disk.copyFrom(original.disk);
  simulation.getFile(name).flipBits(offset, 1 << (offset % 8));
  await simulation.start();
  const { state, errors } = await readState(simulation);
  const { truncatedBytes, segments } = simulation.storage.log;
  if (truncatedBytes > 0) throw new Violation(`recovery truncated ${truncatedBytes} bytes of the log`);
  for (const [key, error] of errors) throw new Violation(`${key} could not be read: ${error}`);
  if (!isSameState(state, expected))
    throw new Violation(`the recovered state differs from the model: ${JSON.stringify([...state])}`);
  if (segments.bitErrors.rebuiltPageCount > 0) return 'flips repaired from parity';
  return segments.bitErrors.correctedCount > 0 ? 'flips corrected' : 'flips in unread bytes';
}
