// A reader that follows docs/format.md and imports nothing from src/. Snapshots must be of version 1, and only the
// checksums of compacted segments are verified.
import { crc32, zstdDecompressSync } from 'node:zlib';
import { unpack } from 'msgpackr';

const PAGE_BYTES = 4096;
const FRAME_HEADER_BYTES = 16;
const FILE_HEADER_BYTES = 64;
const COMMIT = 1;

/** The field types after an effect's code, database and key. v: varint, i: ID, t: text, d: double. */
const EFFECT_LAYOUTS = {
  0: 'vvt',
  1: 'ivv',
  2: 'i',
  3: 'i',
  4: 'ivvvv',
  5: 'ivvvvv',
  6: 'iv',
  7: 'ivv',
  8: 't',
  9: '',
  10: 'ii',
  11: 'ivvv',
  12: 'ivtt',
  13: 't',
  14: 't',
  15: 't',
  16: 'dt',
  17: 't',
  18: 'ii',
  19: 'iiv',
};

export function readSnapshotChunks(file: Buffer): Buffer[] {
  const chunks = [];
  for (let offset = FILE_HEADER_BYTES; offset < file.length; offset += 8 + file.readUInt32LE(offset)) {
    chunks.push(file.subarray(offset + 8, offset + 8 + file.readUInt32LE(offset)));
  }
  return chunks;
}

/** Returns the encoded effects of each committed batch in `segment`. */
export function readBatches(segment: Buffer): Buffer[] {
  const batches = [];
  let parts = [];
  for (let offset = PAGE_BYTES; offset + FRAME_HEADER_BYTES <= segment.length;) {
    const bodyStart = offset + FRAME_HEADER_BYTES;
    const end = bodyStart + segment.readUInt16LE(offset + 4);
    if (end > segment.length) break;
    parts.push(segment.subarray(bodyStart + segment.readUInt16LE(offset + 6), end));
    if (segment[offset + 12] & COMMIT) {
      batches.push(Buffer.concat(parts));
      parts = [];
    }
    const remainingBytes = PAGE_BYTES - (end % PAGE_BYTES);
    offset = remainingBytes <= FRAME_HEADER_BYTES ? end + remainingBytes : end;
  }
  return batches;
}

function createByteReader(bytes: Buffer) {
  let offset = 0;
  const readBytes = (length: number) => {
    offset += length;
    return bytes.subarray(offset - length, offset);
  };
  const readVarint = () => {
    const [byte] = readBytes(1);
    return byte < 128 ? byte : byte - 128 + 128 * readVarint();
  };
  return { readBytes, readVarint, isDone: () => offset >= bytes.length };
}

export function decodeEffects(batch: Buffer): Array<{ code: number; kind?: string }> {
  const { readBytes, readVarint, isDone } = createByteReader(batch);
  const readers = {
    v: readVarint,
    i: () => Array.from({ length: 4 }, readVarint),
    t: () => readBytes(readVarint()),
    d: () => readBytes(8),
  };
  const effects = [];
  while (!isDone()) {
    const code = readVarint();
    const fields = [...`vv${EFFECT_LAYOUTS[code]}`].map((type) => readers[type]());
    effects.push({ code, kind: code === 0 ? unpack(fields.at(-1)).kind : undefined });
  }
  return effects;
}

const CONTENT_BYTES = 4092;
const BLOCK_BYTES = 4080;

/** Rebuilds the pages that fail their checksum. Throws if a parity group has two such pages or does not XOR to zero. */
function readPageContents(name: string, file: Buffer): Buffer {
  const pageCount = file.length / PAGE_BYTES;
  const groupCount = Math.ceil(pageCount / 33);
  const pages = Array.from({ length: pageCount }, (_, index) => {
    const contents = file.subarray(index * PAGE_BYTES, index * PAGE_BYTES + CONTENT_BYTES);
    const checksum = crc32(contents, (crc32(name) ^ index) >>> 0);
    return checksum === file.readUInt32LE(index * PAGE_BYTES + CONTENT_BYTES) ? contents : undefined;
  });
  for (let group = 0; group < groupCount; group++) {
    const indexes = [...pages.keys()].filter((index) => index % groupCount === group);
    const sum = Buffer.alloc(CONTENT_BYTES);
    for (const index of indexes) for (const [offset, byte] of pages[index]?.entries() ?? []) sum[offset] ^= byte;
    const corruptIndexes = indexes.filter((index) => !pages[index]);
    if (corruptIndexes.length === 1) pages[corruptIndexes[0]] = sum;
    else if (corruptIndexes.length > 1 || sum.some(Boolean)) throw new Error(`parity group ${group} is invalid`);
  }
  return Buffer.concat(pages.slice(0, pageCount - groupCount));
}

export function readCompactedSegment(name: string, file: Buffer) {
  const contents = readPageContents(name, file);
  const blockCount = Number(name.split('.')[1]);
  const payloadBytes = contents.readUInt32LE(68);
  let offset = 72 + 2 * blockCount;
  const blocks = Array.from({ length: blockCount }, (_, index) => {
    const stored = contents.subarray(offset, offset + contents.readUInt16LE(72 + 2 * index));
    offset += stored.length;
    const isRaw = stored.length === Math.min(BLOCK_BYTES, payloadBytes - index * BLOCK_BYTES);
    return { isRaw, bytes: isRaw ? stored : zstdDecompressSync(stored) };
  });
  let payloads = Buffer.concat(blocks.map(({ bytes }) => bytes));
  const directory = createByteReader(zstdDecompressSync(contents.subarray(offset, contents.readUInt32LE(64))));
  const streams = [];
  while (!directory.isDone()) {
    const [database, keyNumber, length] = Array.from({ length: 3 }, directory.readVarint);
    streams.push({ database, keyNumber, text: payloads.toString('latin1', 0, length) });
    payloads = payloads.subarray(length);
  }
  return {
    magic: contents.toString('latin1', 0, 8),
    version: contents.readUInt32LE(8),
    firstPage: Number(contents.readBigUInt64LE(32)),
    rawBlockCount: blocks.filter(({ isRaw }) => isRaw).length,
    blockCount,
    streams,
  };
}
