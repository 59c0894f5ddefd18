import { SORTED_SET_TYPE } from './sorted-set/key-type.ts';
import { STREAM_TYPE } from './stream/key-type.ts';
import { STRING_TYPE } from './string/key-type.ts';

/** Maps each value of `Key.type` to its `KeyType`. */
export const KEY_TYPES = {
  stream: STREAM_TYPE,
  string: STRING_TYPE,
  zset: SORTED_SET_TYPE,
};
