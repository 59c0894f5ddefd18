import { ClientError } from '../../base/errors.ts';
import { KIB, type Limits } from '../../base/limits.ts';
import { checkSizeLimits, isAtLimit } from '../../broker/size-limits.ts';
import { createOomError } from '../../execution/admission/admission.ts';
import { createLinearModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createArityError } from '../../execution/errors.ts';
import { createStream, findStream } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import { compareIds, StreamId } from '../../index/stream-id.ts';
import type { Fields } from '../../types/store.ts';
import type { Retention } from '../../types/stream/rules.ts';
import type { Stream } from '../../types/stream/stream.ts';
import { generateAutomaticId } from '../../types/stream/stream.ts';
import { ADD_USAGE, AddOptions } from './add-options.ts';
import { estimateXadd } from './costs.ts';
import { checkIdentity, hashFields } from './idempotency.ts';
import { isAtTrimThreshold, trimStream } from './trim.ts';
import { isReferenceFree } from './trim-options.ts';

/** An entry may exceed `entryBytes` by this size, so that a maximum-size value fits with its field name and framing. */
const FRAMING_OVERHEAD_BYTES = KIB;

export function isAddSpaceNeutral(request: Request, context: CommandContext): boolean {
  const stream = findStream(context, request.getText(1));
  return (
    stream !== undefined &&
    (isAtLimit(stream, request.spanBytes) || isAtTrimThreshold(stream, new AddOptions(request).trimOptions))
  );
}

export function parseEntryFields(request: Request, first: number, end: number, { entryBytes }: Limits): Fields {
  const fields = request.getFields(first, end);
  if (fields.end - fields.start <= entryBytes + FRAMING_OVERHEAD_BYTES) return fields;
  throw new ClientError(`ERR Elements are too large to be stored: proto-max-bulk-len allows ${entryBytes} bytes`);
}

function handleXadd(request: Request, context: CommandContext): void {
  const options = new AddOptions(request);
  const { identity, firstField } = options;
  const fieldCount = request.count - firstField;
  if (fieldCount < 2 || fieldCount % 2 === 1) throw createArityError('xadd');
  options.checkId();
  const { store, reply, limits } = context;
  const fields = parseEntryFields(request, firstField, request.count, limits);

  const name = request.getText(1);
  const existing = findStream(context, name);
  if (!existing && !options.canCreate) {
    reply.writeNil();
    return;
  }
  if (identity) checkIdentity(context, identity);
  const token = identity ? (identity.token ?? hashFields(request, firstField)) : '';
  const recordedId = identity && existing?.idempotencyCache?.findId(identity.producer, token, limits, store);
  if (recordedId) {
    reply.writeId(recordedId);
    return;
  }
  const id = chooseId(existing?.lastId ?? StreamId.MIN, store.nowMs, options);
  const retention = getEffectiveRetention(existing, name, context);
  if (retention) requireStreamCapacity(retention, existing, [id], [fields]);
  const stream = existing ?? createStream(context, name);
  if (options.isAutomatic) stream.lastAutomaticId = id;
  store.addEntry(stream, id, fields);
  if (identity) {
    const maxPerProducer = stream.idempotencyCache?.window.perProducer ?? limits.idempotentAddsPerProducer;
    store.commit({ kind: 'remember', stream, id, maxPerProducer, producer: identity.producer, token });
  }
  if (options.trimOptions.hasStrategy) trimStream(store, stream, options.trimOptions);
  if (retention) context.broker.dropExcess(stream, 1);
  reply.writeId(id);
}

export function chooseId(lastId: StreamId, nowMs: number, { id: explicitId, autoSequenceId }: AddOptions): StreamId {
  const nextId = explicitId || autoSequenceId ? lastId.next() : generateAutomaticId(lastId, nowMs);
  if (!nextId) throw new ClientError('ERR The stream has exhausted the last possible ID, unable to add more items');
  if (!explicitId && !autoSequenceId) return nextId;
  const id = explicitId ?? (autoSequenceId?.hasSameMs(nextId) ? nextId : (autoSequenceId as StreamId));
  if (compareIds(id, nextId) >= 0) return id;
  throw new ClientError('ERR The ID specified in XADD is equal or smaller than the target stream top item');
}

/** Returns the retention of `stream`, or the default retention for `name` if the stream does not exist. */
export function getEffectiveRetention(
  stream: Stream | undefined,
  name: string,
  { broker }: CommandContext,
): Retention | undefined {
  return stream ? stream.retention : broker.defaults.findRetention(name);
}

/** Throws OOM for a full stream, because producers retry on that error. */
export function requireStreamCapacity(...args: Parameters<typeof checkSizeLimits>): void {
  const rejection = checkSizeLimits(...args);
  if (rejection) throw rejection.isFull ? createOomError(rejection) : new ClientError(`ERR ${rejection.reason}`);
}

export const ADD_COMMANDS: Command[] = [
  defineCommand('xadd', -5, ['write', 'denyoom', 'fast'], handleXadd, {
    keys: FIRST_KEY,
    help: [`${ADD_USAGE} <field> <value> [<field> <value> ...]`, 'Add an entry to a stream.'],
    isSpaceNeutral: isAddSpaceNeutral,
    costModel: createLinearModel(estimateXadd, isReferenceFree),
  }),
];
