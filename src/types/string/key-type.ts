import { appendText } from '../../keyspace/effect-bytes.ts';
import type { EffectOf } from '../../keyspace/effects.ts';
import {
  BASIC_HEAD_FIELDS,
  type BasicHead,
  fromBasicHead,
  type KeyType,
  MAX_RECORD_BYTES,
  toBasicHead,
} from '../../keyspace/key-type.ts';
import { STRING_KEY_BYTES, StringKey } from './string-key.ts';

type StringEffect = EffectOf<'setValue', { key: StringKey; value: string }>;

const STRING = 7;
const VALUE = 8;

type Head = BasicHead<typeof STRING>;
type Body = [code: typeof VALUE, part: string];

export const STRING_TYPE: KeyType<StringKey, StringEffect, Head, Body> = {
  createCode: 13,
  keyBytes: STRING_KEY_BYTES,
  createKey: (number, database, name) => new StringKey(number, database, name),
  isEmpty: () => false,
  generateCopyEffects: (key, { value }) => [{ kind: 'setValue', key, value }],
  effects: {
    setValue: {
      fields: { value: 'value' },
      changesKey: true,
      packed: {
        code: 15,
        write: (out, { value }) => appendText(out, value),
        read: (reader, key) => ({ kind: 'setValue', key, value: reader.readText() }),
      },
      applyEffect({ key, value }) {
        key.value = value;
      },
    },
  },
  snapshot: {
    headCode: STRING,
    layouts: { [STRING]: ['string', ...BASIC_HEAD_FIELDS], [VALUE]: ['value', 'value'] },
    captureKey: (key) => generateRecords(toBasicHead(STRING, key), key.value),
    restoreKey(head) {
      const key = fromBasicHead(STRING_TYPE, head);
      return {
        key,
        applyRecord([, part]) {
          key.value += part;
        },
      };
    },
  },
};

function* generateRecords(head: Head, value: string): Generator<Head | Body> {
  yield head;
  for (let offset = 0; offset < value.length; offset += MAX_RECORD_BYTES)
    yield [VALUE, value.slice(offset, offset + MAX_RECORD_BYTES)];
}
