// Merges the local and the archived copy of a compacted segment, page by page. A page that is invalid in both copies is
// rebuilt from its parity group, each page of which may come from either copy.
import { isFirstPageOf } from '../log/compacted/file-pages.ts';
import { listGroupPeers, PageChecksums, xorPage } from '../log/compacted/parity.ts';
import { PAGE_BYTES } from '../log/frame.ts';
import type { MergedPage } from './page-merge.ts';

/** Returns the page at `fileOffset` of one copy, with zeros for missing bytes. */
type PageReader = (fileOffset: number) => Promise<Buffer>;

export class CompactedPageMerger {
  private readonly checksums: PageChecksums;
  private readonly filePageCount: number;
  private readonly readers: readonly PageReader[];
  private isSizeValid: boolean | undefined;

  constructor(name: string, fileBytes: number, readers: readonly PageReader[]) {
    this.checksums = new PageChecksums(name);
    this.filePageCount = Math.ceil(fileBytes / PAGE_BYTES);
    this.readers = readers;
  }

  /** Prefers the first valid page of `copies`. Returns undefined if none is valid and parity cannot rebuild the page. */
  async mergePage(copies: readonly Buffer[], fileOffset: number): Promise<MergedPage | undefined> {
    const pageIndex = fileOffset / PAGE_BYTES;
    const [first, second] = copies.filter((page) => this.checksums.isValid(page, pageIndex));
    const bytes = first ?? ((await this.verifyFileSize()) ? await this.rebuildPage(pageIndex) : undefined);
    return bytes && { bytes, validBytes: PAGE_BYTES, isDiverged: second !== undefined && !second.equals(first) };
  }

  /**
   * Whether the size in the file header matches `filePageCount`. Parity groups are derived from the file size, so a
   * rebuild in a truncated file would produce wrong bytes.
   */
  private async verifyFileSize(): Promise<boolean> {
    if (this.isSizeValid === undefined) {
      const firstPage = (await this.readValidPage(0)) ?? (await this.rebuildPage(0));
      this.isSizeValid = firstPage !== undefined && isFirstPageOf(firstPage, this.filePageCount);
    }
    return this.isSizeValid;
  }

  private async rebuildPage(pageIndex: number): Promise<Buffer | undefined> {
    const page = Buffer.alloc(PAGE_BYTES);
    for (const peerIndex of listGroupPeers(pageIndex, this.filePageCount)) {
      const peer = await this.readValidPage(peerIndex);
      if (!peer) return undefined;
      xorPage(page, peer);
    }
    this.checksums.writeChecksum(page, pageIndex);
    return page;
  }

  private async readValidPage(pageIndex: number): Promise<Buffer | undefined> {
    for (const readPage of this.readers) {
      const page = await readPage(pageIndex * PAGE_BYTES);
      if (this.checksums.isValid(page, pageIndex)) return page;
    }
    return undefined;
  }
}
