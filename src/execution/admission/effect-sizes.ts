// Upper bounds on the encoded size of each effect, excluding its text. See `types/effect-writer.ts`.

import { isAscii } from 'node:buffer';
import type { Request } from '../request.ts';

/** The encoded size of the effect code, the database number and the key number. */
const SUBJECT_BYTES = 10;
const ID_BYTES = 20;
const NUMBER_BYTES = 5;
const LONG_BYTES = 10;
const HEADER_BYTES = SUBJECT_BYTES + ID_BYTES;

export const EFFECT_BYTES = {
  /** The size of `add` includes the ID and the array headers in the entry's payload. */
  add: HEADER_BYTES + LONG_BYTES + NUMBER_BYTES + 64,
  delete: HEADER_BYTES,
  trim: HEADER_BYTES,
  cut: HEADER_BYTES + ID_BYTES,
  acknowledge: HEADER_BYTES + NUMBER_BYTES,
  deliver: HEADER_BYTES + 2 * NUMBER_BYTES + LONG_BYTES + 1,
  assign: HEADER_BYTES + 2 * NUMBER_BYTES + 2 * LONG_BYTES,
  release: HEADER_BYTES + NUMBER_BYTES + LONG_BYTES,
  removeKey: SUBJECT_BYTES,
  /** The size of an effect that has one string field: a key name, a value or a member. */
  text: SUBJECT_BYTES + 8 + NUMBER_BYTES,
  remember: HEADER_BYTES + 3 * NUMBER_BYTES,
  /** The size of a MessagePack effect with up to three short fields. UTF-8 can double the size of its text. */
  record: 96,
  /** The size of a `createGroup`, `moveGroup`, `setIds`, `setRetention` or `setPolicy` effect. */
  largeRecord: 192,
};

/** The log bytes for acknowledging an entry, removing it under ACKED, and deleting it from an internal stream. */
export const MAX_ACKNOWLEDGEMENT_BYTES = EFFECT_BYTES.acknowledge + EFFECT_BYTES.cut + EFFECT_BYTES.delete;
/** The log bytes that can follow any change to a group: an ACKED trim, and the removal of an empty internal stream. */
export const POST_COMMAND_BYTES = EFFECT_BYTES.trim + EFFECT_BYTES.removeKey;
/** The maximum length of the prefix that an internal key's name adds to its stream's name. */
export const INTERNAL_KEY_PREFIX_BYTES = 16;

/** Returns an upper bound on the snapshot size of argument `index`. */
export function getEncodedBytes(request: Request, index: number): number {
  const bytes = request.source.slice(request.starts[index], request.ends[index]);
  return isAscii(bytes) ? bytes.length : 2 * bytes.length;
}
