// Reads the keyspace through ordinary commands, and converts it to the model's types.
import { isError, type Reply, toFieldMap } from '../../client/decoder.ts';
import type { Argument } from '../../client/encoder.ts';
import { parseStreamId } from '../../client/stream-id.ts';
import { createPayload, type GroupModel, type Id, KEYS, type KeyModel, type StreamModel } from './model.ts';
import type { Simulation } from './simulation.ts';

interface ObservedState {
  readonly state: Map<string, string>;
  /** The error reply for each unreadable key. */
  readonly errors: Map<string, string>;
}

export const READ_ALL_COMMANDS = KEYS.flatMap((fullName): Argument[][] => {
  const [database, name] = fullName.split('/');
  return [['SELECT', database], ['PEXPIRETIME', name], createReadCommand(name)];
});

export async function readState(simulation: Simulation): Promise<ObservedState> {
  const replies = await simulation.callCommands([...READ_ALL_COMMANDS, ['INFO', 'keyspace']]);
  const observation = parseObservedState(replies);
  const keyCounts = String(replies.at(-1)).matchAll(/keys=(\d+)/g);
  const keyCount = keyCounts.reduce((sum, [, count]) => sum + Number(count), 0);
  if (keyCount !== observation.state.size + observation.errors.size)
    observation.state.set('unknown keys', `${keyCount} in total`);
  return observation;
}

/** Parses the `replies` to `READ_ALL_COMMANDS`. */
export function parseObservedState(replies: readonly Reply[]): ObservedState {
  const observation: ObservedState = { state: new Map(), errors: new Map() };
  KEYS.forEach((fullName, index) => {
    const [, expiresAtMs, contents] = replies.slice(3 * index);
    if (expiresAtMs === -2) return;
    if (isError(contents)) observation.errors.set(fullName, contents.error);
    else observation.state.set(fullName, JSON.stringify(parseKey(fullName, Number(expiresAtMs), contents)));
  });
  return observation;
}

function createReadCommand(name: string): Argument[] {
  if (name.startsWith('s')) return ['XINFO', 'STREAM', name, 'FULL', 'COUNT', 0];
  return name.startsWith('t') ? ['GET', name] : ['ZRANGE', name, 0, -1, 'WITHSCORES'];
}

function parseKey(fullName: string, expiresAtMs: number, contents: Reply): KeyModel {
  if (fullName.includes('/s')) return { expiresAtMs, ...parseStream(toFieldMap(contents)) };
  if (fullName.includes('/t')) return { expiresAtMs, type: 'string', value: String(contents) };
  const members = Object.entries(toFieldMap(contents)).map(([name, score]): [string, number] => [name, Number(score)]);
  return { expiresAtMs, type: 'zset', members };
}

export const toList = (reply: Reply): Reply[] => reply as Reply[];

export function parseId(reply: Reply): Id {
  const { ms, seq } = parseStreamId(String(reply));
  return Number(ms) * 1000 + Number(seq);
}

/** Returns the ID and the payload number, which is NaN if the fields are corrupt. */
export function parseEntry(entry: Reply): [Id, number] {
  const [id, pairs] = toList(entry);
  const number = Number.parseInt(String(toList(pairs)[1]), 10);
  return [parseId(id), String(pairs) === `data,${createPayload(number)}` ? number : Number.NaN];
}

function parseStream(fields: Record<string, Reply>): StreamModel {
  return {
    type: 'stream',
    lastId: parseId(fields['last-generated-id']),
    maxDeletedId: parseId(fields['max-deleted-entry-id']),
    added: Number(fields['entries-added']),
    entries: toList(fields.entries).map(parseEntry),
    groups: toList(fields.groups).map((group) => parseGroup(toFieldMap(group))),
  };
}

export function parseGroup(fields: Record<string, Reply>): GroupModel {
  return {
    name: String(fields.name),
    lastId: parseId(fields['last-delivered-id']),
    consumers: toList(fields.consumers).map((consumer) => String(toFieldMap(consumer).name)),
    pending: toList(fields.pending).map((row) => {
      const [id, consumer, atMs, deliveries] = toList(row);
      return { id: parseId(id), consumer: String(consumer), atMs: Number(atMs), deliveries: Number(deliveries) };
    }),
  };
}
