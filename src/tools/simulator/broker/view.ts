// A view is the broker workload's complete state at one instant, read by ordinary commands in one transaction.

import { isError, type Reply, toFieldMap } from '../../../client/decoder.ts';
import type { Argument } from '../../../client/encoder.ts';
import { Violation } from '../durability.ts';
import { formatId, type GroupModel, type Id } from '../model.ts';
import { parseEntry, parseGroup, parseId, toList } from '../read-state.ts';

/** RENAME alternates each stream between the two names of its pair. */
export const NAME_PAIRS = [
  ['jobs', 'jobs:renamed'],
  ['mail', 'mail:renamed'],
];
export const DEAD_LETTER_KEY = 'dead';
/** Each transaction sets this key to its write number, which identifies the last write that a view includes. */
export const WRITE_NUMBER_KEY = 'last';

/** The retention options that are set, keyed by their MR.INFO field names. */
export interface Retention {
  maxlen?: number;
  maxbytes?: number;
  maxage?: number;
  acked?: 1;
  whenfull?: 'refuse';
}

export interface Policy {
  ackwait?: number;
  backoff?: string;
  maxdeliver?: number;
  deadletter?: string;
  maxpending?: number;
  consumerttl?: number;
}

export type InfoStats = Readonly<Record<string, Reply>>;

export interface GroupView extends GroupModel {
  readonly policy: Policy;
  /** True if the group has a policy, even a policy without options. */
  readonly hasPolicy: boolean;
  readonly stats: InfoStats;
  /** The IDs of redriven pending entries. The audit infers these IDs, because no command returns them. */
  readonly redriven: Set<Id>;
}

export interface StreamView {
  readonly key: string;
  readonly lastId: Id;
  /** The payload number of each entry. */
  readonly entries: ReadonlyMap<Id, number>;
  /** Maps the due time of each scheduled entry, which is unique, to the entry's ID. */
  readonly scheduleIds: ReadonlyMap<number, string>;
  readonly retention: Retention;
  readonly stats: InfoStats;
  readonly groups: readonly GroupView[];
}

export interface DeadLetter {
  readonly id: Id;
  readonly number: number;
  readonly group: string;
  readonly sourceId: Id;
  readonly deliveries: number;
}

export interface View {
  readonly writeNumber: number;
  readonly streams: readonly StreamView[];
  readonly deadLetters: readonly DeadLetter[];
  readonly deadLetterRetention: Retention;
}

export const getGroupNames = (stream: number): string[] => [`a${stream}`, `b${stream}`];
export const parseStreamNumber = (groupName: string): number => Number(groupName.slice(1));
export const getStreamNumber = ({ groups }: StreamView): number => parseStreamNumber(groups[0]?.name ?? '');

export const findStreamView = (view: View | undefined, stream: number): StreamView | undefined =>
  view?.streams.find((candidate) => getStreamNumber(candidate) === stream);

export const createStreamReads = (key: string): Argument[][] => [
  ['MR.INFO', key],
  ['XINFO', 'STREAM', key, 'FULL', 'COUNT', 0],
  ['MR.SCHEDULED', key, 'COUNT', 1000],
];

const STREAM_KEYS = NAME_PAIRS.flat();
export const READ_VIEW_COMMANDS: Argument[][] = [
  ['MULTI'],
  ['GET', WRITE_NUMBER_KEY],
  ['MR.INFO', DEAD_LETTER_KEY],
  ['XRANGE', DEAD_LETTER_KEY, '-', '+'],
  ...STREAM_KEYS.flatMap(createStreamReads),
  ['EXEC'],
];

export function parseView(reply: Reply): View {
  const [writeNumber, deadLetterInfo, deadLetters, ...rest] = toList(requireSuccess(reply));
  return {
    writeNumber: writeNumber === null ? 0 : Number.parseInt(String(writeNumber), 10),
    streams: STREAM_KEYS.flatMap((key, index) =>
      isError(rest[3 * index]) ? [] : parseStreamView(key, rest.slice(3 * index)),
    ),
    deadLetters: toList(requireSuccess(deadLetters)).map(parseDeadLetter),
    deadLetterRetention: isError(deadLetterInfo) ? {} : parseRuleOptions(toFieldMap(deadLetterInfo).retention),
  };
}

export function parseStreamView(key: string, [info, contents, scheduled]: Reply[]): StreamView {
  const stats = toFieldMap(requireSuccess(info));
  const { entries, groups } = toFieldMap(requireSuccess(contents));
  return {
    key,
    lastId: parseId(stats['last-generated-id']),
    entries: new Map(toList(entries).map(parseValidEntry)),
    scheduleIds: new Map(toList(scheduled).map((row) => [Number(toList(row)[1]), String(toList(row)[0])])),
    retention: parseRuleOptions(stats.retention),
    stats,
    groups: toList(groups).map((group, index) => {
      const groupStats = toFieldMap(toList(stats.groups)[index]);
      const rules = { policy: parseRuleOptions(groupStats.policy), hasPolicy: groupStats.policy !== null };
      return { ...parseGroup(toFieldMap(group)), ...rules, stats: groupStats, redriven: new Set() };
    }),
  };
}

export function parseValidEntry(entry: Reply): [Id, number] {
  const [id, number] = parseEntry(entry);
  if (Number.isNaN(number)) throw new Violation(`entry ${formatId(id)} has corrupt fields`);
  return [id, number];
}

function parseDeadLetter(deadLetter: Reply): DeadLetter {
  const [deadLetterId, pairs] = toList(deadLetter);
  const fields = toFieldMap(pairs);
  const [id, number] = parseValidEntry([deadLetterId, toList(pairs).slice(0, -8)]);
  const origin = { group: String(fields['mr.group']), sourceId: parseId(fields['mr.id']) };
  return { id, number, ...origin, deliveries: Number(fields['mr.deliveries']) };
}

function parseRuleOptions(rule: Reply): Retention & Policy {
  const options = Object.entries(toFieldMap(rule ?? []));
  return Object.fromEntries(options.filter(([, value]) => value && value !== 'drop'));
}

function requireSuccess(reply: Reply): Reply {
  if (isError(reply)) throw new Violation(`a read failed: ${reply.error}`);
  return reply;
}
