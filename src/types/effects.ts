// The effects of all key types, and the lookup tables that are derived from the registry.
//
//   packed:       code  database  key  fields ...
//   MessagePack:  0     database  key  group  consumer  length  map
import { createRecordCodec } from '../base/record-codec.ts';
import { type AnyEffect, KEY_EFFECT_FORMATS, type KeyEffect } from '../keyspace/effects.ts';
import type { EffectFormat, EffectType, KeyType } from '../keyspace/key-type.ts';
import { KEY_TYPES } from './registry.ts';

export { getEffectKey } from '../keyspace/effects.ts';

type EffectOfType<Type> = Type extends { generateCopyEffects(...keys: never[]): Iterable<infer E> } ? E : never;

export type Effect = KeyEffect | EffectOfType<(typeof KEY_TYPES)[keyof typeof KEY_TYPES]>;

export const MSGPACK_CODE = 0;
export const REMOVE_KEY_CODE = 9;

/** The registry, for code that is independent of the key type. */
export const ANY_KEY_TYPES: Record<string, KeyType> = KEY_TYPES;

/** Maps the kind of each type-specific effect to its `EffectType` and the name of its key type. */
export const TYPE_EFFECTS = new Map<string, EffectType & { readonly typeName: string }>(
  Object.entries(ANY_KEY_TYPES).flatMap(([typeName, { effects }]) =>
    Object.entries(effects).map(([kind, effectType]) => [kind, { ...effectType, typeName }] as const),
  ),
);

const FORMATS = new Map<string, EffectFormat<AnyEffect>>([...Object.entries(KEY_EFFECT_FORMATS), ...TYPE_EFFECTS]);
const FIELD_CODECS = Object.fromEntries(
  FORMATS.entries().map(([kind, { fields }]) => [
    kind,
    createRecordCodec<Pick<AnyEffect, 'kind'>>({ kind: 'kind', ...fields }),
  ]),
);

/** Whether `effect` aborts a transaction that watches its key. */
export function isKeyChange({ kind }: Effect): boolean {
  return FORMATS.get(kind)?.changesKey === true;
}

/** Returns the fields of `effect` for MessagePack, except its key, group and consumer, which are stored as numbers. */
export function serializeEffectFields(effect: Effect): Record<string, unknown> {
  return FIELD_CODECS[effect.kind].encode(effect);
}

export function deserializeEffectFields(serialized: Record<string, unknown>): AnyEffect {
  const kind = String(serialized.kind);
  if (!FORMATS.has(kind)) throw new Error(`unknown effect kind ${JSON.stringify(kind)}`);
  return FIELD_CODECS[kind].decode(serialized);
}
