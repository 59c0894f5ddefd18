// The clients of one round: producers, consumers and a trimmer per stream, each on its own connection. The clients
// record every command and reply in `ExpectedState` until the server is killed.

import { setTimeout as sleep } from 'node:timers/promises';
import { createSeededRandom, type SeededRandom } from '../../base/random.ts';
import { ConnectionError, ReplyError } from '../../client/connection.ts';
import { isBefore } from '../../client/stream-id.ts';
import { LIMITS } from './limits.ts';
import type { AddRecord, Delivery, ExpectedState } from './model/expected-state.ts';
import type { Client } from './server/client.ts';
import type { Server } from './server/server.ts';

const IDLE_PAUSE_MS = 50;
const REJECTION_PAUSE_MS = 10;
const MAX_TRIM_DELAY_MS = 100;
const MAX_CLAIM_COUNT = 10;

export function createOperationCounts() {
  return { adds: 0, deliveries: 0, acknowledgements: 0, claims: 0, deletions: 0, rejections: 0, inFlight: 0 };
}

/** Counts of confirmed entries per operation, and of rejected and unanswered commands. */
export type OperationCounts = ReturnType<typeof createOperationCounts>;

interface StreamLoad {
  readonly expected: ExpectedState;
  /** Pending entries with no command in flight. An actor removes an entry before sending XCLAIM or XACK for it. */
  readonly claimable: Delivery[];
}

interface Actor extends StreamLoad {
  readonly name: string;
  readonly client: Client;
  readonly random: SeededRandom;
}

export class Load {
  readonly work = createOperationCounts();
  lastRejection?: string;
  /** The first connection error. */
  failure?: string;
  /** True if a producer has paused at `LIMITS.maxStreamLength`. */
  hasReachedLimit = false;
  private readonly running: Array<Promise<void>> = [];
  private readonly server: Server;
  private readonly random: SeededRandom;
  private isStopped = false;
  private unexpectedError?: unknown;

  /** `expectedStates[0]` is the low-rate stream. */
  constructor(server: Server, expectedStates: readonly ExpectedState[], random: SeededRandom) {
    this.server = server;
    this.random = random;
    for (const expected of expectedStates) {
      const isLowRate = expected === expectedStates[0];
      const trimPlan = planTrim(expected);
      const stream = { expected, claimable: trimPlan.keptPending };
      for (let number = 1; number <= (isLowRate ? 1 : LIMITS.producersPerStream); number++) {
        this.startActor(`producer-${number}`, stream, (actor) => this.runProducer(actor, isLowRate));
      }
      for (let number = 1; number <= LIMITS.workersPerStream; number++) {
        this.startActor(`worker-${number}`, stream, (actor) => this.runConsumer(actor));
      }
      this.startActor('trimmer', stream, (actor) => this.runTrimmer(actor, trimPlan));
    }
  }

  get hasMinOperations(): boolean {
    return Math.min(this.work.adds, this.work.deliveries, this.work.acknowledgements) >= LIMITS.minOperationCount;
  }

  /** Waits for the remaining replies. Call after the server has been killed. */
  async drainReplies(): Promise<void> {
    this.isStopped = true;
    await Promise.all(this.running);
    if (this.unexpectedError) throw this.unexpectedError;
  }

  private startActor(name: string, stream: StreamLoad, runActor: (actor: Actor) => Promise<void>) {
    const random = createSeededRandom(this.random.nextInt(2 ** 31));
    const running = this.server.withClient((client) => runActor({ ...stream, name, client, random }));
    this.running.push(
      running.catch((error) => {
        if (error instanceof ConnectionError) this.failure ??= error.message;
        else this.unexpectedError ??= error;
      }),
    );
  }

  private async runProducer({ name, client, random, expected }: Actor, isLowRate: boolean): Promise<void> {
    const addEntry = async () => {
      const add = expected.recordAddSent(name);
      const fields = expected.entryGenerator.createFields(add.serial);
      const id = await this.awaitReply(client.addEntry(expected.key, fields));
      if (id === undefined) return expected.recordAddRejected(add);
      expected.recordAddConfirmed(add, id);
      this.work.adds++;
    };
    while (!this.isStopped) {
      const remainingCapacity = LIMITS.maxStreamLength - expected.adds.size;
      const count = Math.min(remainingCapacity, isLowRate ? 1 : 1 + random.nextInt(LIMITS.maxPipelineDepth));
      const results = await Promise.allSettled(Array.from({ length: count }, addEntry));
      for (const result of results) if (result.status === 'rejected') throw result.reason;
      this.hasReachedLimit ||= count === 0;
      if (isLowRate || count === 0) await sleep(IDLE_PAUSE_MS);
    }
  }

  /** Acknowledges 90% of the delivered entries, and deletes some acknowledged entries. 10% stay pending for XCLAIM. */
  private async runConsumer(actor: Actor): Promise<void> {
    const { name, client, random, expected, claimable } = actor;
    while (!this.isStopped) {
      expected.readingConsumers.add(name);
      const count = 1 + random.nextInt(LIMITS.maxReadCount);
      const entries = await this.awaitReply(client.readNewEntries(expected.key, name, count));
      const received = expected.recordDeliveries(name, entries ?? []);
      this.work.deliveries += received.length;
      const processed: typeof received = [];
      for (const item of received) {
        if (random.isOneIn(10)) claimable.push(item.delivery);
        else processed.push(item);
      }
      const deliveries = processed.map(({ delivery }) => delivery);
      const isAcknowledged = await this.acknowledgeEntries(actor, deliveries);
      if (isAcknowledged && random.isOneIn(4)) {
        const adds = processed.flatMap(({ add }) => (add && random.isOneIn(10) ? add : []));
        const ids = adds.flatMap(({ id }) => id ?? []);
        await this.removeEntries(expected, adds, () => client.deleteEntries(expected.key, ids));
      }
      if (random.isOneIn(4)) await this.claimEntries(actor);
    }
  }

  private async claimEntries(actor: Actor): Promise<void> {
    const { name, client, random, expected, claimable } = actor;
    const deliveries = claimable.splice(random.nextInt(claimable.length), 1 + random.nextInt(MAX_CLAIM_COUNT));
    if (deliveries.length === 0) return;
    expected.recordChangeSent(deliveries, name);
    const count = await this.awaitReply(client.claimEntries(expected.key, name, getIds(deliveries)));
    expected.recordChangeReply(deliveries, count);
    this.work.claims += count ?? 0;
    if (random.isOneIn(2)) await this.acknowledgeEntries(actor, deliveries);
    else claimable.push(...deliveries);
  }

  private async acknowledgeEntries({ client, expected }: Actor, deliveries: readonly Delivery[]): Promise<boolean> {
    if (deliveries.length === 0) return true;
    expected.recordChangeSent(deliveries);
    const count = await this.awaitReply(client.acknowledgeEntries(expected.key, getIds(deliveries)));
    expected.recordChangeReply(deliveries, count);
    this.work.acknowledgements += count ?? 0;
    return count !== undefined;
  }

  private async runTrimmer(actor: Actor, { firstKeptId, adds, pending }: TrimPlan): Promise<void> {
    const { client, random, expected } = actor;
    await sleep(random.nextInt(MAX_TRIM_DELAY_MS));
    if (firstKeptId === undefined || !(await this.acknowledgeEntries(actor, pending))) return;
    await this.removeEntries(expected, adds, () => client.trimStream(expected.key, firstKeptId));
  }

  private async removeEntries(expected: ExpectedState, adds: AddRecord[], send: () => Promise<number>) {
    if (adds.length === 0) return;
    expected.recordRemovalSent(adds);
    const count = await this.awaitReply(send());
    expected.recordRemovalReply(adds, count);
    this.work.deletions += count ?? 0;
  }

  /** Resolves to undefined if the command was rejected. */
  private async awaitReply<T>(reply: Promise<T>): Promise<T | undefined> {
    try {
      return await reply;
    } catch (error) {
      if (!(error instanceof ReplyError)) {
        this.work.inFlight++;
        throw error;
      }
      this.work.rejections++;
      this.lastRejection = error.message;
      return sleep(REJECTION_PAUSE_MS, undefined);
    }
  }
}

type TrimPlan = ReturnType<typeof planTrim>;

/** Selects the entries to trim. All are verified and delivered, so that the trim cannot race with a consumer. */
function planTrim({ adds, deliveries }: ExpectedState) {
  const all = [...adds.values()];
  const firstRetainedIndex = all.findIndex(
    ({ id = '' }, index) => index >= all.length - LIMITS.retainedEntries || !deliveries.has(id),
  );
  const firstKeptId = all[firstRetainedIndex]?.id;
  const pending = [...deliveries.values()].filter(({ confirmed }) => confirmed !== 'acknowledged');
  const isTrimmed = ({ id }: Delivery) => firstKeptId !== undefined && isBefore(id, firstKeptId);
  return {
    firstKeptId,
    adds: all.slice(0, firstRetainedIndex),
    pending: pending.filter(isTrimmed),
    keptPending: pending.filter((delivery) => !isTrimmed(delivery)),
  };
}

function getIds(deliveries: readonly Delivery[]): string[] {
  return deliveries.map(({ id }) => id);
}
