// Each pass compares a source key with its copy and writes the difference, so a pass without writes verifies the copy.
// A pass starts by reading the target's fingerprint, which detects lost writes and other writers.

import { ConcurrentModificationError, DivergenceError, isRaceError, KeyRejectedError } from './errors.ts';
import { ABSENT, type Fingerprint, NO_EXPIRY } from './fingerprint.ts';
import { KeyCopy, type KeyCopyOptions } from './key-copy.ts';
import { MAX_PASSES } from './limits.ts';
import { SORTED_SET_IMPORTER } from './sorted-set.ts';
import { STREAM_IMPORTER } from './stream/stream.ts';
import { STRING_IMPORTER } from './string.ts';
import type { RemoteKey, SyncPass, TypeImporter } from './type-importer.ts';

const IMPORTERS = new Map<string, TypeImporter>([
  ['stream', STREAM_IMPORTER],
  ['string', STRING_IMPORTER],
  ['zset', SORTED_SET_IMPORTER],
]);

type KeyJob = Omit<SyncPass, 'copy'> & Omit<KeyCopyOptions, 'targetFingerprint'>;

interface KeyOutcome {
  /** The type of the source key. */
  readonly type: string;
  readonly wasWritten: boolean;
  /** True if the last pass found no difference. */
  readonly isInSync: boolean;
}

export function canCopy(type: string): boolean {
  return IMPORTERS.has(type);
}

export async function importKey(job: KeyJob): Promise<KeyOutcome> {
  let type = ABSENT.type;
  let wasWritten = false;
  let mustRestart = false;
  let remainingRestarts = 2;
  for (let passCount = 0; passCount <= MAX_PASSES; passCount++) {
    try {
      const [original, targetFingerprint] = await Promise.all([
        readTypeAndExpiry(job.source),
        watchAndReadFingerprint(job.key),
      ]);
      type = original.type;
      if (!canCopy(type) && !job.checkpoint.get(job.checkpointKey)) return { type, wasWritten, isInSync: true };
      // A key that was deleted from both servers is not a conflict.
      const copy = new KeyCopy({ ...job, targetFingerprint, restoreDeleted: job.restoreDeleted || !canCopy(type) });
      if (passCount === MAX_PASSES) return { type, wasWritten, isInSync: false };
      try {
        if (mustRestart || targetFingerprint.type !== type) await copy.removeKey();
        mustRestart = false;
        await syncKey({ ...job, copy, verifyAll: job.verifyAll && passCount === 0 }, original);
      } finally {
        wasWritten ||= copy.wasWritten;
      }
      copy.saveCheckpoint();
      if (!copy.wasWritten) return { type, wasWritten, isInSync: true };
    } catch (error) {
      if (error instanceof DivergenceError) {
        if (remainingRestarts-- === 0)
          throw new KeyRejectedError('the target key differs after 2 full copies; the source may keep replacing it');
        mustRestart = true;
        passCount = 0;
      } else if (!(error instanceof ConcurrentModificationError || isRaceError(error))) throw error;
    }
  }
  return { type, wasWritten, isInSync: false };
}

async function syncKey(pass: SyncPass, { type, expiresAt }: Omit<Fingerprint, 'digest'>): Promise<void> {
  const { copy } = pass;
  await IMPORTERS.get(type)?.syncKey(pass, expiresAt);
  const { fingerprint, key } = copy;
  if (fingerprint.type === ABSENT.type || fingerprint.expiresAt === expiresAt) return;
  const command = expiresAt === NO_EXPIRY ? ['PERSIST', key.name] : ['PEXPIREAT', key.name, expiresAt];
  await copy.replaceKey(command, { ...fingerprint, expiresAt });
}

async function readTypeAndExpiry({ server, name }: RemoteKey): Promise<Omit<Fingerprint, 'digest'>> {
  const [type, expiresAt] = await Promise.all([server.call('TYPE', name), server.call('PEXPIRETIME', name)]);
  return type === ABSENT.type || expiresAt === '-2' ? ABSENT : { type: type as string, expiresAt: expiresAt as string };
}

async function watchAndReadFingerprint(key: RemoteKey): Promise<Fingerprint> {
  const { server, name } = key;
  const watching = [server.call('UNWATCH'), server.call('WATCH', name)];
  const [header] = await Promise.all([readTypeAndExpiry(key), ...watching]);
  return { ...header, digest: (await IMPORTERS.get(header.type)?.computeDigest(key)) ?? 0n };
}
