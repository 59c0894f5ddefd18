// A dead segment stays on disk while an earlier read can still refer to it. Replies are pinned lazily, by
// `pinActiveReads` when segments become dead, so the read path has no pinning cost.
import type { Position } from '../base/position.ts';
import { isCompactedPage, type Segment } from './segment.ts';

export interface PinnedSelection {
  /**
   * Yields at least one position in each segment that the selection has yet to read, and no position in other segments.
   */
  listPositions(isOneSegment: (first: Position, last: Position) => boolean): Iterable<Position>;
}

/** A client with unsent replies. */
export interface ReplyQueue {
  /** Adds a reference to `pin` for each unsent selection that has no pin yet. */
  pinSelections(pin: Pin): void;
  listSelections(pin: Pin): PinnedSelection[];
  /** Discards the unsent replies and closes the connection. */
  evictClient(reason: string): void;
}

/**
 * Prevents the deletion of the segments that some reads use. A pin covers the reads that began between two calls of
 * `pinActiveReads`: either the reads of one reply queue, or all internal reads.
 */
export class Pin {
  referenceCount = 0;
  /** No covered read uses a commit log segment that starts after this page. */
  lastPage = Number.POSITIVE_INFINITY;
  /** The exact segments that the covered reads use, once computed. */
  segments: ReadonlySet<Segment> | undefined = undefined;
  readonly queue: ReplyQueue | undefined;

  constructor(queue?: ReplyQueue) {
    this.queue = queue;
  }

  coversSegment(segment: Segment): boolean {
    const existed = segment.firstPage <= this.lastPage || isCompactedPage(segment.firstPage);
    return this.referenceCount > 0 && existed && (this.segments?.has(segment) ?? true);
  }
}

export class Pins {
  /** A queue adds itself at its first reply with entries, and deletes itself when it is discarded. */
  readonly queues = new Set<ReplyQueue>();
  private current = new Pin();
  private earlier: Pin[] = [];

  /** Returns the pin for a short internal read. The caller decrements its `referenceCount` after the read. */
  acquirePin(): Pin {
    this.current.referenceCount++;
    return this.current;
  }

  /** Returns the pins of all unfinished reads so far. Later reads get new pins. */
  pinActiveReads(lastPage: number): readonly Pin[] {
    const added = [this.current];
    for (const queue of this.queues) {
      const pin = new Pin(queue);
      queue.pinSelections(pin);
      added.push(pin);
    }
    for (const pin of added) pin.lastPage = lastPage;
    this.earlier = [...this.earlier, ...added].filter(({ referenceCount }) => referenceCount > 0);
    this.current = new Pin();
    return this.earlier;
  }
}

export function isPinned(segment: Segment, pins: readonly Pin[]): boolean {
  return pins.some((pin) => pin.coversSegment(segment));
}
