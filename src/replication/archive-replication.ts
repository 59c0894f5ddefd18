// Replication through an archive. The primary uploads its log with an `ArchiveWriter`, and a standby replays it with a
// `Follower`. This class owns the role and its transitions.
import type { ArchiveContext } from '../archive/archive-context.ts';
import { ArchiveWriter, type WaitResult } from '../archive/archive-writer.ts';
import type { NotOwnerError, Ownership } from '../archive/ownership.ts';
import { sumFileSizes } from '../archive/parts.ts';
import { type Cancel, runPeriodically } from '../base/clock.ts';
import { getErrorMessage, OperatorError } from '../base/errors.ts';
import { JOB_INTERVALS_MS } from '../base/tuning.ts';
import type { Storage } from '../storage/storage.ts';
import type { Follower } from './follower.ts';

/** Transitions: standby -> primary on promotion, and primary -> fenced when another server takes ownership. */
type Role = 'primary' | 'standby' | 'fenced';

const READ_ONLY_REASONS: Record<Role, string | undefined> = {
  primary: undefined,
  standby: 'the daemon is a standby',
  fenced: 'another writer has taken over the archive',
};

export class ArchiveReplication {
  role: Role = 'primary';
  /** Undefined on a standby. */
  writer: ArchiveWriter | undefined;
  private readonly context: ArchiveContext;
  private readonly storage: Storage;
  private readonly ownership: Ownership;
  private readonly stopCacheExpiry: Cancel;
  private follower: Follower | undefined;
  private promoting: Promise<void> | undefined;
  private recordingFence: Promise<void> | undefined;

  /** Starts as a standby if `follower` is given, and otherwise as the primary. */
  constructor(context: ArchiveContext, storage: Storage, ownership: Ownership, follower?: Follower) {
    this.context = context;
    this.storage = storage;
    this.ownership = ownership;
    this.follower = follower;
    ownership.isStarting = false;
    this.stopCacheExpiry = runPeriodically(context.clock, JOB_INTERVALS_MS.blockCacheExpiry, () =>
      context.disk.blockCache.evictExpiredBlocks(),
    );
    if (follower) this.setRole('standby');
    else this.startWriter();
  }

  /** The values behind the `archive_*` INFO fields and metrics. */
  getStatus() {
    const { follower, writer, role } = this;
    const { clock, disk } = this.context;
    const { backoff, lagBytes, caughtUpAtMs, manifest } = follower ?? (writer as ArchiveWriter).uploader;
    const repairer = writer?.verifier.repairer;
    const isCaughtUp = lagBytes === 0 && (!follower || follower.hasRecentContact);
    return {
      role: role === 'primary' ? 'writer' : role,
      error: backoff.error ?? writer?.verifier.getError() ?? writer?.evictor.backoff.error,
      epoch: manifest?.epoch ?? 0,
      lagBytes,
      lagMs: isCaughtUp ? 0 : clock.elapsedMs() - caughtUpAtMs,
      bytes: manifest ? sumFileSizes(manifest.files) : 0,
      evictedBytes: sumFileSizes(disk.remote),
      uploadedBytes: (writer?.uploader.uploadedBytes ?? 0) + (repairer?.uploadedBytes ?? 0),
      downloadedBytes: disk.blockCache.downloadedBytes + (repairer?.downloadedBytes ?? 0),
      repairedObjectCount: repairer?.repairedObjectCount ?? 0,
    };
  }

  /** Calls `ArchiveWriter.notifyWhenUploaded`. `role` must be 'primary'. */
  notifyWhenUploaded(waiter: (result: WaitResult) => void): Cancel {
    return (this.writer as ArchiveWriter).notifyWhenUploaded(waiter);
  }

  /** Promotes a standby to primary. Does nothing on a primary, and throws on a fenced writer. */
  async promote(): Promise<void> {
    if (this.role === 'fenced')
      throw new OperatorError('this writer is fenced, and its log may have diverged from the archive');
    if (!this.follower) return;
    this.promoting ??= this.promoteFollower(this.follower).finally(() => {
      this.promoting = undefined;
    });
    await this.promoting;
  }

  /** Closes the storage, and then uploads the log tail if the role is primary. */
  async close(): Promise<void> {
    const { context, storage } = this;
    await this.promoting?.catch(() => undefined);
    this.stopCacheExpiry();
    this.follower?.stop();
    await this.writer?.stopMaintenance();
    await storage.close();
    if (this.role === 'primary') await this.writer?.uploadLogTail();
    await this.recordingFence;
    await storage.log.segments.close();
    context.disk.blockCache.evictExpiredBlocks(0);
  }

  /** Sets `role`, and makes the store read-only unless `role` is 'primary'. Must not be called while a command runs. */
  private setRole(role: Role): void {
    this.role = role;
    this.storage.store.setReadOnly(READ_ONLY_REASONS[role]);
  }

  private async promoteFollower(follower: Follower): Promise<void> {
    await follower.promoteToWriter(this.ownership);
    this.follower = undefined;
    this.startWriter();
    this.setRole('primary');
    // Takes a local snapshot, so that recovery does not depend on the object store.
    void this.storage.snapshots.takeSnapshot();
    this.context.logger.info({ epoch: follower.manifest.epoch }, "promoted: this daemon is now the archive's writer");
  }

  private startWriter(): void {
    this.writer = new ArchiveWriter(this.context, this.storage, this.ownership, (error) => this.handleFencing(error));
  }

  private handleFencing({ message }: NotOwnerError): void {
    const { record, logger } = this.context;
    logger.error({ cause: message }, 'fenced: no longer the writer, so writes are rejected');
    this.recordingFence = record
      .update({ isFenced: true })
      .catch((error) => logger.error({ cause: getErrorMessage(error) }, 'could not persist the fenced role'));
    this.setRole('fenced');
  }
}
