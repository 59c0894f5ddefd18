// The scheduler of background work. A job runs one step per interval (see `tuning.ts`), between commands. A long
// step calls `recordWork` and yields to the event loop at the end of each time slice.
import type { Cancel, Clock } from './clock.ts';
import { getErrorMessage, isSystemError } from './errors.ts';
import type { Logger } from './logger.ts';
import { JOB_INTERVALS_MS, JOB_RETRY_DELAY_MS, type JobName, TIME_SLICE_MS } from './tuning.ts';

/**
 * The number of work units between two reads of the clock. A unit count alone cannot bound a time slice, because a unit
 * takes many times longer during garbage collection.
 */
const WORK_PER_CLOCK_CHECK = 256;

/** Thrown from the current `await` of a stopped job, to end its step. */
class JobStoppedError extends Error {}

export class BackgroundJob {
  private readonly clock: Clock;
  private readonly workPerSlice: number;
  private workDone = 0;
  private nextClockCheck = 0;
  private sliceStartedMs = 0;
  private isStopped = false;
  private isWoken = false;
  /** The monotonic deadline of the current or next `sleep`. */
  private wakeAtMs = Infinity;
  private cancelTimer: Cancel | undefined = undefined;
  private endSleep: (() => void) | undefined = undefined;
  private completion: Promise<void> | undefined = undefined;

  constructor(clock: Clock, workPerSlice = Infinity) {
    this.clock = clock;
    this.workPerSlice = workPerSlice;
  }

  get isSliceExpired(): boolean {
    return this.clock.elapsedMs() - this.sliceStartedMs > TIME_SLICE_MS;
  }

  /** Calls `runStep` once per interval until `stop`. A system error is logged and retried. Any other error is fatal. */
  run(name: JobName, logger: Logger, runStep: () => Promise<void> | void): void {
    const runLoop = async (): Promise<void> => {
      for (let delayMs = JOB_INTERVALS_MS[name]; ;) {
        await this.sleep(delayMs);
        try {
          await runStep();
          delayMs = JOB_INTERVALS_MS[name];
        } catch (error) {
          if (!isSystemError(error)) throw error;
          logger.error({ cause: getErrorMessage(error) }, `background job ${name} failed and will be retried`);
          delayMs = JOB_RETRY_DELAY_MS;
          this.isWoken = false;
        }
      }
    };
    this.completion = runLoop().catch((error) => {
      if (!(error instanceof JobStoppedError)) throw error;
    });
  }

  /**
   * Adds `work` to the current time slice. One unit is the cost of reading one index entry. Returns true when the
   * caller must yield.
   */
  recordWork(work: number): boolean {
    this.workDone += work;
    if (this.workDone >= this.workPerSlice) return true;
    if (this.workDone < this.nextClockCheck) return false;
    this.nextClockCheck = this.workDone + WORK_PER_CLOCK_CHECK;
    return this.isSliceExpired;
  }

  /** Lets pending commands run, and starts a new time slice. Throws if the job has been stopped. */
  async yieldToEventLoop(): Promise<void> {
    await new Promise<void>((resolve) => this.clock.setImmediate(resolve));
    if (this.isStopped) throw new JobStoppedError();
    this.workDone = 0;
    this.nextClockCheck = WORK_PER_CLOCK_CHECK;
    this.sliceStartedMs = this.clock.elapsedMs();
  }

  async sleep(delayMs: number): Promise<void> {
    if (!this.isWoken && !this.isStopped) {
      await new Promise<void>((resolve) => {
        this.endSleep = resolve;
        this.setTimer(Math.min(delayMs, this.wakeAtMs - this.clock.elapsedMs()));
      });
    }
    this.endSleep = undefined;
    this.isWoken = false;
    this.wakeAtMs = Infinity;
    await this.yieldToEventLoop();
  }

  /** Ends the current `sleep`, or skips the next one. */
  wake(): void {
    this.isWoken = true;
    this.cancelTimer?.();
    this.endSleep?.();
  }

  /** Ends the current or next `sleep` within `delayMs` from now. */
  wakeWithin(delayMs: number): void {
    if (!this.isWoken && this.clock.elapsedMs() + delayMs < this.wakeAtMs) this.setTimer(delayMs);
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    this.wake();
    await this.completion;
  }

  private setTimer(delayMs: number): void {
    this.wakeAtMs = this.clock.elapsedMs() + delayMs;
    this.cancelTimer?.();
    this.cancelTimer = this.endSleep && this.clock.setTimeout(Math.max(0, delayMs), this.endSleep);
  }
}
