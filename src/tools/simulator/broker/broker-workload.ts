// Runs producers and consumers on streams with retention rules and group policies. The broker modifies these streams
// asynchronously, so each view is audited against the previous view (after a crash, the last durable view). Each
// payload has a unique number. For the durability check, a state is an index into `steps`.
import { getErrorMessage } from '../../../base/errors.ts';
import { isError, type Reply } from '../../../client/decoder.ts';
import { Clients } from '../clients.ts';
import { getMinDurableState, type Outage } from '../durability.ts';
import { createPayload, formatId } from '../model.ts';
import { toList } from '../read-state.ts';
import { CLOSED, type SimulatedClient } from '../simulated-client.ts';
import type { Workload, WorkloadContext } from '../workload.ts';
import { auditViews } from './audit.ts';
import { ExpectedState } from './expected-state.ts';
import { assertEqual, assertInRange, assertThat, type OperationRecord } from './operation-records.ts';
import { RetryTracker } from './retries.ts';
import { checkNothingOverdue } from './timing.ts';
import { generateCreateStream, generateTransaction, type Target, type Transaction } from './transactions.ts';
import {
  DEAD_LETTER_KEY,
  findStreamView,
  getStreamNumber,
  NAME_PAIRS,
  parseView,
  READ_VIEW_COMMANDS,
  type View,
  WRITE_NUMBER_KEY,
} from './view.ts';

/** The idle time of `readViewWhenIdle`. It exceeds the 1 s within which the daemon must detect a clock jump. */
const IDLE_MS = 1600;
const EMPTY_VIEW: View = { writeNumber: 0, streams: [], deadLetters: [], deadLetterRetention: {} };

interface Step {
  /** The number of the last write up to this step. */
  readonly writeNumber: number;
  /** Set when the reply to a view read arrives. */
  view?: View;
}

export class BrokerWorkload implements Workload {
  readonly clients: Clients;
  private readonly context: WorkloadContext;
  private readonly expectedState: ExpectedState;
  private readonly retries: RetryTracker;
  /** All views are read on this connection, so that their replies arrive in order. */
  private readonly observerClient: SimulatedClient;
  private readonly steps: Step[];
  private readonly operations: OperationRecord[] = [];
  private readonly targets = new Map<number, Target>();
  private view: View;
  /** Whether the disk or `local-max` has limited the daemon's space since its start. */
  private wasSpaceLimited = false;

  static create(context: WorkloadContext): Promise<BrokerWorkload> {
    return new BrokerWorkload(context, EMPTY_VIEW, new ExpectedState(), new RetryTracker()).verifyRecovery(0);
  }

  private constructor(context: WorkloadContext, view: View, expectedState: ExpectedState, retries: RetryTracker) {
    this.context = context;
    this.view = view;
    this.expectedState = expectedState;
    this.retries = retries;
    this.steps = [{ writeNumber: view.writeNumber, view }];
    // OOM is not a rejection code, because MR.ADD on a full stream returns OOM inside an executed transaction.
    this.clients = new Clients(context, ['EXECABORT']);
    this.observerClient = this.clients.connect();
    for (const streamView of view.streams) {
      const stream = getStreamNumber(streamView);
      this.targets.set(stream, { stream, key: streamView.key, retention: streamView.retention });
    }
  }

  get lastState(): number {
    return this.steps.length - 1;
  }

  async runStep(): Promise<void> {
    const { context, expectedState, view, retries } = this;
    const { random } = context;
    const { disk, limits } = context.simulation;
    this.wasSpaceLimited ||= Math.min(disk.capacityBytes, limits.localMaxBytes) < Number.MAX_SAFE_INTEGER;
    const targets = [...this.targets.values()];
    const unused = NAME_PAIRS.find((pair) => !targets.some(({ key }) => pair.includes(key)));
    if (unused) return this.executeTransaction(generateCreateStream(context, unused[0]));
    const target = random.pickOne(targets);
    const percentile = random.nextInt(100);
    retries.expireBatches(context.simulation.clock);
    const generator = { ...target, context, random, expectedState, view };
    if (percentile < 69) await this.executeTransaction(generateTransaction(generator));
    else if (percentile < 74) await this.executeTransaction(retries.generateRetry(random, target));
    else if (percentile < 80) this.redriveDeadLetters();
    else if (percentile < 96) await this.readView();
    else if (percentile < 97) await this.readViewWhenIdle();
    else this.clients.requestSync(this.lastState);
  }

  async onClockJump(jumpMs: number): Promise<void> {
    const { clock } = this.context.simulation;
    const nowMs = clock.nowMs();
    this.retries.expireBatches(clock);
    this.expectedState.ages.recordClock(clock);
    if (jumpMs < 0) this.expectedState.recordBackwardStep(nowMs - jumpMs);
  }

  resume(outage: Outage): Promise<BrokerWorkload> {
    return this.verifyRecovery(getMinDurableState(this, outage, this.context.simulation));
  }

  private async verifyRecovery(minDurableState: number): Promise<BrokerWorkload> {
    const { context, steps, expectedState, retries } = this;
    const { simulation } = context;
    const actual = parseView((await simulation.callCommands(READ_VIEW_COMMANDS)).at(-1) as Reply);
    // The daemon stores clock steps only if a stream has MAXAGE and the disk is not full.
    const canKeepSteps = actual.streams.some(({ retention }) => retention.maxage) && !this.wasSpaceLimited;
    expectedState.ages.recordRestart(simulation.clock, actual.writeNumber, canKeepSteps);
    const { writeNumber } = steps[minDurableState];
    assertInRange('the last recovered write', actual.writeNumber, writeNumber, Infinity);
    const before = steps.findLast(({ view }, state) => view && state <= minDurableState)?.view as View;
    expectedState.deleteIdsAfter((stream) => findStreamView(before, stream)?.lastId ?? 0);
    this.auditViews(before, actual);
    retries.recordRecovery(actual.writeNumber);
    retries.expireBatches(simulation.clock);
    return new BrokerWorkload(context, actual, expectedState, retries);
  }

  private auditViews(before: View, after: View): void {
    const { context } = this;
    const elapsedMs = context.simulation.clock.elapsedMs();
    auditViews(before, after, { records: this.operations, expectedState: this.expectedState, elapsedMs });
    context.countEvent('broker views audited');
    const hasDetachedEntry = after.streams.some(({ entries, groups }) =>
      groups.some(({ redriven }) => [...redriven].some((id) => !entries.has(id))),
    );
    if (hasDetachedEntry) context.countEvent('broker views with a redriven entry whose source is deleted');
    if (after.streams.some(({ groups }) => groups.some(({ stats }) => stats['dead-letter-error'])))
      context.countEvent('broker views with a rejected dead letter');
  }

  private async executeTransaction(transaction: Transaction | undefined): Promise<void> {
    if (!transaction) return;
    const { context, clients } = this;
    const writeNumber = context.allocateNumber();
    // The marker's value is a full payload, so that segments fill up and trigger snapshots and compaction.
    const markerCommand = ['SET', WRITE_NUMBER_KEY, createPayload(writeNumber)];
    const payloadNumbers = transaction.actions.flatMap((action) => (action.kind === 'add' ? action.numbers : []));
    this.expectedState.ages.recordSend([writeNumber, ...payloadNumbers], context.simulation.clock.elapsedMs());
    const pipeline = [['MULTI'], markerCommand, ...transaction.commands, ['EXEC']];
    const sent = await clients.submitCommands(clients.pickClient(), pipeline);
    if (!sent) return;
    const atMs = context.simulation.clock.nowMs();
    const operations = transaction.actions.map((action): OperationRecord => ({ ...action, writeNumber }));
    for (const operation of operations) this.recordOperation(operation);
    this.expectReply(sent.reply, this.steps.push({ writeNumber }) - 1, (reply) => {
      assertThat(!isError(reply), `write ${writeNumber} returned ${JSON.stringify(reply)}`);
      const replies = toList(reply).slice(1);
      if (transaction.checkReplies) transaction.checkReplies(replies, operations[0], atMs);
      else assertThat(!replies.some(isError), `write ${writeNumber} returned ${JSON.stringify(replies)}`);
      [operations[0].reply] = replies;
    });
  }

  private recordOperation(operation: OperationRecord): void {
    const { targets } = this;
    const { stream } = operation;
    const target = targets.get(stream) as Target;
    this.operations.push(operation);
    this.retries.recordBatch(operation, this.context.simulation.clock);
    if (operation.kind === 'create') targets.set(stream, { stream, key: operation.key, retention: {} });
    else if (operation.kind === 'rename') targets.set(stream, { ...target, key: operation.key });
    else if (operation.kind === 'retain') targets.set(stream, { ...target, retention: operation.retention });
    else if (operation.kind === 'delete') targets.delete(stream);
  }

  /**
   * Sends MR.REDRIVE, which is not allowed in a transaction. It has no write number, so the audit permits a redrive at
   * any time.
   */
  private redriveDeadLetters(): void {
    const { context, view } = this;
    const deadLetter = context.random.pickOne(view.deadLetters);
    if (!deadLetter) return;
    const selection = context.random.pickOne([[], ['COUNT', 1], [formatId(deadLetter.id)]]);
    const command = ['MR.REDRIVE', DEAD_LETTER_KEY, ...selection];
    context.traceEvent(`> ${command.join(' ')}`);
    this.expectReply(this.clients.connect().send(...command), 0, (reply) =>
      assertThat(!isError(reply) || reply.error.startsWith('OOM'), `MR.REDRIVE returned ${JSON.stringify(reply)}`),
    );
  }

  private async readView(checkView?: (view: View) => void): Promise<void> {
    const { steps } = this;
    const sent = await this.clients.submitCommands(this.observerClient, READ_VIEW_COMMANDS);
    if (!sent) return;
    const step: Step = { writeNumber: steps[steps.length - 1].writeNumber };
    this.expectReply(sent.reply, steps.push(step) - 1, (reply) => {
      const view = parseView(reply);
      assertEqual('the write number of a view', view.writeNumber, step.writeNumber);
      this.auditViews(this.view, view);
      checkView?.(view);
      this.view = step.view = view;
    });
  }

  private async readViewWhenIdle(): Promise<void> {
    const { context } = this;
    const { clock, disk } = context.simulation;
    const [sinceMs, startMs, olderView] = [clock.nowMs(), clock.elapsedMs(), this.view];
    await context.waitIdle(IDLE_MS);
    // Skip the check if the disk filled before the space reserve was allocated, because no broker task can run.
    if (!context.simulation.storage.capacity.hasSpaceForEffect) return;
    const canDiskBeFull = disk.capacityBytes < Number.MAX_SAFE_INTEGER;
    const durationMs = clock.nowMs() - sinceMs;
    await this.readView(({ streams }) => {
      for (const stream of streams) {
        const [recovered, older] = [this.steps[0].view, olderView].map((view) =>
          findStreamView(view, getStreamNumber(stream)),
        );
        // After a restart, entries whose IDs were ahead of the clock when MAXAGE was set have no add time until the
        // next append.
        const hasAddTimes = older && older.lastId > (recovered?.lastId ?? 0);
        checkNothingOverdue(stream, {
          sinceMs,
          durationMs,
          olderIds: new Set(hasAddTimes ? older.entries.keys() : []),
          canDiskBeFull,
          followsForwardStep: this.expectedState.ages.hasSteppedForwardSince(startMs - (stream.retention.maxage ?? 0)),
        });
      }
    });
  }

  private expectReply(reply: Promise<Reply>, state: number, checkReply: (reply: Reply) => void): void {
    const { context } = this;
    void reply.then((actual) => {
      if (actual === CLOSED && context.isDown) return;
      context.traceEvent(`< a reply shows state ${state}, after write ${this.steps[state].writeNumber}`);
      this.clients.recordObservedState(state);
      try {
        checkReply(actual);
      } catch (error) {
        context.reportViolation(getErrorMessage(error));
      }
    });
  }
}
