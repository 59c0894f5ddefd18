// MAXAGE takes an entry's age from its ID. While a stream's last ID is ahead of the clock, because a producer chose it
// or the clock has stepped back, `*` yields IDs that are ahead too. Their add times are then stored as checkpoints in
// an internal key:
//
//   member   an entry ID
//   score    a time by which every entry up to that ID had been added
//
// Scores are rounded up to a multiple of `intervalMs`, and each interval keeps one checkpoint.
import { parseIdText } from '../index/id-parser.ts';
import { compareIds, type StreamId } from '../index/stream-id.ts';
import { InternalScores } from '../types/internal-values.ts';
import type { Store } from '../types/store.ts';
import { formatAddTimesName } from '../types/stream/internal-keys.ts';
import type { Stream } from '../types/stream/stream.ts';

const MIN_INTERVAL_MS = 50;
const CHECKPOINTS_PER_MAX_AGE = 1000;

export class AddTimes {
  private readonly store: Store;
  private readonly checkpoints: InternalScores;
  private readonly intervalMs: number;

  constructor(store: Store, stream: Stream, maxAgeMs: number) {
    this.store = store;
    this.checkpoints = new InternalScores(store, stream, formatAddTimesName);
    this.intervalMs = Math.max(MIN_INTERVAL_MS, Math.ceil(maxAgeMs / CHECKPOINTS_PER_MAX_AGE));
  }

  get checkpointCount(): number {
    return this.checkpoints.size;
  }

  /** The score of the oldest checkpoint, or Infinity. */
  get oldestMs(): number {
    return this.checkpoints.slice(0, 1)[0]?.score ?? Infinity;
  }

  /** Records that every entry up to `id` was added by the current time. */
  addCheckpoint(id: StreamId): void {
    const { checkpoints, currentScore: score } = this;
    const name = String(id);
    if (checkpoints.has(name)) return;
    const [newest] = checkpoints.slice(Math.max(0, checkpoints.size - 1));
    checkpoints.set(name, score);
    if (newest?.score === score && compareIds(parseIdText(newest.name), id) < 0) checkpoints.delete(newest.name);
  }

  /** After the clock has stepped back, lowers every score that is in the future to the current time. */
  clampScores(): void {
    const { checkpoints, currentScore: score } = this;
    const firstFutureRank = checkpoints.countWhile((member) => member.score <= score);
    for (const { name } of checkpoints.slice(firstFutureRank)) checkpoints.set(name, score);
  }

  getIdsBefore(cutoffMs: number): StreamId[] {
    return this.getNamesBefore(cutoffMs).map((name) => parseIdText(name));
  }

  removeBefore(cutoffMs: number): void {
    for (const name of this.getNamesBefore(cutoffMs)) this.checkpoints.delete(name);
  }

  /** Removes the checkpoints above `lastId`, because new entries can reuse those IDs after XSETID. */
  removeAbove(lastId: StreamId): void {
    for (const { name } of this.checkpoints.slice(0))
      if (compareIds(parseIdText(name), lastId) > 0) this.checkpoints.delete(name);
  }

  private get currentScore(): number {
    return Math.ceil(this.store.nowMs / this.intervalMs) * this.intervalMs;
  }

  private getNamesBefore(cutoffMs: number): string[] {
    const count = this.checkpoints.countWhile(({ score }) => score < cutoffMs);
    return this.checkpoints.slice(0, count).map(({ name }) => name);
  }
}
