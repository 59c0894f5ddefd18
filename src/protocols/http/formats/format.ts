import type { ByteBuffer } from '../../../base/byte-buffer.ts';
import type { Request } from '../../../execution/request.ts';
import type { SliceEncoder } from './large-value.ts';
import type { StringScan } from './string-scan.ts';

/** A stream entry as its ID followed by field names and values. A deleted pending entry has only the ID. */
export type EntryParts = Request;

export interface EntryEncoder {
  appendEntry(out: ByteBuffer, entry: EntryParts, isFirst: boolean): void;
  /** Encodes the same value as `appendEntry`, for an entry that is read in slices. */
  createSliceEncoder(id: string, scan: StringScan, isFirst: boolean): SliceEncoder;
}

/** A response encoding, JSON or MessagePack. Entry lists are encoded incrementally, so they can have any size. */
export interface Format extends EntryEncoder {
  readonly contentType: string;
  encodeValue(value: object): string | Buffer;
  /** Encodes the response up to its first entry. The result's length does not depend on the arguments. */
  encodePrefix(entryCount: number, otherMemberCount: number): Buffer;
  /** Encodes an ASCII-only `value` as an element of the entry list, in Latin-1. */
  encodeListItem(value: object, isFirst: boolean): string;
  /** Encodes the end of the entry list, and `otherMembers`. */
  encodeSuffix(otherMembers: object): Buffer;
}

export function getPart({ source, starts, ends }: EntryParts, index: number): Buffer {
  return source.bytes.subarray(starts[index], ends[index]);
}

/** Up to this `entry.count`, pairwise name comparison is faster than a Set. */
const MAX_PAIRWISE_PARTS = 24;

export function hasRepeatedName(entry: EntryParts): boolean {
  if (entry.count <= MAX_PAIRWISE_PARTS && !hasSimilarNames(entry)) return false;
  const names = new Set<string>();
  for (let index = 1; index < entry.count; index += 2) names.add(entry.getText(index));
  return 1 + 2 * names.size < entry.count;
}

/** Returns true if two field names may be equal: they have the same length, first byte and last byte. */
function hasSimilarNames({ source: { bytes }, starts, ends, count }: EntryParts): boolean {
  for (let a = 3; a < count; a += 2) {
    for (let b = 1; b < a; b += 2) {
      const isSameLength = ends[a] - starts[a] === ends[b] - starts[b];
      if (isSameLength && bytes[starts[a]] === bytes[starts[b]] && bytes[ends[a] - 1] === bytes[ends[b] - 1])
        return true;
    }
  }
  return false;
}

/** Returns the base64 representation of `entry`, which preserves binary data and duplicate names. */
export function toBase64Entry(entry: EntryParts): object {
  const pairs: string[][] = [];
  for (let index = 1; index < entry.count; index += 2) {
    pairs.push([getPart(entry, index).toString('base64'), getPart(entry, index + 1).toString('base64')]);
  }
  return { id: entry.getText(0), base64: pairs };
}
