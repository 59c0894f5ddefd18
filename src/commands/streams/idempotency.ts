import { hash } from 'node:crypto';
import { ClientError } from '../../base/errors.ts';
import { createLinearModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import { checkName, requireStream } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import type { ProducerIdentity } from './add-options.ts';
import { estimateXcfgset } from './costs.ts';

const WINDOW_OPTIONS = new Map([
  ['idmp-duration', { max: 86_400, unit: 'seconds' }],
  ['idmp-maxsize', { max: 10_000, unit: 'entries' }],
]);

export function checkIdentity(context: CommandContext, { producer, token = '' }: ProducerIdentity): void {
  checkName(context, 'producer', producer);
  checkName(context, 'message', token);
}

/**
 * Hashes the field-value pairs for IDMPAUTO, ignoring their order as Redis does. The hash is cryptographic, because a
 * collision would discard an entry as a duplicate.
 */
export function hashFields(request: Request, firstField: number): string {
  const { source, ends } = request;
  const pairs: string[] = [];
  for (let index = firstField; index < request.count; index += 2) {
    pairs.push(source.bytes.toString('latin1', ends[index - 1], ends[index + 1]));
  }
  return hash('sha256', pairs.sort().join(''), 'binary');
}

function handleXcfgset(request: Request, context: CommandContext): void {
  const stream = requireStream(context, request.getText(1));
  const values = new Map<string, number>();
  for (let index = 2; index < request.count; index += 2) {
    const option = request.getKeyword(index);
    const bounds = WINDOW_OPTIONS.get(option);
    if (!bounds || index + 1 === request.count) throw createSyntaxError();
    const name = option.toUpperCase();
    if (values.has(option)) throw new ClientError(`ERR ${name} specified multiple times`);
    const value = request.getInteger(index + 1);
    if (value < 1 || value > bounds.max)
      throw new ClientError(`ERR ${name} must be between 1 and ${bounds.max} ${bounds.unit}`);
    values.set(option, value);
  }
  if (values.size === 0) throw new ClientError('ERR At least one parameter must be specified');
  const { limits } = context;
  const window = stream.idempotencyCache?.window;
  const oldSeconds = window?.seconds ?? limits.idempotencySeconds;
  const oldPerProducer = window?.perProducer ?? limits.idempotentAddsPerProducer;
  const seconds = values.get('idmp-duration') ?? oldSeconds;
  const perProducer = values.get('idmp-maxsize') ?? oldPerProducer;
  const clearsCache = seconds !== oldSeconds || perProducer !== oldPerProducer;
  context.store.commit({ kind: 'setIdempotency', stream, seconds, perProducer, clearsCache });
  context.reply.writeStatus('OK');
}

export const IDEMPOTENCY_COMMANDS: Command[] = [
  defineCommand('xcfgset', -2, ['write', 'fast'], handleXcfgset, {
    keys: FIRST_KEY,
    help: ['<key> [IDMP-DURATION <seconds>] [IDMP-MAXSIZE <count>]', 'Configure the deduplication window of a stream.'],
    costModel: createLinearModel(estimateXcfgset),
  }),
];
