// The expected keyspace, as plain data. The model shares no code with the daemon.
import { hash } from 'node:crypto';
import { formatStreamId } from '../../client/stream-id.ts';

/** An entry ID, encoded as `ms * 1000 + seq`. `seq` never reaches 1000 in a run. */
export type Id = number;

export interface PendingRow {
  readonly id: Id;
  /** Empty after XNACK released the entry. */
  consumer: string;
  atMs: number;
  deliveries: number;
}

export interface GroupModel {
  readonly name: string;
  lastId: Id;
  consumers: string[];
  pending: PendingRow[];
}

export interface StreamModel {
  readonly type: 'stream';
  lastId: Id;
  maxDeletedId: Id;
  added: number;
  /** Each entry's ID and the argument of `createPayload` for its value. */
  entries: Array<[Id, number]>;
  groups: GroupModel[];
  /** The last XADD with IDMP. No read command returns this state. */
  lastIdempotentAdd?: Readonly<{ token: number; id: Id; atMs: number; elapsedMs: number }>;
}

export type KeyModel = { expiresAtMs: number } & (
  | StreamModel
  | { readonly type: 'string'; value: string }
  | { readonly type: 'zset'; members: Array<[name: string, score: number]> }
);

/** Maps each key's `database/name` to the JSON of its `KeyModel`. */
export type State = ReadonlyMap<string, string>;

/** Mutable copies of the keys that one operation accesses. An undefined value represents an absent key. */
export type KeyDrafts = Map<string, KeyModel | undefined>;

export const NEVER = -1;

/** A name's first letter determines the key's type. `slow` is never trimmed, so compaction must move its entries. */
export const KEYS = ['0/s1', '0/s2', '0/slow', '1/s1', '0/text', '1/text', '0/zset'];

export const formatId = (id: Id): string => formatStreamId(Math.floor(id / 1000), id % 1000);

/** The first payload number of each kind of run. A run allocates far fewer than 100,000 numbers. */
export const PAYLOAD_BASES = { compressible: 0, mixed: 100_000, incompressible: 200_000 };
/** The number of consecutive compressible or incompressible payloads in a mixed run, enough to fill a few blocks. */
const MIXED_RUN_LENGTH = 16;

/**
 * Derives a payload from `number`. It exceeds a page if `number` is a multiple of 11, and is a few bytes if `number` is
 * negative.
 */
export function createPayload(number: number): string {
  const prefix = `${number}:`;
  if (number < 0) return prefix;
  const length = number % 11 === 0 ? 4500 + 40 * (number % 100) : 4 * (number % 90);
  const isMixed = number >= PAYLOAD_BASES.mixed && Math.floor(number / MIXED_RUN_LENGTH) % 2 === 0;
  if (!isMixed && number < PAYLOAD_BASES.incompressible) return prefix.padEnd(prefix.length + length, prefix);
  // Base64 text compresses only to 75% of its size, so compaction stores its blocks uncompressed.
  return prefix + hash('shake128', prefix, { outputEncoding: 'base64', outputLength: (3 * length) / 4 });
}

/** Returns `state` without idempotency records and without the keys that have expired at `nowMs`. */
export function getVisibleState(state: State, nowMs: number): State {
  const keys = [...state].map(([name, json]): [string, KeyModel] => [name, JSON.parse(json)]);
  const liveKeys = keys.filter(([, key]) => !isExpired(key, nowMs));
  return new Map(liveKeys.map(([name, key]) => [name, JSON.stringify({ ...key, lastIdempotentAdd: undefined })]));
}

export function isSameState(a: State, b: State): boolean {
  return a.size === b.size && [...a].every(([name, json]) => b.get(name) === json);
}

export function isAckedByAll(groups: readonly GroupModel[], id: Id): boolean {
  return groups.every(({ lastId, pending }) => id <= lastId && !pending.some((row) => row.id === id));
}

export function isExpired({ expiresAtMs }: KeyModel, nowMs: number): boolean {
  return expiresAtMs !== NEVER && expiresAtMs < nowMs;
}

/** All states in order, across restarts, because a standby or an archive can lag by several restarts. */
export class History {
  readonly states: State[];
  private readonly lastChangeIndexes = new Map<string, number>();

  constructor(states: State[]) {
    this.states = states;
  }

  get lastIndex(): number {
    return this.states.length - 1;
  }

  /** Returns a copy of key `name` in the latest state. */
  getKey(name: string): KeyModel | undefined {
    const json = this.states[this.lastIndex].get(name);
    return json === undefined ? undefined : JSON.parse(json);
  }

  /** Writes `keys` atomically. Returns the index of the last state that changed any of `keys`. */
  applyChange(keys: KeyDrafts): number {
    const state = new Map(this.states[this.lastIndex]);
    const next = this.states.length;
    let minStateIndex = 0;
    for (const [name, key] of keys) {
      const json = key && JSON.stringify(key);
      if (json !== state.get(name)) this.lastChangeIndexes.set(name, next);
      if (json) state.set(name, json);
      else state.delete(name);
      minStateIndex = Math.max(minStateIndex, this.lastChangeIndexes.get(name) ?? 0);
    }
    if (minStateIndex === next) this.states.push(state);
    return minStateIndex;
  }
}
