import { IdMap } from '../../index/id-map.ts';
import { StreamId } from '../../index/stream-id.ts';

/** Maps timer IDs (due time and serial number) to pending entry IDs, and counts due timers incrementally. */
export class TimerQueue {
  private readonly timers = new IdMap();
  /** `dueCount` is the number of timers with a time of at most `countedThroughMs`. */
  private countedThroughMs = -1;
  private dueCount = 0;

  get size(): number {
    return this.timers.size;
  }

  /** The earliest due time, or Infinity if the queue is empty. */
  get nextDueMs(): number {
    return this.timers.seek(StreamId.MIN) ? Number(this.timers.id.ms) : Number.POSITIVE_INFINITY;
  }

  add(timer: StreamId, id: StreamId): void {
    this.timers.put(timer, id);
    if (timer.ms <= this.countedThroughMs) this.dueCount++;
  }

  /** Returns false if `timer` is not in this queue. */
  remove(timer: StreamId): boolean {
    if (!this.timers.find(timer)) return false;
    this.timers.remove();
    if (timer.ms <= this.countedThroughMs) this.dueCount--;
    return true;
  }

  /** The pending IDs of up to `maxCount` timers that are due at `nowMs`, earliest first. */
  getDueIds(nowMs: number, maxCount: number): StreamId[] {
    const { timers } = this;
    const ids: StreamId[] = [];
    let hasRow = timers.size > 0 && timers.seek(StreamId.MIN);
    for (; hasRow && ids.length < maxCount && timers.id.ms <= nowMs; hasRow = timers.advance()) ids.push(timers.value);
    return ids;
  }

  /** Visits only the timers that have become due since the last call, unless `nowMs` has decreased. */
  countDue(nowMs: number): number {
    const { timers } = this;
    if (timers.size === 0) return 0;
    if (nowMs < this.countedThroughMs) [this.countedThroughMs, this.dueCount] = [-1, 0];
    let hasRow = timers.seek(StreamId.of(this.countedThroughMs + 1, 0));
    for (; hasRow && timers.id.ms <= nowMs; hasRow = timers.advance()) this.dueCount++;
    this.countedThroughMs = nowMs;
    return this.dueCount;
  }
}
