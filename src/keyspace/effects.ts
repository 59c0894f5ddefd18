// The log stores effects, not commands. A command resolves everything that depends on the clock or on randomness, so
// its effects produce the same state live and in replay. This file has the effects that are common to all key types.
import type { Int64 } from '../base/int64.ts';
import { Database } from './database.ts';
import type { Key } from './key.ts';
import type { EffectFormat, KeyType } from './key-type.ts';
import type { Keyspace } from './keyspace.ts';

/** An effect refers to its key as `key` or as `stream`. `createKey`, `flush` and `allocatePages` have neither. */
export interface AnyEffect {
  readonly kind: string;
  readonly key?: Key;
  readonly stream?: Key;
}

export type EffectOf<Kind extends string, Fields> = Readonly<{ kind: Kind } & Fields>;

export type KeyEffect =
  | EffectOf<'createKey', { type: string; database: number; number: number; name: string }>
  | EffectOf<'removeKey', { key: Key }>
  | EffectOf<'renameKey', { key: Key; name: string; number: number }>
  | EffectOf<'setExpiry', { key: Key; atMs: Int64 | null }>
  | EffectOf<'flush', { database: number }>
  /** Reserves the logical pages below `endPage` for a compacted segment, before its file is created. */
  | EffectOf<'allocatePages', { endPage: number }>;

export const KEY_EFFECT_FORMATS: { readonly [E in KeyEffect as E['kind']]: EffectFormat<E> } = {
  createKey: { fields: { type: 'type', database: 'database', number: 'number', name: 'name' }, changesKey: true },
  removeKey: { fields: {}, changesKey: true },
  renameKey: { fields: { name: 'name', number: 'number' }, changesKey: true },
  setExpiry: { fields: { atMs: 'atMs' }, changesKey: true },
  flush: { fields: { database: 'database' }, changesKey: true },
  allocatePages: { fields: { endPage: 'endPage' }, changesKey: false },
};

export function getEffectKey(effect: AnyEffect): Key | undefined {
  return effect.stream ?? effect.key;
}

export function applyKeyEffect(keyspace: Keyspace, effect: KeyEffect, keyTypes: Record<string, KeyType>): void {
  const { databases } = keyspace;
  switch (effect.kind) {
    case 'createKey':
      databases[effect.database].add(keyTypes[effect.type].createKey(effect.number, effect.database, effect.name));
      keyspace.nextKeyNumber = effect.number + 1;
      return;
    case 'removeKey':
      databases[effect.key.database].remove(effect.key);
      return;
    case 'renameKey':
      databases[effect.key.database].rename(effect.key, effect.name, effect.number);
      keyspace.nextKeyNumber = effect.number + 1;
      return;
    case 'setExpiry': {
      const { expiries } = databases[effect.key.database];
      expiries.remove(effect.key);
      effect.key.expiresAtMs = effect.atMs ?? undefined;
      expiries.add(effect.key);
      return;
    }
    case 'flush':
      databases[effect.database] = new Database(effect.database);
      return;
    case 'allocatePages':
      keyspace.compactedEndPage = effect.endPage;
      return;
    default:
      effect satisfies never;
  }
}
