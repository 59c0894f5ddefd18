// An entry's encoding depends on whether its strings are UTF-8 and its names are unique. So a large entry is read twice
// in chunks: first by `scanStrings`, and then by the encoder.
import { isUtf8 } from 'node:buffer';
import { randomBytes } from 'node:crypto';
import { Xxh64 } from '@node-rs/xxhash';
import type { ByteBuffer } from '../../../base/byte-buffer.ts';
import type { ReplyReader } from '../reply-reader.ts';
import { StringReader, type StringVisitor } from './large-value.ts';

const MAX_UTF8_SEQUENCE_BYTES = 4;
/** The seed is random, so that a client cannot construct hash collisions. */
const HASH_SEED = randomBytes(8).readBigUInt64LE();

export type StringScan = Readonly<
  Pick<StringScanner, 'binaryFlags' | 'byteCount' | 'hasBinaryName' | 'hasRepeatedName'>
>;

/** Scans the next `stringCount` bulk strings, and leaves them unread. */
export async function scanStrings(replies: ReplyReader, stringCount: number): Promise<StringScan> {
  const scanner = new StringScanner(stringCount);
  const lookahead = replies.createLookahead(scanner.bufferedBytes);
  const reader = new StringReader(lookahead, stringCount, scanner);
  while (!reader.readAvailable(undefined)) await lookahead.readMore();
  replies.releaseLookahead();
  const { binaryFlags, byteCount, hasBinaryName, hasRepeatedName } = scanner;
  return { binaryFlags, byteCount, hasBinaryName, hasRepeatedName };
}

class StringScanner implements StringVisitor<undefined> {
  /** Element `i` is 1 if string `i` is not UTF-8. */
  readonly binaryFlags: Uint8Array;
  byteCount = 0;
  hasBinaryName = false;
  /** Names are compared by 64-bit hash. A collision only selects the base64 representation, which is lossless. */
  hasRepeatedName = false;
  /** A hash table with linear probing, at most half full. 0 marks an empty slot. */
  private readonly nameHashes: BigUint64Array;
  private readonly hasher = new Xxh64(HASH_SEED);
  private index = 0;

  constructor(stringCount: number) {
    this.binaryFlags = new Uint8Array(stringCount);
    this.nameHashes = new BigUint64Array(stringCount + 1);
  }

  get bufferedBytes(): number {
    return this.binaryFlags.byteLength + this.nameHashes.byteLength;
  }

  startString(_context: undefined, index: number, byteCount: number): void {
    this.index = index;
    this.byteCount += byteCount;
  }

  visitSlice(_context: undefined, source: ByteBuffer, start: number, end: number, isLast: boolean): number {
    const isName = this.index % 2 === 0;
    const sliceEnd = isLast ? end : findLastSequenceStart(source.bytes, start, end);
    const slice = source.slice(start, sliceEnd);
    if (!isUtf8(slice)) {
      this.binaryFlags[this.index] = 1;
      this.hasBinaryName ||= isName;
    }
    if (isName && this.binaryFlags.length > 2 && !this.hasRepeatedName) {
      this.hasher.update(slice);
      if (isLast) this.addNameHash();
    }
    return sliceEnd;
  }

  private addNameHash(): void {
    const { nameHashes, hasher } = this;
    const hash = hasher.digest() || 1n;
    hasher.reset(HASH_SEED);
    let slot = Number(BigInt.asUintN(30, hash)) % nameHashes.length;
    while (nameHashes[slot] !== 0n && nameHashes[slot] !== hash) slot = (slot + 1) % nameHashes.length;
    this.hasRepeatedName = nameHashes[slot] === hash;
    nameHashes[slot] = hash;
  }
}

/**
 * Returns the start offset of the last UTF-8 sequence before `end`, or `end` if the last four bytes are all
 * continuation bytes.
 */
function findLastSequenceStart(bytes: Buffer, start: number, end: number): number {
  for (let offset = end - 1; offset >= Math.max(start, end - MAX_UTF8_SEQUENCE_BYTES); offset--) {
    if ((bytes[offset] & 0xc0) !== 0x80) return offset;
  }
  return end;
}
