// The Pub/Sub subscriptions of all databases. A closed session stops receiving immediately, but its subscriptions are
// removed incrementally, because there can be hundreds of thousands.
import type { Clock } from '../../base/clock.ts';
import { NameMap } from '../../base/name-map.ts';
import { Queue } from '../../base/queue.ts';
import type { Session } from '../session.ts';
import { PatternIndex } from './pattern-index.ts';

const KINDS = ['channel', 'pattern', 'shard'] as const;
export type SubscriptionKind = (typeof KINDS)[number];

/** The estimated memory per subscription, excluding its name. */
const SUBSCRIPTION_BYTES = 400;
/** The memory multiplier for a pattern subscription, which is also stored in `PatternIndex`. */
const PATTERN_COST = 2;
/** The maximum number of subscriptions that `sweepSubscriptions` removes per event loop iteration, over all sessions. */
const NAMES_PER_SLICE = 1000;

function computeSubscriptionBytes(kind: SubscriptionKind, name: string): number {
  return (SUBSCRIPTION_BYTES + name.length) * (kind === 'pattern' ? PATTERN_COST : 1);
}

export class Subscriptions {
  readonly channel = new Set<string>();
  readonly pattern = new Set<string>();
  readonly shard = new Set<string>();
  bufferedBytes = 0;
  /** `Subscribers.removeAll` sets `session` to undefined. */
  session: Session | undefined;

  constructor(session: Session) {
    this.session = session;
  }
}

export class Subscribers {
  readonly channel = new NameMap<Set<Subscriptions>>();
  readonly pattern = new NameMap<Set<Subscriptions>>();
  readonly shard = new NameMap<Set<Subscriptions>>();
  readonly patternIndex = new PatternIndex();
  sessionCount = 0;
  private readonly clock: Clock;
  /** One iterator per session passed to `removeAll`. Each `next` call removes one of that session's subscriptions. */
  private readonly sweeps = new Queue<Iterator<void>>();
  private stepsInSlice = 0;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  listSubscribers(kind: SubscriptionKind, name: string): Session[] {
    const sessions: Session[] = [];
    for (const { session } of this[kind].get(name) ?? []) if (session) sessions.push(session);
    return sessions;
  }

  /** The count may include closed sessions whose subscriptions have not yet been removed. */
  countSubscribers(kind: SubscriptionKind, name: string): number {
    return this[kind].get(name)?.size ?? 0;
  }

  add(session: Session, kind: SubscriptionKind, name: string): void {
    // Removing one stale subscription per new subscription bounds the backlog in `sweeps`.
    this.sweepOneSubscription();
    if (!session.subscriptions) this.sessionCount++;
    session.subscriptions ??= new Subscriptions(session);
    const { subscriptions } = session;
    if (subscriptions[kind].has(name)) return;
    subscriptions[kind].add(name);
    subscriptions.bufferedBytes += computeSubscriptionBytes(kind, name);
    const listeners = this[kind].get(name) ?? new Set();
    if (kind === 'pattern' && listeners.size === 0) this.patternIndex.add(name);
    this[kind].set(name, listeners.add(subscriptions));
  }

  remove(session: Session, kind: SubscriptionKind, name: string): void {
    const { subscriptions } = session;
    if (!subscriptions?.[kind].delete(name)) return;
    this.removeSubscription(subscriptions, kind, name);
    subscriptions.bufferedBytes -= computeSubscriptionBytes(kind, name);
    if (subscriptions.bufferedBytes === 0) this.removeAll(session);
  }

  removeAll(session: Session): void {
    const { subscriptions } = session;
    if (!subscriptions) return;
    session.subscriptions = subscriptions.session = undefined;
    this.sessionCount--;
    this.sweeps.push(this.removeSubscriptions(subscriptions));
    this.sweepSubscriptions();
  }

  private sweepSubscriptions(): void {
    while (this.stepsInSlice < NAMES_PER_SLICE && this.sweepOneSubscription()) {
      if (this.stepsInSlice++ > 0) continue;
      this.clock.setImmediate(() => {
        this.stepsInSlice = 0;
        this.sweepSubscriptions();
      });
    }
  }

  /** Returns false if no subscription awaits removal. */
  private sweepOneSubscription(): boolean {
    const { sweeps } = this;
    while (sweeps.first?.next().done) sweeps.removeFirst();
    return sweeps.first !== undefined;
  }

  private *removeSubscriptions(subscriptions: Subscriptions): Iterator<void> {
    for (const kind of KINDS)
      for (const name of subscriptions[kind]) yield this.removeSubscription(subscriptions, kind, name);
  }

  private removeSubscription(subscriptions: Subscriptions, kind: SubscriptionKind, name: string): void {
    const listeners = this[kind].get(name);
    if (!listeners?.delete(subscriptions) || listeners.size > 0) return;
    this[kind].delete(name);
    if (kind === 'pattern') this.patternIndex.delete(name);
  }
}
