import type { Clock } from '../base/clock.ts';
import { Queue } from '../base/queue.ts';

/**
 * The time that pipelines may use per event loop iteration, about one group commit on a fast disk. Sync completion is
 * detected only between iterations, so a larger budget would leave the disk idle.
 */
const BUDGET_MS = 0.5;

export interface BudgetListener {
  /** Called once per `enqueueListener` call, in an iteration that has unused budget. */
  onBudget(): void;
}

/** Limits the time that pipelines use per event loop iteration, which bounds the latency of single commands. */
export class LoopBudget {
  private readonly clock: Clock;
  private readonly waitQueue = new Queue<BudgetListener>();
  private usedMs = 0;
  private isRenewalQueued = false;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  /**
   * True if this iteration's budget is used up. Always true while `waitQueue` is nonempty, except during `onBudget`.
   */
  get isExhausted(): boolean {
    return this.usedMs > BUDGET_MS;
  }

  consumeTime(durationMs: number): void {
    this.usedMs += durationMs;
    if (!this.isRenewalQueued) this.clock.setImmediate(this.renewBudget);
    this.isRenewalQueued = true;
  }

  /** Queues `listener` for a later event loop iteration. Call only while `isExhausted` is true. */
  enqueueListener(listener: BudgetListener): void {
    this.waitQueue.push(listener);
  }

  private readonly renewBudget = (): void => {
    this.usedMs = 0;
    this.isRenewalQueued = false;
    for (let next = this.waitQueue.first; next && !this.isExhausted; next = this.waitQueue.first) {
      this.waitQueue.removeFirst();
      next.onBudget();
    }
  };
}
