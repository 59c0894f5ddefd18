// MR.ADD adds several entries atomically: unlike XADDs in a transaction, they are rejected and deduplicated as a unit.

import { hash } from 'node:crypto';
import { ClientError } from '../../base/errors.ts';
import { createLinearModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createArityError } from '../../execution/errors.ts';
import { createStream, findStream } from '../../execution/lookup.ts';
import { replyWithIds } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import { StreamId } from '../../index/stream-id.ts';
import type { Fields } from '../../types/store.ts';
import type { Stream } from '../../types/stream/stream.ts';
import type { ProducerIdentity } from './add-options.ts';
import { ADD_USAGE, AddOptions } from './add-options.ts';
import { estimateBatchAdd } from './costs.ts';
import { checkIdentity } from './idempotency.ts';
import { trimStream } from './trim.ts';
import { isReferenceFree } from './trim-options.ts';
import { chooseId, getEffectiveRetention, isAddSpaceNeutral, parseEntryFields, requireStreamCapacity } from './xadd.ts';

/** The prefix of MR.ADD's producer IDs. It separates MR.ADD's tokens, which expire only by age, from XADD's. */
const BATCH_PRODUCER = '\0batch ';
const NO_LIMIT = 2 ** 31 - 1;

/**
 * Both `tokens` map to the batch's first entry ID. `name` encodes the client's idempotency token, and `contents` also
 * encodes the digest of the entries, to detect reuse of a token for other entries.
 */
interface BatchIdempotencyKey {
  readonly producer: string;
  readonly tokens: readonly [name: string, contents: string];
}

function handleBatchAdd(request: Request, context: CommandContext): void {
  const { store, reply } = context;
  const options = new AddOptions(request);
  const entries = parseEntries(request, options.firstField, context);
  options.checkId();
  if (options.id && entries.length > 1) throw new ClientError('ERR several entries cannot have one ID: use * or ms-*');
  const name = request.getText(1);
  const existing = findStream(context, name);
  if (!existing && !options.canCreate) {
    reply.writeNilArray();
    return;
  }
  if (options.identity) checkIdentity(context, options.identity);
  const idempotencyKey =
    options.identity && createIdempotencyKey(options.identity, request.getFields(options.firstField));
  const recordedId = idempotencyKey && existing && findRecordedFirstId(existing, idempotencyKey, context);
  const firstId = recordedId ?? chooseId(existing?.lastId ?? StreamId.MIN, store.nowMs, options);
  const ids = [firstId];
  // Passing 0 as `nowMs` makes the IDs consecutive, so a retry can derive them from `firstId`.
  while (ids.length < entries.length) ids.push(chooseId(ids[ids.length - 1], 0, options));

  if (!recordedId) {
    const retention = getEffectiveRetention(existing, name, context);
    if (retention) requireStreamCapacity(retention, existing, ids, entries);
    const stream = existing ?? createStream(context, name);
    if (options.isAutomatic) stream.lastAutomaticId = ids[ids.length - 1];
    for (let index = 0; index < ids.length; index++) store.addEntry(stream, ids[index], entries[index]);
    if (idempotencyKey) {
      const { producer, tokens } = idempotencyKey;
      for (const token of tokens)
        store.commit({ kind: 'remember', stream, id: firstId, maxPerProducer: NO_LIMIT, producer, token });
    }
    if (options.trimOptions.hasStrategy) trimStream(store, stream, options.trimOptions);
    if (retention) context.broker.dropExcess(stream, ids.length);
  }
  replyWithIds(reply, ids);
}

function parseEntries(request: Request, first: number, { limits }: CommandContext): Fields[] {
  const entries: Fields[] = [];
  let index = first;
  while (index < request.count) {
    const end = index + 1 + 2 * request.getIntegerAtLeast(1, index, 'ERR numfields must be a positive integer');
    if (end > request.count) break;
    entries.push(parseEntryFields(request, index + 1, end, limits));
    index = end;
  }
  if (entries.length === 0 || index < request.count) throw createArityError('mr.add');
  return entries;
}

function createIdempotencyKey({ producer, token }: ProducerIdentity, fields: Fields): BatchIdempotencyKey {
  const digest = hash('sha256', fields.source.slice(fields.start, fields.end), 'binary');
  const name = token ?? digest;
  return { producer: BATCH_PRODUCER + producer, tokens: [`n${name}`, `c${digest}${name}`] };
}

function findRecordedFirstId(
  { idempotencyCache }: Stream,
  { producer, tokens }: BatchIdempotencyKey,
  { limits, store }: CommandContext,
): StreamId | undefined {
  const [byName, byContents] = tokens.map((token) => idempotencyCache?.findId(producer, token, limits, store));
  if (byName && !byContents) throw new ClientError('ERR this idempotency key was used for other entries');
  return byContents;
}

export const BATCH_ADD_COMMANDS: Command[] = [
  defineCommand('mr.add', -6, ['write', 'denyoom', 'fast'], handleBatchAdd, {
    keys: FIRST_KEY,
    substituteFor: 'xadd',
    help: [
      `${ADD_USAGE} <numfields> <field> <value> [<argument> ...]`,
      'Add several entries atomically. Each is a field count followed by field-value pairs.',
    ],
    isSpaceNeutral: isAddSpaceNeutral,
    costModel: createLinearModel(estimateBatchAdd, isReferenceFree),
  }),
];
