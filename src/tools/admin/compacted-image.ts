// A compacted segment in memory, as its decoded payloads and their intact ranges. Pages that parity can rebuild count
// as intact, and are recorded in `segments.bitErrors`.
import { findFloorIndex } from '../../base/binary-search.ts';
import { ByteBuffer } from '../../base/byte-buffer.ts';
import type { Extent, Position } from '../../base/position.ts';
import type { Entry } from '../../index/entry-record.ts';
import { BlockReader, type DecodedPages } from '../../log/compacted/block-reader.ts';
import { FilePages } from '../../log/compacted/file-pages.ts';
import { BLOCK_BYTES } from '../../log/compacted/layout.ts';
import { HEADER_BYTES, PAGE_BYTES } from '../../log/frame.ts';
import type { CompactedSegment } from '../../log/segment.ts';
import type { Segments } from '../../log/segments.ts';
import { PAGES_PER_READ } from '../../log/verified-pages.ts';
import { createCorruptionFinding, type Finding } from './findings.ts';
import { encodeEntryHeader, findEntryRun, parseStoredEntries, readEntryRun, type StoredEntry } from './stored-entry.ts';

/** A half-open range of positions or offsets. */
export type Range = [start: number, end: number];

/** The positions of one stream's entries in a compacted segment. */
export interface StreamPart {
  readonly database: number;
  /** The key's number when the file was written. A rename changes a key's number. */
  readonly keyNumber: number;
  readonly start: number;
  readonly end: number;
}

/** Returns undefined if the stream directory is corrupt. */
export async function readStreamParts(segments: Segments, segment: CompactedSegment) {
  const numbers = await new BlockReader(segments).readStreamDirectory(segment);
  if (!numbers) return undefined;
  const parts: StreamPart[] = [];
  for (let index = 0; index < numbers.length; index += 3) {
    const start = parts.at(-1)?.end ?? segment.firstPage * BLOCK_BYTES;
    parts.push({ database: numbers[index], keyNumber: numbers[index + 1], start, end: start + numbers[index + 2] });
  }
  return parts;
}

/** Whether one of `ranges`, which must be sorted and disjoint, contains the whole extent. */
export function isWithinRange(ranges: readonly Range[], { position, length }: Extent): boolean {
  const range = ranges[findFloorIndex(ranges, position, ([start]) => start)];
  return range !== undefined && position + length <= range[1];
}

export class CompactedImage {
  readonly segment: CompactedSegment;
  readonly findings: Finding[] = [];
  /** The position ranges of the intact payloads, sorted and disjoint. */
  readonly intactRanges: Range[] = [];
  /** The position range of each stream, or undefined if the stream directory is corrupt. */
  parts: StreamPart[] | undefined = undefined;
  private readonly basePosition: number;
  private payloads = Buffer.alloc(0);

  /** Verifies every page of the file, including its parity pages. */
  static async read(segments: Segments, segment: CompactedSegment): Promise<CompactedImage> {
    const image = new CompactedImage(segment);
    const blocks = new BlockReader(segments);
    // If the file is truncated, `loadTable` sets `segment.fileBytes` to the original size.
    const table = await blocks.loadTable(segment);
    if (segment.header) await image.verifyPages(segments);
    else image.findings.push(createCorruptionFinding(segment.name, 'corrupt header', false, { offset: 0 }));
    if (!table) return image;
    await image.decodeBlocks(blocks, table.payloadBytes);
    image.parts = await readStreamParts(segments, segment);
    return image;
  }

  private constructor(segment: CompactedSegment) {
    this.segment = segment;
    this.basePosition = segment.firstPage * BLOCK_BYTES;
  }

  /**
   * Whether the file has an ID other than `entry.id` at `entry.position`, or ends before `entry` ends. Corrupt ranges
   * are not compared.
   */
  contradictsEntry(entry: Entry): boolean {
    const offset = entry.position - this.basePosition;
    if (!isWithinRange(this.intactRanges, entry))
      return this.intactRanges.length > 0 && offset + entry.length > this.payloads.length;
    const header = encodeEntryHeader(entry.id);
    return this.payloads.toString('latin1', offset, offset + header.length) !== header;
  }

  /** Parses the entry at `position`. The extent must be that of an entry yielded by `iterateRuns`. */
  readEntry({ position, length }: Extent): StoredEntry {
    const offset = position - this.basePosition;
    const [entry] = parseStoredEntries(this.payloads.toString('latin1', offset, offset + length));
    return entry;
  }

  findPart(position: number): StreamPart | undefined {
    return this.parts?.[findFloorIndex(this.parts, position, ({ start }) => start)];
  }

  /** Yields each run of consecutive intact entries from `start`, where an entry begins, to `end`. */
  *iterateRuns(start = this.basePosition, end = Number.POSITIVE_INFINITY): Generator<Iterable<Entry>> {
    const { basePosition, intactRanges } = this;
    for (const [rangeStart, rangeEnd] of intactRanges) {
      if (rangeEnd <= start || rangeStart >= end) continue;
      const position = Math.max(start, rangeStart);
      const bytes = this.payloads.subarray(position - basePosition, Math.min(end, rangeEnd) - basePosition);
      const offset = position === start ? 0 : findEntryRun(bytes);
      yield readEntryRun(bytes.subarray(offset), (position + offset) as Position);
    }
  }

  *iterateEntries(part?: StreamPart): Generator<Entry> {
    for (const run of this.iterateRuns(part?.start, part?.end)) yield* run;
  }

  private async verifyPages(segments: Segments): Promise<void> {
    const { segment } = this;
    const pages = new FilePages(segments);
    const pageCount = segment.fileBytes / PAGE_BYTES;
    const corruptRanges: Range[] = [];
    for (let first = 0; first < pageCount; first += PAGES_PER_READ) {
      await pages.read(segment, first, Math.min(PAGES_PER_READ, pageCount - first));
      for (const index of pages.invalidPages) appendRange(corruptRanges, index * PAGE_BYTES, (index + 1) * PAGE_BYTES);
    }
    const actualBytes = await segments.disk.getSize(segment.name);
    for (const [offset, end] of corruptRanges) {
      const problem = end > actualBytes ? 'truncated file' : 'checksum mismatch, which parity cannot rebuild';
      this.findings.push(createCorruptionFinding(segment.name, problem, false, { offset, bytes: end - offset }));
    }
  }

  private async decodeBlocks(blocks: BlockReader, payloadBytes: number): Promise<void> {
    const { segment, basePosition } = this;
    const buffer = new ByteBuffer(0);
    this.payloads = Buffer.alloc(payloadBytes);
    for (let first = 0; first < segment.blockCount; first += PAGES_PER_READ) {
      const pages: DecodedPages = { buffer, validBytes: [] };
      await blocks.readBlocks(segment, segment.firstPage + first, PAGES_PER_READ, pages);
      for (const [index, validBytes] of pages.validBytes.entries()) {
        if (!validBytes) continue;
        const offset = (first + index) * BLOCK_BYTES;
        const source = index * PAGE_BYTES + HEADER_BYTES;
        const length = buffer.bytes.copy(this.payloads, offset, source, source + BLOCK_BYTES);
        appendRange(this.intactRanges, basePosition + offset, basePosition + offset + length);
      }
    }
  }
}

function appendRange(ranges: Range[], start: number, end: number): void {
  const last = ranges.at(-1);
  if (last?.[1] === start) last[1] = end;
  else ranges.push([start, end]);
}
