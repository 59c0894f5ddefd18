import type { Clock } from '../base/clock.ts';

/** The minimum change of the offset between the wall clock and the monotonic clock that counts as a step. */
const MIN_STEP_MS = 100;
const MAX_HISTORY_LENGTH = 1000;

interface ForwardStep {
  /** The wall-clock time of this step, shifted by the size of every later step. */
  readonly atMs: number;
  /** The total size of this step and all later steps. */
  readonly skewMs: number;
}

/** Detects steps of the wall clock by comparing it with the monotonic clock. */
export class ClockSteps {
  /** `history` as text: ` <atMs>+<skewMs>` for each step. */
  encodedHistory = '';
  private readonly clock: Clock;
  private readonly onStep: (stepMs: number) => void;
  /** The forward steps, in ascending order of `atMs` and descending order of `skewMs`. */
  private history: ForwardStep[] = [];
  private offsetMs: number;

  /** `onStep` receives a negative `stepMs` when the wall clock has stepped back. */
  constructor(clock: Clock, onStep: (stepMs: number) => void) {
    this.clock = clock;
    this.onStep = onStep;
    this.offsetMs = clock.nowMs() - clock.elapsedMs();
  }

  /** Records a new wall-clock step, if any, and calls `onStep`. Must not be called during a command. */
  detectStep(): void {
    const { clock } = this;
    const elapsedMs = clock.elapsedMs();
    const nowMs = clock.nowMs();
    const stepMs = Math.round(nowMs - elapsedMs - this.offsetMs);
    // A slow pair of clock readings is ignored: if the process was descheduled between them, `stepMs` is not a step.
    if (Math.abs(stepMs) < MIN_STEP_MS || clock.elapsedMs() - elapsedMs > MIN_STEP_MS / 2) return;
    this.offsetMs += stepMs;
    this.history = this.history.map(({ atMs, skewMs }) => ({ atMs: atMs + stepMs, skewMs: skewMs + stepMs }));
    this.mergeSteps([{ atMs: nowMs, skewMs: stepMs }]);
    this.onStep(stepMs);
  }

  /** Adds the steps in `text`, a stored `encodedHistory`. The clock may have stepped back since `text` was stored. */
  restoreHistory(text: string): void {
    const nowMs = this.clock.nowMs();
    const matches = [...text.matchAll(/ (\d+)\+(\d+)/g)];
    this.mergeSteps(matches.map((match) => ({ atMs: Math.min(Number(match[1]), nowMs), skewMs: Number(match[2]) })));
  }

  /**
   * Returns `skewMs`, the maximum amount that forward clock steps in the `windowMs` before `nowMs` have added to a
   * wall-clock age, and `remainingMs`, the time until `skewMs` next decreases.
   */
  getForwardSkew(nowMs: number, windowMs: number): { skewMs: number; remainingMs: number } {
    const driftMs = Math.round(nowMs - this.clock.elapsedMs() - this.offsetMs);
    const undetectedStepMs = driftMs >= MIN_STEP_MS ? driftMs : 0;
    const windowStartMs = nowMs - undetectedStepMs - windowMs;
    const step = this.history.find(({ atMs }) => atMs > windowStartMs);
    if (step) return { skewMs: step.skewMs + undetectedStepMs, remainingMs: step.atMs - windowStartMs };
    return { skewMs: undetectedStepMs, remainingMs: undetectedStepMs > 0 ? windowMs : Infinity };
  }

  /** Merges `steps` into `history`. Keeps a step only if its `skewMs` is positive and above that of each later step. */
  private mergeSteps(steps: ForwardStep[]): void {
    const newestFirst: ForwardStep[] = [];
    for (const step of [...this.history, ...steps].sort((a, b) => b.atMs - a.atMs)) {
      if (step.skewMs > (newestFirst.at(-1)?.skewMs ?? 0)) newestFirst.push(step);
    }
    this.history = newestFirst.slice(0, MAX_HISTORY_LENGTH).reverse();
    this.encodedHistory = this.history.map(({ atMs, skewMs }) => ` ${atMs}+${skewMs}`).join('');
  }
}
