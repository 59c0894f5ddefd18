// A pass reads XINFO STREAM from the source once, and syncs the target up to that last ID. Entries are immutable and
// append-only, so the target is then a superset of the source. Equal lengths imply equal entries, and a later run can
// skip the entries that an earlier run verified.

import { encodeCommands } from '../../../client/encoder.ts';
import { compareStreamIds, getPreviousId, ZERO_ID } from '../../../client/stream-id.ts';
import { ConcurrentModificationError, DivergenceError } from '../errors.ts';
import type { KeyCopy } from '../key-copy.ts';
import type { RemoteKey, SyncPass, TypeImporter } from '../type-importer.ts';
import { appendEntries } from './append.ts';
import { compareEntries } from './compare.ts';
import { computeGroupsDigest, syncGroups } from './groups.ts';
import { deleteExtraEntries, trimStream } from './prune.ts';
import { hashCounters, readStreamInfo, StreamCopy, type StreamInfo } from './stream-info.ts';

const EMPTY = { length: 0, lastId: ZERO_ID, entriesAdded: 0n, maxDeletedId: ZERO_ID };

export const STREAM_IMPORTER: TypeImporter = { computeDigest, syncKey };

async function computeDigest(key: RemoteKey): Promise<bigint> {
  const info = await readStreamInfo(key);
  return hashCounters(info) ^ (info.groupCount > 0 ? await computeGroupsDigest(key) : 0n);
}

async function syncKey(pass: SyncPass): Promise<void> {
  const { source, copy } = pass;
  const targetRead = copy.fingerprint.type === 'stream' ? readStreamInfo(copy.key) : undefined;
  const [sourceInfo, targetInfo] = await Promise.all([readStreamInfo(source), targetRead]);
  if (targetInfo && isDifferentStream(sourceInfo, targetInfo)) throw new DivergenceError();
  const target = targetInfo ? new StreamCopy(copy, targetInfo) : await createStreamCopy(copy);
  if (targetInfo) await verifyCopiedEntries(pass, sourceInfo, targetInfo);

  await appendEntries(pass, target, sourceInfo);
  // Compare the digest again, because WATCH does not detect consumer group changes made during the append.
  if (targetInfo?.groupCount && copy.wasWritten && (await computeDigest(copy.key)) !== copy.fingerprint.digest)
    throw new ConcurrentModificationError();
  await syncCounters(target, sourceInfo);
  if (sourceInfo.groupCount > 0 || targetInfo?.groupCount) await syncGroups(pass, target);
  if (copy.wasWritten || targetInfo?.firstId !== sourceInfo.firstId) await trimStream(target, sourceInfo);
  await deleteExtraEntries(pass, target, sourceInfo);
  await syncCounters(target, sourceInfo);
  copy.verifiedId = sourceInfo.lastId;
  if (!copy.wasWritten && (targetInfo?.length !== sourceInfo.length || targetInfo.endsDigest !== sourceInfo.endsDigest))
    throw new DivergenceError();
}

function isDifferentStream(sourceInfo: StreamInfo, targetInfo: StreamInfo): boolean {
  const sharesEntries =
    sourceInfo.firstId !== undefined && compareStreamIds(sourceInfo.firstId, targetInfo.lastId) <= 0;
  // XSETID cannot reset a max-deleted ID, so the stream is recreated if no entry would have to be copied again.
  const hasStaleDeletion = sourceInfo.maxDeletedId === ZERO_ID && targetInfo.maxDeletedId !== ZERO_ID && !sharesEntries;
  return hasStaleDeletion || compareStreamIds(sourceInfo.lastId, targetInfo.lastId) < 0;
}

async function createStreamCopy(copy: KeyCopy): Promise<StreamCopy> {
  const target = new StreamCopy(copy, EMPTY);
  const { name } = copy.key;
  const commands = [
    ['XGROUP', 'CREATE', name, '', ZERO_ID, 'MKSTREAM'],
    ['XGROUP', 'DESTROY', name, ''],
  ];
  await target.applyChange(encodeCommands(commands), {});
  return target;
}

/** Compares the entries from `copy.verifiedId` on, inclusive, so that the source's reuse of that ID is detected. */
async function verifyCopiedEntries(pass: SyncPass, sourceInfo: StreamInfo, targetInfo: StreamInfo): Promise<void> {
  const { source, copy, verifyAll } = pass;
  const verifiedId = verifyAll ? ZERO_ID : (copy.verifiedId ?? ZERO_ID);
  if (verifiedId === sourceInfo.lastId) return;
  const range = { after: getPreviousId(verifiedId), through: targetInfo.lastId };
  for await (const _ of compareEntries(source, copy.key, range)) {
    // `deleteExtraEntries` later deletes the yielded IDs.
  }
}

async function syncCounters(target: StreamCopy, sourceInfo: StreamInfo): Promise<void> {
  const { counters, key } = target;
  const { lastId } = sourceInfo;
  // XSETID rejects a count below the length, and treats a max-deleted ID of 0-0 as no change.
  const entriesAdded = sourceInfo.entriesAdded < counters.length ? BigInt(counters.length) : sourceInfo.entriesAdded;
  const maxDeletedId = sourceInfo.maxDeletedId === ZERO_ID ? counters.maxDeletedId : sourceInfo.maxDeletedId;
  const changes = { lastId, entriesAdded, maxDeletedId };
  if (hashCounters({ ...counters, ...changes }) === hashCounters(counters)) return;
  const command = ['XSETID', key.name, lastId, 'ENTRIESADDED', entriesAdded, 'MAXDELETEDID', maxDeletedId];
  await target.applyChange(encodeCommands([command]), changes);
}
