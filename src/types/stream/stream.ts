import type { Int64 } from '../../base/int64.ts';
import { EntryIndex } from '../../index/entry-index.ts';
import { StreamId } from '../../index/stream-id.ts';
import { type ContentUsage, Key } from '../../keyspace/key.ts';
import { RETENTION_BYTES, type Sign, type UsageStats } from '../../keyspace/usage-stats.ts';
import type { Group } from './group.ts';
import type { IdempotencyCache } from './idempotency-cache.ts';
import type { NameIdMap } from './name-id-map.ts';
import type { Counters, Retention } from './rules.ts';

export const STREAM_KEY_BYTES = 420;

export class Stream extends Key {
  readonly entries = new EntryIndex();
  lastId = StreamId.MIN;
  /** The last ID generated for `*`, used by MAXAGE. Set before the entry is added, and not persisted. */
  lastAutomaticId: StreamId | undefined = undefined;
  maxDeletedId = StreamId.MIN;
  /** The highest trimmed ID. A reader whose cursor is below this ID has missed entries. */
  maxTrimmedId = StreamId.MIN;
  entriesAdded: Int64 = 0;
  groups: NameIdMap<Group> | undefined = undefined;
  retention: Retention | undefined = undefined;
  counters: Counters | undefined = undefined;
  idempotencyCache: IdempotencyCache | undefined = undefined;

  get type(): 'stream' {
    return 'stream';
  }

  get contentUsage(): ContentUsage | undefined {
    return this.idempotencyCache;
  }

  override get hasExpiringItems(): boolean {
    return Boolean(this.idempotencyCache?.itemCount);
  }

  countOverhead(usage: UsageStats, sign: Sign): void {
    usage.countRecord(STREAM_KEY_BYTES, this.name, sign);
    usage.countEntries(this.entries, sign);
    this.countRetention(usage, sign);
    for (const group of this.groups?.values() ?? []) group.countUsage(usage, sign);
  }

  countRetention(usage: UsageStats, sign: Sign): void {
    if (this.retention) usage.countRecord(RETENTION_BYTES, '', sign);
  }
}

/** The ID for `*`, or undefined if `lastId` is the maximum ID. */
export function generateAutomaticId(lastId: StreamId, nowMs: number): StreamId | undefined {
  return nowMs > lastId.ms ? StreamId.of(nowMs, 0) : lastId.next();
}
