import type { Clock } from '../base/clock.ts';
import type { Limits } from '../base/limits.ts';
import type { Logger } from '../base/logger.ts';

export const FSYNC_POLICIES = ['always', 'everysec', 'no'] as const;
export type FsyncPolicy = (typeof FSYNC_POLICIES)[number];

export interface LogOptions {
  policy: FsyncPolicy;
  readonly limits: Limits;
  readonly clock: Clock;
  readonly logger: Logger;
  /**
   * Called when a write or a sync fails. No later batch commits, because a retried sync can succeed over lost pages.
   */
  onFailure(error: unknown): void;
}
