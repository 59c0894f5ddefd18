// Generates commands, and applies them to the model. The commands cover every effect kind.

import type { SeededRandom } from '../../base/random.ts';
import type { Reply } from '../../client/decoder.ts';
import type { Argument } from '../../client/encoder.ts';
import {
  createPayload,
  formatId,
  type GroupModel,
  type Id,
  isAckedByAll,
  KEYS,
  type KeyDrafts,
  type KeyModel,
  NEVER,
  type PendingRow,
  type StreamModel,
} from './model.ts';

export const HOUR_MS = 3_600_000;
/** The maximum age of a retried add. It is less than the 100 s for which the daemon retains an idempotency key. */
export const RETRY_WITHIN_MS = 50_000;

export interface Operation {
  readonly command: Argument[];
  /** Applies the command to the model at its execution time `nowMs`, and returns the expected reply. */
  apply(nowMs: number): Reply;
}

/** The input of `generateOperation`. The generated operation modifies `keys`. */
export interface GeneratorContext {
  readonly random: SeededRandom;
  readonly fullName: string;
  readonly name: string;
  readonly keys: KeyDrafts;
  readonly nowMs: number;
  /** The maximum wall time so far. */
  readonly maxNowMs: number;
  readonly elapsedMs: number;
  /** If true, adds are rare, so that deletions, trims and renames race with the compaction in progress. */
  readonly isCompacting: boolean;
  /** The COUNT of XREADGROUP. */
  readonly deliveryCount: number;
  allocateNumber(): number;
  /** Copies key `fullName` from the latest state into `keys`. */
  loadKey(fullName: string): KeyModel | undefined;
}

type Choice = [weight: number, generate: () => Operation];

/** Picks a weighted random operation that is valid for the key's current state. */
export function generateOperation(generator: GeneratorContext, isRead: boolean): Operation {
  const key = generator.loadKey(generator.fullName);
  const choices = isRead
    ? listReadChoices(generator, key)
    : [...(key ? listKeyChoices(generator, key) : []), ...listWriteChoices(generator, key)];
  let remainingWeight = generator.random.next() * choices.reduce((sum, [weight]) => sum + weight, 0);
  for (const [weight, generate] of choices) {
    remainingWeight -= weight;
    if (remainingWeight < 0) return generate();
  }
  return choices[0][1]();
}

/** Creates a choice for a `command` whose `reply` is known in advance. `update` modifies the model. */
function createChoice(weight: number, command: Argument[], reply: Reply, update?: (nowMs: number) => unknown): Choice {
  const apply = (nowMs: number): Reply => {
    update?.(nowMs);
    return reply;
  };
  return [weight, () => ({ command, apply })];
}

const toEntryReply = ([id, number]: [Id, number]): Reply => [formatId(id), ['data', createPayload(number)]];

function listReadChoices({ name }: GeneratorContext, key: KeyModel | undefined): Choice[] {
  const choices = [createChoice(1, ['EXISTS', name], key ? 1 : 0)];
  if (key?.type === 'string') choices.push(createChoice(3, ['GET', name], key.value));
  if (key?.type !== 'stream') return choices;
  const entries = key.entries.map(toEntryReply);
  return [
    ...choices,
    createChoice(2, ['XLEN', name], entries.length),
    createChoice(2, ['XRANGE', name, '-', '+'], entries),
    createChoice(2, ['XREVRANGE', name, '+', '-', 'COUNT', 1], entries.slice(-1)),
  ];
}

function listKeyChoices(generator: GeneratorContext, key: KeyModel): Choice[] {
  const { random, fullName, name, keys } = generator;
  const weightFactor = name === 'slow' ? 0.1 : 1;
  // Expiry times are odd multiples of 30 minutes, so only a clock jump reaches them.
  const atMs = (Math.round(generator.nowMs / HOUR_MS) + random.nextInt(3) + 0.5) * HOUR_MS;
  const setExpiry = (expiresAtMs: number) => Object.assign(key, { expiresAtMs });
  const choices = [
    createChoice(weightFactor, ['DEL', name], 1, () => keys.set(fullName, undefined)),
    createChoice(2 * weightFactor, ['PEXPIREAT', name, atMs], 1, () => setExpiry(atMs)),
    createChoice(1, ['PERSIST', name], Number(key.expiresAtMs !== NEVER), () => setExpiry(NEVER)),
  ];
  if (fullName.startsWith('1/')) choices.push([1, () => generateFlush(generator)]);
  else if (key.type === 'stream' && name !== 'slow') choices.push([2, () => generateRename(generator, key)]);
  return choices;
}

function generateFlush({ keys }: GeneratorContext): Operation {
  for (const name of KEYS) if (name.startsWith('1/')) keys.set(name, undefined);
  return { command: ['FLUSHDB'], apply: () => 'OK' };
}

function generateRename({ name, fullName, keys }: GeneratorContext, key: KeyModel): Operation {
  const newName = name === 's1' ? 's2' : 's1';
  keys.set(fullName, undefined).set(`0/${newName}`, key);
  return { command: ['RENAME', name, newName], apply: () => 'OK' };
}

function listWriteChoices(generator: GeneratorContext, existing: KeyModel | undefined): Choice[] {
  const { random, fullName, name, keys } = generator;
  if (name.startsWith('z')) return listSortedSetChoices(generator, existing);
  if (name.startsWith('t')) {
    const value = createPayload(generator.allocateNumber());
    const key: KeyModel = { expiresAtMs: NEVER, type: 'string', value };
    return [createChoice(10, ['SET', name, value], 'OK', () => keys.set(fullName, key))];
  }
  const stream: KeyModel =
    existing?.type === 'stream'
      ? existing
      : { expiresAtMs: NEVER, type: 'stream', lastId: 0, maxDeletedId: 0, added: 0, entries: [], groups: [] };
  keys.set(fullName, stream);
  const group = stream.groups.find((candidate) => candidate.name === random.pickOne(['g', 'g', 'h']));
  const newGroup = { name: stream.groups[0]?.name === 'g' ? 'h' : 'g', lastId: 0, consumers: [], pending: [] };
  return [
    [generator.isCompacting ? 5 : 50, () => generateAdd(generator, stream)],
    createChoice(stream.groups.length < 2 ? 8 : 0, ['XGROUP', 'CREATE', name, newGroup.name, 0, 'MKSTREAM'], 'OK', () =>
      stream.groups.splice(newGroup.name === 'g' ? 0 : 1, 0, newGroup),
    ),
    ...(existing ? listStreamChoices(generator, stream) : []),
    ...(group ? listGroupChoices(generator, stream, group) : []),
  ];
}

function listSortedSetChoices(generator: GeneratorContext, existing: KeyModel | undefined): Choice[] {
  const { random, fullName, name, keys } = generator;
  const oldMembers = existing?.type === 'zset' ? existing.members : [];
  const expiresAtMs = existing?.expiresAtMs ?? NEVER;
  const setMembers = (members: typeof oldMembers): void => {
    members.sort((a, b) => a[1] - b[1]);
    keys.set(fullName, members.length > 0 ? { expiresAtMs, type: 'zset', members } : undefined);
  };
  const member = `m${random.nextInt(5)}`;
  const others = oldMembers.filter(([other]) => other !== member);
  const matchCount = oldMembers.length - others.length;
  const score = generator.allocateNumber() / 4;
  return [
    createChoice(10, ['ZADD', name, score, member], 1 - matchCount, () => setMembers([...others, [member, score]])),
    createChoice(5, ['ZREM', name, member], matchCount, () => setMembers(others)),
  ];
}

export function generateAdd(
  { random, name, allocateNumber, elapsedMs }: GeneratorContext,
  stream: StreamModel,
): Operation {
  const number = allocateNumber();
  const form = random.pickOne(['explicit', 'explicit', 'automatic', 'idempotent']);
  const explicitId = (Math.floor(stream.lastId / 1000) + 1) * 1000;
  const idArgs =
    form === 'explicit' ? [formatId(explicitId)] : form === 'automatic' ? ['*'] : ['IDMP', 'p', number, '*'];
  const apply = (nowMs: number): Reply => {
    const id = form === 'explicit' ? explicitId : Math.max(nowMs * 1000, stream.lastId + 1);
    stream.entries.push([id, number]);
    stream.lastId = id;
    stream.added++;
    if (form === 'idempotent') stream.lastIdempotentAdd = { token: number, id, atMs: nowMs, elapsedMs };
    return formatId(id);
  };
  return { command: ['XADD', name, ...idArgs, 'data', createPayload(number)], apply };
}

function listStreamChoices(generator: GeneratorContext, stream: StreamModel): Choice[] {
  const { random, name } = generator;
  const { entries, lastIdempotentAdd } = stream;
  const [id] = random.pickOne(entries) ?? [1];
  const lastId = stream.lastId + 5000;
  const generateConfigChange = (): Operation => {
    const maxSize = 200 + (Math.abs(generator.allocateNumber()) % 9000);
    stream.lastIdempotentAdd = undefined;
    return { command: ['XCFGSET', name, 'IDMP-MAXSIZE', maxSize], apply: () => 'OK' };
  };
  const choices: Choice[] = [
    createChoice(5, ['XDEL', name, formatId(id)], Math.sign(entries.length), () => {
      if (entries.length > 0) stream.maxDeletedId = Math.max(stream.maxDeletedId, id);
      stream.entries = entries.filter(([other]) => other !== id);
    }),
    createChoice(1, ['XSETID', name, formatId(lastId)], 'OK', () => Object.assign(stream, { lastId })),
    [name === 'slow' ? 0 : 9, () => generateTrim(generator, stream)],
    [1, generateConfigChange],
  ];
  // An idempotency key expires by wall time, or by monotonic time while its entry ID is ahead of the wall clock.
  const isInWindow = (add: NonNullable<typeof lastIdempotentAdd>): boolean =>
    Math.max(generator.maxNowMs - add.atMs, generator.elapsedMs - add.elapsedMs) < RETRY_WITHIN_MS;
  if (lastIdempotentAdd && isInWindow(lastIdempotentAdd)) {
    const retry = ['XADD', name, 'IDMP', 'p', lastIdempotentAdd.token, '*', 'data', 'duplicate'];
    choices.push(createChoice(6, retry, formatId(lastIdempotentAdd.id)));
  }
  return choices;
}

function generateTrim({ random, name }: GeneratorContext, stream: StreamModel): Operation {
  const { entries, groups } = stream;
  const maxLength = random.nextInt(6);
  const policy = random.pickOne(['KEEPREF', 'KEEPREF', 'DELREF', 'ACKED']);
  const ids = entries.map(([id]) => id).filter((id) => policy !== 'ACKED' || isAckedByAll(groups, id));
  const trimmedIds = ids.slice(0, Math.max(0, entries.length - maxLength));
  stream.entries = entries.filter(([id]) => !trimmedIds.includes(id));
  for (const group of policy === 'DELREF' ? groups : [])
    group.pending = group.pending.filter(({ id }) => !trimmedIds.includes(id));
  return { command: ['XTRIM', name, 'MAXLEN', maxLength, policy], apply: () => trimmedIds.length };
}

function setRow(group: GroupModel, row: PendingRow): void {
  group.pending = [...group.pending.filter(({ id }) => id !== row.id), row].sort((a, b) => a.id - b.id);
}

function addConsumer(group: GroupModel, consumer: string): void {
  group.consumers = [...new Set([...group.consumers, consumer])].sort();
}

export function createDeliveryOperation(
  { name, deliveryCount }: GeneratorContext,
  stream: StreamModel,
  group: GroupModel,
  consumer: string,
  options: Argument[],
): Operation {
  const apply = (atMs: number): Reply => {
    const delivered = stream.entries.filter(([id]) => id > group.lastId).slice(0, deliveryCount);
    addConsumer(group, consumer);
    for (const [id] of delivered) {
      group.lastId = id;
      if (!options.includes('NOACK')) setRow(group, { id, consumer, atMs, deliveries: 1 });
    }
    return delivered.length > 0 ? [[name, delivered.map(toEntryReply)]] : null;
  };
  return {
    command: ['XREADGROUP', 'GROUP', group.name, consumer, 'COUNT', deliveryCount, ...options, 'STREAMS', name, '>'],
    apply,
  };
}

function listGroupChoices(generator: GeneratorContext, stream: StreamModel, group: GroupModel): Choice[] {
  const { random, name } = generator;
  const consumer = random.pickOne(['ann', 'bob']);
  const groupArgs = [name, group.name];
  const owned = group.pending.filter((row) => row.consumer === consumer);
  const removeRows = (rows: PendingRow[]): void => {
    group.pending = group.pending.filter((row) => !rows.includes(row));
  };
  const [lastId] = random.pickOne(stream.entries) ?? [0];
  const choices: Choice[] = [
    [20, () => createDeliveryOperation(generator, stream, group, consumer, random.isOneIn(6) ? ['NOACK'] : [])],
    createChoice(1, ['XGROUP', 'SETID', ...groupArgs, formatId(lastId)], 'OK', () => Object.assign(group, { lastId })),
    createChoice(1, ['XGROUP', 'DESTROY', ...groupArgs], 1, () =>
      stream.groups.splice(stream.groups.indexOf(group), 1),
    ),
    createChoice(1, ['XGROUP', 'DELCONSUMER', ...groupArgs, consumer], owned.length, () => {
      removeRows(owned);
      group.consumers = group.consumers.filter((other) => other !== consumer);
    }),
  ];
  const row = random.pickOne(group.pending);
  if (!row) return choices;
  const { id, deliveries } = row;
  const claimed = stream.entries.filter(([other]) => other === id).map(toEntryReply);
  return [
    ...choices,
    createChoice(15, ['XACK', ...groupArgs, formatId(id)], 1, () => removeRows([row])),
    createChoice(4, ['XNACK', ...groupArgs, 'FAIL', 'IDS', 1, formatId(id)], 1, () =>
      setRow(group, { id, consumer: '', atMs: 0, deliveries }),
    ),
    createChoice(6, ['XCLAIM', ...groupArgs, consumer, 0, formatId(id)], claimed, (atMs) => {
      addConsumer(group, consumer);
      if (claimed.length > 0) setRow(group, { id, consumer, atMs, deliveries: deliveries + 1 });
      else removeRows([row]);
    }),
  ];
}
