import { type Clock, sleep } from '../base/clock.ts';
import { KEY_WRITE_INTERVAL_MS } from './object-store.ts';

const TOO_MANY_REQUESTS = 429;
const FIRST_SERVER_ERROR = 500;

/**
 * Spaces the writes to one key `KEY_WRITE_INTERVAL_MS` apart in two cases: after a 5xx response, because that write may
 * have taken effect, and permanently after any 429 response. Other writes are not delayed, which keeps MR.WAITARCHIVE
 * fast.
 */
export class WritePacer {
  private isRateLimited = false;
  private readonly clock: Clock;
  /** The recent writes by object key, oldest first. */
  private readonly recentWrites = new Map<string, { readonly endedAtMs: number; readonly mustWait: boolean }>();

  constructor(clock: Clock) {
    this.clock = clock;
  }

  async waitForKey(key: string): Promise<void> {
    const write = this.recentWrites.get(key);
    if (!write || !(write.mustWait || this.isRateLimited)) return;
    const remainingMs = write.endedAtMs + KEY_WRITE_INTERVAL_MS - this.clock.elapsedMs();
    if (remainingMs > 0) await sleep(this.clock, remainingMs);
  }

  recordResponse(key: string, statusCode: number): void {
    const endedAtMs = this.clock.elapsedMs();
    if (statusCode === TOO_MANY_REQUESTS) this.isRateLimited = true;
    this.recentWrites.delete(key);
    for (const [oldKey, write] of this.recentWrites) {
      if (write.endedAtMs + KEY_WRITE_INTERVAL_MS > endedAtMs) break;
      this.recentWrites.delete(oldKey);
    }
    this.recentWrites.set(key, { endedAtMs, mustWait: statusCode >= FIRST_SERVER_ERROR });
  }
}
