import type { Extent } from '../base/position.ts';
import type { Segment } from './segment.ts';

/** An uncorrectable frame. `start` and `end` are offsets in the file of `segment`, within one page. */
export interface CorruptFrame {
  readonly segment: Segment;
  readonly start: number;
  readonly end: number;
}

/** A batch with uncorrectable frames. */
export interface CorruptBatch {
  /** The effects that passed a checksum. */
  readonly effects: Buffer;
  /** The extent of all payloads, according to the frame headers. */
  readonly payloads: Extent;
}

/** Applies `batch` and returns true if only its payloads are corrupt. Otherwise changes nothing. */
export type CorruptBatchHandler = (batch: CorruptBatch) => boolean;
