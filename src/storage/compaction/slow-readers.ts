// A new pin covers every existing segment. A pin that delays a deletion is narrowed to the segments that its replies
// can still read. A client that keeps dead segments pinned on a full disk is disconnected.
import type { BackgroundJob } from '../../base/background-job.ts';
import type { Clock } from '../../base/clock.ts';
import type { Position } from '../../base/position.ts';
import { getPageNumber } from '../../log/frame.ts';
import type { Pin, ReplyQueue } from '../../log/pins.ts';
import type { Segment } from '../../log/segment.ts';
import type { Segments } from '../../log/segments.ts';

const NARROWING_INTERVAL_MS = 1000;
/**
 * While disk space is low, a client is disconnected if it releases no pinned segment for this long. The timeout of a
 * write that waits for space is twice this value.
 */
const EVICTION_TIMEOUT_MS = 5000;
const WORK_PER_POSITION = 16;

interface PinState {
  nextNarrowingMs: number;
  /** The time since which space has been low and the pin has released no segment. */
  blockingSinceMs: number;
}

export class SlowReaders {
  private readonly segments: Segments;
  private readonly clock: Clock;
  private readonly job: BackgroundJob;
  private readonly states = new WeakMap<Pin, PinState>();

  constructor(segments: Segments, clock: Clock, job: BackgroundJob) {
    this.segments = segments;
    this.clock = clock;
    this.job = job;
  }

  /**
   * Narrows the pins that keep `deadSegments` on disk. If `isLowOnSpace`, disconnects their clients after
   * `EVICTION_TIMEOUT_MS`.
   */
  async checkPins(deadSegments: ReadonlyMap<Segment, readonly Pin[]>, isLowOnSpace: boolean): Promise<void> {
    for (const pin of findBlockingPins(deadSegments)) {
      const state = this.states.get(pin) ?? { nextNarrowingMs: 0, blockingSinceMs: Infinity };
      this.states.set(pin, state);
      const nowMs = this.clock.elapsedMs();
      const previousCount = pin.segments?.size;
      if (nowMs >= state.nextNarrowingMs) {
        await this.narrowPin(pin);
        // Limits narrowing to a tenth of the elapsed time.
        state.nextNarrowingMs = nowMs + Math.max(NARROWING_INTERVAL_MS, 10 * (this.clock.elapsedMs() - nowMs));
      }
      if (!isLowOnSpace) state.blockingSinceMs = Infinity;
      else if (pin.segments?.size !== previousCount || nowMs < state.blockingSinceMs) state.blockingSinceMs = nowMs;
      else if (nowMs - state.blockingSinceMs >= EVICTION_TIMEOUT_MS && pin.referenceCount > 0) {
        pin.queue?.evictClient(`its unread reply kept deleted entries on a full disk for ${EVICTION_TIMEOUT_MS} ms`);
      }
    }
  }

  /**
   * Sets `pin.segments` to the segments that its replies have yet to read. Selections only advance, so the result is a
   * superset if replies are sent during the walk.
   */
  private async narrowPin(pin: Pin): Promise<void> {
    const findSegment = (position: Position) => this.segments.findAtOrBefore(getPageNumber(position));
    const isOneSegment = (first: Position, last: Position) => findSegment(first) === findSegment(last);
    const found = new Set<Segment>();
    for (const selection of (pin.queue as ReplyQueue).listSelections(pin)) {
      for (const position of selection.listPositions(isOneSegment)) {
        const segment = findSegment(position);
        if (segment) found.add(segment);
        if (this.job.recordWork(WORK_PER_POSITION)) await this.job.yieldToEventLoop();
      }
    }
    pin.segments = found;
  }
}

function findBlockingPins(deadSegments: ReadonlyMap<Segment, readonly Pin[]>): Set<Pin> {
  const blocking = new Set<Pin>();
  for (const [segment, pins] of deadSegments) {
    for (const pin of pins) if (pin.queue && pin.coversSegment(segment)) blocking.add(pin);
  }
  return blocking;
}
