import { RankedTree } from '../../index/ranked-tree.ts';
import { type ContentUsage, Key } from '../../keyspace/key.ts';
import type { Sign, UsageStats } from '../../keyspace/usage-stats.ts';

export const SORTED_SET_KEY_BYTES = 380;

export interface Member {
  /** The member name's bytes, as a Latin-1 string. */
  readonly name: string;
  readonly score: number;
}

function compareByName(a: Member, b: Member): number {
  return a.name < b.name ? -1 : Number(a.name !== b.name);
}

function compareByScore(a: Member, b: Member): number {
  return a.score === b.score ? compareByName(a, b) : a.score - b.score;
}

export class SortedSet extends Key implements ContentUsage {
  readonly members = new RankedTree(compareByScore);
  textBytes = 0;
  encodedTextBytes = 0;
  /** The members by name. A Map would block the event loop to rehash millions of members. */
  private readonly names = new RankedTree(compareByName);

  get type(): 'zset' {
    return 'zset';
  }

  get contentUsage(): ContentUsage {
    return this;
  }

  get itemCount(): number {
    return this.members.size;
  }

  getScore(name: string): number | undefined {
    return this.names.find({ name, score: 0 })?.score;
  }

  set(member: Member): void {
    const old = this.names.put(member);
    if (old) this.members.remove(old);
    else this.countName(member.name, 1);
    this.members.put(member);
  }

  remove(name: string): void {
    const member = this.names.remove({ name, score: 0 });
    if (!member) return;
    this.members.remove(member);
    this.countName(name, -1);
  }

  countOverhead(usage: UsageStats, sign: Sign): void {
    usage.countRecord(SORTED_SET_KEY_BYTES, this.name, sign);
  }

  private countName(name: string, sign: Sign): void {
    this.textBytes += sign * name.length;
    this.encodedTextBytes += sign * Buffer.byteLength(name);
  }
}
