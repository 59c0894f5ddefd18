import { getErrorMessage, isSystemError, OperatorError } from '../base/errors.ts';
import type { ArchiveContextOptions } from './archive-context.ts';

const FIRST_DELAY_MS = 200;
const MAX_DELAY_MS = 5000;
const LOG_INTERVAL_MS = 60_000;

/** Exponential backoff with jitter and rate-limited logging, for a task that is retried indefinitely. */
export class Backoff {
  /** The last attempt's error, if it failed. */
  error: string | undefined;
  private readonly task: string;
  private readonly options: ArchiveContextOptions;
  private delayMs = 0;
  private loggedAtMs = 0;

  constructor(task: string, options: ArchiveContextOptions) {
    this.task = task;
    this.options = options;
  }

  /** Returns the retry delay in milliseconds. Rethrows `error` unless it is an I/O or operator error. */
  recordFailure(error: unknown): number {
    if (!isSystemError(error) && !(error instanceof OperatorError)) throw error;
    const { clock, logger, randomBytes } = this.options;
    if (this.error === undefined || clock.elapsedMs() > this.loggedAtMs + LOG_INTERVAL_MS) {
      logger.error({ cause: getErrorMessage(error) }, `could not ${this.task}; retrying`);
      this.loggedAtMs = clock.elapsedMs();
    }
    this.error = getErrorMessage(error);
    this.delayMs = Math.min(MAX_DELAY_MS, 2 * this.delayMs || FIRST_DELAY_MS);
    return this.delayMs * (1 - randomBytes(1)[0] / 512);
  }

  /** Returns true if the previous attempt failed. */
  recordSuccess(): boolean {
    if (this.error === undefined) return false;
    this.options.logger.info(`can ${this.task} again`);
    this.error = undefined;
    this.delayMs = 0;
    return true;
  }
}
