// The extension point for data types. A type implements `KeyType` in its directory under types/, and has one line in
// types/registry.ts. Commit, replay, snapshots, WATCH, repair and dump then support it.
//
// All codes, effect kinds and names in these interfaces are part of the stored format. See docs/format.md.
import type { ByteBuffer } from '../base/byte-buffer.ts';
import type { Int64 } from '../base/int64.ts';
import { KIB } from '../base/limits.ts';
import type { SerializedNames } from '../base/record-codec.ts';
import type { Database } from './database.ts';
import type { FieldReader } from './effect-bytes.ts';
import type { AnyEffect } from './effects.ts';
import type { Key } from './key.ts';

export interface KeyType<
  K extends Key = Key,
  E extends AnyEffect = AnyEffect,
  Head extends SnapshotRecord = SnapshotRecord,
  Body extends SnapshotRecord = SnapshotRecord,
  Resolver = unknown,
> {
  /** The log code of a `createKey` effect for this type. */
  readonly createCode: number;
  /** The memory usage of an empty key, without its name. */
  readonly keyBytes: number;
  readonly effects: EffectTypes<K, E, Resolver>;
  readonly snapshot: SnapshotCodec<K, Head, Body>;
  createKey(number: number, database: number, name: string): K;
  /** True for a collection that commands would have removed with its last element. Repair omits such a key. */
  isEmpty(key: K): boolean;
  /** Yields the effects that copy `original` into the new key `copy`. Repair applies each before requesting the next. */
  generateCopyEffects(copy: K, original: K): Iterable<E>;
}

export interface EffectFormat<E> {
  /** The serialized names of the effect's fields, for the MessagePack encoding and for `dump`. */
  readonly fields: SerializedNames<Omit<E, 'kind' | 'key' | 'stream' | 'group' | 'consumer'>>;
  /** Whether the effect aborts a transaction that watches its key. */
  readonly changesKey: boolean;
}

export interface EffectType<K = Key, E = AnyEffect, Resolver = unknown> extends EffectFormat<E> {
  /** A compact encoding for a frequent effect. The default is MessagePack. */
  readonly packed?: PackedCodec<K, E, Resolver>;
  /** Applies `effect`. Must be deterministic and must not throw. The caller accounts for changes of `contentUsage`. */
  applyEffect(effect: E, database: Database): void;
}

export type EffectTypes<K, E extends AnyEffect, Resolver = unknown> = {
  readonly [Effect in E as Effect['kind']]: EffectType<K, Effect, Resolver>;
};

/** Encodes the fields that follow an effect's code, database and key number. */
export interface PackedCodec<K, E, Resolver> {
  readonly code: number;
  write(out: ByteBuffer, effect: E): void;
  /** `resolver` looks up objects inside `key` by number. */
  read(reader: FieldReader, key: K, resolver: Resolver): E;
}

/** A key type splits long contents into snapshot records of about this size. */
export const MAX_RECORD_BYTES = 64 * KIB;

export type SnapshotRecord = [code: number, ...fields: unknown[]];

/** The code of a snapshot's last record, whose fields are the keyspace's `nextKeyNumber` and `compactedEndPage`. */
export const END_RECORD = 6;

/** A key is stored as one `Head` record and then any number of `Body` records. */
export interface SnapshotCodec<K, Head extends SnapshotRecord, Body extends SnapshotRecord> {
  readonly headCode: Head[0];
  /** Maps each record code to the names that `dump` prints: the record's name, followed by its field names. */
  readonly layouts: { readonly [Record in Head | Body as Record[0]]: RecordLayout<Record> };
  /** Returns records for the state of `key` at this call, even if `key` changes before they are iterated. */
  captureKey(key: K): Iterable<Head | Body>;
  restoreKey(head: Head): KeyRestorer<K, Body>;
}

/** The `Head` record of a type that stores only the common fields of `Key` in it. */
export type BasicHead<Code> = [code: Code, database: number, number: number, name: string, expiresAtMs: Int64 | null];

export const BASIC_HEAD_FIELDS = ['database', 'number', 'key', 'expiresAtMs'] as const;

export function toBasicHead<Code>(code: Code, { database, number, name, expiresAtMs }: Key): BasicHead<Code> {
  return [code, database, number, name, expiresAtMs ?? null];
}

export function fromBasicHead<K extends Key>(
  keyType: Pick<KeyType<K>, 'createKey'>,
  [, database, number, name, expiresAtMs]: BasicHead<number>,
): K {
  const key = keyType.createKey(number, database, name);
  key.expiresAtMs = expiresAtMs ?? undefined;
  return key;
}

type RecordLayout<Record extends SnapshotRecord> = { readonly [Index in keyof Record]-?: string };

export interface KeyRestorer<K = Key, Body = SnapshotRecord> {
  readonly key: K;
  applyRecord(record: Body): void;
  /** Called after the last record of `key`. */
  finish?(): void;
}
