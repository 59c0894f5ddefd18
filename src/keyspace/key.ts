import type { Int64 } from '../base/int64.ts';
import type { Sign, UsageStats } from './usage-stats.ts';

/** The internal keys of database `n` are in database `n + INTERNAL_DATABASE_OFFSET`. Part of the stored format. */
export const INTERNAL_DATABASE_OFFSET = 16;

/** The size of the contents that a key keeps in memory and in snapshots, apart from its indexes. */
export interface ContentUsage {
  readonly itemCount: number;
  readonly textBytes: number;
  /** `textBytes` in a snapshot, which uses UTF-8. Defaults to the upper bound, `2 * textBytes`. */
  readonly encodedTextBytes?: number;
}

/** The state that is common to all key types. Only effects change persisted fields. */
export abstract class Key {
  /** The type's name in the registry, as TYPE returns it. */
  abstract readonly type: string;
  /** Identifies the key in the log. Key numbers are never reused, and a rename assigns a new number. */
  number: number;
  readonly database: number;
  /** The key name's bytes, as a Latin-1 string. */
  name: string;
  expiresAtMs: Int64 | undefined = undefined;
  /** The key's index in its `ExpiryQueue`, or -1. */
  expirySlot = -1;
  /** The batch of the last effect on this key. A reply that depends on the key waits for that batch to commit. */
  lastBatch = 0;
  /** The number of the last snapshot capture that included this key. */
  lastCapture = 0;

  constructor(number: number, database: number, name: string) {
    this.number = number;
    this.database = database;
    this.name = name;
  }

  abstract get contentUsage(): ContentUsage | undefined;

  /** Whether the key contains items that expire individually. */
  get hasExpiringItems(): boolean {
    return false;
  }

  /** Adds the key's size, apart from `contentUsage`, to `usage`, or subtracts it if `sign` is -1. */
  abstract countOverhead(usage: UsageStats, sign: Sign): void;
}

export function isInternalKey({ database }: Pick<Key, 'database'>): boolean {
  return database >= INTERNAL_DATABASE_OFFSET;
}
