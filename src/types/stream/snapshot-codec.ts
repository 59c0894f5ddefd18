// A stream's snapshot records. POLICY, CONSUMER and PENDING records belong to the preceding GROUP record.
import { ByteBuffer } from '../../base/byte-buffer.ts';
import type { Int64 } from '../../base/int64.ts';
import type { Codec } from '../../base/record-codec.ts';
import type { EntryIndex } from '../../index/entry-index.ts';
import type { EntryLeaf } from '../../index/entry-leaf.ts';
import { packEntryLeaf, packRows, unpackEntryLeaves, unpackRows } from '../../index/packing.ts';
import { NO_CONSUMER, PENDING_ROW_WORDS } from '../../index/pending-list.ts';
import type { RowLeaf } from '../../index/row-leaf.ts';
import { StreamId } from '../../index/stream-id.ts';
import { type KeyRestorer, MAX_RECORD_BYTES, type SnapshotCodec } from '../../keyspace/key-type.ts';
import { Consumer, Group } from './group.ts';
import { IdempotencyCache, type IdempotencyRecord } from './idempotency-cache.ts';
import { NameIdMap } from './name-id-map.ts';
import { type Counters, POLICY_CODEC, RETENTION_CODEC } from './rules.ts';
import { Stream } from './stream.ts';

export const STREAM = 1;
export const LEAVES = 2;
const GROUP = 3;
const CONSUMER = 4;
export const PENDING = 5;
const IDEMPOTENCY = 11;
const IDEMPOTENCY_RECORD = 12;
const RETENTION = 13;
const POLICY = 14;

export type StreamHead = [
  code: typeof STREAM,
  database: number,
  number: number,
  name: string,
  lastId: StreamId,
  maxDeletedId: StreamId | null,
  entriesAdded: Int64,
  expiresAtMs: Int64 | null,
  nextGroupNumber: number,
  maxTrimmedId?: StreamId | null,
];

export type StreamBody =
  | [code: typeof RETENTION, retention: unknown, counters: Counters | null]
  | [code: typeof IDEMPOTENCY, seconds: number | null, perProducer: number | null]
  | [code: typeof IDEMPOTENCY_RECORD, token: string, producer: string, id: StreamId]
  | [code: typeof LEAVES, packed: Uint8Array]
  | [
      code: typeof GROUP,
      number: number,
      name: string,
      lastId: StreamId,
      entriesRead: Int64 | null,
      nextConsumerNumber: number,
      deliverySequence?: number,
    ]
  | [code: typeof POLICY, policy: unknown, counters: Counters | null]
  | [code: typeof CONSUMER, number: number, name: string, seenAtMs: number, activeAtMs: number]
  | [code: typeof PENDING, packed: Uint8Array];

type StreamRecord = StreamHead | StreamBody;

const ID_FIELDS = ['lastId', 'maxDeletedId', 'entriesAdded'] as const;

export const STREAM_SNAPSHOT_CODEC: SnapshotCodec<Stream, StreamHead, StreamBody> = {
  headCode: STREAM,
  layouts: {
    [STREAM]: ['stream', 'database', 'number', 'key', ...ID_FIELDS, 'expiresAtMs', 'nextGroupNumber', 'maxTrimmedId'],
    [RETENTION]: ['retention', 'retention', 'counters'],
    [IDEMPOTENCY]: ['idempotency', 'seconds', 'perProducer'],
    [IDEMPOTENCY_RECORD]: ['remembered', 'token', 'producer', 'id'],
    [LEAVES]: ['index', 'packed'],
    [GROUP]: ['group', 'number', 'group', 'lastId', 'entriesRead', 'nextConsumerNumber', 'turn'],
    [POLICY]: ['policy', 'policy', 'counters'],
    [CONSUMER]: ['consumer', 'number', 'consumer', 'seenAtMs', 'activeAtMs'],
    [PENDING]: ['pending', 'packed'],
  },
  captureKey: captureStream,
  restoreKey: (head) => new StreamRestorer(head),
};

/** A scratch buffer that all `generateRecords` generators share, so it must be empty at every `yield`. */
const packed = new ByteBuffer(2 * MAX_RECORD_BYTES);

interface CapturedGroup {
  readonly records: StreamBody[];
  readonly pending: Iterable<RowLeaf>;
}

function captureStream(stream: Stream): Iterable<StreamRecord> {
  const { database, number, name, lastId, entriesAdded, expiresAtMs = null, groups, idempotencyCache } = stream;
  const { retention, counters } = stream;
  const [deletedId, trimmedId] = [encodeOptionalId(stream.maxDeletedId), encodeOptionalId(stream.maxTrimmedId)];
  const records: StreamRecord[] = [
    [STREAM, database, number, name, lastId, deletedId, entriesAdded, expiresAtMs, groups?.nextNumber ?? 1, trimmedId],
  ];
  if (retention || counters) records.push([RETENTION, encodeOptional(RETENTION_CODEC, retention), counters ?? null]);
  if (idempotencyCache)
    records.push([IDEMPOTENCY, idempotencyCache.window.seconds, idempotencyCache.window.perProducer]);
  const capturedGroups = groups ? Array.from(groups.values(), captureGroup) : [];
  return generateRecords(records, idempotencyCache?.listOldestFirst() ?? [], stream.entries.freeze(), capturedGroups);
}

function captureGroup(group: Group): CapturedGroup {
  const { number, name, lastDeliveredId, recordedEntriesRead = null, consumers, pending, policy, counters } = group;
  const records: StreamBody[] = [
    [GROUP, number, name, lastDeliveredId, recordedEntriesRead, consumers.nextNumber, pending.deliverySequence],
  ];
  if (policy || counters) records.push([POLICY, encodeOptional(POLICY_CODEC, policy), counters ?? null]);
  for (const { number, name, seenAtMs, activeAtMs } of consumers.values())
    records.push([CONSUMER, number, name, seenAtMs, activeAtMs]);
  return { records, pending: pending.freezeLeaves() };
}

function* generateRecords(
  firstRecords: StreamRecord[],
  idempotencyRecords: IdempotencyRecord[],
  entries: EntryIndex,
  groups: CapturedGroup[],
): Generator<StreamRecord> {
  yield* firstRecords;
  for (const { token, producer, id } of idempotencyRecords) yield [IDEMPOTENCY_RECORD, token, producer, id];
  for (const leaf of entries.iterateLeaves()) {
    packEntryLeaf(packed, leaf);
    if (packed.length >= MAX_RECORD_BYTES) yield [LEAVES, drainPackedBytes()];
  }
  if (packed.length > 0) yield [LEAVES, drainPackedBytes()];
  for (const { records, pending } of groups) {
    yield* records;
    for (const leaf of pending) {
      packRows(packed, leaf);
      if (packed.length > 0) yield [PENDING, drainPackedBytes()];
    }
  }
}

function drainPackedBytes(): Buffer {
  const bytes = Buffer.from(packed.slice());
  packed.length = 0;
  return bytes;
}

class StreamRestorer implements KeyRestorer<Stream, StreamBody> {
  readonly key: Stream;
  private readonly leaves: EntryLeaf[] = [];
  private lastGroup: Group | undefined = undefined;

  constructor(head: StreamHead) {
    const [, database, number, name, lastId, deletedId, entriesAdded, expiresAtMs, nextGroupNumber, trimmedId] = head;
    const stream = new Stream(number, database, name);
    stream.lastId = lastId;
    stream.maxDeletedId = deletedId ?? StreamId.MIN;
    stream.maxTrimmedId = trimmedId ?? StreamId.MIN;
    stream.entriesAdded = entriesAdded;
    stream.expiresAtMs = expiresAtMs ?? undefined;
    if (nextGroupNumber > 1) stream.groups = new NameIdMap(nextGroupNumber);
    this.key = stream;
  }

  applyRecord(record: StreamBody): void {
    const { key: stream } = this;
    switch (record[0]) {
      case RETENTION:
        stream.retention = decodeOptional(RETENTION_CODEC, record[1]);
        stream.counters = record[2] ?? undefined;
        return;
      case IDEMPOTENCY:
        stream.idempotencyCache = new IdempotencyCache();
        stream.idempotencyCache.window = { seconds: record[1], perProducer: record[2] };
        return;
      case IDEMPOTENCY_RECORD: {
        const [, token, producer, id] = record;
        stream.idempotencyCache?.addRecord({ producer, token, id }, Number.POSITIVE_INFINITY);
        return;
      }
      case LEAVES:
        unpackEntryLeaves(record[1], this.leaves);
        return;
      case GROUP: {
        const [, number, name, lastId, entriesRead, nextConsumerNumber, deliverySequence = 0] = record;
        this.lastGroup = new Group(stream, number, name, lastId, entriesRead ?? undefined);
        this.lastGroup.consumers.nextNumber = nextConsumerNumber;
        this.lastGroup.pending.deliverySequence = deliverySequence;
        stream.groups ??= new NameIdMap();
        stream.groups.add(this.lastGroup);
        return;
      }
      case POLICY:
        this.group.setPolicy(decodeOptional(POLICY_CODEC, record[1]));
        this.group.counters = record[2] ?? undefined;
        return;
      case CONSUMER: {
        const [, number, name, seenAtMs, activeAtMs] = record;
        const consumer = new Consumer(this.group, number, name, seenAtMs);
        consumer.activeAtMs = activeAtMs;
        this.group.consumers.add(consumer);
        return;
      }
      case PENDING:
        restorePendingRows(this.group, record[1]);
        return;
      default:
        record satisfies never;
    }
  }

  finish(): void {
    if (this.leaves.length > 0) this.key.entries.restore(this.leaves);
  }

  private get group(): Group {
    if (!this.lastGroup) throw new Error(`snapshot of stream ${this.key.name} lacks a group record`);
    return this.lastGroup;
  }
}

function restorePendingRows(group: Group, rows: Uint8Array): void {
  const { pending } = group;
  unpackRows(rows, PENDING_ROW_WORDS, (words) => {
    const id = new StreamId(words[0], words[1], words[2], words[3]);
    pending.restore(id, words);
    const owner = group.currentOwner;
    if (!owner && pending.consumerNumber !== NO_CONSUMER)
      throw new Error(`pending entry ${id} refers to unknown consumer number ${pending.consumerNumber}`);
    owner?.pendingIds.add(id);
  });
}

function encodeOptionalId(id: StreamId): StreamId | null {
  return id === StreamId.MIN ? null : id;
}

function encodeOptional<T>(codec: Codec<T>, value: T | undefined): unknown {
  return value ? codec.encode(value) : null;
}

function decodeOptional<T>(codec: Codec<T>, serialized: unknown): T | undefined {
  return serialized ? codec.decode(serialized) : undefined;
}
