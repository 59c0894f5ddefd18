import type { Clock } from '../base/clock.ts';
import type { LogWriter } from '../log/log-writer.ts';

export interface Runnable {
  runTimeSlice(): void;
}

/** Runs queued time slices at the end of the event loop iteration, so that their writes share one commit. */
export class RunQueue {
  private readonly clock: Clock;
  private readonly writer: LogWriter;
  private waiting: Runnable[] = [];
  private lastClientId = 0;

  constructor(clock: Clock, writer: LogWriter) {
    this.clock = clock;
    this.writer = writer;
  }

  /**
   * Returns whether to queue the client's time slice. False if `clientId` is the only active client, because no other
   * writes could share its commit.
   */
  shouldBatch(clientId: number): boolean {
    const isOnlyClient = clientId === this.lastClientId && this.waiting.length === 0;
    this.lastClientId = clientId;
    return !isOnlyClient;
  }

  add(runnable: Runnable): void {
    if (this.waiting.push(runnable) === 1) this.clock.setImmediate(this.drainQueue);
  }

  private readonly drainQueue = (): void => {
    const runnables = this.waiting;
    this.waiting = [];
    for (const runnable of runnables) runnable.runTimeSlice();
    this.writer.commitIfRequested();
  };
}
