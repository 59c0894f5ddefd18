import { type Command, encodeCommands } from '../../client/encoder.ts';
import { FIRST_PAGE_ITEMS, MAX_PAGE_ITEMS, PAGE_BYTES, PAGE_GROWTH } from './limits.ts';
import type { RemoteKey } from './type-importer.ts';

/** Consecutive RESP-encoded items. */
export interface Page {
  readonly bytes: Buffer;
  /** The end offset of each item in `bytes`. */
  readonly ends: readonly number[];
}

/** Adapts the item count of each request so that replies stay below `PAGE_BYTES`. */
export class Pager {
  private readonly key: RemoteKey;
  private readonly groupSize: number;
  private readonly maxItems: number;
  private count: number;

  /** `groupSize` is the number of reply values per item. */
  constructor(key: RemoteKey, { groupSize = 1, firstCount = FIRST_PAGE_ITEMS } = {}) {
    this.key = key;
    this.groupSize = groupSize;
    // Each item may become a command that repeats `key.name`, so a long name lowers the maximum item count.
    this.maxItems = Math.min(MAX_PAGE_ITEMS, Math.ceil(PAGE_BYTES / key.name.length));
    this.count = Math.min(firstCount, this.maxItems);
  }

  async readPage(buildCommand: (count: number) => Command): Promise<Page & { readonly isLast: boolean }> {
    const { count, groupSize } = this;
    const sent = this.key.server.send([encodeCommands([buildCommand(count)])], { bytes: PAGE_BYTES, groupSize });
    const { bytes, ends = [], isTruncated } = await sent;
    const itemCount = ends.length / groupSize;
    // Size the next page at 75% of `PAGE_BYTES`, so that few pages are truncated.
    const estimatedCount = Math.ceil((itemCount * PAGE_BYTES * 0.75) / (bytes.length + 1));
    this.count = Math.max(1, Math.min(isTruncated ? itemCount : estimatedCount, count * PAGE_GROWTH, this.maxItems));
    return { bytes, ends, isLast: !isTruncated && itemCount < count };
  }
}
