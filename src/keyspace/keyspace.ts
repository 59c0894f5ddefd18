import { Database } from './database.ts';
import { INTERNAL_DATABASE_OFFSET, type Key } from './key.ts';
import { UsageStats } from './usage-stats.ts';

/** The in-memory state that results from the log's effects. */
export class Keyspace {
  /** The client databases, followed by the internal databases. */
  readonly databases: Database[];
  nextKeyNumber = 1;
  /** The exclusive end of the logical page numbers allocated to compacted segments, or 0 if none is allocated. */
  compactedEndPage = 0;
  /** The number of snapshot captures started. */
  captureCount = 0;

  constructor(databaseCount: number) {
    const length = INTERNAL_DATABASE_OFFSET + databaseCount;
    this.databases = Array.from({ length }, (_, database) => new Database(database));
  }

  /** The number of keys in all client databases, excluding internal keys. */
  get keyCount(): number {
    return this.databases.slice(0, INTERNAL_DATABASE_OFFSET).reduce((sum, { size }) => sum + size, 0);
  }

  isLive(key: Key): boolean {
    return this.databases[key.database].getByNumber(key.number) === key;
  }

  *keys(): Generator<Key> {
    for (const database of this.databases) yield* database.iterateKeys(this.nextKeyNumber);
  }

  /** Equals `usage.memoryBytes`, but allocates no object, because it is read for each delivery. */
  get memoryBytes(): number {
    let bytes = 0;
    for (const { size, usage } of this.databases) if (size > 0) bytes += usage.memoryBytes;
    return bytes;
  }

  get usage(): UsageStats {
    return UsageStats.sum(this.databases.map(({ usage }) => usage));
  }
}
