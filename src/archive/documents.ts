// The manifest, the catalog and the directory's record are each a line of JSON and a line with its checksum.
import { crc32 } from '@node-rs/crc32';
import { OperatorError } from '../base/errors.ts';
import { createRecordCodec, type RecordCodec, type SerializedNames } from '../base/record-codec.ts';
import { findOnlySetBit } from '../log/bit-errors.ts';
import { isSingleBit, locateByteErrors } from '../log/crc-syndrome.ts';
import { FORMAT_VERSION, requireKnownFormat } from '../log/file-header.ts';

/** A newline, a checksum of 1 to 10 digits, and a newline. */
const MIN_TRAILER_BYTES = 3;
const MAX_TRAILER_BYTES = 12;

const encodeTrailer = (json: Uint8Array | string): Buffer => Buffer.from(`\n${crc32(json)}\n`);

/** Returns the JSON line, with one flipped bit in it or in its trailer corrected, or undefined for other corruption. */
function readVerifiedJson(bytes: Uint8Array): Buffer | undefined {
  const copy = Buffer.from(bytes);
  const trailer = /\n(\d{1,10})\n$/.exec(copy.subarray(-MAX_TRAILER_BYTES).toString('latin1'));
  const json = trailer ? copy.subarray(0, -trailer[0].length) : copy;
  const syndrome = trailer && Number(trailer[1]) ^ crc32(json);
  if (syndrome === 0) return json;
  for (let trailerBytes = MIN_TRAILER_BYTES; trailerBytes <= Math.min(MAX_TRAILER_BYTES, copy.length); trailerBytes++) {
    const candidate = copy.subarray(0, -trailerBytes);
    const difference = encodeTrailer(candidate).map((byte, index) => byte ^ copy[candidate.length + index]);
    if (difference.length === trailerBytes && findOnlySetBit(difference) !== undefined) return candidate;
  }
  const error = syndrome && locateByteErrors(syndrome, json.length).find(({ mask }) => isSingleBit(mask));
  if (!error) return undefined;
  json[error.offset] ^= error.mask;
  return json;
}

export const isReadableDocument = (bytes: Uint8Array): boolean => readVerifiedJson(bytes) !== undefined;

export class DocumentCodec<T> {
  private readonly fields: RecordCodec<T>;

  constructor(names: SerializedNames<T>) {
    this.fields = createRecordCodec(names);
  }

  encode(value: T): Buffer {
    const json = JSON.stringify({ format: FORMAT_VERSION, ...this.fields.encode(value) });
    return Buffer.concat([Buffer.from(json), encodeTrailer(json)]);
  }

  /** Verifies and decodes `bytes`. `path` is used only in error messages. */
  decode(bytes: Uint8Array, path: string): T {
    const json = readVerifiedJson(bytes);
    if (json === undefined) throw new OperatorError(`${path} is corrupt, or is not a millrace file`);
    const serialized = JSON.parse(json.toString());
    requireKnownFormat(serialized.format, path);
    return this.fields.decode(serialized);
  }
}
