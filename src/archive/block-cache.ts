// Caches aligned blocks of archived files. A request costs as much as several hundred kilobytes of transfer, so
// sequential reads use large blocks and read-ahead. Compacted segments use `ExtentCache`. Callers verify the checksums.
import type { Clock } from '../base/clock.ts';
import type { Limits } from '../base/limits.ts';
import { SEGMENT_NAME } from '../log/segment.ts';
import { ExtentCache } from './extent-cache.ts';
import { MissingObjectError, type ObjectStore } from './object-store.ts';
import { type Files, getFileSize, getSuccessorName, isCompactedName, type Parts, sliceByPart } from './parts.ts';

const BLOCK_SIZE_RATIO = 16;
/** The cache capacity, as a number of large blocks. */
const MAX_CACHED_BLOCKS = 12;
const MAX_SCAN_BLOCKS = 9;
const READ_AHEAD_BLOCKS = 3;
const CACHE_TTL_MS = 5000;
/** A scan counts as finished when its blocks are not accessed for this long. */
const SCAN_IDLE_TIMEOUT_MS = 1000;
/** After a failed fetch, reads fail immediately for this duration instead of waiting for a timeout. */
const FAILURE_COOLDOWN_MS = 500;

interface Block {
  readonly key: string;
  readonly start: number;
  readonly bytes: Uint8Array;
  /** The file offset at which the block ends. It is below the block boundary if the file was shorter at fetch time. */
  end: number;
  filled: Promise<void>;
  accessedAtMs: number;
  /** True for a large block until a read reaches `end`. */
  isAwaited: boolean;
  hasReadAhead: boolean;
  /**
   * The number of fetches and copies that use `bytes`. A failed fetch stays counted, because it may still write to
   * `bytes`.
   */
  referenceCount: number;
}

export class BlockCache {
  downloadedBytes = 0;
  private readonly objectStore: ObjectStore;
  private readonly files: Files;
  private readonly clock: Clock;
  private readonly largeBytes: number;
  private readonly smallBytes: number;
  private readonly extentCache: ExtentCache;
  /** The cached blocks, in LRU order. */
  private readonly cachedBlocks = new Map<string, Block>();
  /** A buffer kept for reuse, because only a major garbage collection frees large, long-lived buffers. */
  private freeBuffer: Uint8Array | undefined;
  private failure: { readonly error: unknown; readonly untilMs: number } | undefined;

  constructor(objectStore: ObjectStore, files: Files, { clock, limits }: { clock: Clock; limits: Limits }) {
    this.objectStore = objectStore;
    this.files = files;
    this.clock = clock;
    this.largeBytes = limits.archivePartBytes / 2;
    this.smallBytes = this.largeBytes / BLOCK_SIZE_RATIO;
    this.extentCache = new ExtentCache((...range) => this.fetchRange(...range), clock, this.largeBytes);
  }

  /** Reads from `offset` into `target`, up to the end of the file. Returns the byte count. */
  async read(name: string, parts: Parts, target: Uint8Array, offset: number): Promise<number> {
    const end = Math.max(offset, Math.min(offset + target.length, getFileSize(parts)));
    const range = [name, parts, target.subarray(0, end - offset), offset] as const;
    const copies = isCompactedName(name) ? this.extentCache.startCopies(...range) : this.startCopies(...range);
    // Waits for every copy before throwing, so that `target` is not written after the call returns.
    await Promise.allSettled(copies);
    await Promise.all(copies);
    // Yields, so that consecutive cache hits do not block the event loop.
    await new Promise<void>((resolve) => this.clock.setImmediate(resolve));
    return end - offset;
  }

  /** Evicts the blocks that were not accessed in the last `ageMs`. */
  evictExpiredBlocks(ageMs = CACHE_TTL_MS): void {
    const sinceMs = this.clock.elapsedMs() - ageMs;
    for (const [key, { accessedAtMs }] of this.cachedBlocks) if (accessedAtMs <= sinceMs) this.cachedBlocks.delete(key);
    this.freeBuffer = undefined;
    this.extentCache.evictExpiredExtents(sinceMs);
  }

  /** Starts to fill `target` from `offset` of the file, which must contain that range. Returns one promise per copy. */
  private startCopies(name: string, parts: Parts, target: Uint8Array, offset: number): Array<Promise<void>> {
    const end = offset + target.length;
    const copies: Promise<void>[] = [];
    for (let currentOffset = offset; currentOffset < end;) {
      const block = this.selectBlock(name, parts, currentOffset, end);
      const to = Math.min(end, block.end);
      copies.push(copyFromBlock(block, target.subarray(currentOffset - offset, to - offset), currentOffset));
      if (!block.hasReadAhead) this.readAhead(name, block);
      if (to === block.end) block.isAwaited = false;
      currentOffset = to;
    }
    return copies;
  }

  private selectBlock(name: string, parts: Parts, offset: number, end: number): Block {
    const { smallBytes, largeBytes } = this;
    const isCached = (size: number, currentOffset: number): boolean =>
      this.cachedBlocks.has(formatBlockKey(name, size, currentOffset));
    const isSequential = isCached(smallBytes, offset - smallBytes) && isCached(smallBytes, offset - 2 * smallBytes);
    const isScan =
      isCached(largeBytes, offset) || (isSequential && !isCached(smallBytes, offset) && this.hasScanCapacity);
    return this.getOrFetchBlock(name, parts, isScan ? largeBytes : smallBytes, offset, end);
  }

  private isInScan({ isAwaited, accessedAtMs }: Block): boolean {
    return isAwaited && accessedAtMs > this.clock.elapsedMs() - SCAN_IDLE_TIMEOUT_MS;
  }

  private get hasScanCapacity(): boolean {
    return [...this.cachedBlocks.values()].filter((block) => this.isInScan(block)).length < MAX_SCAN_BLOCKS;
  }

  /** Prefetches the blocks after `block`, continuing into the next segment. */
  private readAhead(firstName: string, block: Block): void {
    block.hasReadAhead = true;
    let [name, offset] = [firstName, block.start];
    for (let count = 0; count < READ_AHEAD_BLOCKS && this.hasScanCapacity; count++) {
      const size = getFileSize(this.files.get(name));
      offset += this.largeBytes;
      if (offset >= size) [name, offset] = [getSuccessorName(name, size), 0];
      const parts = this.files.get(name);
      if (!parts || (name !== firstName && !SEGMENT_NAME.test(firstName))) return;
      this.getOrFetchBlock(name, parts, this.largeBytes, offset, offset + 1);
    }
  }

  /** Returns the block of `size` bytes that contains `offset`, and extends it if it ends before `requestedEnd`. */
  private getOrFetchBlock(name: string, parts: Parts, size: number, offset: number, requestedEnd: number): Block {
    const key = formatBlockKey(name, size, offset);
    const block = this.cachedBlocks.get(key) ?? this.createBlock(key, offset - (offset % size), size);
    const end = Math.min(block.start + size, getFileSize(parts));
    block.accessedAtMs = this.clock.elapsedMs();
    this.cachedBlocks.delete(key);
    this.cachedBlocks.set(key, block);
    if (block.end < Math.min(end, requestedEnd)) {
      block.filled = this.fillBlock(name, parts, block, block.end, end);
      block.filled.catch(() => this.cachedBlocks.get(key) === block && this.cachedBlocks.delete(key));
      block.end = end;
    }
    return block;
  }

  private createBlock(key: string, start: number, size: number): Block {
    this.evictForSpace(size);
    const isLarge = size === this.largeBytes;
    const bytes = (isLarge && this.freeBuffer) || Buffer.allocUnsafe(size);
    if (isLarge) this.freeBuffer = undefined;
    const filled = Promise.resolve();
    return {
      key,
      start,
      bytes,
      end: start,
      filled,
      accessedAtMs: 0,
      isAwaited: isLarge,
      hasReadAhead: !isLarge,
      referenceCount: 0,
    };
  }

  private evictForSpace(size: number): void {
    const { cachedBlocks, largeBytes } = this;
    const cachedBytes = cachedBlocks.values().reduce((sum, { bytes }) => sum + bytes.length, 0);
    let excessBytes = cachedBytes + size - MAX_CACHED_BLOCKS * largeBytes;
    for (const block of cachedBlocks.values()) {
      if (excessBytes <= 0) return;
      if (this.isInScan(block)) continue;
      cachedBlocks.delete(block.key);
      excessBytes -= block.bytes.length;
      if (block.referenceCount === 0 && block.bytes.length === largeBytes) this.freeBuffer = block.bytes;
    }
  }

  private async fillBlock(name: string, parts: Parts, block: Block, from: number, to: number): Promise<void> {
    block.referenceCount++;
    await block.filled;
    await this.fetchRange(name, parts, block.bytes.subarray(from - block.start, to - block.start), from);
    block.referenceCount--;
  }

  private async fetchRange(name: string, parts: Parts, target: Uint8Array, offset: number): Promise<void> {
    if (this.failure && this.clock.elapsedMs() < this.failure.untilMs) throw this.failure.error;
    try {
      await Promise.all(sliceByPart(name, parts, target, offset).map((slice) => this.objectStore.read(...slice)));
    } catch (error) {
      if (!(error instanceof MissingObjectError))
        this.failure = { error, untilMs: this.clock.elapsedMs() + FAILURE_COOLDOWN_MS };
      throw error;
    }
    this.downloadedBytes += target.length;
  }
}

async function copyFromBlock(block: Block, target: Uint8Array, offset: number): Promise<void> {
  block.referenceCount++;
  await block.filled;
  target.set(block.bytes.subarray(offset - block.start, offset - block.start + target.length));
  block.referenceCount--;
}

const formatBlockKey = (name: string, size: number, offset: number): string =>
  `${name} ${size} ${Math.floor(offset / size)}`;
