// The allowed differences from Redis: commands that are never sent, and conversions of Redis's replies to those
// expected of millrace. `ORACLE_FLAGS` removes one further difference, by making Redis trim `~` exactly.

import { type Frame, toReply } from '../../../src/client/decoder.ts';
import { isBefore, MAX_ID, ZERO_ID } from '../../../src/client/stream-id.ts';
import { getCommandName } from './canonical.ts';
import { type Expectation, getItems } from './expectation.ts';

export interface Context {
  /** Redis's replies to the commands from `getReferenceQueries`. */
  referenceReplies: Frame[];
  /** The maximum difference between the two servers' clock readings. */
  clockToleranceMs: number;
}

/** False if the result of `command` depends on timing, or if a known difference would make the two states diverge. */
export function isComparable(command: string[]): boolean {
  const args = command.map((argument) => argument.toUpperCase());
  const getOptionValues = (...options: string[]) => args.filter((_, index) => options.includes(args[index - 1]));
  const isShortDuration = (argument = '') => /^[1-9]\d{0,5}$/.test(argument);

  if (getOptionValues('BLOCK').some((timeout) => /^[@\d]/.test(timeout) && timeout !== '1')) return false;
  switch (args[0]) {
    case 'XREADGROUP':
      // After reading one key's history, Redis ignores CLAIM for the following keys.
      if (args.includes('CLAIM') && args.at(-1) === '>' && args.at(-2) !== '>' && args.at(-3) !== 'STREAMS')
        return false;
      return !args.includes(MAX_ID) && !getOptionValues('CLAIM').some(isShortDuration);
    case 'XCLAIM':
    case 'XAUTOCLAIM':
      return !isShortDuration(args[4]) && !getOptionValues('IDLE').some(isShortDuration);
    case 'XPENDING':
      return !getOptionValues('IDLE').some(isShortDuration);
    case 'SET':
      // Redis sends two replies to a bad digest with GET.
      if (args.includes('GET') && getOptionValues('IFDEQ', 'IFDNE').some(({ length }) => length !== 16)) return false;
      return !getOptionValues('EX', 'PX').some(isShortDuration);
    case 'SCAN':
      return !/^\s*\+?0*[1-9]\d{0,18}$/.test(args[1]);
    case 'ZADD':
      return args[1] !== 'NAMES' || args.every((score, index) => index < 2 || index % 2 === 1 || score === '0');
    default:
      return true;
  }
}

/** Returns the commands to send only to Redis before `command`, to compute the exact lag. */
export function getReferenceQueries(command: string[]): string[][] {
  const [, , key] = command;
  if (key === undefined || !['XINFO STREAM', 'XINFO GROUPS'].includes(getCommandName(command))) return [];
  return [
    ['XRANGE', key, '-', '+'],
    ['XINFO', 'STREAM', key],
  ];
}

const FIELDS_AFTER_REDIS_7 = new Set([
  'idmp-duration',
  'idmp-maxsize',
  'pids-tracked',
  'iids-tracked',
  'iids-added',
  'iids-duplicates',
  'nacked-count',
]);

const createInteger = (value: number): Expectation => ({ type: ':', bytes: Buffer.from(String(value)) });
const createAnyInteger = (): Expectation => ({ ...createInteger(0), tolerance: Number.POSITIVE_INFINITY });
const findValueIndex = (record: Frame, name: string): number =>
  getItems(record).findIndex((item, index) => index % 2 === 0 && toReply(item) === name) + 1;

function getField(record: Frame, name: string): Expectation {
  return getItems(record)[findValueIndex(record, name)];
}

function setField(record: Frame, name: string, value: Expectation): void {
  getItems(record)[findValueIndex(record, name)] = value;
}

function dropNewerFields(record: Frame): void {
  record.items = getItems(record).filter(
    (_, index, items) => !FIELDS_AFTER_REDIS_7.has(String(toReply(items[index - (index % 2)]))),
  );
}

/** Allows `time` to differ by `tolerance`, unless it is negative, which means "never" or "no such key". */
function allowClockSkew(time: Expectation, tolerance: number): void {
  if (Number(toReply(time)) >= 0) time.tolerance = tolerance;
}

/**
 * Expects the exact lag. `entries-read` is never null, and must equal Redis's if that is consistent with the exact lag.
 */
function correctGroup(group: Frame, { referenceReplies: [entries, stream] }: Context): void {
  const lastId = String(getField(group, 'last-delivered-id').bytes);
  const lag = getItems(entries).filter((entry) => isBefore(lastId, String(getItems(entry)[0].bytes))).length;
  const isLagExact = toReply(getField(group, 'lag')) === lag;
  setField(group, 'lag', createInteger(lag));
  const entriesRead = BigInt(String(getField(stream, 'entries-added').bytes)) - BigInt(lag);
  const isConsistent = String(getField(group, 'entries-read').bytes) === String(entriesRead);
  // After undelivered entries are trimmed, Redis reports the stream length as the lag, regardless of `entries-read`.
  const isTrimmedPastGroup = lastId !== ZERO_ID && lag > 0 && lag === getItems(entries).length;
  if (!isLagExact || !isConsistent || isTrimmedPastGroup) setField(group, 'entries-read', createAnyInteger());
}

function adjustStreamInfo(stream: Frame, context: Context): void {
  dropNewerFields(stream);
  setField(stream, 'radix-tree-keys', createAnyInteger());
  setField(stream, 'radix-tree-nodes', createAnyInteger());
  for (const group of getItems(getField(stream, 'groups'))) {
    dropNewerFields(group);
    correctGroup(group, context);
    for (const pending of getItems(getField(group, 'pending')))
      allowClockSkew(getItems(pending)[2], context.clockToleranceMs);
    for (const consumer of getItems(getField(group, 'consumers'))) {
      allowClockSkew(getField(consumer, 'seen-time'), context.clockToleranceMs);
      allowClockSkew(getField(consumer, 'active-time'), context.clockToleranceMs);
      for (const pending of getItems(getField(consumer, 'pending')))
        allowClockSkew(getItems(pending)[1], context.clockToleranceMs);
    }
  }
}

/** Allows clock skew in the idle time that a read with CLAIM returns for each entry. */
function allowIdleTimeSkew(reply: Frame, tolerance: number): void {
  const streams = reply.type === '%' ? getItems(reply) : getItems(reply).flatMap(getItems);
  for (const { items } of streams.flatMap(getItems)) if (items?.length === 4) allowClockSkew(items[2], tolerance);
}

/** Converts Redis's `reply` in place to the reply expected of millrace. */
export function applyKnownDifferences(command: string[], reply: Frame, context: Context): void {
  if (reply.type === '-' || reply.type === '+') return;
  const { clockToleranceMs } = context;
  switch (getCommandName(command)) {
    case 'XINFO STREAM':
      adjustStreamInfo(reply, context);
      break;
    case 'XINFO GROUPS':
      for (const group of getItems(reply)) correctGroup(group, context);
      break;
    case 'XINFO CONSUMERS':
      for (const consumer of getItems(reply)) {
        allowClockSkew(getField(consumer, 'idle'), clockToleranceMs);
        allowClockSkew(getField(consumer, 'inactive'), clockToleranceMs);
      }
      break;
    case 'XPENDING':
      if (command.length > 3)
        for (const pending of getItems(reply)) allowClockSkew(getItems(pending)[2], clockToleranceMs);
      break;
    case 'XREADGROUP':
      allowIdleTimeSkew(reply, clockToleranceMs);
      break;
    case 'PTTL':
    case 'PEXPIRETIME':
      allowClockSkew(reply, clockToleranceMs);
      break;
    case 'TTL':
    case 'EXPIRETIME':
      allowClockSkew(reply, Math.ceil(clockToleranceMs / 1000));
      break;
    case 'CLIENT ID':
    case 'MEMORY USAGE':
      if (reply.type === ':') Object.assign(reply, createAnyInteger());
      break;
    case 'HELLO':
      setField(reply, 'id', createAnyInteger());
      setField(reply, 'modules', { type: '*', items: [] });
  }
}
