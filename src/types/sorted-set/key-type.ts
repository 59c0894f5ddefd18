import type { RankedTree } from '../../index/ranked-tree.ts';
import { appendDouble, appendText } from '../../keyspace/effect-bytes.ts';
import type { EffectOf } from '../../keyspace/effects.ts';
import {
  BASIC_HEAD_FIELDS,
  type BasicHead,
  fromBasicHead,
  type KeyType,
  toBasicHead,
} from '../../keyspace/key-type.ts';
import { type Member, SORTED_SET_KEY_BYTES, SortedSet } from './sorted-set.ts';

type SortedSetEffect =
  | EffectOf<'setScore', { key: SortedSet; name: string; score: number }>
  | EffectOf<'removeMember', { key: SortedSet; name: string }>;

const SORTED_SET = 9;
const MEMBER = 10;
const MEMBERS_PER_SLICE = 256;

type Head = BasicHead<typeof SORTED_SET>;
type Body = [code: typeof MEMBER, name: string, score: number];

export const SORTED_SET_TYPE: KeyType<SortedSet, SortedSetEffect, Head, Body> = {
  createCode: 14,
  keyBytes: SORTED_SET_KEY_BYTES,
  createKey: (number, database, name) => new SortedSet(number, database, name),
  isEmpty: ({ members }) => members.size === 0,
  generateCopyEffects: (key, { members }) =>
    iterateMembers(members).map((member) => ({ kind: 'setScore', key, ...member })),
  effects: {
    setScore: {
      fields: { score: 'score', name: 'name' },
      changesKey: true,
      packed: {
        code: 16,
        write(out, { score, name }) {
          appendDouble(out, score);
          appendText(out, name);
        },
        read: (reader, key) => ({ kind: 'setScore', key, score: reader.readDouble(), name: reader.readText() }),
      },
      applyEffect: ({ key, name, score }) => key.set({ name, score }),
    },
    removeMember: {
      fields: { name: 'name' },
      changesKey: true,
      packed: {
        code: 17,
        write: (out, { name }) => appendText(out, name),
        read: (reader, key) => ({ kind: 'removeMember', key, name: reader.readText() }),
      },
      applyEffect: ({ key, name }) => key.remove(name),
    },
  },
  snapshot: {
    headCode: SORTED_SET,
    layouts: {
      [SORTED_SET]: ['zset', ...BASIC_HEAD_FIELDS],
      [MEMBER]: ['member', 'member', 'score'],
    },
    captureKey: (key) => generateRecords(toBasicHead(SORTED_SET, key), key.members.freeze()),
    restoreKey(head) {
      const key = fromBasicHead(SORTED_SET_TYPE, head);
      return { key, applyRecord: (record) => key.set({ name: record[1], score: record[2] }) };
    },
  },
};

function* generateRecords(head: Head, members: RankedTree<Member>): Generator<Head | Body> {
  yield head;
  for (const { name, score } of iterateMembers(members)) yield [MEMBER, name, score];
}

function* iterateMembers(members: RankedTree<Member>): Generator<Member> {
  for (let rank = 0; rank < members.size; rank += MEMBERS_PER_SLICE)
    yield* members.slice(rank, rank + MEMBERS_PER_SLICE);
}
