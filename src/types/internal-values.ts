// Values that the engine stores in internal keys (see stream/internal-keys.ts). Callers do not depend on the key types
// that contain them. A `database` parameter is the number of a client database.
import { INTERNAL_DATABASE_OFFSET, type Key } from '../keyspace/key.ts';
import { type Member, SORTED_SET_KEY_BYTES, type SortedSet } from './sorted-set/sorted-set.ts';
import type { Store } from './store.ts';
import { STRING_KEY_BYTES, type StringKey } from './string/string-key.ts';

/** The memory usage of an empty key of each kind, without its name. */
export const INTERNAL_KEY_BYTES = { text: STRING_KEY_BYTES, scores: SORTED_SET_KEY_BYTES };

function findInternalKey<K extends Key>({ keyspace }: Store, database: number, name: string): K | undefined {
  return keyspace.databases[database + INTERNAL_DATABASE_OFFSET].get(name) as K | undefined;
}

export function getInternalText(store: Store, database: number, name: string): string | undefined {
  return findInternalKey<StringKey>(store, database, name)?.value;
}

export function setInternalText(store: Store, database: number, name: string, value: string): void {
  const key =
    findInternalKey<StringKey>(store, database, name) ??
    store.createKey<StringKey>('string', database + INTERNAL_DATABASE_OFFSET, name);
  store.commit({ kind: 'setValue', key, value });
}

/** A sorted set that is stored in an internal key of `owner`. That key exists only while the set has a member. */
export class InternalScores {
  private readonly store: Store;
  private readonly owner: Key;
  private readonly formatName: (ownerName: string) => string;

  constructor(store: Store, owner: Key, formatName: (ownerName: string) => string) {
    this.store = store;
    this.owner = owner;
    this.formatName = formatName;
  }

  get size(): number {
    return this.key?.itemCount ?? 0;
  }

  has(name: string): boolean {
    return this.key?.getScore(name) !== undefined;
  }

  countWhile(predicate: (member: Member) => boolean): number {
    return this.key?.members.countWhile(predicate) ?? 0;
  }

  slice(startRank: number, endRank = this.size): Member[] {
    return this.key?.members.slice(startRank, endRank) ?? [];
  }

  set(name: string, score: number): void {
    const { store, owner } = this;
    const database = owner.database + INTERNAL_DATABASE_OFFSET;
    const key = this.key ?? store.createKey<SortedSet>('zset', database, this.formatName(owner.name));
    store.commit({ kind: 'setScore', key, name, score });
  }

  /** `name` must be a member. */
  delete(name: string): void {
    const key = this.key as SortedSet;
    this.store.commit(key.itemCount === 1 ? { kind: 'removeKey', key } : { kind: 'removeMember', key, name });
  }

  private get key(): SortedSet | undefined {
    const { store, owner } = this;
    return findInternalKey(store, owner.database, this.formatName(owner.name));
  }
}
