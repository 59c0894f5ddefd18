import { LF, parseShortDecimal } from '../base/ascii.ts';
import { ByteBuffer } from '../base/byte-buffer.ts';
import { MIB } from '../base/limits.ts';
import type { Entry } from '../index/entry-record.ts';
import type { StreamId } from '../index/stream-id.ts';
import { getLastPageNumber, PAGE_BYTES } from '../log/frame.ts';
import type { Log } from '../log/log.ts';
import { PendingRead, type UnreadableError } from '../log/log-reader.ts';
import { isCompactedPage } from '../log/segment.ts';
import type { Fields } from '../types/store.ts';

const BYTES_PER_LOAD = MIB;
/** The RESP lines before an entry's field count are the array header, the ID's length and the ID. */
const LINES_BEFORE_FIELD_COUNT = 3;

export interface LoadedEntry {
  readonly id: StreamId;
  /** `fields` is undefined, and `error` is set, if the entry could not be read. */
  readonly fields?: Fields;
  readonly error?: UnreadableError;
}

/**
 * Reads the first `candidates` from the log, up to about `BYTES_PER_LOAD` and at least one entry. Commands may remove
 * the entries from their stream during the read.
 */
export async function loadEntries({ pins, writer, reader }: Log, candidates: readonly Entry[]): Promise<LoadedEntry[]> {
  let bytes = 0;
  let count = 0;
  while (count < candidates.length && bytes < BYTES_PER_LOAD) bytes += candidates[count++].length;
  const pin = pins.acquirePin();
  const entries = candidates.slice(0, count);
  const isUnwritten = (entry: Entry) => {
    const page = getLastPageNumber(entry);
    return !isCompactedPage(page) && (page + 1) * PAGE_BYTES > writer.readableBytes;
  };
  if (entries.some(isUnwritten) || writer.isAboveHighWaterMark) await writer.waitForCommit();
  const source = new ByteBuffer(bytes);
  const reads = entries.map(({ id, position, length }) => {
    const read = { id, start: source.length, end: source.length + length, fill: new PendingRead() };
    reader.append(position, length, source, read.fill);
    return read;
  });
  for (const { fill } of reads) if (fill.pendingRangeCount > 0) await fill.waitForCompletion().catch(() => undefined);
  pin.referenceCount--;
  return reads.map(({ id, start, end, fill: { error } }) =>
    error ? { id, error } : { id, fields: parseFields(source, start, end) },
  );
}

function parseFields(source: ByteBuffer, entryStart: number, end: number): Fields {
  const { bytes } = source;
  let countOffset = entryStart;
  for (let line = 0; line < LINES_BEFORE_FIELD_COUNT; line++) countOffset = bytes.indexOf(LF, countOffset) + 1;
  const start = bytes.indexOf(LF, countOffset) + 1;
  return { source, start, end, count: parseShortDecimal(bytes, countOffset + 1, start - 2) };
}
