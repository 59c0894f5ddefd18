import { findFloorIndex } from '../base/binary-search.ts';
import type { Disk, DiskFile } from '../disk/disk.ts';
import { ignoreMissingFile, writeFileAtomically } from '../disk/files.ts';
import { BitErrors } from './bit-errors.ts';
import { BlockTableCache } from './compacted/block-table-cache.ts';
import {
  decodeFileHeader,
  encodeFileHeader,
  FILE_HEADER_BYTES,
  type FileHeader,
  STORE_ID_BYTES,
} from './file-header.ts';
import { PAGE_BYTES } from './frame.ts';
import { CompactedSegment, isCompactedPage, parseSegmentName, Segment } from './segment.ts';

export const SEGMENT_MAGIC = 'MILLRACE';

export type RandomBytes = (count: number) => Buffer;

const getFirstPage = ({ firstPage }: Segment): number => firstPage;

/** The segment files in log order, with an LRU cache of read handles. */
export class Segments {
  readonly disk: Disk;
  readonly commitLog: Segment[] = [];
  readonly compacted: CompactedSegment[] = [];
  readonly blockTables = new BlockTableCache();
  /** The correctable errors of every file on `disk`, including snapshots. */
  readonly bitErrors: BitErrors;
  /** The data ID, set by recovery. A segment with another data ID is rejected, even if its checksums are valid. */
  storeId: string | undefined = undefined;
  /** The minimum epoch of new segments. `ArchiveUploader` sets it to the manifest's epoch. */
  epoch = 1;
  /** The log offset below which all bytes are written. Later bytes may change during a read. */
  readableBytes = Number.POSITIVE_INFINITY;
  private readonly randomBytes: RandomBytes;
  private readonly maxOpen: number;
  private readonly handles = new Map<Segment, Promise<DiskFile>>();

  static async list(disk: Disk, randomBytes: RandomBytes, maxOpen: number): Promise<Segments> {
    const names = (await disk.list()).filter((name) => parseSegmentName(name)).sort();
    // A running daemon may delete segments while a tool lists them.
    const sizes = await Promise.all(names.map((name) => disk.getSize(name).catch(ignoreMissingFile)));
    const segments = new Segments(disk, randomBytes, maxOpen);
    for (const [index, size] of sizes.entries()) if (size !== undefined) segments.registerSegment(names[index], size);
    return segments;
  }

  private constructor(disk: Disk, randomBytes: RandomBytes, maxOpen: number) {
    this.disk = disk;
    this.bitErrors = new BitErrors(disk);
    this.randomBytes = randomBytes;
    this.maxOpen = maxOpen;
  }

  get commitLogBytes(): number {
    return this.getBytesFrom(0);
  }

  get compactedBytes(): number {
    return this.compacted.reduce((sum, { fileBytes }) => sum + fileBytes, 0);
  }

  /** Returns a new array of all commit log segments and compacted segments. */
  listAll(): Segment[] {
    return [...this.commitLog, ...this.compacted];
  }

  hasSameDataId({ storeId }: FileHeader): boolean {
    return storeId === (this.storeId ?? storeId);
  }

  /** The size of the commit log from `page` on. */
  getBytesFrom(page: number): number {
    let bytes = 0;
    for (let index = this.commitLog.length - 1; index >= 0 && this.commitLog[index].firstPage >= page; index--) {
      bytes += this.commitLog[index].fileBytes;
    }
    return bytes;
  }

  getPath(segment: Segment): string {
    return this.disk.getPath(segment.name);
  }

  isRemote(segment: Segment): boolean {
    return this.disk.isRemote?.(segment.name) ?? false;
  }

  findAtOrBefore(page: number): Segment | undefined {
    const list = this.selectList(page);
    return list[findFloorIndex(list, page, getFirstPage)];
  }

  findByName(name: string): Segment | undefined {
    const segment = this.findStartingAt(Number.parseInt(name, 10));
    return segment?.name === name ? segment : undefined;
  }

  findContaining(page: number): Segment | undefined {
    const segment = this.findAtOrBefore(page);
    return segment && page < segment.endPage ? segment : undefined;
  }

  findStartingAt(page: number): Segment | undefined {
    const segment = this.findAtOrBefore(page);
    return segment?.firstPage === page ? segment : undefined;
  }

  /** Durably creates an empty segment. Without `predecessor`, generates a new data ID. */
  async create(firstPage: number, predecessor?: FileHeader): Promise<Segment> {
    const header: FileHeader = {
      storeId: predecessor?.storeId ?? this.randomBytes(STORE_ID_BYTES).toString('hex'),
      epoch: Math.max(this.epoch, predecessor?.epoch ?? 1),
      salt: this.randomBytes(4).readInt32LE(),
      firstPage,
    };
    const segment = new Segment(firstPage, PAGE_BYTES);
    segment.header = header;
    const page = Buffer.concat([encodeFileHeader(SEGMENT_MAGIC, header)], PAGE_BYTES);
    await writeFileAtomically(this.disk, segment.name, (file) => file.write(page, 0));
    this.commitLog.push(segment);
    return segment;
  }

  /**
   * Records a file that was created or extended outside this class. Returns undefined if `name` is not a segment file
   * name.
   */
  registerSegment(name: string, fileBytes: number): Segment | undefined {
    const segment = parseSegmentName(name, fileBytes);
    if (!segment) return undefined;
    const list = this.selectList(segment.firstPage);
    const index = findFloorIndex(list, segment.firstPage, getFirstPage);
    if (list[index]?.name === name) return Object.assign(list[index], { fileBytes });
    list.splice(index + 1, 0, segment);
    return segment;
  }

  async remove(segment: Segment): Promise<void> {
    segment.isRemoved = true;
    await this.closeHandle(segment);
    await this.disk.remove(segment.name);
    const list = this.selectList(segment.firstPage);
    list.splice(list.indexOf(segment), 1);
    if (segment instanceof CompactedSegment) this.blockTables.evictTable(segment);
  }

  /**
   * Returns the header of the commit log segment `segment`, or undefined if it is corrupt or does not match the file
   * name.
   */
  async getHeader(segment: Segment): Promise<FileHeader | undefined> {
    segment.header ??= await this.readHeader(segment, Buffer.alloc(FILE_HEADER_BYTES));
    return segment.header;
  }

  /** Rereads the header page, and records a flipped bit in the header or its padding. */
  async scrubHeaderPage(segment: Segment): Promise<void> {
    const page = Buffer.alloc(PAGE_BYTES);
    await this.readHeader(segment, page);
    this.bitErrors.checkZeros(segment.name, page.subarray(FILE_HEADER_BYTES), FILE_HEADER_BYTES);
  }

  private selectList(page: number): Segment[] {
    return isCompactedPage(page) ? this.compacted : this.commitLog;
  }

  private async readHeader(segment: Segment, bytes: Buffer): Promise<FileHeader | undefined> {
    await this.read(segment, bytes, 0);
    const onCorrected = this.bitErrors.createListener(segment.name);
    const header = decodeFileHeader(SEGMENT_MAGIC, bytes, this.getPath(segment), onCorrected);
    return header?.firstPage === segment.firstPage ? header : undefined;
  }

  async read(segment: Segment, target: Uint8Array, offset: number): Promise<number> {
    // Reopening a removed file would keep its blocks allocated.
    if (segment.isRemoved) return 0;
    const opening = this.handles.get(segment) ?? this.disk.open(segment.name, 'read');
    this.handles.delete(segment);
    this.handles.set(segment, opening);
    try {
      const file = await opening;
      if (this.handles.get(segment) === opening) segment.file = file;
      return await file.read(target, offset);
    } catch (error) {
      await this.closeHandle(segment);
      throw error;
    } finally {
      if (this.handles.size > this.maxOpen) await this.closeHandle(this.handles.keys().next().value as Segment);
    }
  }

  async close(): Promise<void> {
    for (const segment of [...this.handles.keys()]) await this.closeHandle(segment);
  }

  async closeHandle(segment: Segment): Promise<void> {
    const opening = this.handles.get(segment);
    this.handles.delete(segment);
    segment.file = undefined;
    // `read` has already reported a failure to open.
    await (await opening?.catch(() => undefined))?.close();
  }
}
