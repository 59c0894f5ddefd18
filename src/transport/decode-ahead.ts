// Decoding takes about half of the time of a reply from compressed blocks. A client that pages through a stream leaves
// the daemon idle while it processes each reply, so the blocks of its next page are decoded during that time.
import type { Position } from '../base/position.ts';
import type { Selection } from '../index/selection.ts';
import { getPageNumber } from '../log/frame.ts';
import type { LogReader } from '../log/log-reader.ts';
import { isCompactedPage } from '../log/segment.ts';
import { MAX_READ_AHEAD_BYTES } from './read-ahead.ts';

/** A reply with fewer entries triggers no prefetch, because it usually reads a block that is already decoded. */
const MIN_ENTRY_COUNT = 50;

/** Detects that one client reads a stream sequentially, and decodes the blocks of its next page in advance. */
export class DecodeAhead {
  private readonly reader: LogReader;
  /** The log position at which the next selection starts if the client reads sequentially. */
  private expectedPosition = Number.NaN;
  private isContinuation = false;
  /** `reader.loadCount` before the last prefetch. An unchanged count means that no cache miss has occurred since. */
  private loadCount = 0;

  constructor(reader: LogReader) {
    this.reader = reader;
  }

  /** Records whether the selection continues the previous read. Call before any of its entries is copied. */
  beginSelection({ runs }: Selection): void {
    this.isContinuation = runs[0] === this.expectedPosition;
  }

  /** Prefetches the entries after `selection` for a sequential reader. Call after all of `selection` is copied. */
  endSelection(selection: Selection): void {
    const { reader } = this;
    const { runs, count } = selection;
    if (count < MIN_ENTRY_COUNT) return;
    this.expectedPosition = runs[runs.length - 2] + runs[runs.length - 1];
    const hasMissed = reader.loadCount !== this.loadCount;
    this.loadCount = reader.loadCount;
    if (!this.isContinuation || !hasMissed || !isCompactedPage(getPageNumber(runs[0] as Position))) return;
    const followingRuns = selection.listFollowingRuns(count, MAX_READ_AHEAD_BYTES);
    this.expectedPosition = followingRuns[0] ?? Number.NaN;
    reader.loadRuns(followingRuns, this, true);
  }
}
