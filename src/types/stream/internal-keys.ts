// Internal keys store data that belongs to a stream but is not in it. They are ordinary keys in databases that no
// command can select, so snapshots, compaction, scrubbing and repair need no special case for them.
//
//   name              contents                              entry ID
//   scheduled:<key>   entries that are not yet due          a serial number, and the due time
//   <group>:<key>     dead letters redriven to the group    the original ID
//   added:<key>       see broker/add-times.ts
//   clock             see broker/clock-mark.ts
import type { Entry } from '../../index/entry-record.ts';
import type { StreamId } from '../../index/stream-id.ts';
import { INTERNAL_DATABASE_OFFSET, isInternalKey, type Key } from '../../keyspace/key.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import type { Effect } from '../effects.ts';
import type { Group } from './group.ts';
import { Stream } from './stream.ts';

/**
 * Internal streams use small index leaves, because they are accessed in random order, and each access decodes a leaf
 * from its start.
 */
export const INTERNAL_LEAF_ENTRIES = 32;
const SCHEDULED_PREFIX = 'scheduled:';
const ADDED_PREFIX = 'added:';
export const CLOCK_MARK_NAME = 'clock';

export function isSchedule(key: Key): key is Stream {
  return isInternalKey(key) && key.name.startsWith(SCHEDULED_PREFIX);
}

/** Whether `key` holds redriven entries, which are added in any ID order. */
export function isRedriveStream(key: Key): boolean {
  return isInternalKey(key) && key instanceof Stream && !key.name.startsWith(SCHEDULED_PREFIX);
}

export function formatInternalStreamName(owner: Stream | Group, key = getOwnerStream(owner).name): string {
  return owner instanceof Stream ? SCHEDULED_PREFIX + key : `${owner.number}:${key}`;
}

export function getScheduleTargetKey({ name }: Stream): string {
  return name.slice(SCHEDULED_PREFIX.length);
}

export function findInternalStream({ databases }: Keyspace, owner: Stream | Group): Stream | undefined {
  if (!(owner instanceof Stream || owner.counters?.redriven)) return undefined;
  const internalKeys = databases[getOwnerStream(owner).database + INTERNAL_DATABASE_OFFSET];
  return internalKeys.size > 0 ? (internalKeys.get(formatInternalStreamName(owner)) as Stream | undefined) : undefined;
}

export function formatAddTimesName(key: string): string {
  return ADDED_PREFIX + key;
}

export function findAddTimesKey({ databases }: Keyspace, { database, name }: Key): Key | undefined {
  const internalKeys = databases[database + INTERNAL_DATABASE_OFFSET];
  return internalKeys.size > 0 ? internalKeys.get(formatAddTimesName(name)) : undefined;
}

/** The stream that contains the pending entry `id` of `group`: its redrive stream, or else `group.stream`. */
export function findContainingStream(keyspace: Keyspace, group: Group, id: StreamId): Stream {
  const internalStream = findInternalStream(keyspace, group);
  return internalStream?.entries.find(id) ? internalStream : group.stream;
}

export function findPendingEntry(keyspace: Keyspace, group: Group, id: StreamId): Entry | undefined {
  return findContainingStream(keyspace, group, id).entries.find(id);
}

/** The effects that remove or rename internal keys along with `effect`. Commit each before generating the next. */
export function* generateInternalEffects(keyspace: Keyspace, effect: Effect): Generator<Effect> {
  if (effect.kind === 'flush') {
    const database = effect.database + INTERNAL_DATABASE_OFFSET;
    if (keyspace.databases[database]?.size > 0) yield { kind: 'flush', database };
  } else if (effect.kind === 'destroyGroup') {
    const key = findInternalStream(keyspace, effect.group);
    if (key) yield { kind: 'removeKey', key };
  } else if ((effect.kind === 'removeKey' || effect.kind === 'renameKey') && !isInternalKey(effect.key)) {
    const { key: stream } = effect;
    if (!(stream instanceof Stream)) return;
    const newName = effect.kind === 'renameKey' ? effect.name : undefined;
    const createEffect = (key: Key, getName: (streamName: string) => string): Effect =>
      newName === undefined
        ? { kind: 'removeKey', key }
        : { kind: 'renameKey', key, name: getName(newName), number: keyspace.nextKeyNumber };
    for (const owner of [stream, ...(stream.groups?.values() ?? [])]) {
      const key = findInternalStream(keyspace, owner);
      if (key) yield createEffect(key, (streamName) => formatInternalStreamName(owner, streamName));
    }
    const addTimes = stream.retention?.maxAgeMs && findAddTimesKey(keyspace, stream);
    if (addTimes) yield createEffect(addTimes, formatAddTimesName);
  }
}

export function getOwnerStream(owner: Stream | Group): Stream {
  return owner instanceof Stream ? owner : owner.stream;
}
