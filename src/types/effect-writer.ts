import type { ByteBuffer } from '../base/byte-buffer.ts';
import { appendHeader, appendText, appendVarint } from '../keyspace/effect-bytes.ts';
import { getEffectKey } from '../keyspace/effects.ts';
import { msgpack } from '../keyspace/msgpack.ts';
import {
  ANY_KEY_TYPES,
  type Effect,
  MSGPACK_CODE,
  REMOVE_KEY_CODE,
  serializeEffectFields,
  TYPE_EFFECTS,
} from './effects.ts';
import { ADD_CODEC, TRIM_CODEC } from './stream/entry-effects.ts';
import { ACKNOWLEDGE_CODEC, DELIVER_CODEC, type OnConsumer } from './stream/group-effects.ts';

const NO_KEY = { database: 0, number: 0 };

/** Appends `effect` to `out`. The switch gives the most frequent effects monomorphic call sites. */
export function encodeEffect(out: ByteBuffer, effect: Effect): void {
  switch (effect.kind) {
    case 'add':
      appendHeader(out, ADD_CODEC.code, effect.stream);
      ADD_CODEC.write(out, effect);
      return;
    case 'trim':
      appendHeader(out, TRIM_CODEC.code, effect.stream);
      TRIM_CODEC.write(out, effect);
      return;
    case 'deliver':
      appendHeader(out, DELIVER_CODEC.code, effect.stream);
      DELIVER_CODEC.write(out, effect);
      return;
    case 'acknowledge':
      appendHeader(out, ACKNOWLEDGE_CODEC.code, effect.stream);
      ACKNOWLEDGE_CODEC.write(out, effect);
      return;
    case 'createKey':
      appendHeader(out, ANY_KEY_TYPES[effect.type].createCode, effect);
      appendText(out, effect.name);
      return;
    case 'removeKey':
      appendHeader(out, REMOVE_KEY_CODE, effect.key);
      return;
    default:
      encodeOtherEffect(out, effect);
  }
}

function encodeOtherEffect(out: ByteBuffer, effect: Effect): void {
  const codec = TYPE_EFFECTS.get(effect.kind)?.packed;
  appendHeader(out, codec?.code ?? MSGPACK_CODE, getEffectKey(effect) ?? NO_KEY);
  if (codec) {
    codec.write(out, effect);
  } else {
    const { group, consumer } = effect as Partial<OnConsumer>;
    const fields = msgpack.pack(serializeEffectFields(effect));
    for (const number of [group?.number, consumer?.number, fields.length]) appendVarint(out, number ?? 0);
    out.appendBytes(fields);
  }
}
