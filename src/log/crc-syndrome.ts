// CRC-32 is linear, so the syndrome (stored checksum XOR computed checksum) depends only on which bits changed. Running
// the CRC register backwards from the syndrome yields, at each byte, the one 32-bit error pattern that would explain
// it if the error started there. One pass therefore locates an error of one byte.
//
// A single flipped bit is always located. In up to 11,450 bytes, two flipped bits never have the syndrome of a single
// flipped bit. Random corruption of n bits looks like one flipped bit with probability n / 2^32.

const REFLECTED_POLYNOMIAL = 0xedb88320;
const CHECKSUM_BYTES = 4;

/** XOR of the byte at `offset` with `mask` undoes the error. */
export interface ErrorPattern {
  readonly offset: number;
  readonly mask: number;
}

/** Returns every single-byte error that yields `syndrome` in a message of `byteCount` bytes. */
export function locateByteErrors(syndrome: number, byteCount: number): ErrorPattern[] {
  const patterns: ErrorPattern[] = [];
  let mask = syndrome | 0;
  for (let offset = byteCount - 1; offset >= 0; offset--) {
    for (let bit = 0; bit < 8; bit++) mask = mask < 0 ? ((mask ^ REFLECTED_POLYNOMIAL) << 1) | 1 : mask << 1;
    if (mask > 0 && mask <= 0xff) patterns.push({ offset, mask });
  }
  return patterns;
}

export function isSingleBit(value: number): boolean {
  return value !== 0 && (value & (value - 1)) === 0;
}

/** The buffer offsets of a little-endian checksum and of the bytes that it covers. */
interface ChecksumLayout {
  readonly checksumOffset: number;
  readonly start: number;
  readonly end: number;
}

/** Returns the single flipped bit that yields `syndrome`, in the covered bytes or in the checksum itself. */
export function locateBitError(syndrome: number, layout: ChecksumLayout): ErrorPattern | undefined {
  const { checksumOffset, start, end } = layout;
  if (isSingleBit(syndrome)) {
    const byteIndex = CHECKSUM_BYTES - 1 - (Math.clz32(syndrome) >> 3);
    return { offset: checksumOffset + byteIndex, mask: syndrome >>> (8 * byteIndex) };
  }
  const error = locateByteErrors(syndrome, end - start).find(({ mask }) => isSingleBit(mask));
  return error && { offset: start + error.offset, mask: error.mask };
}

/** Returns each way to flip one bit of a little-endian field at `fieldOffset`, with the value that the field then has. */
export function listBitFlips(value: number, fieldOffset: number, bitCount: number) {
  return Array.from({ length: bitCount }, (_, bit) => ({
    offset: fieldOffset + (bit >> 3),
    mask: 1 << (bit & 7),
    value: (value ^ (1 << bit)) >>> 0,
  }));
}
