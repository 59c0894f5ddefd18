// Background tasks for retention, redelivery and scheduled entries: one task per stream or group that has a rule. A
// task runs after an effect on its stream or group, and at the deadline that its last run returned. Task state is
// derived from the keyspace and never persisted, so startup recreates every task.
//
// A task that moves entries reads them, rechecks them, and commits both sides in one batch. After a crash, each entry
// is in either the source or the destination, never both.
import { isDeepStrictEqual } from 'node:util';
import type { Clock } from '../base/clock.ts';
import type { Logger } from '../base/logger.ts';
import { isInternalKey, type Key } from '../keyspace/key.ts';
import type { Log } from '../log/log.ts';
import type { Capacity } from '../storage/capacity.ts';
import type { Effect } from '../types/effects.ts';
import type { Store } from '../types/store.ts';
import { type Consumer, Group } from '../types/stream/group.ts';
import { findAddTimesKey, findInternalStream, getOwnerStream, isSchedule } from '../types/stream/internal-keys.ts';
import { MINIMAL_POLICY, type Policy, type Retention } from '../types/stream/rules.ts';
import { Stream } from '../types/stream/stream.ts';
import { getClockText } from './clock-mark.ts';
import { ClockSteps } from './clock-steps.ts';
import type { DefaultRules } from './default-rules.ts';
import { PolicyTask } from './policy-task.ts';
import { RetentionTask } from './retention-task.ts';
import { countRowsToRelease, releaseRows } from './row-policy.ts';
import { ScheduleTask } from './schedule-task.ts';
import { dropExcessEntries } from './size-limits.ts';
import { DISK_FULL_RETRY_MS, NEVER, type Task } from './task.ts';
import { TaskScheduler } from './task-scheduler.ts';

type BrokerDependencies = Pick<Broker, 'store' | 'log' | 'capacity' | 'clock' | 'logger' | 'defaults' | 'wakeReaders'>;

export class Broker {
  readonly store: Store;
  readonly log: Log;
  readonly capacity: Capacity;
  readonly clock: Clock;
  readonly clockSteps: ClockSteps;
  readonly logger: Logger;
  readonly scheduler: TaskScheduler<Task>;
  readonly defaults: DefaultRules;
  readonly wakeReaders: (group: Group) => void;
  private readonly tasks = new Map<Key | Group, Task>();
  private readonly policyTasksByStream = new Map<Stream, Set<PolicyTask>>();
  private readonly postCommandTasks = new Set<Task>();

  /** No task runs until `restart` is called. */
  constructor({ store, log, capacity, clock, logger, defaults, wakeReaders }: BrokerDependencies) {
    this.store = store;
    this.log = log;
    this.capacity = capacity;
    this.clock = clock;
    this.clockSteps = new ClockSteps(clock, (stepMs) => this.onClockStep(stepMs));
    this.logger = logger;
    this.defaults = defaults;
    this.wakeReaders = wakeReaders;
    this.scheduler = new TaskScheduler(clock, logger, this.clockSteps, (task) => this.runTask(task));
  }

  /** Recreates every task. A standby runs no task, and creates a `ScheduleTask` only to list scheduled entries. */
  restart(): void {
    for (const owner of this.tasks.keys()) this.setTask(owner, undefined);
    if (this.store.readOnlyReason) return;
    this.store.readClock();
    const maxAgeDatabases = new Set<number>();
    for (const key of this.store.keyspace.keys()) {
      if (!(key instanceof Stream)) continue;
      if (key.retention?.maxAgeMs) maxAgeDatabases.add(key.database);
      if (key.retention) this.updateRetentionTask(key);
      if (isSchedule(key)) this.setTask(key, new ScheduleTask(this, key));
      if (key.groups) for (const group of key.groups.values()) this.updatePolicyTask(group);
    }
    for (const database of maxAgeDatabases) this.clockSteps.restoreHistory(getClockText(this.store, database));
  }

  stop(): void {
    for (const owner of this.tasks.keys()) this.setTask(owner, undefined);
    this.scheduler.stop();
  }

  createStream(database: number, name: string): Stream {
    const stream = this.store.createKey<Stream>('stream', database, name);
    const retention = this.defaults.findRetention(name);
    if (retention) this.setRetention(stream, retention);
    return stream;
  }

  setRetention(stream: Stream, retention: Retention | undefined): void {
    if (isDeepStrictEqual(retention, stream.retention)) return;
    // Run the old task's hook first: it removes the MAXAGE checkpoints that an XSETID in this transaction invalidated.
    if (stream.retention?.maxAgeMs) this.runPostCommandHooks();
    const addTimes = retention?.maxAgeMs ? undefined : findAddTimesKey(this.store.keyspace, stream);
    if (addTimes) this.store.commit({ kind: 'removeKey', key: addTimes });
    this.store.commit({ kind: 'setRetention', stream, retention: retention ?? null });
    this.updateRetentionTask(stream);
  }

  /** Commits no effect if the policy is unchanged, so repeating MR.POLICY does not write to the log. */
  setPolicy(group: Group, requested: Policy | undefined): void {
    this.runPostCommandHooks();
    // A group with redriven entries keeps `MINIMAL_POLICY`, because `>` delivers them only under a policy.
    const policy = requested ?? (findInternalStream(this.store.keyspace, group) && MINIMAL_POLICY);
    if (isDeepStrictEqual(policy, group.policy)) return;
    this.store.commit({ kind: 'setPolicy', stream: group.stream, group, policy: policy ?? null });
    this.updatePolicyTask(group);
  }

  /** Deletes `consumer`. Its pending entries are released for redelivery under a policy or ACKED, or else dropped. */
  deleteConsumer(consumer: Consumer): void {
    const { group } = consumer;
    if (countRowsToRelease(consumer) > 0) {
      releaseRows(this.store, consumer);
      // XREADGROUP with `>` redelivers released entries only if the group has a policy.
      if (!group.policy) this.setPolicy(group, MINIMAL_POLICY);
    }
    this.store.commit({ kind: 'removeConsumer', stream: group.stream, group, consumer });
  }

  /**
   * Enforces MAXLEN and MAXBYTES after `addedCount` entries were added to `stream`, which must have a retention rule.
   */
  dropExcess(stream: Stream, addedCount: number): void {
    if (dropExcessEntries(this.store, stream, addedCount)) this.scheduler.scheduleNow(this.tasks.get(stream) as Task);
  }

  getOrCreateSchedule(stream: Stream): ScheduleTask {
    const internalStream = this.store.getOrCreateInternalStream(stream);
    if (!this.tasks.has(internalStream)) this.setTask(internalStream, new ScheduleTask(this, internalStream));
    return this.tasks.get(internalStream) as ScheduleTask;
  }

  /**
   * Returns the schedule task of `stream`, if any, and delays the current reply until the last change to that schedule
   * is committed.
   */
  findSchedule(stream: Stream): ScheduleTask | undefined {
    return findInternalStream(this.store.keyspace, stream) && this.getOrCreateSchedule(stream);
  }

  /** Returns the error of the last failed attempt to move a dead letter of `group`. */
  getLastError(group: Group): string | undefined {
    return this.tasks.get(group)?.lastError;
  }

  /** Notifies or cancels the tasks that `effect` affects. Must be called before `effect` is applied. */
  onEffect(effect: Effect): void {
    if (this.tasks.size === 0) return;
    if (effect.kind === 'flush') {
      for (const owner of this.tasks.keys()) {
        if (getOwnerStream(owner as Stream | Group).database === effect.database) this.setTask(owner, undefined);
      }
    } else if (effect.kind === 'removeKey') {
      this.setTask(effect.key, undefined);
      for (const group of (effect.key as Stream).groups?.values() ?? []) this.setTask(group, undefined);
    } else {
      const { stream, group } = effect as { stream?: Stream; group?: Group };
      if (stream && (stream.retention || isInternalKey(stream))) this.tasks.get(stream)?.onEffect(effect);
      if (effect.kind === 'destroyGroup') this.setTask(effect.group, undefined);
      else if (group) this.tasks.get(group)?.onEffect(effect);
      else if (stream && effect.kind !== 'add') this.notifyPolicyTasks(stream, effect);
    }
  }

  /** Calls `task.runPostCommandHook` after the current command. */
  requestPostCommandHook(task: Task): void {
    this.postCommandTasks.add(task);
  }

  /** Runs the requested hooks. Must be called after each command, so that their effects share the command's batch. */
  runPostCommandHooks(): void {
    if (this.postCommandTasks.size === 0) return;
    for (const task of this.postCommandTasks) {
      this.postCommandTasks.delete(task);
      if (!task.isCancelled) task.runPostCommandHook();
    }
  }

  /** Reads the clock, runs `action`, and then serves blocked clients. */
  runAsCommand<T>(action: () => T): T {
    this.clockSteps.detectStep();
    this.store.readClock();
    const result = action();
    this.store.serveBlockedClients();
    return result;
  }

  private runTask(task: Task): number {
    if (this.store.readOnlyReason) return NEVER;
    if (!this.capacity.hasSpaceForEffect) return this.clock.nowMs() + DISK_FULL_RETRY_MS;
    const nextMs = this.runAsCommand(() => task.runStep());
    return task.isCancelled ? NEVER : nextMs;
  }

  private notifyPolicyTasks(stream: Stream, effect: Effect): void {
    const tasks = this.policyTasksByStream.get(stream);
    if (!tasks) return;
    for (const task of tasks) {
      if (effect.kind === 'dropReferences') task.onEffect(effect);
      else if (effect.kind === 'delete') task.onEntriesRemoved(effect.id, effect.id);
      else if (effect.kind === 'trim') task.onEntriesRemoved(stream.entries.getFirst()?.id ?? effect.id, effect.id);
      else if (effect.kind === 'drop') task.onEntriesRemoved(effect.id, effect.lastId);
      // A `cut` effect needs no notification, because it removes only entries that are pending in no group.
    }
  }

  private onClockStep(stepMs: number): void {
    for (const task of this.tasks.values()) {
      task.onClockStep(stepMs);
      this.scheduler.scheduleNow(task);
    }
  }

  private updateRetentionTask(stream: Stream): void {
    this.setTask(stream, stream.retention && new RetentionTask(this, stream, stream.retention));
  }

  private updatePolicyTask(group: Group): void {
    this.setTask(group, group.policy && new PolicyTask(this, group, group.policy));
  }

  private setTask(owner: Key | Group, task: Task | undefined): void {
    const previous = this.tasks.get(owner);
    previous?.cancel();
    if (owner instanceof Group) this.indexPolicyTask(owner.stream, previous, task);
    if (task) {
      this.tasks.set(owner, task);
      this.scheduler.scheduleNow(task);
    } else {
      this.tasks.delete(owner);
    }
  }

  private indexPolicyTask(stream: Stream, previous: Task | undefined, next: Task | undefined): void {
    const tasks = this.policyTasksByStream.get(stream) ?? new Set();
    if (previous instanceof PolicyTask) tasks.delete(previous);
    if (next instanceof PolicyTask) tasks.add(next);
    if (tasks.size > 0) this.policyTasksByStream.set(stream, tasks);
    else this.policyTasksByStream.delete(stream);
  }
}
