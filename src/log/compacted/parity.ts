// The page layer of a compacted segment: a byte array that survives the loss of a page. Each 4 KB page holds 4092 bytes
// of contents and their checksum. The data pages are followed by one parity page per 32 data pages.
//
//   page     0  1  2  3  4  5 ... 95 | 96 97 98
//   group    0  1  2  0  1  2 ...  2 |  0  1  2      the contents of a group's pages XOR to zero
//            data                    | parity
//
// Groups are interleaved, so a run of consecutive corrupt pages can be rebuilt if its length is at most the group
// count.
import { crc32 } from '@node-rs/crc32';
import { PAGE_BYTES } from '../frame.ts';

export const PAGE_CONTENT_BYTES = PAGE_BYTES - 4;
/** Parity takes 3% of the file, and a rebuild reads 128 KB. */
const DATA_PAGES_PER_GROUP = 32;
const WORDS_PER_PAGE = PAGE_BYTES / 4;

/** The number of data and parity pages of a file with `contentBytes`. */
export function countFilePages(contentBytes: number): number {
  const dataPageCount = Math.ceil(contentBytes / PAGE_CONTENT_BYTES);
  return dataPageCount + Math.ceil(dataPageCount / DATA_PAGES_PER_GROUP);
}

export function countParityGroups(filePageCount: number): number {
  return Math.ceil(filePageCount / (DATA_PAGES_PER_GROUP + 1));
}

/** The indexes of the other pages in the parity group of page `pageIndex`. */
export function listGroupPeers(pageIndex: number, filePageCount: number): number[] {
  const groupCount = countParityGroups(filePageCount);
  const peers: number[] = [];
  for (let peer = pageIndex % groupCount; peer < filePageCount; peer += groupCount)
    if (peer !== pageIndex) peers.push(peer);
  return peers;
}

/**
 * The checksums of one file's pages. The file name and the page index seed each checksum, so a page is invalid at any
 * other location.
 */
export class PageChecksums {
  private readonly seed: number;

  constructor(fileName: string) {
    this.seed = crc32(fileName);
  }

  isValid(page: Uint8Array, pageIndex: number): boolean {
    const end = PAGE_CONTENT_BYTES;
    const stored = page[end] | (page[end + 1] << 8) | (page[end + 2] << 16) | (page[end + 3] << 24);
    return page.length === PAGE_BYTES && stored === (this.computeChecksum(page, pageIndex) | 0);
  }

  writeChecksum(page: Buffer, pageIndex: number): void {
    page.writeUInt32LE(this.computeChecksum(page, pageIndex), PAGE_CONTENT_BYTES);
  }

  private computeChecksum(page: Uint8Array, pageIndex: number): number {
    return crc32(page.subarray(0, PAGE_CONTENT_BYTES), (this.seed ^ pageIndex) >>> 0);
  }
}

/** XORs `source` into `target`. Both are pages at offsets that are multiples of 4. */
export function xorPage(target: Uint8Array, source: Uint8Array): void {
  const targetWords = new Int32Array(target.buffer, target.byteOffset, WORDS_PER_PAGE);
  const sourceWords = new Int32Array(source.buffer, source.byteOffset, WORDS_PER_PAGE);
  for (let word = 0; word < WORDS_PER_PAGE; word++) targetWords[word] ^= sourceWords[word];
}

/**
 * Converts the first `contentBytes` of `buffer` into pages with checksums and parity, in place, and returns them.
 * `buffer` must have `countFilePages(contentBytes)` pages.
 */
export function encodePages(buffer: Buffer, contentBytes: number, fileName: string): Buffer {
  const pageCount = countFilePages(contentBytes);
  const groupCount = countParityGroups(pageCount);
  const dataPageCount = pageCount - groupCount;
  const file = buffer.subarray(0, pageCount * PAGE_BYTES).fill(0, contentBytes);
  const getPage = (index: number) => file.subarray(index * PAGE_BYTES, (index + 1) * PAGE_BYTES);
  for (let index = dataPageCount - 1; index >= 0; index--) {
    file.copyWithin(index * PAGE_BYTES, index * PAGE_CONTENT_BYTES, (index + 1) * PAGE_CONTENT_BYTES);
    xorPage(getPage(pageCount - 1 - ((pageCount - 1 - index) % groupCount)), getPage(index));
  }
  const checksums = new PageChecksums(fileName);
  for (let index = 0; index < pageCount; index++) checksums.writeChecksum(getPage(index), index);
  return file;
}
