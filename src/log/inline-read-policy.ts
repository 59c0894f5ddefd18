// Most misses of `PageCache` hit the kernel's page cache. Those reads take less time than a thread pool round trip, so
// they run inline, on the main thread. An inline read never waits for the disk, but verifying and decoding its pages
// takes CPU time.
import type { Clock } from '../base/clock.ts';
import type { Limits } from '../base/limits.ts';

/** Bounds the pages that one event loop iteration reads inline to `limits.inlineReadPages`. */
export class InlineReadPolicy {
  /** Called when the budget is restored, once after each iteration that called `recordRead`. */
  onBudgetRestored: () => void = () => undefined;
  private readonly clock: Clock;
  private readonly limits: Limits;
  private readPageCount = 0;
  private isRestoreScheduled = false;

  constructor(clock: Clock, limits: Limits) {
    this.clock = clock;
    this.limits = limits;
  }

  get canRead(): boolean {
    return this.readPageCount < this.limits.inlineReadPages;
  }

  /** True if `onBudgetRestored` is scheduled, and no page may be read before it. */
  get isExhausted(): boolean {
    return this.readPageCount > 0 && !this.canRead;
  }

  recordRead(pageCount: number): void {
    if (!this.isRestoreScheduled) this.clock.setImmediate(this.restoreBudget);
    this.isRestoreScheduled = true;
    this.readPageCount += pageCount;
  }

  private readonly restoreBudget = (): void => {
    this.readPageCount = 0;
    this.isRestoreScheduled = false;
    this.onBudgetRestored();
  };
}
