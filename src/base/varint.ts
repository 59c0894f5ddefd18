// Unsigned LEB128 integers below 2^53.

export const MAX_VARINT_BYTES = 8;

/** Writes `value` at `start`, and returns the end offset. */
export function writeVarint(bytes: Uint8Array, start: number, value: number): number {
  if (value <= 0xffffffff) return writeWord(bytes, start, value | 0);
  for (let i = 0; i < 4; i++) bytes[start + i] = (value >>> (7 * i)) | 128;
  return writeWord(bytes, start + 4, (value / 2 ** 28) | 0);
}

/** Writes `word`, read as an unsigned 32-bit integer, as a varint at `start`. Returns the end offset. */
export function writeWord(bytes: Uint8Array, start: number, word: number): number {
  let offset = start;
  let remainingBits = word;
  for (; (remainingBits & ~127) !== 0; remainingBits >>>= 7) bytes[offset++] = remainingBits | 128;
  bytes[offset] = remainingBits;
  return offset + 1;
}

/** Moves the sign to the lowest bit, so that small values of either sign have short varints. */
export function encodeZigzag(value: number): number {
  return value < 0 ? -2 * value - 1 : 2 * value;
}

export function decodeZigzag(value: number): number {
  return value & 1 ? -(value + 1) / 2 : value / 2;
}

export class VarintReader {
  bytes: Uint8Array;
  offset = 0;

  constructor(bytes: Uint8Array) {
    this.bytes = bytes;
  }

  readVarint(): number {
    const { bytes } = this;
    let { offset } = this;
    let byte = bytes[offset++];
    // The 28 bits of the first four bytes fit in a V8 small integer, for which arithmetic is several times faster than
    // for a double.
    let low = byte & 127;
    for (let shift = 7; byte > 127 && shift < 28; shift += 7) {
      byte = bytes[offset++];
      low |= (byte & 127) << shift;
    }
    this.offset = offset;
    return byte > 127 ? low + this.readUpperBits() : low;
  }

  private readUpperBits(): number {
    let value = 0;
    for (let byte = 128, scale = 2 ** 28; byte > 127; scale *= 128) {
      byte = this.bytes[this.offset++];
      value += (byte & 127) * scale;
    }
    return value;
  }
}
