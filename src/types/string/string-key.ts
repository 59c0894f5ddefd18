import { type ContentUsage, Key } from '../../keyspace/key.ts';
import type { Sign, UsageStats } from '../../keyspace/usage-stats.ts';

export const STRING_KEY_BYTES = 220;

/** Strings are intended for offsets and locks, so their values stay in memory. */
export class StringKey extends Key {
  /** The value's bytes, as a Latin-1 string. */
  value = '';

  get type(): 'string' {
    return 'string';
  }

  get contentUsage(): ContentUsage {
    return { itemCount: 0, textBytes: this.value.length, encodedTextBytes: Buffer.byteLength(this.value) };
  }

  countOverhead(usage: UsageStats, sign: Sign): void {
    usage.countRecord(STRING_KEY_BYTES, this.name, sign);
  }
}
