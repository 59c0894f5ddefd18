import type { Entry } from '../index/entry-record.ts';
import { ID_WORDS } from '../index/row-leaf.ts';
import { RowTable } from '../index/row-table.ts';
import { compareIds, StreamId } from '../index/stream-id.ts';
import { INTERNAL_DATABASE_OFFSET } from '../keyspace/key.ts';
import type { Effect } from '../types/effects.ts';
import type { Fields } from '../types/store.ts';
import { getScheduleTargetKey } from '../types/stream/internal-keys.ts';
import type { Stream } from '../types/stream/stream.ts';
import { forwardEntry } from './forward.ts';
import type { Rejection } from './size-limits.ts';
import { type EntryMover, NEVER, Task, type TaskContext } from './task.ts';

/** Converts a schedule ID (serial number, due time) to its sort key (due time, serial number), or back. */
function swapIdHalves({ msHigh, msLow, seqHigh, seqLow }: StreamId): StreamId {
  return new StreamId(seqHigh, seqLow, msHigh, msLow);
}

/** Returns up to `maxCount` row IDs of `table`, starting at `startId`, whose `ms` is at most `dueByMs`. */
function readRows(table: RowTable, startId: StreamId, maxCount: number, dueByMs = NEVER): StreamId[] {
  const ids: StreamId[] = [];
  let hasRow = table.seek(startId);
  for (; hasRow && ids.length < maxCount && table.id.ms <= dueByMs; hasRow = table.advance()) ids.push(table.id);
  return ids;
}

/** Adds scheduled entries to their stream when they are due. A schedule ID is an entry's ID in `internalStream`. */
export class ScheduleTask extends Task implements EntryMover {
  private readonly internalStream: Stream;
  private readonly byTime = new RowTable(ID_WORDS);
  /** The rows of unreadable or oversized entries, which return to `byTime` at `resumeAtMs`. */
  private readonly postponed = new RowTable(ID_WORDS);
  private names: { internalStream: string; key: string } | undefined = undefined;

  constructor(context: TaskContext, internalStream: Stream) {
    super(context);
    this.internalStream = internalStream;
    for (const leaf of internalStream.entries.iterateLeaves())
      for (const { id } of leaf.decodeEntries()) this.byTime.add(swapIdHalves(id));
  }

  /** The target stream's key. It is cached in `names`, because V8 would hash each new substring again. */
  private get key(): string {
    if (this.names?.internalStream !== this.internalStream.name)
      this.names = { internalStream: this.internalStream.name, key: getScheduleTargetKey(this.internalStream) };
    return this.names.key;
  }

  private get database(): number {
    return this.internalStream.database - INTERNAL_DATABASE_OFFSET;
  }

  get size(): number {
    return this.internalStream.entries.length;
  }

  /**
   * Schedules an entry for `dueMs`, and returns its schedule ID. The serial number in that ID derives from the clock,
   * so a recreated stream does not reuse an ID.
   */
  add(dueMs: number, fields: Fields): StreamId {
    const { store, scheduler } = this.context;
    const scheduleId = StreamId.of(Math.max(1000 * store.nowMs, Number(this.internalStream.lastId.ms) + 1), dueMs);
    store.addEntry(this.internalStream, scheduleId, fields);
    scheduler.scheduleByDeadline(this, dueMs);
    return scheduleId;
  }

  remove(scheduleId: StreamId): boolean {
    if (!this.internalStream.entries.find(scheduleId)) return false;
    this.context.store.commit({ kind: 'delete', stream: this.internalStream, id: scheduleId });
    return true;
  }

  override onEffect(effect: Effect): void {
    if (effect.kind === 'add') this.byTime.add(swapIdHalves(effect.id));
    if (effect.kind !== 'delete') return;
    this.byTime.delete(swapIdHalves(effect.id));
    if (this.postponed.size === 0) return;
    this.postponed.delete(swapIdHalves(effect.id));
    this.context.scheduler.scheduleNow(this);
  }

  /** Returns up to `count` schedule IDs in order of due time, including the IDs of postponed entries. */
  listScheduled(count: number, after?: StreamId): StreamId[] {
    const startId = after ? swapIdHalves(after).next() : StreamId.MIN;
    if (!startId) return [];
    const rows = [this.postponed, this.byTime].flatMap((table) => readRows(table, startId, count));
    return rows.sort(compareIds).slice(0, count).map(swapIdHalves);
  }

  runStep(): number {
    const { internalStream, byTime, nextMoveAtMs } = this;
    const { nowMs } = this.context.store;
    if (nextMoveAtMs > nowMs) return nextMoveAtMs;
    if (this.consumeResumeTimer()) this.resumePostponedRows();
    const dueRows = readRows(byTime, StreamId.MIN, this.entriesPerMove, nowMs);
    if (dueRows.length > 0) {
      const entries = dueRows.map((row) => internalStream.entries.find(swapIdHalves(row)) as Entry);
      this.moveEntries(this.key, entries, this);
      return NEVER;
    }
    if (this.postponed.size === 0) this.clearLastError();
    return Math.min(byTime.seek(StreamId.MIN) ? Number(byTime.id.ms) : NEVER, this.resumeAtMs);
  }

  isDue(scheduleId: StreamId): boolean {
    // If the target stream has expired, `store.find` removes it and `internalStream`, which cancels this task.
    this.context.store.find(this.database, this.key);
    return !this.isCancelled && this.byTime.find(swapIdHalves(scheduleId));
  }

  deliverEntry(scheduleId: StreamId, fields: Fields): Rejection | undefined {
    const rejection = forwardEntry(this.context, this.database, this.key, fields, true);
    if (!rejection) this.remove(scheduleId);
    return rejection;
  }

  postponeEntry(scheduleId: StreamId): void {
    this.byTime.delete(swapIdHalves(scheduleId));
    this.postponed.add(swapIdHalves(scheduleId));
  }

  private resumePostponedRows(): void {
    for (const row of readRows(this.postponed, StreamId.MIN, NEVER)) {
      this.postponed.delete(row);
      this.byTime.add(row);
    }
  }
}
