// Decoding a string costs more than the rest of parsing a command, and names and keys repeat. Short strings are
// therefore interned in a direct-mapped cache, hashed four bytes at a time.
import type { ByteBuffer } from '../base/byte-buffer.ts';

const SLOT_BITS = 13;
const SLOTS = 2 ** SLOT_BITS;
const WORDS_PER_SLOT = 16;
const MAX_INTERNED_BYTES = 4 * (WORDS_PER_SLOT - 1);

/** Each slot has one word for the length and the case flag, followed by the bytes of the string. */
const signatures = new Int32Array(SLOTS * WORDS_PER_SLOT).fill(-1);
const internedStrings: string[] = new Array(SLOTS).fill('');

/** Decodes a byte range as latin1. `toLowerCase` is ignored above `MAX_INTERNED_BYTES`, which no keyword reaches. */
export function internText(source: ByteBuffer, start: number, end: number, toLowerCase: boolean): string {
  const length = end - start;
  if (length > MAX_INTERNED_BYTES) return source.bytes.toString('latin1', start, end);
  const { view } = source;
  const kind = toLowerCase ? length + MAX_INTERNED_BYTES + 1 : length;
  // The last word overlaps the previous one, to avoid reading past `end`.
  let last = 0;
  if (length >= 4) last = view.getInt32(end - 4, true);
  else for (let offset = start; offset < end; offset++) last = (last << 8) | view.getUint8(offset);
  let hash = Math.imul(last ^ kind, 0x9e3779b1);
  for (let offset = start; offset < end - 4; offset += 4)
    hash = Math.imul(hash ^ view.getInt32(offset, true), 0x9e3779b1);
  const slot = hash >>> (32 - SLOT_BITS);
  let word = slot * WORDS_PER_SLOT;
  let isSame = signatures[word++] === kind && signatures[word++] === last;
  for (let offset = start; isSame && offset < end - 4; offset += 4)
    isSame = signatures[word++] === view.getInt32(offset, true);
  return isSame ? internedStrings[slot] : addInternedText(source, start, end, slot, kind, last);
}

function addInternedText(
  { bytes, view }: ByteBuffer,
  start: number,
  end: number,
  slot: number,
  kind: number,
  last: number,
): string {
  let word = slot * WORDS_PER_SLOT;
  signatures[word++] = kind;
  signatures[word++] = last;
  for (let offset = start; offset < end - 4; offset += 4) signatures[word++] = view.getInt32(offset, true);
  const text = bytes.toString('latin1', start, end);
  internedStrings[slot] =
    kind > MAX_INTERNED_BYTES ? text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase()) : text;
  return internedStrings[slot];
}
