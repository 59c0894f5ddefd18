// zstd for small blocks. `zstdDecompressSync` creates a native context per call, which takes four times as long as
// decoding 4 KB. The native handle of a stream can be reused instead. That handle is undocumented, so it is used only
// if a round-trip test succeeds.
import { constants, createZstdCompress, createZstdDecompress, zstdCompressSync, zstdDecompressSync } from 'node:zlib';

/** Level 1 is used because level 6 takes several times as long, and makes 4 KB blocks only 3% to 6% smaller. */
export const ZSTD_OPTIONS = { params: { [constants.ZSTD_c_compressionLevel]: 1 } };

/**
 * Compresses or decompresses `length` bytes of `source` into `target`, as one zstd frame. Returns the output size,
 * which must be at most `maxBytes`.
 */
export type BlockCodec = (
  source: Uint8Array,
  sourceOffset: number,
  length: number,
  target: Uint8Array,
  targetOffset: number,
  maxBytes: number,
) => number;

interface StreamInternals extends NodeJS.EventEmitter {
  readonly _handle: { writeSync(flush: number, ...ranges: Parameters<BlockCodec>): void };
  /** The remaining output capacity and the unconsumed input bytes after the last `writeSync` call. */
  readonly _writeState: Uint32Array;
  readonly destroyed: boolean;
}

export function createBlockCompressor(): BlockCodec {
  const compress = (block: Uint8Array) => zstdCompressSync(block, ZSTD_OPTIONS);
  return canReuseHandles() ? wrapHandle(() => createZstdCompress(ZSTD_OPTIONS)) : wrapFunction(compress);
}

export function createBlockDecompressor(): BlockCodec {
  return canReuseHandles() ? wrapHandle(createZstdDecompress) : wrapFunction(zstdDecompressSync);
}

export function canReuseHandles(): boolean {
  const original = Buffer.from('probe '.repeat(20));
  const [compressed, decoded] = [Buffer.alloc(original.length), Buffer.alloc(original.length)];
  try {
    const length = wrapHandle(createZstdCompress)(original, 0, original.length, compressed, 0, compressed.length);
    wrapHandle(createZstdDecompress)(compressed, 0, length, decoded, 0, decoded.length);
    return decoded.equals(original);
  } catch {
    return false;
  }
}

function wrapHandle(createStream: () => NodeJS.EventEmitter): BlockCodec {
  const openStream = () => createStream().on('error', () => undefined) as StreamInternals;
  let stream = openStream();
  return (source, sourceOffset, length, target, targetOffset, maxBytes) => {
    stream._handle.writeSync(constants.ZSTD_e_end, source, sourceOffset, length, target, targetOffset, maxBytes);
    if (!stream.destroyed && stream._writeState[1] === 0) return maxBytes - stream._writeState[0];
    stream = openStream();
    throw new Error(`zstd could not convert a block of ${length} bytes into at most ${maxBytes}`);
  };
}

function wrapFunction(convert: (input: Uint8Array) => Buffer): BlockCodec {
  return (source, sourceOffset, length, target, targetOffset, maxBytes) => {
    const output = convert(source.subarray(sourceOffset, sourceOffset + length));
    target.subarray(targetOffset, targetOffset + maxBytes).set(output);
    return output.length;
  };
}
