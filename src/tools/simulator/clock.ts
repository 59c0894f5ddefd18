import { setImmediate as flushMicrotasks } from 'node:timers/promises';
import { type Cancel, type Clock, sleep } from '../../base/clock.ts';
import { Violation } from './durability.ts';

const MAX_WAIT_MS = 3_600_000;

interface Task {
  readonly atMs: number;
  readonly owner: Clock;
  run(): void;
}

/** Virtual time, which advances only in `step`. A task from `setImmediate` is due after `stepMs`. */
export class SimulatedClock implements Clock {
  stepMs: number;
  /** The fraction of the elapsed time that `idleMs` reports. 0 simulates a saturated event loop. */
  idleFraction = 1;
  private readonly time = { wallOffsetMs: 1_800_000_000_000, elapsedMs: 0, tasks: [] as Task[] };

  /** If `other` is given, both clocks share a timeline, and stepping either clock runs the tasks of both. */
  constructor(other?: SimulatedClock) {
    if (other) this.time = other.time;
    this.stepMs = other?.stepMs ?? 0.2;
  }

  /** Wall time minus monotonic time. A change of this offset simulates a clock jump. */
  get wallOffsetMs(): number {
    return this.time.wallOffsetMs;
  }

  set wallOffsetMs(offsetMs: number) {
    this.time.wallOffsetMs = offsetMs;
  }

  nowMs(): number {
    return Math.floor(this.wallOffsetMs + this.time.elapsedMs);
  }

  elapsedMs(): number {
    return this.time.elapsedMs;
  }

  getIdleMs(): number {
    return this.idleFraction * this.time.elapsedMs;
  }

  setTimeout(delayMs: number, run: () => void): Cancel {
    const task = { atMs: this.time.elapsedMs + delayMs, owner: this, run };
    this.time.tasks.splice(this.time.tasks.findLastIndex(({ atMs }) => atMs <= task.atMs) + 1, 0, task);
    return () => {
      this.time.tasks = this.time.tasks.filter((other) => other !== task);
    };
  }

  setImmediate(run: () => void): void {
    this.setTimeout(this.stepMs, run);
  }

  /** Runs the next task and the promise callbacks that it triggers. */
  async step(): Promise<void> {
    const task = this.time.tasks.shift();
    if (task) {
      this.time.elapsedMs = Math.max(this.time.elapsedMs, task.atMs);
      task.run();
    }
    await flushMicrotasks();
  }

  async stepUntil(isDone: () => boolean): Promise<void> {
    const deadlineMs = this.time.elapsedMs + MAX_WAIT_MS;
    await flushMicrotasks();
    while (!isDone()) {
      if (this.time.tasks.length === 0 || this.time.elapsedMs > deadlineMs)
        throw new Violation(`stepUntil: no task is left, or the condition is still false after ${MAX_WAIT_MS} ms`);
      await this.step();
    }
  }

  async advanceTime(durationMs: number): Promise<void> {
    await this.runUntilSettled(sleep(this, durationMs));
  }

  /** Steps until `promise` settles. Resolves to undefined if `shouldAbort` returns true first. */
  runUntilSettled<T>(promise: Promise<T>): Promise<T>;
  runUntilSettled<T>(promise: Promise<T>, shouldAbort: () => boolean): Promise<T | undefined>;
  async runUntilSettled<T>(promise: Promise<T>, shouldAbort = (): boolean => false): Promise<T | undefined> {
    let isSettled = false;
    const markSettled = (): void => {
      isSettled = true;
    };
    promise.then(markSettled, markSettled);
    await this.stepUntil(() => isSettled || shouldAbort());
    return isSettled ? promise : undefined;
  }

  /** Cancels the tasks of this clock, to simulate a process exit. */
  cancelTasks(): void {
    this.time.tasks = this.time.tasks.filter(({ owner }) => owner !== this);
  }
}
