import type { Key } from '../../keyspace/key.ts';
import { END_RECORD, type KeyRestorer, type KeyType, type SnapshotRecord } from '../../keyspace/key-type.ts';
import { Keyspace } from '../../keyspace/keyspace.ts';
import { ANY_KEY_TYPES } from '../../types/effects.ts';

const KEY_TYPES_BY_RECORD_CODE: KeyType[] = [];
for (const keyType of Object.values(ANY_KEY_TYPES))
  for (const code of Object.keys(keyType.snapshot.layouts)) KEY_TYPES_BY_RECORD_CODE[Number(code)] = keyType;

/** Builds a keyspace from a snapshot's records. */
export class Restorer {
  /** The restored keyspace, or undefined until `END_RECORD` is read. */
  keyspace: Keyspace | undefined = undefined;
  private readonly databaseCount: number;
  private readonly keys: Key[] = [];
  private keyType: KeyType | undefined = undefined;
  private keyRestorer: KeyRestorer | undefined = undefined;

  constructor(databaseCount: number) {
    this.databaseCount = databaseCount;
  }

  applyRecord(record: SnapshotRecord): void {
    const code = record[0];
    const keyType: KeyType | undefined = KEY_TYPES_BY_RECORD_CODE[code];
    if (code === END_RECORD) {
      this.finishKeyspace(record[1] as number, (record[2] ?? 0) as number);
    } else if (code === keyType?.snapshot.headCode) {
      this.keyRestorer?.finish?.();
      this.keyType = keyType;
      this.keyRestorer = keyType.snapshot.restoreKey(record);
      this.keys.push(this.keyRestorer.key);
    } else if (this.keyRestorer && keyType === this.keyType) {
      this.keyRestorer.applyRecord(record);
    } else {
      throw new Error(`unexpected snapshot record code ${code} after ${this.keys.length} keys`);
    }
  }

  private finishKeyspace(nextKeyNumber: number, compactedEndPage: number): void {
    this.keyRestorer?.finish?.();
    this.keyspace = new Keyspace(this.databaseCount);
    this.keyspace.nextKeyNumber = nextKeyNumber;
    this.keyspace.compactedEndPage = compactedEndPage;
    // Keys that changed while the snapshot was written are stored out of order.
    for (const key of this.keys.sort((a, b) => a.number - b.number)) this.keyspace.databases[key.database].add(key);
  }
}
