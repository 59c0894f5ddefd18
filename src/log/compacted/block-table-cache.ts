import { MIB } from '../../base/limits.ts';
import type { CompactedSegment } from '../segment.ts';
import type { BlockTable } from './layout.ts';

/** A sparse table keeps the offset of one block per `SPARSE_INTERVAL` blocks, which takes 4 KB per GB of entries. */
export const SPARSE_INTERVAL = 512;
/** Loading a whole table costs about as much as this many lookups through a sparse table. */
const SPARSE_LOOKUPS_PER_LOAD = 16;

/**
 * The sampled offsets that stay in memory after a block table is evicted. Any block can be located from a sampled
 * offset and one page of block sizes.
 */
export interface SparseBlockTable extends Omit<BlockTable, 'offsets'> {
  /** The offsets of the blocks whose index is a multiple of `SPARSE_INTERVAL`. */
  readonly sampledOffsets: number[];
  lookupCount: number;
}

/** Bounds the memory of loaded block tables, which take 1 MB per GB of entries. Evicts in load order. */
export class BlockTableCache {
  maxBytes = 8 * MIB;
  usedBytes = 0;
  private readonly segments = new Set<CompactedSegment>();
  private readonly sparseTables = new WeakMap<CompactedSegment, SparseBlockTable>();

  storeTable(segment: CompactedSegment, table: BlockTable): void {
    this.evictTable(segment);
    this.usedBytes += table.offsets.byteLength;
    for (const oldest of this.segments) {
      if (this.usedBytes <= this.maxBytes) break;
      this.evictTable(oldest);
    }
    segment.blockTable = table;
    this.segments.add(segment);
  }

  evictTable(segment: CompactedSegment): void {
    if (!segment.blockTable) return;
    const { offsets, payloadBytes, contentBytes } = segment.blockTable;
    const length = Math.ceil(offsets.length / SPARSE_INTERVAL);
    const sampledOffsets = Array.from({ length }, (_, index) => offsets[index * SPARSE_INTERVAL]);
    this.sparseTables.set(segment, { sampledOffsets, payloadBytes, contentBytes, lookupCount: 0 });
    this.usedBytes -= offsets.byteLength;
    segment.blockTable = undefined;
    this.segments.delete(segment);
  }

  /** Counts a lookup in `segment`, whose table is not loaded. Returns undefined if the whole table should be loaded. */
  findSparseTable(segment: CompactedSegment): SparseBlockTable | undefined {
    const table = this.sparseTables.get(segment);
    return table && ++table.lookupCount < SPARSE_LOOKUPS_PER_LOAD ? table : undefined;
  }
}
