// Generates transactions together with the actions that the audit records. Entry IDs come from the last view, which can
// be stale, so the commands race with the broker's tasks.
import type { SeededRandom } from '../../../base/random.ts';
import { isError, type Reply } from '../../../client/decoder.ts';
import type { Argument } from '../../../client/encoder.ts';
import { createPayload, formatId, type Id } from '../model.ts';
import { toList } from '../read-state.ts';
import type { WorkloadContext } from '../workload.ts';
import type { ExpectedState } from './expected-state.ts';
import { type Action, assertThat, type OperationRecord } from './operation-records.ts';
import { generateDeadLetterRetention, generatePolicy, generateRetention, toRuleArgs } from './rule-generators.ts';
import { checkBackoff, checkClaim, checkDelivery } from './timing.ts';
import {
  createStreamReads,
  DEAD_LETTER_KEY,
  findStreamView,
  getGroupNames,
  NAME_PAIRS,
  type Policy,
  parseStreamNumber,
  parseStreamView,
  parseValidEntry,
  type Retention,
  type View,
} from './view.ts';

export interface Transaction {
  readonly commands: Argument[][];
  readonly actions: Action[];
  /**
   * Checks `replies`, given the first action's `record` and the execution time `atMs`. If this method is absent, any
   * error reply is a violation.
   */
  checkReplies?(replies: Reply[], record: OperationRecord, atMs: number): void;
}

/** A stream's key and retention after all executed commands. */
export interface Target {
  readonly stream: number;
  readonly key: string;
  readonly retention: Retention;
}

interface GeneratorContext extends Target {
  readonly context: WorkloadContext;
  readonly random: SeededRandom;
  readonly expectedState: ExpectedState;
  readonly view: View;
}

type TransactionGenerator = (generator: GeneratorContext) => Transaction | undefined;

const MAX_PAYLOAD_BYTES = 500;
const CONSUMERS = ['x', 'y'];

const WEIGHTED_GENERATORS: Array<[number, TransactionGenerator]> = [
  [16, generateAdd],
  [20, generateRead],
  [6, generateAck],
  [6, generateNack],
  [4, generateClaim],
  [2, generateDeleteConsumer],
  [10, generateSchedule],
  [3, generateUnschedule],
  [4, generateRetain],
  [4, generateSetPolicy],
  [2, generateDeadLetterRetain],
  [2, generateDeadLetterDelete],
  [2, generateTrim],
  [2, generateRename],
  [1, generateReplace],
];
const GENERATORS = WEIGHTED_GENERATORS.flatMap(([weight, generate]) =>
  Array<TransactionGenerator>(weight).fill(generate),
);

/** Returns undefined if the selected operation has no entry to act on. */
export function generateTransaction(generator: GeneratorContext): Transaction | undefined {
  return generator.random.pickOne(GENERATORS)(generator);
}

export function generateCreateStream(context: WorkloadContext, key: string): Transaction {
  const stream = context.allocateNumber();
  const { random } = context;
  const groups = getGroupNames(stream);
  const commands = groups.map((group) => ['XGROUP', 'CREATE', key, group, 0, 'MKSTREAM']);
  const policies = groups.map((group) => createPolicyTransaction(stream, key, group, generatePolicy(random)));
  const creation: Transaction = { commands, actions: [{ kind: 'create', stream, key }] };
  return mergeTransactions(creation, generateRetain({ random, stream, key }), ...policies);
}

/** Returns an MR.ADD with one entry per payload number in `numbers`. `numbers[0]` is the idempotency key. */
export function createAddCommand(key: string, numbers: readonly number[]): Argument[] {
  const entries = numbers.flatMap((number) => [1, 'data', createPayload(number)]);
  return ['MR.ADD', key, 'IDMP', 'producer', numbers[0], '*', ...entries];
}

export function createAddTransaction({ stream, key, retention }: Target, numbers: readonly number[]): Transaction {
  const canBeRejected = retention.whenfull === 'refuse';
  return {
    commands: [createAddCommand(key, numbers)],
    actions: [{ kind: 'add', stream, numbers, canBeRejected }],
    checkReplies: ([reply]) =>
      assertThat(
        isError(reply) ? canBeRejected && reply.error.startsWith('OOM') : toList(reply).length === numbers.length,
        `MR.ADD returned ${JSON.stringify(reply)}`,
      ),
  };
}

const createTransaction = (command: Argument[], action: Action): Transaction => ({
  commands: [command],
  actions: [action],
});

function mergeTransactions(...transactions: Transaction[]): Transaction {
  return {
    commands: transactions.flatMap(({ commands }) => commands),
    actions: transactions.flatMap(({ actions }) => actions),
  };
}

/** Returns the number of a payload of at most `MAX_PAYLOAD_BYTES`, so that a batch never exceeds MAXBYTES. */
function allocateSmallPayload(context: WorkloadContext): number {
  const number = context.allocateNumber();
  return createPayload(number).length > MAX_PAYLOAD_BYTES ? allocateSmallPayload(context) : number;
}

function pickPendingRow({ random, view, stream }: GeneratorContext): { group: string; id: Id } | undefined {
  const rows = findStreamView(view, stream)?.groups.flatMap(({ name, pending }) =>
    pending.map(({ id }) => ({ group: name, id })),
  );
  return random.pickOne(rows ?? []);
}

function generateAdd({ context, random, ...target }: GeneratorContext): Transaction {
  const numbers = Array.from({ length: 1 + random.nextInt(3) }, () => allocateSmallPayload(context));
  return createAddTransaction(target, numbers);
}

function generateRead({ random, expectedState, stream, key }: GeneratorContext): Transaction {
  const index = random.nextInt(2);
  const group = getGroupNames(stream)[index];
  const count = random.pickOne([1, 3, 8]);
  const command = ['XREADGROUP', 'GROUP', group, random.pickOne(CONSUMERS), 'COUNT', count, 'STREAMS', key, '>'];
  return {
    commands: [...createStreamReads(key), command, ['XPENDING', key, group]],
    actions: [{ kind: 'read', stream, group }],
    checkReplies(replies, record, atMs) {
      const before = parseStreamView(key, replies);
      const [readReply, summary] = replies.slice(-2);
      assertThat(!isError(readReply), `XREADGROUP returned ${JSON.stringify(readReply)}`);
      const entries = readReply === null ? [] : toList(toList(toList(readReply)[0])[1]).map(parseValidEntry);
      for (const [id, number] of [...before.entries, ...entries]) expectedState.recordPayload(stream, id, number);
      const delivery = { atMs, count, ids: entries.map(([id]) => id), pendingAfter: Number(toList(summary)[0]) };
      if (record.kind === 'read') record.redelivered = checkDelivery(before, before.groups[index], delivery);
    },
  };
}

function generateAck(generator: GeneratorContext): Transaction | undefined {
  const { stream, key } = generator;
  const row = pickPendingRow(generator);
  return row && createTransaction(['XACK', key, row.group, formatId(row.id)], { kind: 'acknowledge', stream, ...row });
}

function generateNack(generator: GeneratorContext): Transaction | undefined {
  const { stream, key } = generator;
  const row = pickPendingRow(generator);
  const mode = generator.random.pickOne(['SILENT', 'FAIL', 'FATAL']);
  if (!row) return undefined;
  const reads = createStreamReads(key);
  return {
    commands: [...reads, ['XNACK', key, row.group, mode, 'IDS', 1, formatId(row.id)], ...reads],
    actions: [{ kind: 'release', stream }],
    checkReplies(replies, _record, atMs) {
      const index = getGroupNames(stream).indexOf(row.group);
      const groups = [replies, replies.slice(-reads.length)].map((part) => parseStreamView(key, part).groups[index]);
      const [before, after] = groups.map(({ pending }) => pending.find(({ id }) => id === row.id));
      assertThat(replies[reads.length] === Number(!!before), `XNACK returned ${replies[reads.length]}`);
      if (mode === 'FAIL' && before && after) checkBackoff(before, after, groups[0].policy, atMs);
    },
  };
}

function generateClaim({ random, stream, key }: GeneratorContext): Transaction {
  const index = random.nextInt(2);
  const group = getGroupNames(stream)[index];
  return {
    commands: [
      ...createStreamReads(key),
      ['XAUTOCLAIM', key, group, random.pickOne(CONSUMERS), random.pickOne([1, 10]), 0],
    ],
    actions: [{ kind: 'claim', stream, group }],
    checkReplies(replies, _record, atMs) {
      const ids = toList(toList(replies[replies.length - 1])[1]).map((entry) => parseValidEntry(entry)[0]);
      checkClaim(parseStreamView(key, replies).groups[index], ids, atMs);
    },
  };
}

/** Unless the retention is ACKED, sets a group policy first, so that DELCONSUMER must keep the pending entries. */
function generateDeleteConsumer({ random, stream, key, retention }: GeneratorContext): Transaction {
  const [group, consumer] = [random.pickOne(getGroupNames(stream)), random.pickOne(CONSUMERS)];
  const action = { kind: 'delete consumer', stream, group, consumer } as const;
  const deletion = createTransaction(['XGROUP', 'DELCONSUMER', key, group, consumer], action);
  if (retention.acked) return deletion;
  const policy = { ackwait: 300, ...generatePolicy(random) };
  return mergeTransactions(createPolicyTransaction(stream, key, group, policy), deletion);
}

function generateSchedule({ context, random, expectedState, stream, key }: GeneratorContext): Transaction {
  const number = allocateSmallPayload(context);
  let dueMs = context.simulation.clock.nowMs() + random.pickOne([-5, 3, 20, 150, 1500, 1_000_000]);
  while (expectedState.scheduled.has(dueMs)) dueMs++;
  expectedState.scheduled.set(dueMs, number);
  expectedState.ages.recordSend([number], context.simulation.clock.elapsedMs());
  const command = ['MR.SCHEDULE', key, 'AT', dueMs, 'data', createPayload(number)];
  return createTransaction(command, { kind: 'schedule', stream, dueMs });
}

function generateUnschedule({ random, view, stream, key }: GeneratorContext): Transaction | undefined {
  const [dueMs, id] = random.pickOne([...(findStreamView(view, stream)?.scheduleIds ?? [])]) ?? [];
  return id ? createTransaction(['MR.UNSCHEDULE', key, id], { kind: 'cancel', stream, dueMs }) : undefined;
}

function generateRetain({ random, stream, key }: Pick<GeneratorContext, 'random' | 'stream' | 'key'>): Transaction {
  const retention = generateRetention(random);
  return createTransaction(['MR.RETAIN', key, ...toRuleArgs(retention)], { kind: 'retain', stream, retention });
}

function generateSetPolicy({ random, stream, key }: GeneratorContext): Transaction {
  return createPolicyTransaction(stream, key, random.pickOne(getGroupNames(stream)), generatePolicy(random));
}

function createPolicyTransaction(stream: number, key: string, group: string, policy: Policy): Transaction {
  return createTransaction(['MR.POLICY', key, group, ...toRuleArgs(policy)], { kind: 'policy', stream, group, policy });
}

function generateDeadLetterRetain({ random, stream }: GeneratorContext): Transaction {
  const retention = generateDeadLetterRetention(random);
  const command = ['MR.RETAIN', DEAD_LETTER_KEY, ...toRuleArgs(retention)];
  return createTransaction(command, { kind: 'retain dead letters', stream, retention });
}

function generateDeadLetterDelete({ random, view }: GeneratorContext): Transaction | undefined {
  const deadLetter = random.pickOne(view.deadLetters);
  if (!deadLetter) return undefined;
  const { id, group } = deadLetter;
  const action = { kind: 'discard', stream: parseStreamNumber(group), group, deadLetter } as const;
  return createTransaction(['XDEL', DEAD_LETTER_KEY, formatId(id)], action);
}

function generateTrim({ random, stream, key }: GeneratorContext): Transaction {
  return createTransaction(['XTRIM', key, 'MAXLEN', random.nextInt(3)], { kind: 'trim', stream });
}

function generateRename({ stream, key }: GeneratorContext): Transaction {
  const [other] = NAME_PAIRS.flatMap((pair) => (pair.includes(key) ? pair.filter((name) => name !== key) : []));
  return createTransaction(['RENAME', key, other], { kind: 'rename', stream, key: other });
}

/** Deletes and recreates the stream. The new stream must have no state from the deleted stream. */
function generateReplace({ context, stream, key }: GeneratorContext): Transaction {
  const deletion = createTransaction(['DEL', key], { kind: 'delete', stream });
  return mergeTransactions(deletion, generateCreateStream(context, key));
}
