import { crc32 } from '@node-rs/crc32';
import { OperatorError } from '../base/errors.ts';
import type { CorrectionListener } from './bit-errors.ts';
import { locateBitError } from './crc-syndrome.ts';

export const FORMAT_VERSION = 2;
export const STORE_ID_BYTES = 16;
export const FILE_HEADER_BYTES = 64;

// The magic, the version and the checksum have the same offsets in every format version.
const VERSION_OFFSET = 8;
const SALT_OFFSET = 12;
const STORE_ID_OFFSET = 16;
const FIRST_PAGE_OFFSET = 32;
const EPOCH_OFFSET = 40;
const SYNCED_BYTES_OFFSET = 44;
const CHECKSUM_OFFSET = 60;

/** The header of a segment, a snapshot or the shutdown marker. */
export interface FileHeader {
  /** The data ID, in hexadecimal. All files of one data directory have the same ID. */
  readonly storeId: string;
  /** Increases when another daemon takes over the archive. */
  readonly epoch: number;
  readonly salt: number;
  /** The segment's first page number in the log. For a snapshot, the first page of the segment that follows it. */
  readonly firstPage: number;
  /** Set only in the shutdown marker: the synced offset of the segment that starts at `firstPage`. */
  readonly syncedBytes?: number;
  /** Set by `decodeFileHeader`. New files always have `FORMAT_VERSION`. */
  readonly version?: number;
}

export function encodeFileHeader(magic: string, header: FileHeader): Buffer {
  const bytes = Buffer.alloc(FILE_HEADER_BYTES);
  bytes.write(magic, 'latin1');
  bytes.writeUInt32LE(FORMAT_VERSION, VERSION_OFFSET);
  bytes.writeInt32LE(header.salt, SALT_OFFSET);
  bytes.write(header.storeId, STORE_ID_OFFSET, 'hex');
  bytes.writeBigUInt64LE(BigInt(header.firstPage), FIRST_PAGE_OFFSET);
  bytes.writeUInt32LE(header.epoch, EPOCH_OFFSET);
  bytes.writeUInt32LE(header.syncedBytes ?? 0, SYNCED_BYTES_OFFSET);
  bytes.writeUInt32LE(crc32(bytes.subarray(0, CHECKSUM_OFFSET)), CHECKSUM_OFFSET);
  return bytes;
}

/** Corrects one flipped bit in `bytes`. Returns undefined if the header is corrupt beyond that. */
export function decodeFileHeader(magic: string, bytes: Buffer, path: string, onCorrected?: CorrectionListener) {
  const syndrome = bytes.readUInt32LE(CHECKSUM_OFFSET) ^ crc32(bytes.subarray(0, CHECKSUM_OFFSET));
  const error = locateBitError(syndrome, { checksumOffset: CHECKSUM_OFFSET, start: 0, end: CHECKSUM_OFFSET });
  if (error) bytes[error.offset] ^= error.mask;
  else if (syndrome !== 0) return undefined;
  if (bytes.toString('latin1', 0, magic.length) !== magic) return undefined;
  if (error) onCorrected?.(error.offset, bytes[error.offset]);
  const version = bytes.readUInt32LE(VERSION_OFFSET);
  requireKnownFormat(version, path);
  const header: FileHeader = {
    version,
    salt: bytes.readInt32LE(SALT_OFFSET),
    storeId: bytes.toString('hex', STORE_ID_OFFSET, STORE_ID_OFFSET + STORE_ID_BYTES),
    firstPage: Number(bytes.readBigUInt64LE(FIRST_PAGE_OFFSET)),
    epoch: bytes.readUInt32LE(EPOCH_OFFSET),
    syncedBytes: bytes.readUInt32LE(SYNCED_BYTES_OFFSET),
  };
  return header;
}

export function requireKnownFormat(version: number, path: string): void {
  if (version <= FORMAT_VERSION) return;
  const versions = `format version ${version}, newer than the supported version ${FORMAT_VERSION}`;
  throw new OperatorError(`${path} has ${versions}: upgrade millrace`);
}
