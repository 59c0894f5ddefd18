import { findFloorIndex } from '../base/binary-search.ts';
import { NameMap } from '../base/name-map.ts';
import { ExpiryQueue } from './expiry-queue.ts';
import { isInternalKey, type Key } from './key.ts';
import { UsageStats } from './usage-stats.ts';

/** Key names are sharded, because one Map holds at most 2^24 entries, and rehashing it would block the event loop. */
const SHARDS = 256;
const PAGE_KEYS = 512;

const getKeyNumber = (key: Key): number => key.number;
const getFirstKeyNumber = (page: Key[]): number => page[0].number;

/** The index in `page` of the first key numbered at least `number`. Consecutive numbers need no binary search. */
function findSlot(page: Key[], number: number): number {
  const guess = Math.min(number - page[0].number, page.length - 1);
  return page[guess].number === number ? guess : findFloorIndex(page, number - 1, getKeyNumber) + 1;
}

/** The key numbers that an iteration has not visited, and the keys that were renamed out of that range. */
interface KeyIteration {
  next: number;
  readonly end: number;
  readonly renamed: Key[];
}

/** The keys of one database, indexed by name and ordered by number. */
export class Database {
  size = 0;
  readonly usage: UsageStats;
  readonly expiries = new ExpiryQueue();
  readonly keysWithExpiringItems = new Set<Key>();
  /** The log batch of the last key removal. A reply that reports a missing key waits for that batch to commit. */
  lastRemovalBatch = 0;
  private readonly shards = new Array<NameMap<Key>>(SHARDS);
  /** All keys, sorted by key number, in nonempty arrays of up to `PAGE_KEYS` keys. */
  private readonly pages: Key[][] = [];
  private readonly iterations = new Set<KeyIteration>();
  private cachedKey: Key | undefined = undefined;

  constructor(database: number) {
    this.usage = new UsageStats(isInternalKey({ database }));
  }

  get(name: string): Key | undefined {
    if (this.cachedKey?.name !== name) this.cachedKey = this.getShard(name).get(name);
    return this.cachedKey;
  }

  /** `key.number` must be higher than that of every other key. */
  add(key: Key): void {
    this.getShard(key.name).set(key.name, key);
    const lastPage = this.pages.at(-1);
    if (lastPage && lastPage.length < PAGE_KEYS) lastPage.push(key);
    else this.pages.push([key]);
    this.size++;
    this.expiries.add(key);
    if (key.hasExpiringItems) this.keysWithExpiringItems.add(key);
    this.usage.countKey(key, 1);
  }

  remove(key: Key): void {
    this.getShard(key.name).delete(key.name);
    this.cachedKey = undefined;
    this.expiries.remove(key);
    this.keysWithExpiringItems.delete(key);
    const pageIndex = findFloorIndex(this.pages, key.number, getFirstKeyNumber);
    const page = this.pages[pageIndex];
    if (page.length === 1) this.pages.splice(pageIndex, 1);
    else page.splice(findSlot(page, key.number), 1);
    this.size--;
    this.usage.countKey(key, -1);
  }

  /** Call after `key.hasExpiringItems` may have changed. */
  trackExpiringItems(key: Key): void {
    if (key.hasExpiringItems) this.keysWithExpiringItems.add(key);
    else this.keysWithExpiringItems.delete(key);
  }

  /** Renames `key`. `number` must exceed every key number, so that each SCAN in progress still returns `key`. */
  rename(key: Key, name: string, number: number): void {
    for (const { next, end, renamed } of this.iterations) if (key.number >= next && key.number < end) renamed.push(key);
    this.remove(key);
    key.name = name;
    key.number = number;
    this.add(key);
  }

  /**
   * Yields each key whose number is below `end` when iteration starts, once, unless the key is removed first. Keys may
   * be added, removed and renamed during iteration.
   */
  *iterateKeys(end: number): Generator<Key> {
    const iteration: KeyIteration = { next: 0, end, renamed: [] };
    this.iterations.add(iteration);
    try {
      for (let key = this.findAtOrAfter(0); key && key.number < end; key = this.findAtOrAfter(iteration.next)) {
        iteration.next = key.number + 1;
        yield key;
      }
      yield* iteration.renamed;
    } finally {
      this.iterations.delete(iteration);
    }
  }

  /** The first key whose number is at least `number`. Key numbers are stable SCAN cursors. */
  findAtOrAfter(number: number): Key | undefined {
    const pageIndex = findFloorIndex(this.pages, number, getFirstKeyNumber);
    const page = this.pages[pageIndex];
    return page?.[findSlot(page, number)] ?? this.pages[pageIndex + 1]?.[0];
  }

  getByNumber(number: number): Key | undefined {
    const key = this.findAtOrAfter(number);
    return key?.number === number ? key : undefined;
  }

  private getShard(name: string): NameMap<Key> {
    let hash = name.length;
    for (let i = Math.max(0, name.length - 48); i < name.length; i++) hash = (hash * 31 + name.charCodeAt(i)) | 0;
    const index = hash & (SHARDS - 1);
    this.shards[index] ??= new NameMap();
    return this.shards[index];
  }
}
