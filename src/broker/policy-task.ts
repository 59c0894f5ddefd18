import type { RowTable } from '../index/row-table.ts';
import { compareIds, StreamId } from '../index/stream-id.ts';
import type { Effect } from '../types/effects.ts';
import type { Fields } from '../types/store.ts';
import type { Group } from '../types/stream/group.ts';
import { findInternalStream } from '../types/stream/internal-keys.ts';
import type { Policy } from '../types/stream/rules.ts';
import { encodeDeadLetter } from './dead-letters.ts';
import { forwardEntry } from './forward.ts';
import { IdleConsumers } from './idle-consumers.ts';
import { PendingSweep } from './pending-sweep.ts';
import { collectDueEntries } from './row-policy.ts';
import type { Rejection } from './size-limits.ts';
import { NEVER, Task, type TaskContext } from './task.ts';

/** Wakes a group's readers for redeliveries, moves its dead letters, and removes its idle consumers. */
export class PolicyTask extends Task {
  private readonly group: Group;
  private readonly policy: Policy;
  private readonly idleConsumers: IdleConsumers | undefined;
  private readonly sweep: PendingSweep;
  /** The IDs of pending rows that may have been removed. The post-command hook deletes their redriven entries. */
  private removedIds: StreamId[] = [];
  /**
   * True if no redelivery was due at the last `runStep`, which then returned the next redelivery time as a deadline.
   */
  private hasRetryTimer = false;

  constructor(context: TaskContext, group: Group, policy: Policy) {
    super(context);
    this.group = group;
    this.policy = policy;
    this.idleConsumers = policy.consumerTtlMs ? new IdleConsumers(context, group, policy.consumerTtlMs) : undefined;
    this.sweep = new PendingSweep(context, group);
    context.requestPostCommandHook(this);
  }

  /** Called before the stream's entries from `firstId` to `lastId` are removed. */
  onEntriesRemoved(firstId: StreamId, lastId: StreamId): void {
    if (this.group.pending.size === 0) return;
    this.sweep.addRange(firstId, lastId);
    this.context.requestPostCommandHook(this);
  }

  override onClockStep(stepMs: number): void {
    this.idleConsumers?.onClockStep(stepMs);
    if (stepMs < 0) this.sweep.addAllRows();
  }

  override onEffect(effect: Effect): void {
    const { group, context } = this;
    if (group.counters?.redriven) this.recordRemovedRows(effect);
    if (effect.kind === 'acknowledge') this.idleConsumers?.onAcknowledge(effect.id);
    if (effect.kind !== 'acknowledge' || !this.hasRetryTimer) context.scheduler.scheduleNow(this);
  }

  override runPostCommandHook(): void {
    if (this.sweep.runStep() !== NEVER) this.context.scheduler.scheduleNow(this);
    if (this.removedIds.length > 0) this.deleteUnreferencedRedrivenEntries();
  }

  private deleteUnreferencedRedrivenEntries(): void {
    const { group, removedIds } = this;
    const { store } = this.context;
    const internalStream = findInternalStream(store.keyspace, group);
    this.removedIds = [];
    if (!internalStream) return;
    for (const id of removedIds) {
      if (!group.pending.find(id) && internalStream.entries.find(id))
        store.commit({ kind: 'delete', stream: internalStream, id });
    }
    if (internalStream.entries.length === 0) store.commit({ kind: 'removeKey', key: internalStream });
  }

  runStep(): number {
    const { group, context } = this;
    const sweepAtMs = this.sweep.runStep();
    const idleAtMs = this.idleConsumers?.runStep() ?? NEVER;
    const deadLettersAtMs = this.processDeadLetters();
    const retryAtMs = group.timers.getNextDueMs('retry');
    this.hasRetryTimer = retryAtMs > context.store.nowMs;
    // Readers are also woken after a failed dead-letter move, because the row frees its MAXPENDING slot without any
    // effect being committed.
    if (!this.hasRetryTimer || (this.lastError && this.policy.maxPending)) context.wakeReaders(group);
    return Math.min(sweepAtMs, idleAtMs, deadLettersAtMs, this.hasRetryTimer ? retryAtMs : NEVER);
  }

  private recordRemovedRows(effect: Effect): void {
    const { group, removedIds } = this;
    const recordRows = (rows: RowTable, first: StreamId, last: StreamId): void => {
      for (let hasRow = rows.seek(first); hasRow && compareIds(rows.id, last) <= 0; hasRow = rows.advance()) {
        removedIds.push(rows.id);
      }
    };
    if (effect.kind === 'acknowledge') removedIds.push(effect.id);
    else if (effect.kind === 'removeConsumer') recordRows(effect.consumer.pendingIds, StreamId.MIN, StreamId.MAX);
    else if (effect.kind === 'dropReferences')
      recordRows(group.pending, group.stream.entries.getIdAtRank(0), effect.id);
    if (removedIds.length > 0) this.context.requestPostCommandHook(this);
  }

  private processDeadLetters(): number {
    const { group } = this;
    const { store } = this.context;
    const { deadLetterKey } = this.policy;
    if (deadLetterKey === null) return NEVER;
    const { nextMoveAtMs } = this;
    if (nextMoveAtMs > store.nowMs) return nextMoveAtMs;
    const { timers } = group;
    // Postponed rows are resumed only while no other row is due, because they would sort before those rows.
    if (timers.getNextDueMs('dead letter') > store.nowMs && this.consumeResumeTimer()) timers.resumePostponedRows();
    const entries = collectDueEntries(store, group, 'dead letter', this.entriesPerMove);
    if (entries.length === 0) {
      if (!timers.hasPostponed) this.clearLastError();
      return Math.min(timers.getNextDueMs('dead letter'), this.resumeAtMs);
    }
    const rows = new Map(entries.map(({ id }) => [id, this.getRowVersion(id)]));
    this.moveEntries(group.stream.name, entries, {
      isDue: (id) => !store.expireIfDue(group.stream) && rows.get(id) === this.getRowVersion(id),
      deliverEntry: (id, fields) => this.moveToDeadLetterStream(id, fields, deadLetterKey),
      postponeEntry: (id) => timers.postpone(id),
    });
    return NEVER;
  }

  /** Returns a value that changes when the row of `id` is acknowledged or claimed. */
  private getRowVersion(id: StreamId): string | undefined {
    const { pending } = this.group;
    return pending.find(id) ? `${pending.deliveredAtMs} ${pending.deliveries}` : undefined;
  }

  private moveToDeadLetterStream(id: StreamId, fields: Fields, deadLetterKey: string): Rejection | undefined {
    const { group, context } = this;
    const { stream, pending } = group;
    if (deadLetterKey === stream.name)
      return { isFull: true, reason: 'The stream has been renamed to its dead-letter key' };
    pending.find(id);
    const origin = { source: stream.name, group: group.name, id: `${id}` };
    const deadLetter = encodeDeadLetter(fields, origin, `${pending.deliveries}`);
    const freesDisk = stream.retention?.removesAcked ?? false;
    const rejection = forwardEntry(context, stream.database, deadLetterKey, deadLetter, freesDisk);
    if (rejection) return { ...rejection, reason: `${rejection.reason} (${deadLetterKey})` };
    context.store.commit({ kind: 'acknowledge', stream, group, id });
    context.store.commit({ kind: 'count', stream, group, counter: 'dead-lettered', amount: 1 });
    return undefined;
  }
}
