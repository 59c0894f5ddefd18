import type { Simulation } from '../../src/tools/simulator/simulation.ts';

/** Converts bigint, infinity and undefined, which JSON cannot represent. */
const toJsonValue = (value) =>
  JSON.parse(
    JSON.stringify(value, (_name, item) =>
      typeof item === 'bigint' || Math.abs(typeof item === 'number' && item) === Infinity
        ? String(item)
        : (item ?? null),
    ),
  );

function describeGroup(group) {
  const { pending, policy } = group;
  return {
    name: group.name,
    lastDeliveredId: String(group.lastDeliveredId),
    entriesRead: group.recordedEntriesRead,
    policy: policy && [
      policy.ackWaitMs,
      policy.backoffMs,
      policy.maxDeliveries,
      policy.deadLetterKey,
      policy.maxPending,
      policy.consumerTtlMs,
    ],
    counters: group.counters,
    consumers: [...group.consumers.values()].map((consumer) => ({
      name: consumer.name,
      seenAtMs: consumer.seenAtMs,
      activeAtMs: consumer.activeAtMs,
      pendingCount: consumer.pendingIds.size,
    })),
    // The pending entries are listed in redelivery order.
    pending: pending
      .selectInDeliveryOrder(Infinity, pending.size, () => true)
      .map((id) => {
        pending.find(id);
        return [String(id), group.currentOwner?.name, pending.deliveredAtMs, pending.deliveries];
      }),
  };
}

function describeStream(stream) {
  const { retention, idempotencyCache } = stream;
  return {
    lastId: String(stream.lastId),
    maxDeletedId: String(stream.maxDeletedId),
    maxTrimmedId: String(stream.maxTrimmedId),
    entriesAdded: stream.entriesAdded,
    index: [...stream.entries.iterateLeaves()].flatMap((leaf) =>
      leaf.decodeEntries().map(({ id, length }) => `${id} ${length}`),
    ),
    retention: retention && [
      retention.maxLength,
      retention.maxBytes,
      retention.maxAgeMs,
      retention.removesAcked,
      retention.rejectsWhenFull,
    ],
    counters: stream.counters,
    idempotency: idempotencyCache && {
      window: [idempotencyCache.window.seconds, idempotencyCache.window.perProducer],
      adds: idempotencyCache.listOldestFirst().map(({ producer, token, id }) => [producer, token, String(id)]),
    },
    groups: [...(stream.groups?.values() ?? [])].map(describeGroup),
  };
}

function describeContents(key) {
  if (key.type === 'stream') return describeStream(key);
  if (key.type === 'string') return { value: key.value };
  return { members: key.members.slice(0, key.members.size).map(({ name, score }) => [name, score]) };
}

/** Returns all state of `keyspace` except entry payloads, as JSON values. Internal keys are included. */
export function describeKeyspace(keyspace) {
  return toJsonValue(
    [...keyspace.keys()].map((key) => ({
      database: key.database,
      name: key.name,
      type: key.type,
      expiresAtMs: key.expiresAtMs,
      ...describeContents(key),
    })),
  );
}

/** Returns the `describeKeyspace` result, with the XRANGE reply of each stream that is not internal. */
export async function readState(simulation: Simulation) {
  const keys = describeKeyspace(simulation.storage.store.keyspace);
  for (const key of keys.filter(({ type, database }) => type === 'stream' && database < 16)) {
    [, key.entries] = await simulation.callCommands([
      ['SELECT', key.database],
      ['XRANGE', Buffer.from(key.name, 'latin1'), '-', '+'],
      ['SELECT', 0],
    ]);
  }
  return keys;
}
