const WORD = 2 ** 32;
/** A 64-bit integer whose high word is below this limit is exactly representable as a double. */
const EXACT_HIGH_WORDS = 2 ** 21;

export const ID_DIGITS = 32;

/** An ID's `ms` and `seq` as four 32-bit words. The words are stored signed, to avoid boxing, and compared unsigned. */
export interface IdWords {
  readonly msHigh: number;
  readonly msLow: number;
  readonly seqHigh: number;
  readonly seqLow: number;
}

/** The `ms` or `seq` part of an ID: a number if it is a safe integer, and otherwise a bigint. */
export type Uint64 = number | bigint;

export class StreamId implements IdWords {
  static readonly MIN = new StreamId(0, 0, 0, 0);
  static readonly MAX = new StreamId(-1, -1, -1, -1);

  readonly msHigh: number;
  readonly msLow: number;
  readonly seqHigh: number;
  readonly seqLow: number;

  constructor(msHigh: number, msLow: number, seqHigh: number, seqLow: number) {
    this.msHigh = msHigh | 0;
    this.msLow = msLow | 0;
    this.seqHigh = seqHigh | 0;
    this.seqLow = seqLow | 0;
  }

  static of(ms: Uint64, seq: Uint64): StreamId {
    return new StreamId(getUpperWord(ms), getLowerWord(ms), getUpperWord(seq), getLowerWord(seq));
  }

  static from(words: IdWords): StreamId {
    return new StreamId(words.msHigh, words.msLow, words.seqHigh, words.seqLow);
  }

  get ms(): Uint64 {
    return joinUint64(this.msHigh, this.msLow);
  }

  get seq(): Uint64 {
    return joinUint64(this.seqHigh, this.seqLow);
  }

  hasSameMs(other: IdWords): boolean {
    return this.msLow === other.msLow && this.msHigh === other.msHigh;
  }

  /** Returns the next higher ID, or undefined for the maximum ID. */
  next(): StreamId | undefined {
    const { msHigh, msLow, seqHigh, seqLow } = this;
    if (seqLow !== -1) return new StreamId(msHigh, msLow, seqHigh, seqLow + 1);
    if (seqHigh !== -1) return new StreamId(msHigh, msLow, seqHigh + 1, 0);
    if (msLow !== -1) return new StreamId(msHigh, msLow + 1, 0, 0);
    return msHigh === -1 ? undefined : new StreamId(msHigh + 1, 0, 0, 0);
  }

  /** Returns the next lower ID, or undefined for 0-0. */
  previous(): StreamId | undefined {
    const { msHigh, msLow, seqHigh, seqLow } = this;
    if (seqLow !== 0) return new StreamId(msHigh, msLow, seqHigh, seqLow - 1);
    if (seqHigh !== 0) return new StreamId(msHigh, msLow, seqHigh - 1, -1);
    if (msLow !== 0) return new StreamId(msHigh, msLow - 1, -1, -1);
    return msHigh === 0 ? undefined : new StreamId(msHigh - 1, -1, -1, -1);
  }

  /** Returns hexadecimal digit `index` of 32, counted from the most significant. */
  getDigit(index: number): number {
    const word = index < 16 ? (index < 8 ? this.msHigh : this.msLow) : index < 24 ? this.seqHigh : this.seqLow;
    return (word >>> (28 - 4 * (index & 7))) & 15;
  }

  /** Counts the leading hexadecimal digits that this ID shares with `other`. */
  countSharedDigits(other: StreamId): number {
    if (this.msHigh !== other.msHigh) return Math.clz32(this.msHigh ^ other.msHigh) >> 2;
    if (this.msLow !== other.msLow) return 8 + (Math.clz32(this.msLow ^ other.msLow) >> 2);
    if (this.seqHigh !== other.seqHigh) return 16 + (Math.clz32(this.seqHigh ^ other.seqHigh) >> 2);
    return 24 + (Math.clz32(this.seqLow ^ other.seqLow) >> 2);
  }

  toString(): string {
    return `${this.ms}-${this.seq}`;
  }
}

export function compareIds(a: IdWords, b: IdWords): number {
  return compareWords(a.msHigh, a.msLow, a.seqHigh, a.seqLow, b);
}

export function getMaxId(a: StreamId, b: StreamId): StreamId {
  return compareIds(a, b) < 0 ? b : a;
}

export function compareWords(msHigh: number, msLow: number, seqHigh: number, seqLow: number, other: IdWords): number {
  if (msHigh !== other.msHigh) return compareUnsigned(msHigh, other.msHigh);
  if (msLow !== other.msLow) return compareUnsigned(msLow, other.msLow);
  if (seqHigh !== other.seqHigh) return compareUnsigned(seqHigh, other.seqHigh);
  return seqLow === other.seqLow ? 0 : compareUnsigned(seqLow, other.seqLow);
}

function compareUnsigned(a: number, b: number): number {
  return a >>> 0 < b >>> 0 ? -1 : 1;
}

function getUpperWord(value: Uint64): number {
  return typeof value === 'number' ? value / WORD : Number(value >> 32n);
}

function getLowerWord(value: Uint64): number {
  return typeof value === 'number' ? value : Number(value & 0xffffffffn);
}

function joinUint64(high: number, low: number): Uint64 {
  return high >>> 0 < EXACT_HIGH_WORDS ? high * WORD + (low >>> 0) : (BigInt(high >>> 0) << 32n) | BigInt(low >>> 0);
}
