// Replays a log that has gaps. If an effect refers to an object whose creation was lost, a placeholder is created. If
// an effect conflicts with the state because an earlier effect was lost, the conflicting state is overwritten.
import { compareIds, StreamId } from '../../index/stream-id.ts';
import type { Key } from '../../keyspace/key.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import { applyEffect } from '../../types/apply-effect.ts';
import type { TargetResolver } from '../../types/effect-reader.ts';
import type { Effect } from '../../types/effects.ts';
import type { Consumer, Group } from '../../types/stream/group.ts';
import { isRedriveStream } from '../../types/stream/internal-keys.ts';
import type { Stream } from '../../types/stream/stream.ts';

const formatPlaceholderName = (number: number): string => `millrace-recovered-${number}`;

export class GapTolerantReplay implements TargetResolver {
  readonly keyspace: Keyspace;
  /** The keys, groups and consumers whose names were lost. */
  readonly placeholders = new Set<Key | Group | Consumer>();
  /**
   * Maps a key number in the log to its key. The replay assigns new numbers, because key numbers must increase in
   * creation order, and a placeholder is created later than the lost key was.
   */
  private readonly byLoggedNumber = new Map<number, Key>();
  /** Maps the snapshot's number of each key that was renamed during the replay to that key. */
  private readonly bySnapshotNumber = new Map<number, Key>();
  private readonly firstUnusedNumber: number;
  private readonly onPlaceholder: (key: Key) => void;

  constructor(keyspace: Keyspace, onPlaceholder: (key: Key) => void) {
    this.onPlaceholder = onPlaceholder;
    this.keyspace = keyspace;
    this.firstUnusedNumber = keyspace.nextKeyNumber;
  }

  findKey(database: number, number: number): Key | undefined {
    const key = this.byLoggedNumber.get(number);
    if (key) return this.keyspace.isLive(key) ? key : undefined;
    return number < this.firstUnusedNumber ? this.keyspace.databases[database]?.getByNumber(number) : undefined;
  }

  /** Like `findKey`, but `number` may also be the snapshot's number of a key that was renamed during the replay. */
  findKeyByAnyNumber(database: number, number: number): Key | undefined {
    const key = this.bySnapshotNumber.get(number);
    return key && this.keyspace.isLive(key) ? key : this.findKey(database, number);
  }

  /** True if no key with the logged `number` has been created so far. */
  isNotYetCreated(database: number, number: number): boolean {
    return (
      database < this.keyspace.databases.length && number >= this.firstUnusedNumber && !this.byLoggedNumber.has(number)
    );
  }

  resolveKey(database: number, number: number, type: string | undefined): Key {
    const existing = this.findKey(database, number);
    if (existing && existing.type === (type ?? existing.type)) return existing;
    // An existing placeholder has the wrong type if it was created for a type-independent effect, and is replaced.
    const name = existing?.name ?? formatPlaceholderName(number);
    this.replayEffect({ kind: 'createKey', type: type ?? 'stream', database, number, name });
    const key = this.findKey(database, number) as Key;
    if (key.name === formatPlaceholderName(number)) this.placeholders.add(key);
    this.onPlaceholder(key);
    return key;
  }

  resolveGroup(stream: Stream, number: number): Group {
    const existing = stream.groups?.getByNumber(number);
    if (existing) return existing;
    const name = formatPlaceholderName(number);
    this.replayEffect({ kind: 'createGroup', stream, number, name, lastId: StreamId.MIN, entriesRead: null });
    const group = this.resolveGroup(stream, number);
    this.placeholders.add(group);
    return group;
  }

  resolveConsumer(group: Group, number: number): Consumer {
    const existing = group.consumers.getByNumber(number);
    if (existing) return existing;
    const name = formatPlaceholderName(number);
    this.replayEffect({ kind: 'createConsumer', stream: group.stream, group, number, name, atMs: 0 });
    const consumer = this.resolveConsumer(group, number);
    this.placeholders.add(consumer);
    return consumer;
  }

  /** Returns false if `effect` was skipped, because it does not apply to the state. */
  replayEffect(effect: Effect): boolean {
    const { keyspace } = this;
    if (!this.resolveConflicts(effect)) return false;
    if (effect.kind !== 'createKey' && effect.kind !== 'renameKey') {
      applyEffect(keyspace, effect);
      if (effect.kind === 'removeKey') this.placeholders.delete(effect.key);
      return true;
    }
    const keys = keyspace.databases[effect.kind === 'createKey' ? effect.database : effect.key.database];
    const conflictingKey = keys.get(effect.name);
    if (effect.kind === 'renameKey' && conflictingKey === effect.key) return false;
    if (conflictingKey) this.replayEffect({ kind: 'removeKey', key: conflictingKey });
    if (effect.kind === 'renameKey' && effect.key.number < this.firstUnusedNumber)
      this.bySnapshotNumber.set(effect.key.number, effect.key);
    applyEffect(keyspace, { ...effect, number: keyspace.nextKeyNumber });
    const key = keys.get(effect.name) as Key;
    this.byLoggedNumber.set(effect.number, key);
    this.placeholders.delete(key);
    return true;
  }

  private resolveConflicts(effect: Effect): boolean {
    switch (effect.kind) {
      case 'add': {
        const { stream, id } = effect;
        const lastId = isRedriveStream(stream) ? id : StreamId.MAX;
        const { maxTrimmedId } = stream;
        if (compareIds(id, stream.lastId) <= 0) this.replayEffect({ kind: 'cut', stream, id, lastId });
        // Restore `maxTrimmedId`, because the `cut` above is not in the log and must not count as a trim.
        stream.maxTrimmedId = maxTrimmedId;
        return true;
      }
      case 'delete':
      case 'move':
        return effect.stream.entries.find(effect.id) !== undefined;
      case 'deliver': {
        const { stream, group, id } = effect;
        if (compareIds(id, group.lastDeliveredId) > 0) return true;
        return this.replayEffect({ kind: 'moveGroup', stream, group, lastId: id.previous() ?? id, entriesRead: null });
      }
      case 'createGroup': {
        const group = effect.stream.groups?.getByName(effect.name);
        return !group || this.replayEffect({ kind: 'destroyGroup', stream: effect.stream, group });
      }
      case 'createConsumer': {
        const { stream, group, name } = effect;
        const consumer = group.consumers.getByName(name);
        return !consumer || this.replayEffect({ kind: 'removeConsumer', stream, group, consumer });
      }
      default:
        return true;
    }
  }
}
