import { OperatorError } from '../../base/errors.ts';
import type { SeededRandom } from '../../base/random.ts';
import { waitUntil } from '../../base/wait-until.ts';
import { readStreamState } from './inspect.ts';
import { LIMITS } from './limits.ts';
import { Load } from './load.ts';
import { checkStreamState } from './model/check.ts';
import type { EntryGenerator } from './model/entry-generator.ts';
import { ExpectedState, type StreamState } from './model/expected-state.ts';
import { createOutageViolation, type Violation, ViolationSet } from './model/violation.ts';
import { isServerFailure } from './server/client.ts';
import type { Server } from './server/server.ts';

/** The expected state of every stream since the data directory was last empty. */
export class History {
  readonly expectedStates: readonly ExpectedState[];
  hasCrashed = false;

  constructor(entryGenerator: EntryGenerator) {
    const names = ['quiet', ...Array.from({ length: LIMITS.busyStreams }, (_, index) => `busy-${index + 1}`)];
    this.expectedStates = names.map((name) => new ExpectedState(`crashtest:${name}`, entryGenerator));
  }
}

interface RoundOptions extends Pick<Round, 'server' | 'history' | 'random'> {
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
}

/** The steps of one round: load, kill, restart and check. `Fault.inject` determines their order. */
export class Round {
  readonly server: Server;
  readonly history: History;
  readonly random: SeededRandom;
  readonly load: Load;
  readonly violations = new ViolationSet();
  recoveryMs?: number;
  entriesCompared = 0;
  private readonly options: RoundOptions;

  constructor(options: RoundOptions) {
    this.options = options;
    this.server = options.server;
    this.history = options.history;
    this.random = options.random;
    this.load = new Load(options.server, options.history.expectedStates, options.random);
  }

  /** Waits until `condition` holds, `timeoutMs` passes, or a connection fails. */
  async runLoad(timeoutMs: number, condition = () => false): Promise<void> {
    await waitUntil(() => condition() || this.load.failure !== undefined, { timeoutMs, signal: this.options.signal });
  }

  /** Runs the load for a random time, and until `LIMITS.minOperationCount` is reached. */
  async runInitialLoad(): Promise<void> {
    const { load, random, server } = this;
    await this.runLoad(LIMITS.minLoadMs + random.nextInt(LIMITS.maxLoadMs - LIMITS.minLoadMs));
    await this.runLoad(this.options.timeoutMs, () => load.hasMinOperations || load.lastRejection !== undefined);
    const idleReason = load.hasMinOperations
      ? undefined
      : `fewer than ${LIMITS.minOperationCount} adds, deliveries or acknowledgements were confirmed`;
    const reason = load.failure ? `${load.failure}, and ${server.outputSummary}` : (load.lastRejection ?? idleReason);
    if (reason === undefined) return;
    if (!this.history.hasCrashed) throw new OperatorError(`the server failed under load: ${reason}`);
    this.violations.add([createOutageViolation(`failed under load after recovery: ${reason}`)]);
  }

  async killServer(): Promise<void> {
    await this.server.kill();
    await this.server.assertTerminated();
    await this.load.drainReplies();
    this.history.hasCrashed = true;
    for (const expected of this.history.expectedStates) this.violations.add(expected.violations);
  }

  /** Restarts the server and checks its state against `history`. */
  async recoverServer(): Promise<void> {
    const { expectedStates } = this.history;
    const start = await this.server.start();
    if (!start.isServing) return this.violations.add([createOutageViolation(`did not recover: ${start.reason}`)]);
    this.recoveryMs = start.elapsedMs;
    const { states, violations } = await this.inspectStreams();
    this.violations.add(violations);
    for (const { entries } of states) this.entriesCompared += entries.length;
    if (this.violations.all.length === 0)
      for (const [index, state] of states.entries()) expectedStates[index].resetToState(state);
  }

  /** Reads and checks every stream. The returned `states` has one element per stream, or is empty if a read failed. */
  async inspectStreams(): Promise<{ states: StreamState[]; violations: Violation[] }> {
    const { expectedStates } = this.history;
    const states: StreamState[] = [];
    try {
      for (const expected of expectedStates) states.push(await readStreamState(this.server, expected));
    } catch (error) {
      if (!isServerFailure(error)) throw error;
      this.server.disconnectClients();
      return { states: [], violations: [createOutageViolation(`started, but a read failed: ${error.message}`)] };
    }
    const violations = states.flatMap((state, index) => [
      ...checkStreamState(expectedStates[index], state),
      ...[...state.corruptIds].map((id) =>
        expectedStates[index].createViolation('lost', id, 'cannot be read: the server reported corruption'),
      ),
    ]);
    return { states, violations };
  }
}
