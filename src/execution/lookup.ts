import { ClientError } from '../base/errors.ts';
import type { Key } from '../keyspace/key.ts';
import type { Consumer, Group } from '../types/stream/group.ts';
import { Stream } from '../types/stream/stream.ts';
import type { CommandContext } from './context.ts';
import { createNoSuchKeyError, quoteText } from './errors.ts';

type KeyClass<K extends Key> = new (...parts: never[]) => K;

export function findKey({ store, database }: CommandContext, name: string): Key | undefined {
  return store.find(database, name);
}

export function findKeyOfType<K extends Key>(type: KeyClass<K>, context: CommandContext, name: string): K | undefined {
  const key = findKey(context, name);
  if (key === undefined || key instanceof type) return key;
  throw new ClientError('WRONGTYPE Operation against a key holding the wrong kind of value');
}

export function findStream(context: CommandContext, name: string): Stream | undefined {
  return findKeyOfType(Stream, context, name);
}

/** Looks up `name` without expiring the key or adding a commit dependency to the reply. */
export function peekKey({ store, database }: CommandContext, name: string): Key | undefined {
  return store.keyspace.databases[database].get(name);
}

export function peekStream(context: CommandContext, name: string): Stream | undefined {
  const key = peekKey(context, name);
  return key instanceof Stream ? key : undefined;
}

export function requireStream(context: CommandContext, name: string): Stream {
  const stream = findStream(context, name);
  if (!stream) throw createNoSuchKeyError();
  return stream;
}

export function requireGroup(context: CommandContext, key: string, groupName: string, errorSuffix = ''): Group {
  const group = findStream(context, key)?.groups?.getByName(groupName);
  if (group) return group;
  throw new ClientError(
    `NOGROUP No such key ${quoteText(key)} or consumer group ${quoteText(groupName)}${errorSuffix}`,
  );
}

export function requireStreamGroup(stream: Stream, groupName: string): Group {
  const group = stream.groups?.getByName(groupName);
  if (group) return group;
  throw new ClientError(
    `NOGROUP No such consumer group ${quoteText(groupName)} for key name ${quoteText(stream.name)}`,
  );
}

export function checkName(context: CommandContext, kind: string, name: string): void {
  const { nameBytes } = context.limits;
  if (name.length > nameBytes) throw new ClientError(`ERR a ${kind} name may have at most ${nameBytes} bytes`);
}

export function createStream(context: CommandContext, name: string): Stream {
  checkName(context, 'key', name);
  return context.broker.createStream(context.database, name);
}

export function createKey<K extends Key>(type: K['type'], context: CommandContext, name: string): K {
  checkName(context, 'key', name);
  return context.store.createKey<K>(type, context.database, name);
}

/** Finds or creates consumer `name`, and updates its seen time. Must precede the command's other effects. */
export function touchConsumer(context: CommandContext, group: Group, name: string): Consumer {
  const { store } = context;
  const { consumers, stream } = group;
  const existing = consumers.getByName(name);
  if (existing) {
    existing.seenAtMs = store.nowMs;
    return existing;
  }
  checkName(context, 'consumer', name);
  store.commit({ kind: 'createConsumer', stream, group, number: consumers.nextNumber, name, atMs: store.nowMs });
  return consumers.getByName(name) as Consumer;
}
