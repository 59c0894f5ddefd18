import { KIB } from '../base/limits.ts';

export const BLOCK_BYTES = 4 * KIB;
/** A file above this size may need an additional block for its extent tree. */
const UNFRAGMENTED_BYTES = 16 * BLOCK_BYTES;

export function estimateAllocatedBytes(size: number): number {
  return (Math.ceil(size / BLOCK_BYTES) + Number(size > UNFRAGMENTED_BYTES)) * BLOCK_BYTES;
}

export function roundDownToBlock(bytes: number): number {
  return Math.floor(Math.max(0, bytes) / BLOCK_BYTES) * BLOCK_BYTES;
}
