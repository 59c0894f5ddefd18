import { ByteBuffer } from '../../base/byte-buffer.ts';
import type { Cancel, Clock } from '../../base/clock.ts';
import type { CapacityError } from '../../storage/headroom.ts';
import type { Request } from '../request.ts';
import type { Session } from '../session.ts';

/** A deferred write is rejected after this timeout, even if disk space is still being reclaimed. */
const MAX_WAIT_MS = 10_000;

export class AdmissionQueue {
  private readonly clock: Clock;
  private readonly sessions = new Set<Session>();
  private cancelRetry: Cancel | undefined = undefined;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  /** Suspends `session` until space is reclaimed. Returns false if `capacityError` cannot be resolved by waiting. */
  tryDeferCommand(session: Session, request: Request, capacityError: CapacityError): boolean {
    const nowMs = this.clock.elapsedMs();
    const sinceMs = session.deferredCommand?.sinceMs ?? nowMs;
    if (capacityError.resource !== 'disk' || nowMs - sinceMs > MAX_WAIT_MS) return false;
    if (!session.services.storage.reclaimer.canFreeSpace()) return false;
    session.deferredCommand ??= { request: request.copyTo(new ByteBuffer(request.copyBytes)), sinceMs };
    session.isSuspended = true;
    this.sessions.add(session);
    this.cancelRetry ??= this.clock.setTimeout(MAX_WAIT_MS / 10, () => this.resumeSessions());
    return true;
  }

  resumeSessions(): void {
    this.cancelRetry?.();
    this.cancelRetry = undefined;
    for (const session of this.sessions) session.resume();
    this.sessions.clear();
  }
}
