import { StreamId } from '../index/stream-id.ts';
import { FieldReader } from '../keyspace/effect-bytes.ts';
import type { Key } from '../keyspace/key.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import { msgpack } from '../keyspace/msgpack.ts';
import {
  ANY_KEY_TYPES,
  deserializeEffectFields,
  type Effect,
  MSGPACK_CODE,
  REMOVE_KEY_CODE,
  TYPE_EFFECTS,
} from './effects.ts';
import { ADD_CODEC } from './stream/entry-effects.ts';
import { Consumer, Group } from './stream/group.ts';
import type { GroupResolver } from './stream/group-effects.ts';
import type { Stream } from './stream/stream.ts';

/** Looks up the key, group and consumer that an encoded effect refers to by number. */
export interface TargetResolver extends GroupResolver {
  /** `type` is the key type that the effect requires, if any. */
  resolveKey(database: number, number: number, type: string | undefined): Key;
}

/** Creates unnamed objects, to decode effects without a keyspace. */
export const PLACEHOLDER_RESOLVER: TargetResolver = {
  resolveKey: (database, number, type = 'stream') => ANY_KEY_TYPES[type].createKey(number, database, ''),
  resolveGroup: (stream, number) => new Group(stream, number, '', StreamId.MIN),
  resolveConsumer: (group, number) => new Consumer(group, number, '', 0),
};

/** Returns a resolver that throws if an effect's target does not exist in `keyspace`. */
export function createTargetResolver(keyspace: Keyspace): TargetResolver {
  let cachedKey: Key | undefined;
  return {
    resolveKey(database, number, type) {
      if (cachedKey?.number !== number)
        cachedKey =
          keyspace.databases[database].getByNumber(number) ?? throwUnknownTarget('key', number, `database ${database}`);
      if (type && cachedKey.type !== type)
        throw new Error(`${type} effect refers to key number ${number} of type ${cachedKey.type}`);
      return cachedKey;
    },
    resolveGroup: (stream, number) =>
      stream.groups?.getByNumber(number) ?? throwUnknownTarget('group', number, `stream ${stream.name}`),
    resolveConsumer: (group, number) =>
      group.consumers.getByNumber(number) ?? throwUnknownTarget('consumer', number, `group ${group.name}`),
  };
}

function throwUnknownTarget(target: string, number: number, container: string): never {
  throw new Error(`effect refers to unknown ${target} number ${number} in ${container}`);
}

const TYPE_NAMES_BY_CREATE_CODE = new Map(
  Object.entries(ANY_KEY_TYPES).map(([name, { createCode }]) => [createCode, name]),
);
const EFFECTS_BY_CODE = new Map(
  TYPE_EFFECTS.values().flatMap(({ packed, typeName }) => (packed ? [[packed.code, { packed, typeName }]] : [])),
);

/** Decodes a batch's effects. Apply each before reading the next, which may refer to an object that it creates. */
export class EffectReader extends FieldReader {
  private readonly resolver: TargetResolver;

  constructor(effects: Buffer, resolver: TargetResolver) {
    super(effects);
    this.resolver = resolver;
  }

  get isDone(): boolean {
    return this.offset >= this.bytes.length;
  }

  readEffect(): Effect {
    const { resolver } = this;
    const code = this.readVarint();
    const database = this.readVarint();
    const number = this.readVarint();
    if (code === ADD_CODEC.code)
      return ADD_CODEC.read(this, resolver.resolveKey(database, number, 'stream') as Stream, resolver);
    const effectType = EFFECTS_BY_CODE.get(code);
    if (effectType)
      return effectType.packed.read(
        this,
        resolver.resolveKey(database, number, effectType.typeName),
        resolver,
      ) as Effect;
    if (code === MSGPACK_CODE) return this.readMsgpackEffect(database, number) as Effect;
    if (code === REMOVE_KEY_CODE) return { kind: 'removeKey', key: resolver.resolveKey(database, number, undefined) };
    const type = TYPE_NAMES_BY_CREATE_CODE.get(code);
    if (!type) throw new Error(`unknown effect code ${code}`);
    return { kind: 'createKey', type, database, number, name: this.readText() };
  }

  private readMsgpackEffect(database: number, keyNumber: number): object {
    const { resolver } = this;
    const [groupNumber, consumerNumber, length] = [this.readVarint(), this.readVarint(), this.readVarint()];
    const fields = deserializeEffectFields(msgpack.unpack(this.bytes.subarray(this.offset, this.offset + length)));
    this.offset += length;
    if (keyNumber === 0) return fields;
    const typeName = TYPE_EFFECTS.get(fields.kind)?.typeName;
    const key = resolver.resolveKey(database, keyNumber, typeName);
    if (typeName !== 'stream') return Object.assign(fields, { key });
    const group = groupNumber > 0 ? resolver.resolveGroup(key as Stream, groupNumber) : undefined;
    const consumer = group && consumerNumber > 0 ? resolver.resolveConsumer(group, consumerNumber) : undefined;
    return Object.assign(fields, { stream: key, group, consumer });
  }
}
