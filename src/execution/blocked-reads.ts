// A blocked read is retried when one of its keys changes. Each key has one FIFO queue per group, and one for XREAD.
// Serving a group's queue stops at the first read that finds no entry. `tryRead` is O(keys), so a multi-key read is
// retried only if `BlockingRead.isReady` returns true for the changed key.

import type { Cancel, Clock } from '../base/clock.ts';
import { NameMap } from '../base/name-map.ts';
import { NEVER } from '../broker/task.ts';
import type { Key } from '../keyspace/key.ts';
import type { Effect } from '../types/effects.ts';
import type { Group } from '../types/stream/group.ts';
import { Stream } from '../types/stream/stream.ts';
import { createReadOnlyError } from './admission/admission.ts';
import type { BlockingRead } from './context.ts';
import { findKey } from './lookup.ts';
import type { Session } from './session.ts';

/** The estimated memory that a waiter uses for each of its keys. */
const QUEUE_BYTES = 500;

export interface Waiter {
  readonly session: Session;
  readonly read: BlockingRead;
  readonly bufferedBytes: number;
  readonly cancelTimeout: Cancel | undefined;
}

/** The waiters on one key and group. `groupName` is undefined for XREAD. */
class WaitQueue {
  readonly key: string;
  readonly groupName: string | undefined;
  readonly waiters = new Set<Waiter>();
  /** A lower bound of the waiters' `claimIdleMs`. Removing a waiter does not update the bound. */
  minIdleMs = NEVER;
  /** Cancels the timer that fires when a pending entry has been idle for `minIdleMs`. */
  cancelClaimTimer: Cancel | undefined = undefined;

  constructor(key: string, groupName: string | undefined) {
    this.key = key;
    this.groupName = groupName;
  }
}

type QueuesByGroup = Map<string | undefined, WaitQueue>;

export class BlockedReads {
  count = 0;
  private readonly clock: Clock;
  private readonly byKey: NameMap<QueuesByGroup>[];
  private readonly ready = new Set<WaitQueue>();

  constructor(clock: Clock, databaseCount: number) {
    this.clock = clock;
    this.byKey = Array.from({ length: databaseCount }, () => new NameMap());
  }

  /** A `timeoutMs` of 0 blocks indefinitely. */
  blockSession(session: Session, read: BlockingRead, timeoutMs: number): void {
    const { keys, groupName, claimIdleMs = NEVER } = read;
    const cancelTimeout = timeoutMs > 0 ? this.clock.setTimeout(timeoutMs, () => this.expireWait(session)) : undefined;
    const bufferedBytes = keys.reduce((sum, key) => sum + QUEUE_BYTES + key.length, 0);
    const waiter: Waiter = { session, read, bufferedBytes, cancelTimeout };
    const byKey = this.byKey[session.database];
    for (const key of keys) {
      const queues: QueuesByGroup = byKey.get(key) ?? new Map();
      const queue = queues.get(groupName) ?? new WaitQueue(key, groupName);
      byKey.set(key, queues.set(groupName, queue));
      queue.waiters.add(waiter);
      if (claimIdleMs >= queue.minIdleMs) continue;
      queue.minIdleMs = claimIdleMs;
      this.scheduleClaimTimer(queue, waiter);
    }
    read.onWaiting?.(true);
    session.waiter = waiter;
    this.count++;
  }

  /** Removes `session` from its queues without replying. */
  cancelWait(session: Session): void {
    const { waiter } = session;
    if (!waiter) return;
    const { keys, groupName } = waiter.read;
    const byKey = this.byKey[session.database];
    for (const key of keys) {
      const queues = byKey.get(key);
      const queue = queues?.get(groupName);
      if (!queues || !queue?.waiters.delete(waiter) || queue.waiters.size > 0) continue;
      queue.cancelClaimTimer?.();
      queues.delete(groupName);
      if (queues.size === 0) byKey.delete(key);
    }
    waiter.cancelTimeout?.();
    waiter.read.onWaiting?.(false);
    session.waiter = undefined;
    this.count--;
  }

  /** Marks the queues that `effect` may unblock. They are served after the command or transaction ends. */
  onEffect(effect: Effect): void {
    if (this.count === 0) return;
    switch (effect.kind) {
      case 'flush':
        for (const [, queues] of this.byKey[effect.database]) this.signalQueues(queues);
        return;
      case 'renameKey':
        this.signalQueues(this.getKeyQueues(effect.key, effect.name));
        this.signalQueues(this.getKeyQueues(effect.key));
        return;
      case 'removeKey':
        this.signalQueues(this.getKeyQueues(effect.key));
        return;
      case 'acknowledge':
      case 'removeConsumer':
        if (effect.group.policy?.maxPending) this.signalGroup(effect.group);
        return;
      case 'add':
      case 'setPolicy':
      case 'dropReferences':
      case 'release':
      case 'destroyGroup':
        this.signalQueues(this.getKeyQueues(effect.stream));
        return;
      case 'deliver':
      case 'assign': {
        const queue = this.getKeyQueues(effect.stream)?.get(effect.group.name);
        if (queue && queue.minIdleMs !== NEVER) this.ready.add(queue);
      }
    }
  }

  signalAllQueues(): void {
    for (const byKey of this.byKey) for (const [, queues] of byKey) this.signalQueues(queues);
  }

  signalGroup({ stream, name }: Group): void {
    const queue = this.getKeyQueues(stream)?.get(name);
    if (queue) this.ready.add(queue);
  }

  serveBlockedClients(): void {
    if (this.ready.size === 0) return;
    for (const queue of this.ready) {
      this.ready.delete(queue);
      if (queue.groupName === undefined) this.serveXreadWaiters(queue);
      else this.serveGroup(queue);
    }
  }

  private getKeyQueues(key: Key, name = key.name): QueuesByGroup | undefined {
    return this.byKey[key.database].get(name);
  }

  private signalQueues(queues: QueuesByGroup | undefined): void {
    if (queues) for (const queue of queues.values()) this.ready.add(queue);
  }

  /** XREAD waiters stay blocked while their key is missing or has another type. */
  private serveXreadWaiters({ key, waiters }: WaitQueue): void {
    for (const { session } of waiters) if (session.transport.isWaitObsolete?.()) this.finishWithEmptyReply(session);
    const [first] = waiters;
    if (!first || !(findKey(first.session, key) instanceof Stream)) return;
    for (const waiter of waiters) this.retryRead(waiter, key);
  }

  /**
   * Retries the waiters in order until one finds no entry. A later waiter can then succeed only by claiming a pending
   * entry with a lower `claimIdleMs`.
   */
  private serveGroup(queue: WaitQueue): void {
    for (const waiter of queue.waiters) {
      if (this.retryRead(waiter, queue.key)) continue;
      if (queue.minIdleMs !== NEVER) this.serveClaims(queue, waiter);
      return;
    }
  }

  private serveClaims(queue: WaitQueue, unserved: Waiter): void {
    const getMaxIdleMs = (): number => unserved.read.getMaxIdleMs?.(queue.key) ?? -1;
    let idleMs = getMaxIdleMs();
    if (idleMs >= queue.minIdleMs) {
      queue.minIdleMs = NEVER;
      for (const waiter of queue.waiters) {
        const { claimIdleMs = NEVER } = waiter.read;
        if (claimIdleMs <= idleMs && this.retryRead(waiter, queue.key)) idleMs = getMaxIdleMs();
        else queue.minIdleMs = Math.min(queue.minIdleMs, claimIdleMs);
      }
    }
    this.scheduleClaimTimer(queue, unserved);
  }

  private scheduleClaimTimer(queue: WaitQueue, { read, session: { store } }: Waiter): void {
    queue.cancelClaimTimer?.();
    const idleMs = read.getMaxIdleMs?.(queue.key);
    if (idleMs === undefined || queue.minIdleMs === NEVER) return;
    queue.cancelClaimTimer = this.clock.setTimeout(queue.minIdleMs - idleMs, () => {
      store.readClock();
      this.ready.add(queue);
      store.serveBlockedClients();
    });
  }

  private retryRead({ session, read }: Waiter, changedKey: string): boolean {
    session.store.dependsOnBatch = 0;
    let hasReplied = true;
    try {
      const { readOnlyReason } = session.store;
      if (readOnlyReason && read.groupName !== undefined) throw createReadOnlyError(readOnlyReason);
      const isReady = read.keys.length === 1 || (read.isReady?.(changedKey) ?? true);
      hasReplied = isReady && read.tryRead();
    } catch (error) {
      session.replyWithError(error);
    }
    if (hasReplied) this.finishWait(session);
    return hasReplied;
  }

  writeTimeoutReply({ waiter, reply }: Session): void {
    if (waiter?.read.onTimeout) waiter.read.onTimeout();
    else reply.writeNilArray();
  }

  /** Ends the wait of `session` as a timeout. Must not be called during a command. */
  expireWait(session: Session): void {
    session.store.readClock();
    this.finishWithEmptyReply(session);
    session.store.serveBlockedClients();
  }

  private finishWithEmptyReply(session: Session): void {
    const { store, waiter } = session;
    store.dependsOnBatch = 0;
    // The empty reply reveals the state of these keys, so it must wait for their last batches.
    for (const key of waiter?.read.keys ?? []) findKey(session, key);
    this.writeTimeoutReply(session);
    this.finishWait(session);
  }

  private finishWait(session: Session): void {
    session.reply.end(session.store.dependsOnBatch);
    this.cancelWait(session);
    session.transport.onUnblocked();
  }
}
