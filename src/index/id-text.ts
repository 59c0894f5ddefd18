import { CR, countDecimalDigits, DOLLAR, LF, MINUS, writeDigits, ZERO } from '../base/ascii.ts';
import { ByteBuffer } from '../base/byte-buffer.ts';
import { StreamId, type Uint64 } from './stream-id.ts';

const NINE = ZERO + 9;
/** Integers are formatted in groups of nine decimal digits, so that each group fits in 32 bits. */
const BILLION = 1e9;
const BUFFER_BYTES = 64;

/** Caches the last ID written and its RESP encoding. Consecutive IDs are often equal or differ by 1. */
const last = { msHigh: 0, msLow: 0, seqHigh: 0, seqLow: 0, start: 0 };
const bulk = new ByteBuffer(BUFFER_BYTES);
const { bytes } = bulk;
formatId(StreamId.MIN);

/** Appends an ID as a RESP bulk string. */
export function appendIdBulk(out: ByteBuffer, id: StreamId): void {
  const step = id.seqLow - last.seqLow;
  const hasSamePrefix = id.hasSameMs(last) && id.seqHigh === last.seqHigh;
  // If `id.seqLow` is 0, a `step` of 1 is a 32-bit wraparound from -1, not an increment of the sequence number.
  if (!hasSamePrefix || (step !== 0 && (step !== 1 || id.seqLow === 0 || !incrementDigits()))) formatId(id);
  last.seqLow = id.seqLow;
  out.append(bulk, last.start, BUFFER_BYTES);
}

/** Increments the sequence number's digits in place. Returns false on overflow. */
function incrementDigits(): boolean {
  let offset = BUFFER_BYTES - 3;
  while (bytes[offset] === NINE) bytes[offset--] = ZERO;
  return bytes[offset]++ >= ZERO;
}

function formatId(id: StreamId): void {
  const textEnd = prependCrlf(BUFFER_BYTES);
  const dash = prependUint64(textEnd, id.seq) - 1;
  bytes[dash] = MINUS;
  const textStart = prependUint64(dash, id.ms);
  last.start = prependDigits(prependCrlf(textStart), textEnd - textStart) - 1;
  bytes[last.start] = DOLLAR;
  last.msHigh = id.msHigh;
  last.msLow = id.msLow;
  last.seqHigh = id.seqHigh;
}

// Each `prepend` function writes backwards from `end`, and returns the start offset.

function prependCrlf(end: number): number {
  bytes[end - 1] = LF;
  bytes[end - 2] = CR;
  return end - 2;
}

function prependUint64(end: number, half: Uint64): number {
  if (typeof half === 'bigint') {
    const billion = BigInt(BILLION);
    return prependUint64(prependDigits(end, Number(half % billion), 9), Number(half / billion));
  }
  if (half < BILLION) return prependDigits(end, half);
  const billions = Math.floor(half / BILLION);
  return prependUint64(prependDigits(end, half - billions * BILLION, 9), billions);
}

function prependDigits(end: number, value: number, digits = countDecimalDigits(value)): number {
  writeDigits(bytes, end - digits, end, value);
  return end - digits;
}
