// The effects on a stream's entries, IDs, retention and idempotency records.
import { addInt64, type Int64 } from '../../base/int64.ts';
import type { Position } from '../../base/position.ts';
import { LEAF_ENTRIES } from '../../index/entry-leaf.ts';
import type { Entry } from '../../index/entry-record.ts';
import { compareIds, getMaxId, StreamId } from '../../index/stream-id.ts';
import type { Database } from '../../keyspace/database.ts';
import { appendId, appendText, appendVarint } from '../../keyspace/effect-bytes.ts';
import type { EffectOf } from '../../keyspace/effects.ts';
import { isInternalKey } from '../../keyspace/key.ts';
import type { EffectTypes, PackedCodec } from '../../keyspace/key-type.ts';
import { countDroppedEntries } from './dropped-counters.ts';
import { IdempotencyCache, type IdempotencyRecord, type IdempotencyWindow } from './idempotency-cache.ts';
import { INTERNAL_LEAF_ENTRIES } from './internal-keys.ts';
import { RETENTION_CODEC, type Retention } from './rules.ts';
import type { Stream } from './stream.ts';

type On<Kind extends string, Fields> = EffectOf<Kind, { stream: Stream } & Fields>;
type Codec<Kind extends string, Fields> = PackedCodec<Stream, On<Kind, Fields>, unknown>;

interface IdRange {
  id: StreamId;
  lastId: StreamId;
}

export type EntryEffect =
  | On<'add', Entry>
  /** Only in format version 1: the entry's payload has been copied to `position` in the commit log. */
  | On<'move', Entry>
  /** Records that the entries from `id` to `lastId` are now contiguous in a compacted segment, from `position` on. */
  | On<'relocate', IdRange & { position: Position }>
  | On<'delete', { id: StreamId }>
  /** Removes all entries up to and including `id`. */
  | On<'trim', { id: StreamId }>
  /** Removes the entries from `id` to `lastId`, inclusive. Unlike `trim`, keeps the entries before `id`. */
  | On<'cut', IdRange>
  /** A `cut` for an MR.RETAIN limit, which also increments the drop counters. */
  | On<'drop', IdRange>
  | On<'setIds', { lastId: StreamId; maxDeletedId: StreamId; entriesAdded: Int64 }>
  | On<'setRetention', { retention: Retention | null }>
  | On<'remember', IdempotencyRecord & { maxPerProducer: number }>
  | On<'setIdempotency', IdempotencyWindow & { clearsCache: boolean }>
  /** Evicts the `count` oldest idempotency records. */
  | On<'forgetAdds', { count: number }>;

const ENTRY_FIELDS = { id: 'id', position: 'position', length: 'length' };
const RANGE_FIELDS = { id: 'id', lastId: 'lastId' };

export const ADD_CODEC = createEntryCodec('add', 1);
export const MOVE_CODEC = createEntryCodec('move', 7);
export const TRIM_CODEC = createIdCodec('trim', 3);

export const ENTRY_EFFECTS: EffectTypes<Stream, EntryEffect> = {
  add: {
    fields: ENTRY_FIELDS,
    changesKey: true,
    packed: ADD_CODEC,
    applyEffect(effect, { usage }) {
      const { stream, id } = effect;
      const { entries } = stream;
      usage.countEntries(entries, -1);
      if (isInternalKey(stream) && compareIds(id, stream.lastId) <= 0) {
        entries.insert(effect, INTERNAL_LEAF_ENTRIES);
      } else {
        entries.append(effect, isInternalKey(stream) ? INTERNAL_LEAF_ENTRIES : LEAF_ENTRIES);
        stream.lastId = id;
      }
      stream.entriesAdded = addInt64(stream.entriesAdded, 1);
      usage.countEntries(entries, 1);
    },
  },
  move: {
    fields: ENTRY_FIELDS,
    changesKey: false,
    packed: MOVE_CODEC,
    applyEffect: (effect, database) => relocateEntries({ ...effect, lastId: effect.id }, database),
  },
  relocate: {
    fields: { ...RANGE_FIELDS, position: 'position' },
    changesKey: false,
    packed: {
      code: 19,
      write(out, { id, lastId, position }) {
        appendId(out, id);
        appendId(out, lastId);
        appendVarint(out, position);
      },
      read: (reader, stream) => ({
        kind: 'relocate',
        stream,
        id: reader.readId(),
        lastId: reader.readId(),
        position: reader.readVarint() as Position,
      }),
    },
    applyEffect: relocateEntries,
  },
  delete: {
    fields: { id: 'id' },
    changesKey: true,
    packed: createIdCodec('delete', 2),
    applyEffect({ stream, id }, { usage }) {
      usage.countEntries(stream.entries, -1);
      stream.entries.delete(id);
      stream.maxDeletedId = getMaxId(stream.maxDeletedId, id);
      usage.countEntries(stream.entries, 1);
    },
  },
  trim: {
    fields: { id: 'id' },
    changesKey: true,
    packed: TRIM_CODEC,
    applyEffect({ stream, id }, { usage }) {
      usage.countEntries(stream.entries, -1);
      stream.entries.trimThrough(id);
      stream.maxTrimmedId = getMaxId(stream.maxTrimmedId, id);
      usage.countEntries(stream.entries, 1);
    },
  },
  cut: { fields: RANGE_FIELDS, changesKey: true, packed: createRangeCodec('cut', 10), applyEffect: trimRange },
  drop: {
    fields: RANGE_FIELDS,
    changesKey: true,
    packed: createRangeCodec('drop', 18),
    applyEffect(effect, database) {
      countDroppedEntries(effect.stream, effect.id, effect.lastId);
      trimRange(effect, database);
    },
  },
  setIds: {
    fields: { lastId: 'lastId', maxDeletedId: 'maxDeletedId', entriesAdded: 'entriesAdded' },
    changesKey: false,
    applyEffect({ stream, lastId, maxDeletedId, entriesAdded }) {
      stream.lastId = lastId;
      stream.maxDeletedId = maxDeletedId;
      stream.entriesAdded = entriesAdded;
      if (compareIds(lastId, stream.lastAutomaticId ?? StreamId.MIN) < 0) stream.lastAutomaticId = undefined;
      // Lower `maxTrimmedId` to `lastId`, because new entries can reuse the trimmed IDs above `lastId`.
      if (compareIds(lastId, stream.maxTrimmedId) < 0) stream.maxTrimmedId = lastId;
    },
  },
  setRetention: {
    fields: { retention: ['retention', RETENTION_CODEC] },
    changesKey: false,
    applyEffect({ stream, retention }, { usage }) {
      stream.countRetention(usage, -1);
      stream.retention = retention ?? undefined;
      stream.countRetention(usage, 1);
    },
  },
  remember: {
    fields: { id: 'id', maxPerProducer: 'mostPerProducer', producer: 'producer', token: 'token' },
    changesKey: false,
    packed: {
      code: 12,
      write(out, { id, maxPerProducer, producer, token }) {
        appendId(out, id);
        appendVarint(out, maxPerProducer);
        appendText(out, producer);
        appendText(out, token);
      },
      read: (reader, stream) => ({
        kind: 'remember',
        stream,
        id: reader.readId(),
        maxPerProducer: reader.readVarint(),
        producer: reader.readText(),
        token: reader.readText(),
      }),
    },
    applyEffect(effect, database) {
      effect.stream.idempotencyCache ??= new IdempotencyCache();
      effect.stream.idempotencyCache.addRecord(effect, effect.maxPerProducer);
      database.trackExpiringItems(effect.stream);
    },
  },
  setIdempotency: {
    fields: { seconds: 'seconds', perProducer: 'perProducer', clearsCache: 'forgets' },
    changesKey: false,
    applyEffect({ stream, seconds, perProducer, clearsCache }, database) {
      if (clearsCache || !stream.idempotencyCache) stream.idempotencyCache = new IdempotencyCache();
      stream.idempotencyCache.window = { seconds, perProducer };
      database.trackExpiringItems(stream);
    },
  },
  forgetAdds: {
    fields: { count: 'count' },
    changesKey: false,
    applyEffect({ stream, count }, database) {
      stream.idempotencyCache?.evictOldestRecords(count);
      database.trackExpiringItems(stream);
    },
  },
};

function createEntryCodec<Kind extends string>(kind: Kind, code: number): Codec<Kind, Entry> {
  return {
    code,
    write(out, { id, position, length }) {
      appendId(out, id);
      appendVarint(out, position);
      appendVarint(out, length);
    },
    read(reader, stream) {
      const id = reader.readId();
      return { kind, stream, id, position: reader.readVarint() as Position, length: reader.readVarint() };
    },
  };
}

function createIdCodec<Kind extends string>(kind: Kind, code: number): Codec<Kind, { id: StreamId }> {
  return {
    code,
    write: (out, { id }) => appendId(out, id),
    read: (reader, stream) => ({ kind, stream, id: reader.readId() }),
  };
}

function createRangeCodec<Kind extends string>(kind: Kind, code: number): Codec<Kind, IdRange> {
  return {
    code,
    write(out, { id, lastId }) {
      appendId(out, id);
      appendId(out, lastId);
    },
    read: (reader, stream) => ({ kind, stream, id: reader.readId(), lastId: reader.readId() }),
  };
}

function relocateEntries(effect: On<string, IdRange & { position: Position }>, { usage }: Database): void {
  const { entries } = effect.stream;
  usage.countEntries(entries, -1);
  entries.relocateRange(effect.id, effect.lastId, effect.position);
  usage.countEntries(entries, 1);
}

function trimRange({ stream, id, lastId }: On<string, IdRange>, { usage }: Database): void {
  usage.countEntries(stream.entries, -1);
  stream.entries.deleteRange(id, lastId);
  stream.maxTrimmedId = getMaxId(stream.maxTrimmedId, lastId);
  usage.countEntries(stream.entries, 1);
}
