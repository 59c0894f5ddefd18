// A stream's IDMP deduplication records. Each is in two lists, oldest first: the stream's list, for expiry by age, and
// its producer's list, for eviction by count.

import type { Limits } from '../../base/limits.ts';
import { NameMap } from '../../base/name-map.ts';
import type { StreamId } from '../../index/stream-id.ts';
import type { ContentUsage } from '../../keyspace/key.ts';

export interface IdempotencyRecord {
  readonly producer: string;
  /** The producer's idempotency key for the entry. */
  readonly token: string;
  readonly id: StreamId;
}

/** The XCFGSET settings. Null means the daemon's default. */
export interface IdempotencyWindow {
  readonly seconds: number | null;
  readonly perProducer: number | null;
}

interface CurrentTime {
  readonly nowMs: number;
  readonly elapsedMs: number;
}

interface RecordNode extends IdempotencyRecord {
  /** The monotonic time of the first expiry check in this process, in units of `TICK_MS`, rounded up. */
  firstSeenTick: number;
  older: RecordNode | undefined;
  newer: RecordNode | undefined;
  nextOfProducer: RecordNode | undefined;
}

interface Producer {
  readonly byToken: NameMap<RecordNode>;
  oldest: RecordNode;
  newest: RecordNode;
}

/** The memory usage of one producer's Map, as a multiple of `ITEM_BYTES`. */
const ITEMS_PER_PRODUCER = 2;

const NOT_SEEN = -1;
/** The unit of `firstSeenTick`. A coarse unit keeps that field a small integer, which needs no heap allocation. */
const TICK_MS = 100;

const DEFAULT_WINDOW: IdempotencyWindow = { seconds: null, perProducer: null };

export class IdempotencyCache implements ContentUsage {
  window = DEFAULT_WINDOW;
  itemCount = 0;
  textBytes = 0;
  private readonly producers = new NameMap<Producer>();
  private oldest: RecordNode | undefined = undefined;
  private newest: RecordNode | undefined = undefined;

  findId(producer: string, token: string, limits: Limits, time: CurrentTime): StreamId | undefined {
    const record = this.producers.get(producer)?.byToken.get(token);
    return record && !this.isExpired(record, limits, time) ? record.id : undefined;
  }

  listOldestFirst(): IdempotencyRecord[] {
    const records: IdempotencyRecord[] = [];
    for (let node = this.oldest; node; node = node.newer) records.push(node);
    return records;
  }

  /** Counts the consecutive expired records, starting at `oldest`, up to `maxCount`. */
  countExpired(limits: Limits, time: CurrentTime, maxCount: number): number {
    for (let node = this.newest; node?.firstSeenTick === NOT_SEEN; node = node.older) {
      node.firstSeenTick = Math.ceil(time.elapsedMs / TICK_MS);
    }
    let count = 0;
    for (let node = this.oldest; node && count < maxCount && this.isExpired(node, limits, time); node = node.newer)
      count++;
    return count;
  }

  /**
   * Adds a record, after evicting its producer's oldest records until fewer than `maxPerProducer` remain and none has
   * `token`.
   */
  addRecord({ producer: name, token, id }: IdempotencyRecord, maxPerProducer: number): void {
    let producer = this.producers.get(name);
    while (producer && (producer.byToken.size >= maxPerProducer || producer.byToken.get(token))) {
      this.evictRecord(producer.oldest);
      producer = this.producers.get(name);
    }
    const node: RecordNode = {
      producer: name,
      token,
      id,
      firstSeenTick: NOT_SEEN,
      older: this.newest,
      newer: undefined,
      nextOfProducer: undefined,
    };
    if (this.newest) this.newest.newer = node;
    this.oldest ??= node;
    this.newest = node;
    if (producer) {
      producer.newest.nextOfProducer = node;
      producer.newest = node;
      producer.byToken.set(token, node);
    } else {
      this.producers.set(name, { byToken: new NameMap<RecordNode>().set(token, node), oldest: node, newest: node });
      this.itemCount += ITEMS_PER_PRODUCER;
    }
    this.itemCount++;
    this.textBytes += name.length + token.length;
  }

  evictOldestRecords(count: number): void {
    for (let remaining = count; remaining > 0 && this.oldest; remaining--) this.evictRecord(this.oldest);
  }

  /** As in Redis, a record's age is that of `id`. For an ID in the future, the monotonic clock bounds the age. */
  private isExpired({ id, firstSeenTick }: RecordNode, limits: Limits, time: CurrentTime): boolean {
    const windowMs = 1000 * (this.window.seconds ?? limits.idempotencySeconds);
    if (id.ms <= time.nowMs - windowMs) return true;
    return firstSeenTick !== NOT_SEEN && firstSeenTick * TICK_MS + windowMs <= time.elapsedMs;
  }

  /** Removes a record from both lists. It must be the oldest record of its producer. */
  private evictRecord({ producer: name, token, older, newer, nextOfProducer }: RecordNode): void {
    if (older) older.newer = newer;
    else this.oldest = newer;
    if (newer) newer.older = older;
    else this.newest = older;
    if (nextOfProducer) {
      const producer = this.producers.get(name) as Producer;
      producer.oldest = nextOfProducer;
      producer.byToken.delete(token);
    } else {
      this.producers.delete(name);
      this.itemCount -= ITEMS_PER_PRODUCER;
    }
    this.itemCount--;
    this.textBytes -= name.length + token.length;
  }
}
