// The effects on consumer groups. As in Redis, WATCH ignores them.
import type { ByteBuffer } from '../../base/byte-buffer.ts';
import type { Int64 } from '../../base/int64.ts';
import type { StreamId } from '../../index/stream-id.ts';
import { appendId, appendInt64, appendVarint } from '../../keyspace/effect-bytes.ts';
import type { EffectOf } from '../../keyspace/effects.ts';
import type { EffectTypes, PackedCodec } from '../../keyspace/key-type.ts';
import { Consumer, Group } from './group.ts';
import { NameIdMap } from './name-id-map.ts';
import { type Counter, incrementCounter, POLICY_CODEC, type Policy } from './rules.ts';
import type { Stream } from './stream.ts';

export interface GroupResolver {
  resolveGroup(stream: Stream, number: number): Group;
  resolveConsumer(group: Group, number: number): Consumer;
}

interface OnGroup {
  stream: Stream;
  group: Group;
}

export interface OnConsumer extends OnGroup {
  consumer: Consumer;
}

interface Delivery extends OnConsumer {
  id: StreamId;
  atMs: number;
}

interface GroupCursor {
  readonly lastId: StreamId;
  readonly entriesRead: Int64 | null;
}

export type GroupEffect =
  /** Delivers the entries after the group's `lastDeliveredId`, up to and including `id`. */
  | EffectOf<'deliver', Delivery & { noAck: boolean }>
  /** Inserts or updates one pending entry. */
  | EffectOf<'assign', Delivery & { deliveries: Int64 }>
  /** Inserts or updates one pending entry, and leaves it without a consumer. */
  | EffectOf<'release', OnGroup & { id: StreamId; deliveries: Int64 }>
  | EffectOf<'acknowledge', OnGroup & { id: StreamId }>
  /** Acknowledges, in every group, the entries up to and including `id`. */
  | EffectOf<'dropReferences', { stream: Stream; id: StreamId }>
  | EffectOf<'createGroup', GroupCursor & { stream: Stream; number: number; name: string }>
  | EffectOf<'moveGroup', OnGroup & GroupCursor>
  | EffectOf<'setPolicy', OnGroup & { policy: Policy | null }>
  /** Increments a counter of `group`, or of `stream` if there is no group. */
  | EffectOf<'count', { stream: Stream; group?: Group; counter: Counter; amount: number }>
  | EffectOf<'destroyGroup', OnGroup>
  | EffectOf<'createConsumer', OnGroup & { number: number; name: string; atMs: number }>
  | EffectOf<'markActive', OnConsumer & { atMs: number }>
  | EffectOf<'removeConsumer', OnConsumer>;

type Codec<Kind> = PackedCodec<Stream, Extract<GroupEffect, { kind: Kind }>, GroupResolver>;

export const DELIVER_CODEC: Codec<'deliver'> = {
  code: 4,
  write(out, effect) {
    writeDelivery(out, effect);
    appendVarint(out, effect.noAck ? 1 : 0);
  },
  read(reader, stream, resolver) {
    const id = reader.readId();
    const group = resolver.resolveGroup(stream, reader.readVarint());
    const consumer = resolver.resolveConsumer(group, reader.readVarint());
    const atMs = reader.readVarint();
    return { kind: 'deliver', stream, group, consumer, id, atMs, noAck: reader.readVarint() === 1 };
  },
};

export const ACKNOWLEDGE_CODEC: Codec<'acknowledge'> = {
  code: 6,
  write(out, { id, group }) {
    appendId(out, id);
    appendVarint(out, group.number);
  },
  read(reader, stream, resolver) {
    const id = reader.readId();
    return { kind: 'acknowledge', stream, group: resolver.resolveGroup(stream, reader.readVarint()), id };
  },
};

export const GROUP_EFFECTS: EffectTypes<Stream, GroupEffect, GroupResolver> = {
  deliver: {
    fields: { id: 'id', atMs: 'atMs', noAck: 'noAck' },
    changesKey: false,
    packed: DELIVER_CODEC,
    applyEffect({ group, consumer, id, atMs, noAck }, { usage }) {
      group.countPending(usage, -1);
      group.deliverThrough(id, consumer, atMs, noAck);
      group.countPending(usage, 1);
    },
  },
  assign: {
    fields: { id: 'id', atMs: 'atMs', deliveries: 'deliveries' },
    changesKey: false,
    packed: {
      code: 5,
      write(out, effect) {
        writeDelivery(out, effect);
        appendInt64(out, effect.deliveries);
      },
      read(reader, stream, resolver) {
        const id = reader.readId();
        const group = resolver.resolveGroup(stream, reader.readVarint());
        const consumer = resolver.resolveConsumer(group, reader.readVarint());
        const atMs = reader.readVarint();
        return { kind: 'assign', stream, group, consumer, id, atMs, deliveries: reader.readInt64() };
      },
    },
    applyEffect({ group, consumer, id, atMs, deliveries }, { usage }) {
      group.countPending(usage, -1);
      group.assign(id, consumer, atMs, deliveries);
      group.countPending(usage, 1);
    },
  },
  release: {
    fields: { id: 'id', deliveries: 'deliveries' },
    changesKey: false,
    packed: {
      code: 11,
      write(out, { id, group, deliveries }) {
        appendId(out, id);
        appendVarint(out, group.number);
        appendInt64(out, deliveries);
      },
      read(reader, stream, resolver) {
        const { group, id } = ACKNOWLEDGE_CODEC.read(reader, stream, resolver);
        return { kind: 'release', stream, group, id, deliveries: reader.readInt64() };
      },
    },
    applyEffect({ group, id, deliveries }, { usage }) {
      group.countPending(usage, -1);
      group.assign(id, undefined, 0, deliveries);
      group.countPending(usage, 1);
    },
  },
  acknowledge: {
    fields: { id: 'id' },
    changesKey: false,
    packed: ACKNOWLEDGE_CODEC,
    applyEffect({ group, id }, { usage }) {
      group.countPending(usage, -1);
      group.acknowledge(id);
      group.countPending(usage, 1);
    },
  },
  dropReferences: {
    fields: { id: 'id' },
    changesKey: false,
    applyEffect({ stream, id }, { usage }) {
      for (const group of stream.groups?.values() ?? []) {
        group.countPending(usage, -1);
        group.removeReferencesThrough(id);
        group.countPending(usage, 1);
      }
    },
  },
  createGroup: {
    fields: { number: 'number', name: 'name', lastId: 'lastId', entriesRead: 'entriesRead' },
    changesKey: false,
    applyEffect({ stream, number, name, lastId, entriesRead }, { usage }) {
      const group = new Group(stream, number, name, lastId, entriesRead ?? undefined);
      stream.groups ??= new NameIdMap();
      stream.groups.add(group);
      group.countUsage(usage, 1);
    },
  },
  moveGroup: {
    fields: { lastId: 'lastId', entriesRead: 'entriesRead' },
    changesKey: false,
    applyEffect({ group, lastId, entriesRead }) {
      group.lastDeliveredId = lastId;
      group.recordedEntriesRead = entriesRead ?? undefined;
    },
  },
  setPolicy: {
    fields: { policy: ['policy', POLICY_CODEC] },
    changesKey: false,
    applyEffect({ group, policy }, { usage }) {
      group.countUsage(usage, -1);
      group.setPolicy(policy ?? undefined);
      group.countUsage(usage, 1);
    },
  },
  count: {
    fields: { counter: 'counter', amount: 'amount' },
    changesKey: false,
    applyEffect: ({ stream, group, counter, amount }) => incrementCounter(group ?? stream, counter, amount),
  },
  destroyGroup: {
    fields: {},
    changesKey: false,
    applyEffect({ stream, group }, { usage }) {
      stream.groups?.remove(group);
      group.countUsage(usage, -1);
    },
  },
  createConsumer: {
    fields: { number: 'number', name: 'name', atMs: 'atMs' },
    changesKey: false,
    applyEffect({ group, number, name, atMs }, { usage }) {
      group.consumers.add(new Consumer(group, number, name, atMs));
      usage.countConsumer(name, 1);
    },
  },
  markActive: {
    fields: { atMs: 'atMs' },
    changesKey: false,
    applyEffect({ consumer, atMs }) {
      consumer.seenAtMs = consumer.activeAtMs = atMs;
    },
  },
  removeConsumer: {
    fields: {},
    changesKey: false,
    applyEffect({ group, consumer }, { usage }) {
      group.countPending(usage, -1);
      group.removeConsumer(consumer);
      group.countPending(usage, 1);
      usage.countConsumer(consumer.name, -1);
    },
  },
};

function writeDelivery(out: ByteBuffer, { id, group, consumer, atMs }: Delivery): void {
  appendId(out, id);
  appendVarint(out, group.number);
  appendVarint(out, consumer.number);
  appendVarint(out, atMs);
}
