// A snapshot's file is a header and then chunks: a length, a checksum, and a compressed MessagePack array of records.
import { constants, zstdCompressSync, zstdDecompressSync } from 'node:zlib';
import type { BackgroundJob } from '../../base/background-job.ts';
import { ByteBuffer } from '../../base/byte-buffer.ts';
import { isCorruptionError } from '../../base/errors.ts';
import { KIB, MIB } from '../../base/limits.ts';
import { ZSTD_OPTIONS } from '../../base/zstd.ts';
import type { Disk, DiskFile } from '../../disk/disk.ts';
import { withFile } from '../../disk/files.ts';
import type { SnapshotRecord } from '../../keyspace/key-type.ts';
import { msgpack } from '../../keyspace/msgpack.ts';
import type { CorrectionListener } from '../../log/bit-errors.ts';
import { decodeFileHeader, encodeFileHeader, FILE_HEADER_BYTES, type FileHeader } from '../../log/file-header.ts';
import { formatPageFileName } from '../../log/segment.ts';
import { PENDING } from '../../types/stream/snapshot-codec.ts';
import { CHUNK_CHECKSUM_OFFSET, CHUNK_HEAD_BYTES, ChunkReader, computeChunkChecksum } from './chunk-reader.ts';

const MAGIC = 'MILLSNAP';
const WRITE_BYTES = 512 * KIB;
/** Syncs are incremental, because one sync of a large file would delay the log's syncs. */
const SYNC_BYTES = 8 * MIB;
const WORK_PER_RECORD = 30;
/** At this level zstd copies its input into a frame, twenty times as fast as it compresses. */
const UNCOMPRESSED_OPTIONS = { chunkSize: 128 * KIB, params: { [constants.ZSTD_c_compressionLevel]: -10_000 } };

export class CorruptSnapshotError extends Error {}

export function isSnapshotCorruption(error: unknown): boolean {
  return error instanceof CorruptSnapshotError || isCorruptionError(error);
}

export function formatSnapshotName(page: number): string {
  return formatPageFileName(page, '.snapshot');
}

export function parseSnapshotPages(names: readonly string[]): number[] {
  const pages = names.filter((name) => /^\d{16}\.snapshot$/.test(name)).map((name) => Number.parseInt(name, 10));
  return pages.sort((a, b) => a - b);
}

/** Writes `records` to `file`, one chunk per time slice of `job`. Chunks are compressed only if `shouldCompress`. */
export async function writeSnapshot(
  file: DiskFile,
  header: FileHeader,
  records: Iterable<SnapshotRecord>,
  job: BackgroundJob,
  shouldCompress: boolean,
): Promise<void> {
  const out = new ByteBuffer(0);
  out.appendBytes(encodeFileHeader(MAGIC, header));
  let offset = 0;
  let syncedBytes = 0;
  let chunk: SnapshotRecord[] = [];
  const flushChunk = async (minBytes: number): Promise<void> => {
    const body = zstdCompressSync(msgpack.pack(chunk), shouldCompress ? ZSTD_OPTIONS : UNCOMPRESSED_OPTIONS);
    chunk = [];
    const chunkOffset = out.length;
    out.appendZeros(CHUNK_HEAD_BYTES);
    out.view.setUint32(chunkOffset, body.length, true);
    const checksum = computeChunkChecksum(body, header.salt, offset + chunkOffset);
    out.view.setUint32(chunkOffset + CHUNK_CHECKSUM_OFFSET, checksum, true);
    out.appendBytes(body);
    if (out.length < minBytes) return;
    await file.write(out.slice(), offset);
    offset += out.length;
    out.length = 0;
    if (offset - syncedBytes < SYNC_BYTES) return;
    await file.sync();
    syncedBytes = offset;
  };
  for (const record of records) {
    chunk.push(record);
    if (!job.recordWork(estimateWork(record))) continue;
    await flushChunk(WRITE_BYTES);
    await job.yieldToEventLoop();
  }
  await flushChunk(0);
}

/**
 * Estimates the work to encode a record from its first field, the only field that can be large. A `PENDING` record
 * costs more per byte, because its entries are packed rather than copied.
 */
function estimateWork([code, field]: SnapshotRecord): number {
  const length = typeof field === 'string' || field instanceof Uint8Array ? field.length : 0;
  return WORK_PER_RECORD + (code === PENDING ? length : length / 16);
}

/**
 * Passes each verified chunk to `onChunk`, with the offset where it ends. `body` is valid only during the call.
 * One flipped bit in the header or in a chunk is corrected.
 */
export function readSnapshot(
  disk: Disk,
  page: number,
  onChunk: (body: Uint8Array, endOffset: number) => void | Promise<void>,
  onCorrected?: CorrectionListener,
): Promise<FileHeader> {
  const name = formatSnapshotName(page);
  const createCorruptionError = (offset: number): Error =>
    new CorruptSnapshotError(`snapshot is corrupt at offset ${offset}`);
  return withFile(disk, name, 'read', async (file) => {
    const fileBytes = await disk.getSize(name);
    const reader = new ChunkReader(file, fileBytes, onCorrected);
    const headerBytes = await reader.readRange(0, FILE_HEADER_BYTES);
    const header = headerBytes && decodeFileHeader(MAGIC, headerBytes, disk.getPath(name), onCorrected);
    if (header?.firstPage !== page) throw createCorruptionError(0);
    for (let offset = FILE_HEADER_BYTES; offset < fileBytes;) {
      const body = await reader.readBody(offset, header.salt);
      if (!body) throw createCorruptionError(offset);
      offset += CHUNK_HEAD_BYTES + body.length;
      await onChunk(header.version === 1 ? body : zstdDecompressSync(body), offset);
    }
    return header;
  });
}
