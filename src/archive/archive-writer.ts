// The write side of an archive: uploads the log, verifies and repairs the uploaded objects, and evicts local files.
import type { Cancel } from '../base/clock.ts';
import type { Storage } from '../storage/storage.ts';
import type { ArchiveContext } from './archive-context.ts';
import { ArchiveUploader } from './archive-uploader.ts';
import { Evictor } from './evictor.ts';
import type { NotOwnerError, Ownership } from './ownership.ts';
import { Verifier } from './verifier.ts';

const FINAL_UPLOAD_TIMEOUT_MS = 10_000;

/** `dataLoss` describes data that is neither in the archive nor in the data directory. */
export type WaitResult = 'archived' | 'fenced' | { readonly dataLoss: string };

export class ArchiveWriter {
  readonly uploader: ArchiveUploader;
  readonly verifier: Verifier;
  readonly evictor: Evictor;
  private readonly context: ArchiveContext;
  private readonly fenceListeners = new Set<() => void>();

  constructor(
    context: ArchiveContext,
    storage: Storage,
    ownership: Ownership,
    onFenced: (error: NotOwnerError) => void,
  ) {
    this.context = context;
    const uploader = new ArchiveUploader(context, storage, ownership, {
      onUploaded: () => {
        this.evictor.wake();
        this.verifier.wakeIfAwaited();
      },
      onFenced: (error) => {
        onFenced(error);
        this.verifier.stop();
        for (const listener of this.fenceListeners) listener();
      },
    });
    this.uploader = uploader;
    this.verifier = new Verifier(context, storage, uploader);
    this.evictor = new Evictor(context, storage, uploader, this.verifier);
    storage.reclaimer.archiveHooks = {
      get isReachable() {
        return uploader.isHealthy;
      },
      isSegmentNeeded: (segment) => uploader.isSegmentNeeded(segment),
      canFreeSpace: () => this.evictor.canFreeSpace(),
    };
  }

  /** Calls `waiter` once: when all earlier writes are uploaded and verified, on data loss, or on fencing. */
  notifyWhenUploaded(waiter: (result: WaitResult) => void): Cancel {
    let pendingCount = 2;
    const cancelWait = (): void => {
      cancelUploadWait();
      cancelVerification();
      this.fenceListeners.delete(onFenced);
    };
    const reportResult = (result: WaitResult): void => {
      if (result === 'archived' && --pendingCount > 0) return;
      cancelWait();
      waiter(result);
    };
    const onFenced = (): void => reportResult('fenced');
    this.fenceListeners.add(onFenced);
    const cancelUploadWait = this.uploader.notifyWhenUploaded(() => reportResult('archived'));
    const cancelVerification = this.verifier.notifyWhenVerified((dataLoss) =>
      reportResult(dataLoss ? { dataLoss } : 'archived'),
    );
    return cancelWait;
  }

  /** Stops verification and eviction. Uploads continue until `uploadLogTail` resolves. */
  stopMaintenance(): Promise<void> {
    this.verifier.stop();
    return this.evictor.stop();
  }

  /** Uploads the rest of the closed log, for at most `FINAL_UPLOAD_TIMEOUT_MS`, and stops the uploader. */
  async uploadLogTail(): Promise<void> {
    const { uploader } = this;
    const { clock, record, logger } = this.context;
    const { promise, resolve } = Promise.withResolvers<boolean>();
    uploader.notifyWhenUploaded(() => resolve(true));
    this.fenceListeners.add(() => resolve(false));
    const cancelTimeout = clock.setTimeout(FINAL_UPLOAD_TIMEOUT_MS, () => resolve(false));
    const isUploaded = await promise;
    cancelTimeout();
    uploader.stop();
    if (isUploaded) await record.update({ isRedundant: true });
    else logger.warn({ bytes: uploader.lagBytes }, 'stopping before the log tail is uploaded to the archive');
  }
}
