import { applyKeyEffect, getEffectKey, type KeyEffect } from '../keyspace/effects.ts';
import type { Key } from '../keyspace/key.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import { ANY_KEY_TYPES, type Effect, TYPE_EFFECTS } from './effects.ts';
import { ENTRY_EFFECTS } from './stream/entry-effects.ts';
import { GROUP_EFFECTS } from './stream/group-effects.ts';

/** Applies `effect`, live or in replay. The switch gives the most frequent effects monomorphic call sites. */
export function applyEffect(keyspace: Keyspace, effect: Effect): void {
  const { databases } = keyspace;
  switch (effect.kind) {
    case 'add':
      ENTRY_EFFECTS.add.applyEffect(effect, databases[effect.stream.database]);
      return;
    case 'trim':
      ENTRY_EFFECTS.trim.applyEffect(effect, databases[effect.stream.database]);
      return;
    case 'deliver':
      GROUP_EFFECTS.deliver.applyEffect(effect, databases[effect.stream.database]);
      return;
    case 'acknowledge':
      GROUP_EFFECTS.acknowledge.applyEffect(effect, databases[effect.stream.database]);
      return;
    default:
      applyOtherEffect(keyspace, effect);
  }
}

function applyOtherEffect(keyspace: Keyspace, effect: Effect): void {
  const effectType = TYPE_EFFECTS.get(effect.kind);
  if (effectType) {
    const key = getEffectKey(effect) as Key;
    const database = keyspace.databases[key.database];
    database.usage.countContents(key, -1);
    effectType.applyEffect(effect, database);
    database.usage.countContents(key, 1);
  } else {
    applyKeyEffect(keyspace, effect as KeyEffect, ANY_KEY_TYPES);
  }
}
