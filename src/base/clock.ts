export type Cancel = () => void;

/** The source of time, injected so that simulations are deterministic. */
export interface Clock {
  /** Returns the wall-clock time, which can step forward or backward. */
  nowMs(): number;
  /** Returns the monotonic time, including fractions of a millisecond. */
  elapsedMs(): number;
  /** Returns the part of `elapsedMs` during which the event loop was waiting for events. */
  getIdleMs(): number;
  setTimeout(delayMs: number, task: () => void): Cancel;
  /** Runs `task` after pending I/O has been handled. */
  setImmediate(task: () => void): void;
}

/** The maximum delay of `setTimeout`. Node treats a longer delay as 1 ms. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  nowMs: () => Date.now(),
  elapsedMs: () => performance.now(),
  getIdleMs: () => performance.nodeTiming.idleTime,
  setImmediate: (task) => void setImmediate(task),
  setTimeout(delayMs, task) {
    let timer: NodeJS.Timeout;
    const armTimer = (remainingMs: number): void => {
      const onTimeout = remainingMs > MAX_TIMER_MS ? () => armTimer(remainingMs - MAX_TIMER_MS) : task;
      timer = setTimeout(onTimeout, Math.min(remainingMs, MAX_TIMER_MS));
    };
    armTimer(delayMs);
    return () => clearTimeout(timer);
  },
};

/** Runs `task` every `periodMs` until it is cancelled. */
export function runPeriodically(clock: Clock, periodMs: number, task: () => void): Cancel {
  const runTask = (): void => {
    cancel = clock.setTimeout(periodMs, runTask);
    task();
  };
  let cancel = clock.setTimeout(periodMs, runTask);
  return () => cancel();
}

export function sleep(clock: Clock, delayMs: number): Promise<void> {
  return new Promise((resolve) => clock.setTimeout(delayMs, resolve));
}
