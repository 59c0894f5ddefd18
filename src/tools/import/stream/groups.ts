import { toFieldMap, type Value } from '../../../client/decoder.ts';
import type { Command } from '../../../client/encoder.ts';
import { MAX_ID, ZERO_ID } from '../../../client/stream-id.ts';
import { hashParts } from '../fingerprint.ts';
import type { RemoteKey, SyncPass } from '../type-importer.ts';
import type { IdRange } from './id-range.ts';
import { RELEASED_ENTRY_CONSUMER, syncPendingEntries } from './pending.ts';
import { hashPendingEntry, readPendingSlices } from './pending-list.ts';
import type { StreamCopy } from './stream-info.ts';

const ALL_IDS = { after: ZERO_ID, through: MAX_ID };

interface Group {
  readonly name: string;
  readonly lastId: string;
  /** Undefined if the server reports null. */
  readonly entriesRead: bigint | undefined;
  readonly pendingCount: number;
}

export async function readGroups({ server, name }: RemoteKey): Promise<Group[]> {
  return ((await server.call('XINFO', 'GROUPS', name)) as Value[]).map(toFieldMap).map((info) => ({
    name: info.name as string,
    lastId: info['last-delivered-id'] as string,
    entriesRead: info['entries-read'] === null ? undefined : BigInt(info['entries-read'] as string),
    pendingCount: Number(info.pending),
  }));
}

async function readConsumers({ server, name }: RemoteKey, group: string): Promise<Set<string>> {
  const consumers = (await server.call('XINFO', 'CONSUMERS', name, group)) as Value[];
  return new Set(consumers.map((info) => toFieldMap(info).name as string));
}

const hashGroup = ({ name, lastId }: Group) => hashParts('group', name, lastId);
const hashConsumer = (group: string, name: string) => hashParts('consumer', group, name);

async function computeGroupDigest(key: RemoteKey, group: Group): Promise<bigint> {
  let digest = hashGroup(group);
  for (const name of await readConsumers(key, group.name)) digest ^= hashConsumer(group.name, name);
  if (group.pendingCount === 0) return digest;
  for await (const { rows } of readPendingSlices([{ key, group: group.name }], ALL_IDS))
    for (const row of rows[0]) digest ^= hashPendingEntry(group.name, row);
  return digest;
}

export async function computeGroupsDigest(key: RemoteKey): Promise<bigint> {
  let digest = 0n;
  for (const group of await readGroups(key)) digest ^= await computeGroupDigest(key, group);
  return digest;
}

/** Syncs the groups, their consumers, and their pending entries in `range` (default: all). */
export async function syncGroups(pass: SyncPass, target: StreamCopy, range?: IdRange): Promise<void> {
  const { key } = target;
  const [originals, copies] = await Promise.all([readGroups(pass.source), readGroups(key)]);
  const unmatched = new Map(copies.map((group) => [group.name, group]));
  for (const group of originals) {
    const targetGroup = unmatched.get(group.name);
    unmatched.delete(group.name);
    await syncGroupCursor(target, group, targetGroup);
    await syncConsumers(pass, target, group.name, group.pendingCount + (targetGroup?.pendingCount ?? 0) > 0, range);
  }
  for (const group of unmatched.values())
    await target.applyGroupChange([['XGROUP', 'DESTROY', key.name, group.name]], await computeGroupDigest(key, group));
}

async function syncGroupCursor(target: StreamCopy, group: Group, targetGroup: Group | undefined): Promise<void> {
  const { key, counters } = target;
  let { name, lastId, entriesRead = -1n } = group;
  // Some servers clamp `entriesRead` to `entriesAdded`.
  if (entriesRead > counters.entriesAdded) entriesRead = counters.entriesAdded;
  if (targetGroup?.lastId === lastId && (entriesRead < 0n || entriesRead === targetGroup.entriesRead)) return;
  const command = ['XGROUP', targetGroup ? 'SETID' : 'CREATE', key.name, name, lastId, 'ENTRIESREAD', entriesRead];
  await target.applyGroupChange([command], hashGroup(group) ^ (targetGroup ? hashGroup(targetGroup) : 0n));
}

async function syncConsumers(pass: SyncPass, target: StreamCopy, group: string, hasPending: boolean, range?: IdRange) {
  const { key } = target;
  const [sourceConsumers, targetConsumers] = await Promise.all(
    [pass.source, key].map((side) => readConsumers(side, group)),
  );
  const changeConsumers = async (subcommand: string, names: readonly string[]) => {
    const commands = names.map((name): Command => ['XGROUP', subcommand, key.name, group, name]);
    const digestDelta = names.reduce((sum, name) => sum ^ hashConsumer(group, name), 0n);
    await target.applyGroupChange(commands, digestDelta);
  };
  const createConsumers = async (names: Iterable<string>) => {
    const missing = [...names].filter((name) => !targetConsumers.has(name));
    await changeConsumers('CREATECONSUMER', missing);
    for (const name of missing) targetConsumers.add(name);
  };
  await createConsumers(sourceConsumers);
  const onOwners = (owners: Set<string>) => {
    if (owners.has(RELEASED_ENTRY_CONSUMER) && !sourceConsumers.has(RELEASED_ENTRY_CONSUMER))
      pass.report.notes.add(`The target has no XNACK: released entries are pending for "${RELEASED_ENTRY_CONSUMER}".`);
    for (const name of owners) sourceConsumers.add(name);
    return createConsumers(owners);
  };
  const pendingRange = range ?? { after: ZERO_ID, through: target.counters.lastId };
  if (hasPending) await syncPendingEntries(pass, target, group, pendingRange, onOwners);
  // DELCONSUMER drops pending entries, so consumers are deleted only after the whole pending list is synced.
  if (range) return;
  const extraConsumers = [...targetConsumers].filter((name) => !sourceConsumers.has(name));
  await changeConsumers('DELCONSUMER', extraConsumers);
}
