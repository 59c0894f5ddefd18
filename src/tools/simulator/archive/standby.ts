// Checks that each read from a standby returns a state from the writer's history, in monotonic order.
import { ObjectStoreError } from '../../../archive/object-store.ts';
import { isError, type Reply } from '../../../client/decoder.ts';
import { formatDifference } from '../durability.ts';
import { KeyWorkload } from '../key-workload.ts';
import { getVisibleState, isSameState, type State } from '../model.ts';
import { parseObservedState, READ_ALL_COMMANDS, toList } from '../read-state.ts';
import type { Workload, WorkloadContext } from '../workload.ts';
import { isFailedRead } from './failed-reads.ts';
import type { Machine } from './machine.ts';

type Writer = WorkloadContext & { readonly workload?: Workload };

export class Standby {
  readonly machine: Machine;
  state: 'down' | 'starting' | 'up' = 'down';
  private readonly context: Writer;
  /** The index of the oldest state that a read may return. */
  private minStateIndex = 0;

  constructor(context: Writer, machine: Machine) {
    this.context = context;
    this.machine = machine;
    machine.isStandby = true;
  }

  /** Starts the daemon without waiting, so that the writer's workload runs concurrently. */
  start(): void {
    this.state = 'starting';
    this.requireArchivedState();
    this.machine.boot().then(
      () => {
        this.state = 'up';
      },
      (error) => {
        if (!(error instanceof ObjectStoreError)) this.machine.failures.push(error);
        this.kill();
      },
    );
  }

  kill(): void {
    this.machine.kill();
    this.state = 'down';
  }

  /** Raises `minStateIndex` to the last archived state. */
  requireArchivedState(): void {
    this.minStateIndex = Math.max(this.minStateIndex, this.context.workload?.clients.archivedState ?? 0);
  }

  /** Resolves after the reads execute. `verified` resolves after their replies are checked. */
  async readState(): Promise<{ verified: Promise<void> }> {
    const { context, machine, minStateIndex } = this;
    const { clock, objectStore } = machine;
    const client = machine.connect();
    const sentAtMs = clock.elapsedMs();
    if (context.random.isOneIn(4)) {
      client.isReading = false;
      clock.setTimeout(context.random.nextInt(1500), () => client.resumeReading());
    }
    const reply = client.sendPipeline([['MULTI'], ...READ_ALL_COMMANDS, ['EXEC']]).at(-1) as Promise<Reply>;
    if (!client.hasRunAll) await clock.stepUntil(() => client.hasRunAll);
    const nowMs = clock.nowMs();
    const verified = reply.then((replies) => {
      // Accept read errors for missing objects, which a standby gets if it lags by more than the grace period.
      if (!isFailedRead(replies, sentAtMs, Math.max(objectStore.readFailsAtMs, objectStore.readMissedAtMs)))
        this.checkReplies(replies, minStateIndex, nowMs);
      client.connection.close();
    });
    return { verified };
  }

  private checkReplies(replies: Reply, minStateIndex: number, nowMs: number): void {
    const { workload } = this.context;
    if (isError(replies)) this.context.reportViolation(`the standby returned ${replies.error}`);
    else if (workload instanceof KeyWorkload)
      this.checkState(parseObservedState(toList(replies)).state, workload, minStateIndex, nowMs);
  }

  private checkState(actual: State, { history, clients }: KeyWorkload, minStateIndex: number, nowMs: number): void {
    const observedIndex = history.states.findIndex(
      (state, index) => index >= minStateIndex && isSameState(getVisibleState(state, nowMs), actual),
    );
    if (observedIndex < 0) {
      const difference = formatDifference(actual, getVisibleState(history.states[minStateIndex], nowMs));
      this.context.reportViolation(`the standby matches no state from ${minStateIndex} on. ${difference}`);
      return;
    }
    this.context.countEvent('standby reads verified');
    this.minStateIndex = Math.max(this.minStateIndex, observedIndex);
    clients.recordArchivedState(observedIndex);
  }
}
