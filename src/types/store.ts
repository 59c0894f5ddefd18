import { countDecimalDigits, STAR } from '../base/ascii.ts';
import type { ByteBuffer } from '../base/byte-buffer.ts';
import type { Position } from '../base/position.ts';
import type { Entry } from '../index/entry-record.ts';
import { appendIdBulk } from '../index/id-text.ts';
import type { StreamId } from '../index/stream-id.ts';
import { INTERNAL_DATABASE_OFFSET, isInternalKey } from '../keyspace/key.ts';
import { KeyStore } from '../keyspace/key-store.ts';
import { applyEffect } from './apply-effect.ts';
import { encodeEffect } from './effect-writer.ts';
import type { Effect } from './effects.ts';
import type { Group } from './stream/group.ts';
import { formatInternalStreamName, generateInternalEffects, getOwnerStream } from './stream/internal-keys.ts';
import type { Stream } from './stream/stream.ts';

/** An entry's field names and values: `count` RESP bulk strings in `source`, from `start` to `end`. */
export interface Fields {
  readonly source: ByteBuffer;
  readonly start: number;
  readonly end: number;
  readonly count: number;
}

/** `*2\r\n`, as a little-endian word. */
const ARRAY_HEADER = 0x0a0d322a;
const ARRAY_HEADER_BYTES = 4;

/** Excludes the header of an entry's two-element RESP array, so that a reply can add elements. */
export function stripArrayHeader({ id, position, length }: Entry): Entry {
  return { id, position: (position + ARRAY_HEADER_BYTES) as Position, length: length - ARRAY_HEADER_BYTES };
}

/** The length of the payload that `addEntry` appends for `id` and `fields`. */
export function computeStoredBytes(id: StreamId, { start, end, count }: Fields): number {
  const { length } = String(id);
  const getLineBytes = (number: number): number => countDecimalDigits(number) + 3;
  return ARRAY_HEADER_BYTES + getLineBytes(length) + length + 2 + getLineBytes(count) + end - start;
}

/** The `KeyStore` for the registered key types, with the operations that write entry payloads to the log. */
export class Store extends KeyStore<Effect> {
  entriesAdded = 0;
  /** The total payload size of the entries added since startup, including the entries of internal streams. */
  entryBytesAdded = 0;

  override commit(effect: Effect): void {
    const { kind } = effect;
    if (kind === 'removeKey' || kind === 'flush' || kind === 'destroyGroup') this.commitDependentEffects(effect);
    super.commit(effect);
  }

  getOrCreateInternalStream(owner: Stream | Group): Stream {
    const database = getOwnerStream(owner).database + INTERNAL_DATABASE_OFFSET;
    const name = formatInternalStreamName(owner);
    return (this.find(database, name) ?? this.createKey('stream', database, name)) as Stream;
  }

  /** Stores the entry in RESP form, so that reading a run of adjacent entries is one copy. */
  addEntry(stream: Stream, id: StreamId, fields: Fields): void {
    const { payloads, nextPosition: position } = this.writer;
    const start = payloads.length;
    if (!isInternalKey(stream)) this.entriesAdded++;
    payloads.appendUint32(ARRAY_HEADER);
    appendIdBulk(payloads, id);
    payloads.appendLengthLine(STAR, fields.count);
    payloads.append(fields.source, fields.start, fields.end);
    const length = payloads.length - start;
    this.entryBytesAdded += length;
    this.commit({ kind: 'add', stream, id, position, length });
  }

  /** Adds an entry whose encoded payload is at `offset` in `source`. */
  addStoredEntry(stream: Stream, { id, length }: Entry, source: ByteBuffer, offset: number): void {
    const { payloads, nextPosition: position } = this.writer;
    payloads.append(source, offset, offset + length);
    this.commit({ kind: 'add', stream, id, position, length });
  }

  protected writeAndApply(effect: Effect): void {
    encodeEffect(this.writer.effects, effect);
    applyEffect(this.keyspace, effect);
  }

  protected commitDependentEffects(effect: Effect): void {
    for (const dependentEffect of generateInternalEffects(this.keyspace, effect)) this.commit(dependentEffect);
  }
}
