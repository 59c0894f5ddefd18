// The expected payload number of each entry and scheduled entry, across restarts.
import { formatId, type Id } from '../model.ts';
import { AgeTracker } from './age-tracker.ts';
import { assertThat } from './operation-records.ts';

export class ExpectedState {
  /** The payload number of every entry ever scheduled, by due time. */
  readonly scheduled = new Map<number, number>();
  readonly ages = new AgeTracker();
  private readonly dueBeforeJump = new Set<number>();
  private readonly numbers = new Map<number, Map<Id, number>>();

  /** Asserts that `id` has the same payload `number` in its stream, in deliveries and in dead letters. */
  recordPayload(stream: number, id: Id, number: number): void {
    const known = this.numbers.get(stream) ?? new Map<Id, number>();
    const first = known.get(id) ?? number;
    assertThat(first === number, `${formatId(id)} had payload ${first}, and now has ${number}`);
    this.numbers.set(stream, known.set(id, number));
  }

  /** Returns the payload number of entry `id`, which must have been passed to `recordPayload`. */
  getPayloadNumber(stream: number, id: Id): number {
    return this.numbers.get(stream)?.get(id) as number;
  }

  recordBackwardStep(fromMs: number): void {
    for (const dueMs of this.scheduled.keys()) if (dueMs <= fromMs) this.dueBeforeJump.add(dueMs);
  }

  /** Returns the minimum ID timestamp of the entry due at `dueMs`, or 0 if the clock stepped back after `dueMs`. */
  getEarliestMs(dueMs: number): number {
    return this.dueBeforeJump.has(dueMs) ? 0 : dueMs;
  }

  /** Deletes the IDs above `getLastId(stream)`, which the daemon may reuse after a crash. */
  deleteIdsAfter(getLastId: (stream: number) => Id): void {
    for (const [stream, known] of this.numbers) {
      const lastId = getLastId(stream);
      for (const id of known.keys()) if (id > lastId) known.delete(id);
    }
  }
}
