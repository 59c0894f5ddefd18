import { BackgroundJob } from '../base/background-job.ts';
import type { Clock } from '../base/clock.ts';
import type { Logger } from '../base/logger.ts';
import { RankedTree } from '../index/ranked-tree.ts';
import type { ClockSteps } from './clock-steps.ts';

interface Deadline<T> {
  readonly task: T;
  readonly atMs: number;
  readonly serial: number;
}

/** Runs tasks at their wall-clock deadlines, in one background job. */
export class TaskScheduler<T> {
  private readonly clock: Clock;
  private readonly job: BackgroundJob;
  private readonly ready = new Set<T>();
  private readonly byTime = new RankedTree<Deadline<T>>((a, b) => a.atMs - b.atMs || a.serial - b.serial);
  private readonly byTask = new Map<T, Deadline<T>>();
  private nextSerial = 0;

  /** `runTask` returns the task's next deadline, or Infinity. */
  constructor(clock: Clock, logger: Logger, clockSteps: ClockSteps, runTask: (task: T) => number) {
    this.clock = clock;
    this.job = new BackgroundJob(clock);
    this.job.run('broker', logger, () => {
      clockSteps.detectStep();
      this.enqueueDueTasks();
      this.runReadyTasks(runTask);
      if (this.ready.size > 0) this.job.wake();
      else this.job.wakeWithin((this.earliest?.atMs ?? Infinity) - this.clock.nowMs());
    });
  }

  scheduleNow(task: T): void {
    if (this.ready.size === 0) this.job.wake();
    this.ready.add(task);
  }

  /** Schedules `task` for `atMs`, unless it has an earlier deadline: an early run costs less than rescheduling. */
  scheduleByDeadline(task: T, atMs: number): void {
    if (atMs >= (this.byTask.get(task)?.atMs ?? Infinity)) return;
    this.removeDeadline(task);
    const deadline = { task, atMs, serial: this.nextSerial++ };
    this.byTime.put(deadline);
    this.byTask.set(task, deadline);
    this.job.wakeWithin(atMs - this.clock.nowMs());
  }

  cancel(task: T): void {
    this.ready.delete(task);
    this.removeDeadline(task);
  }

  stop(): void {
    void this.job.stop();
  }

  private get earliest(): Deadline<T> | undefined {
    return this.byTime.slice(0, 1)[0];
  }

  private enqueueDueTasks(): void {
    for (let next = this.earliest; next && next.atMs <= this.clock.nowMs(); next = this.earliest) {
      this.removeDeadline(next.task);
      this.ready.add(next.task);
      if (this.job.isSliceExpired) return;
    }
  }

  private runReadyTasks(runTask: (task: T) => number): void {
    const { ready } = this;
    let remainingCount = ready.size;
    for (const task of ready) {
      ready.delete(task);
      const nextMs = runTask(task);
      if (nextMs <= this.clock.nowMs()) ready.add(task);
      else this.scheduleByDeadline(task, nextMs);
      if (--remainingCount === 0 || this.job.isSliceExpired) return;
    }
  }

  private removeDeadline(task: T): void {
    const deadline = this.byTask.get(task);
    if (deadline) this.byTime.remove(deadline);
    this.byTask.delete(task);
  }
}
