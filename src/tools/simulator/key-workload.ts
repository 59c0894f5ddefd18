// Commands on keys of every type. Only commands modify these keys, so the model predicts every reply and state.
import { isDeepStrictEqual } from 'node:util';
import type { Reply } from '../../client/decoder.ts';
import type { Argument } from '../../client/encoder.ts';
import { Clients } from './clients.ts';
import { assertDurability, getMinDurableState, type Outage, Violation } from './durability.ts';
import { History, isExpired, KEYS, type KeyDrafts, type KeyModel, type State, type StreamModel } from './model.ts';
import {
  createDeliveryOperation,
  type GeneratorContext,
  generateAdd,
  generateOperation,
  type Operation,
} from './operations.ts';
import { readState } from './read-state.ts';
import { CLOSED, type SimulatedClient } from './simulated-client.ts';
import type { Workload, WorkloadContext } from './workload.ts';

const WEIGHTED_KEYS = [...KEYS, '0/s1', '0/s1', '0/s1', '0/s2', '0/slow'];
/** The commands that fail if their entries are unreadable, while the rest of their transaction still executes. */
const DELIVERY_COMMANDS: readonly Argument[] = ['XREADGROUP', 'XCLAIM'];

type KeyOperation = [fullName: string, Operation];

/**
 * Removes the disk's capacity limit. On a full disk an expired key is hidden but not deleted, which the model does not
 * represent.
 */
async function freeDiskSpace(context: WorkloadContext): Promise<void> {
  const { disk, clock, storage } = context.simulation;
  disk.capacityBytes = Number.MAX_SAFE_INTEGER;
  await clock.stepUntil(() => storage.capacity.hasSpaceForEffect || context.isDown);
}

export class KeyWorkload implements Workload {
  readonly history: History;
  readonly clients: Clients;
  private readonly context: WorkloadContext;

  static create(context: WorkloadContext): Promise<KeyWorkload> {
    return KeyWorkload.verifyRecovery(context, [new Map()], 0);
  }

  private static async verifyRecovery(
    context: WorkloadContext,
    states: State[],
    minIndex: number,
  ): Promise<KeyWorkload> {
    await freeDiskSpace(context);
    const { state: actual, errors } = await readState(context.simulation);
    for (const [name, error] of errors) throw new Violation(`${name} cannot be read: ${error}`);
    return new KeyWorkload(context, assertDurability(actual, states, minIndex, context.simulation.clock.nowMs()));
  }

  constructor(context: WorkloadContext, states: State[]) {
    this.context = context;
    this.history = new History(states);
    this.clients = new Clients(context, ['OOM', 'EXECABORT', ...(context.canFailReads ? ['ERR'] : [])]);
    this.clients.syncedState = this.history.lastIndex;
  }

  get lastState(): number {
    return this.history.lastIndex;
  }

  async resume(outage: Outage): Promise<KeyWorkload> {
    const { context, history, clients } = this;
    const next = await KeyWorkload.verifyRecovery(
      context,
      history.states,
      getMinDurableState(this, outage, context.simulation),
    );
    next.clients.archivedState = clients.archivedState;
    return next;
  }

  async runStep(): Promise<void> {
    const { random } = this.context;
    const percentile = random.nextInt(100);
    const isTransaction = percentile >= 62 && percentile < 72;
    if (percentile < 90) await this.runOperations(this.clients.pickClient(), isTransaction ? 3 : 1, percentile >= 72);
    else if (percentile < 93 || this.context.isCompacting) await this.runSlowRead();
    else if (percentile < 97) await this.wakeBlockedReader();
    else this.clients.requestSync(this.history.lastIndex);
  }

  /** Checks that keys past their expiry time are deleted, either on access or by background expiry. */
  async onClockJump(): Promise<void> {
    const { simulation, random } = this.context;
    const { store } = simulation.storage;
    const expiredNames = KEYS.filter((name) => {
      const key = this.history.getKey(name);
      return key && isExpired(key, simulation.clock.nowMs());
    });
    if (expiredNames.length === 0) return;
    const expectedExpiredCount = store.expiredKeys + expiredNames.length;
    const keys = new Map(expiredNames.map((name) => [name, undefined]));
    this.history.applyChange(keys);
    await freeDiskSpace(this.context);
    if (random.isOneIn(2))
      await simulation.clock.stepUntil(() => store.expiredKeys === expectedExpiredCount || this.context.isDown);
    const existenceChecks = expiredNames.map(
      (name): KeyOperation => [name, { command: ['EXISTS', name.slice(2)], apply: () => 0 }],
    );
    await this.sendOperations(this.clients.connect(), existenceChecks, keys);
  }

  private createGeneratorContext(fullName: string, keys: KeyDrafts): GeneratorContext {
    const { random, simulation, maxNowMs, isCompacting } = this.context;
    const loadKey = (key: string): KeyModel | undefined => keys.set(key, this.history.getKey(key)).get(key);
    const allocateNumber = (): number => this.context.allocateNumber();
    const [nowMs, elapsedMs] = [simulation.clock.nowMs(), simulation.clock.elapsedMs()];
    const name = fullName.slice(2);
    // On a full disk, XREADGROUP may return fewer entries than COUNT, but at least one.
    const deliveryCount = simulation.storage.capacity.freeDiskBytes < 0 ? 1 : 3;
    return {
      random,
      fullName,
      name,
      keys,
      nowMs,
      elapsedMs,
      maxNowMs,
      isCompacting,
      deliveryCount,
      allocateNumber,
      loadKey,
    };
  }

  /** Runs up to `count` random operations on disjoint keys. Several operations are sent as one transaction. */
  private async runOperations(client: SimulatedClient, count: number, isRead: boolean): Promise<void> {
    const operations: KeyOperation[] = [];
    const drafts: KeyDrafts[] = [];
    for (let index = 0; index < count; index++) {
      const fullName = this.context.random.pickOne(WEIGHTED_KEYS);
      const keys: KeyDrafts = new Map();
      const operation = generateOperation(this.createGeneratorContext(fullName, keys), isRead);
      if (drafts.some((draft) => [...keys.keys()].some((name) => draft.has(name)))) continue;
      if (count > 1 && this.context.canFailReads && DELIVERY_COMMANDS.includes(operation.command[0])) continue;
      operations.push([fullName, operation]);
      drafts.push(keys);
    }
    if (operations.length > 0) await this.sendOperations(client, operations, ...drafts);
  }

  /** Pauses a client's reads, so that segments are reclaimed while its reply is partly sent. */
  private async runSlowRead(): Promise<void> {
    const { simulation, random } = this.context;
    const client = this.clients.connect();
    client.isReading = false;
    simulation.clock.setTimeout(random.nextInt(1500), () => client.resumeReading());
    await this.runOperations(client, 1, true);
  }

  private async wakeBlockedReader(): Promise<void> {
    const keys: KeyDrafts = new Map();
    const generator = this.createGeneratorContext('0/s1', keys);
    const stream = generator.loadKey(generator.fullName) as StreamModel | undefined;
    const group = stream?.groups.find(
      ({ lastId, consumers }) => consumers.length > 0 && stream.entries.every(([id]) => id <= lastId),
    );
    if (!stream || !group) return;
    const reader = this.clients.connect();
    const read = createDeliveryOperation(generator, stream, group, group.consumers[0], ['BLOCK', 0]);
    const blockedRead = await this.clients.submitCommands(reader, [read.command]);
    const addOperation = generateAdd(generator, stream);
    let expected: Reply = null;
    const apply = (nowMs: number): Reply => {
      const id = addOperation.apply(nowMs);
      expected = read.apply(nowMs);
      return id;
    };
    const state =
      blockedRead &&
      (await this.sendOperations(this.clients.pickClient(), [[generator.fullName, { ...addOperation, apply }]], keys));
    if (blockedRead && state !== undefined) this.expectReply(blockedRead.reply, read.command, expected, state);
    else reader.connection.close();
  }

  /** Returns the index of the state that the reply reflects, or undefined if `operations` did not execute. */
  private async sendOperations(
    client: SimulatedClient,
    operations: KeyOperation[],
    ...drafts: KeyDrafts[]
  ): Promise<number | undefined> {
    const commands = operations.flatMap(([fullName, { command }]) => [['SELECT', fullName[0]], command]);
    const isTransaction = operations.length > 1;
    const pipeline = isTransaction ? [['MULTI'], ...commands, ['EXEC']] : commands;
    const sent = await this.clients.submitCommands(client, pipeline);
    if (!sent) return undefined;
    const replies = operations.map(([, { apply }]) => apply(this.context.simulation.clock.nowMs()));
    const state = this.history.applyChange(new Map(drafts.flatMap((draft) => [...draft])));
    this.context.traceEvent(`  executed; the reply will show state ${state}`);
    const expected = isTransaction ? replies.flatMap((reply) => ['OK', reply]) : replies[0];
    this.expectReply(sent.reply, commands[1], expected, state);
    return state;
  }

  private expectReply(reply: Promise<Reply>, command: Argument[], expected: Reply, state: number): void {
    const { context } = this;
    const sentAtMs = context.simulation.clock.elapsedMs();
    void reply.then((actual) => {
      if ((actual === CLOSED && context.isDown) || context.isExpectedFailure(actual, sentAtMs)) return;
      context.traceEvent(`< the reply to ${command.slice(0, 2).join(' ')} shows state ${state}`);
      this.clients.recordObservedState(state);
      if (isDeepStrictEqual(actual, expected)) return;
      const [actualText, expectedText] = [actual, expected].map((value) => JSON.stringify(value).slice(0, 300));
      context.reportViolation(`${command.slice(0, 2).join(' ')} returned ${actualText}, expected ${expectedText}`);
    });
  }
}
