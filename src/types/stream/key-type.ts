import type { KeyType } from '../../keyspace/key-type.ts';
import { ENTRY_EFFECTS, type EntryEffect } from './entry-effects.ts';
import type { Consumer, Group } from './group.ts';
import { GROUP_EFFECTS, type GroupEffect, type GroupResolver } from './group-effects.ts';
import type { Counter } from './rules.ts';
import { STREAM_SNAPSHOT_CODEC, type StreamBody, type StreamHead } from './snapshot-codec.ts';
import { STREAM_KEY_BYTES, Stream } from './stream.ts';

type StreamEffect = EntryEffect | GroupEffect;

export const STREAM_TYPE: KeyType<Stream, StreamEffect, StreamHead, StreamBody, GroupResolver> = {
  createCode: 8,
  keyBytes: STREAM_KEY_BYTES,
  effects: { ...ENTRY_EFFECTS, ...GROUP_EFFECTS },
  snapshot: STREAM_SNAPSHOT_CODEC,
  createKey: (number, database, name) => new Stream(number, database, name),
  isEmpty: () => false,
  generateCopyEffects,
};

/** Yields the effects that copy all state of `original` except its entries, which the caller must have copied. */
function* generateCopyEffects(stream: Stream, original: Stream): Generator<StreamEffect> {
  const { lastId, maxDeletedId, entriesAdded, idempotencyCache } = original;
  yield { kind: 'setIds', stream, lastId, maxDeletedId, entriesAdded };
  if (idempotencyCache) yield { kind: 'setIdempotency', stream, ...idempotencyCache.window, clearsCache: false };
  for (const { id, producer, token } of idempotencyCache?.listOldestFirst() ?? []) {
    // The record of an entry that was not copied is omitted, so that the producer's retry is not deduplicated.
    const isLost = original.entries.find(id) && !stream.entries.find(id);
    if (!isLost) yield { kind: 'remember', stream, id, producer, token, maxPerProducer: Number.MAX_SAFE_INTEGER };
  }
  if (original.retention) yield { kind: 'setRetention', stream, retention: original.retention };
  for (const [counter, amount] of listCounters(original)) yield { kind: 'count', stream, counter, amount };
  for (const group of original.groups?.values() ?? []) yield* generateGroupEffects(stream, group);
}

function* generateGroupEffects(stream: Stream, original: Group): Generator<GroupEffect> {
  const { number, name, lastDeliveredId, recordedEntriesRead, pending } = original;
  const cursor = { lastId: lastDeliveredId, entriesRead: recordedEntriesRead ?? null };
  yield { kind: 'createGroup', stream, number, name, ...cursor };
  const group = stream.groups?.getByNumber(number) as Group;
  if (original.policy) yield { kind: 'setPolicy', stream, group, policy: original.policy };
  for (const [counter, amount] of listCounters(original)) yield { kind: 'count', stream, group, counter, amount };
  for (const { number, name, seenAtMs, activeAtMs } of original.consumers.values()) {
    yield { kind: 'createConsumer', stream, group, number, name, atMs: seenAtMs };
    const consumer = group.consumers.getByNumber(number) as Consumer;
    if (activeAtMs >= 0) yield { kind: 'markActive', stream, group, consumer, atMs: activeAtMs };
    if (consumer.seenAtMs === seenAtMs) continue;
    // An empty NOACK delivery is the only effect that sets `seenAtMs` without `activeAtMs`. It also recomputes
    // `entriesRead`, which the `moveGroup` effect restores.
    yield { kind: 'deliver', stream, group, consumer, id: lastDeliveredId, atMs: seenAtMs, noAck: true };
    yield { kind: 'moveGroup', stream, group, ...cursor };
  }
  for (const id of pending.selectInDeliveryOrder(Number.POSITIVE_INFINITY, pending.size, () => true)) {
    pending.find(id);
    const { deliveredAtMs: atMs, deliveries } = pending;
    const consumer = group.consumers.getByNumber(pending.consumerNumber);
    yield consumer
      ? { kind: 'assign', stream, group, consumer, id, atMs, deliveries }
      : { kind: 'release', stream, group, id, deliveries };
  }
}

function listCounters({ counters = {} }: Stream | Group): Array<[Counter, number]> {
  return Object.entries(counters) as Array<[Counter, number]>;
}
