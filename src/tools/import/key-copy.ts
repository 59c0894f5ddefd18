import { type Command, type EncodedCommands, encodeCommands } from '../../client/encoder.ts';
import type { ImportCheckpoint } from './checkpoint.ts';
import { ConcurrentModificationError, KeyRejectedError } from './errors.ts';
import { ABSENT, type Fingerprint, formatFingerprint, hasExpired } from './fingerprint.ts';
import type { RemoteKey } from './type-importer.ts';

const MULTI = encodeCommands([['MULTI']]);
const EXEC = encodeCommands([['EXEC']]);

export interface KeyCopyOptions {
  readonly key: RemoteKey;
  readonly checkpoint: ImportCheckpoint;
  readonly checkpointKey: string;
  /** The fingerprint that was read from the target after WATCH. */
  readonly targetFingerprint: Fingerprint;
  readonly restoreDeleted?: boolean;
}

/** Writes a target key that is absent, or unmodified since this import wrote it. */
export class KeyCopy {
  readonly key: RemoteKey;
  fingerprint: Fingerprint;
  verifiedId: string | undefined;
  wasWritten = false;
  private readonly options: KeyCopyOptions;
  private queuedReply?: Promise<unknown>;

  /** Throws `KeyRejectedError` if `targetFingerprint` does not match the checkpoint. */
  constructor(options: KeyCopyOptions) {
    const { key, checkpoint, checkpointKey, targetFingerprint, restoreDeleted } = options;
    const record = checkpoint.get(checkpointKey);
    const isAbsent = targetFingerprint.type === ABSENT.type;
    if (!record && !isAbsent)
      throw new KeyRejectedError('the key exists on the target, and was not created by this import');
    if (record && !record.fingerprints.includes(formatFingerprint(targetFingerprint))) {
      if (!isAbsent) throw new KeyRejectedError('the target key was modified by a client or by retention');
      if (!restoreDeleted && !record.fingerprints.some(hasExpired))
        throw new KeyRejectedError('the target key was deleted; --restore-deleted copies it again');
    }
    this.key = key;
    this.options = options;
    this.fingerprint = targetFingerprint;
    this.verifiedId = isAbsent ? undefined : record?.verifiedId;
  }

  /** Commits `commands` in a transaction. `digestDelta` is the XOR of the hashes of the removed and added elements. */
  async applyChange(type: string, commands: EncodedCommands, digestDelta: bigint): Promise<void> {
    const { digest, expiresAt } = this.fingerprint;
    if (commands.count > 0) await this.commit(commands, { type, digest: digest ^ digestDelta, expiresAt });
  }

  replaceKey(command: Command, after: Fingerprint): Promise<void> {
    return this.commit(encodeCommands([command]), after);
  }

  async removeKey(): Promise<void> {
    if (this.fingerprint.type === ABSENT.type) return;
    this.verifiedId = undefined;
    await this.replaceKey(['UNLINK', this.key.name], ABSENT);
  }

  /** Sends MULTI and `commands` while the previous transaction syncs. Call `applyChange` or `discardQueued` next. */
  queueCommands(commands: EncodedCommands): void {
    this.queuedReply = this.key.server.send([MULTI, commands]);
    // `commit` awaits this promise and rethrows its error.
    this.queuedReply.catch(() => {});
  }

  async discardQueued(): Promise<void> {
    if (!this.queuedReply) return;
    this.queuedReply = undefined;
    await this.key.server.call('DISCARD');
  }

  /** Records `fingerprint` as the key's only allowed fingerprint. */
  saveCheckpoint(): void {
    const { checkpoint, checkpointKey } = this.options;
    const { fingerprint, verifiedId } = this;
    const record =
      fingerprint.type === ABSENT.type ? undefined : { fingerprints: [formatFingerprint(fingerprint)], verifiedId };
    if (JSON.stringify(record) !== JSON.stringify(checkpoint.get(checkpointKey))) checkpoint.set(checkpointKey, record);
  }

  /** Runs `commands` in a transaction. EXEC is sent before the first await, so that the caller can pipeline a read. */
  private async commit(commands: EncodedCommands, after: Fingerprint): Promise<void> {
    const { checkpoint, checkpointKey } = this.options;
    const { server, name } = this.key;
    const fingerprints = [this.fingerprint, after].map(formatFingerprint);
    checkpoint.set(checkpointKey, { fingerprints, verifiedId: this.verifiedId });
    this.wasWritten = true;
    const queuedReply = this.queuedReply ?? server.send([MULTI, commands]);
    this.queuedReply = undefined;
    const [, results] = await Promise.all([queuedReply, server.send([EXEC]), server.call('WATCH', name)]);
    if (results.ends) this.fingerprint = after;
    this.saveCheckpoint();
    if (!results.ends) throw new ConcurrentModificationError();
  }
}
