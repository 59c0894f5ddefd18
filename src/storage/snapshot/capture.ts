// A snapshot is a point-in-time copy that is written incrementally. An iteration captures the keys in order, and a key
// that is about to change is captured first. Capturing copies small records and freezes the copy-on-write trees.
import { Queue } from '../../base/queue.ts';
import type { Database } from '../../keyspace/database.ts';
import type { Key } from '../../keyspace/key.ts';
import type { KeyCapture } from '../../keyspace/key-store.ts';
import { END_RECORD, type SnapshotRecord } from '../../keyspace/key-type.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import { ANY_KEY_TYPES } from '../../types/effects.ts';

export class Capture implements KeyCapture {
  /** The sequence number of this capture, which is stored in `lastCapture` of each captured key. */
  private readonly number: number;
  private readonly databases: readonly Database[];
  private readonly nextKeyNumber: number;
  private readonly compactedEndPage: number;
  private readonly pendingRecords = new Queue<Iterable<SnapshotRecord>>();

  constructor(keyspace: Keyspace) {
    this.number = ++keyspace.captureCount;
    // FLUSHDB and FLUSHALL replace `Database` objects, so they do not affect this copy of the array.
    this.databases = [...keyspace.databases];
    this.nextKeyNumber = keyspace.nextKeyNumber;
    this.compactedEndPage = keyspace.compactedEndPage;
  }

  preserveKey(key: Key): void {
    if (key.lastCapture === this.number || key.number >= this.nextKeyNumber) return;
    key.lastCapture = this.number;
    this.pendingRecords.push(ANY_KEY_TYPES[key.type].snapshot.captureKey(key));
  }

  /** Yields the records of the snapshot. Commands may change the keyspace between any two records. */
  *generateRecords(): Generator<SnapshotRecord> {
    for (const database of this.databases) {
      for (const key of database.iterateKeys(this.nextKeyNumber)) {
        this.preserveKey(key);
        yield* this.drainPendingRecords();
      }
    }
    yield* this.drainPendingRecords();
    yield [END_RECORD, this.nextKeyNumber, this.compactedEndPage];
  }

  private *drainPendingRecords(): Generator<SnapshotRecord> {
    for (let keyRecords = this.pendingRecords.first; keyRecords; keyRecords = this.pendingRecords.first) {
      this.pendingRecords.removeFirst();
      yield* keyRecords;
    }
  }
}
