import { ClientError } from '../../base/errors.ts';
import { type Int64, toInt64 } from '../../base/int64.ts';
import { createLinearModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { truncateText } from '../../execution/errors.ts';
import { findKey } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import { estimateExpiry } from './costs.ts';

export const SECOND_MS = 1000n;
export const MILLISECOND = 1n;

export type TimeBase = 'relative' | 'absolute';

const CONDITIONS = new Map<string, (atMs: Int64, currentMs: Int64 | undefined) => boolean>([
  ['nx', (_atMs, currentMs) => currentMs === undefined],
  ['xx', (_atMs, currentMs) => currentMs !== undefined],
  ['gt', (atMs, currentMs) => currentMs !== undefined && atMs > currentMs],
  ['lt', (atMs, currentMs) => currentMs === undefined || atMs < currentMs],
]);

const EXPIRY_COST_MODEL = createLinearModel(estimateExpiry);

function parseConditions(request: Request): string[] {
  const options = new Set<string>();
  for (let index = 3; index < request.count; index++) {
    if (!CONDITIONS.has(request.getKeyword(index)))
      throw new ClientError(`ERR Unsupported option ${truncateText(request.getText(index))}`);
    options.add(request.getKeyword(index));
  }
  if (options.has('nx') && options.size > 1) {
    throw new ClientError('ERR NX and XX, GT or LT options at the same time are not compatible');
  }
  if (options.has('gt') && options.has('lt')) {
    throw new ClientError('ERR GT and LT options at the same time are not compatible');
  }
  return [...options];
}

/** Returns the expiry time in ms, `amount` units after `baseMs`. Throws if it overflows 64 bits. */
export function computeDeadline(amount: Int64, unitMs: bigint, baseMs: number, commandName: string): Int64 {
  const amountMs = BigInt(amount) * unitMs;
  const exactMs = amountMs + BigInt(baseMs);
  if (BigInt.asIntN(64, amountMs) === amountMs && BigInt.asIntN(64, exactMs) === exactMs) return toInt64(exactMs);
  throw createInvalidExpiryError(commandName);
}

export function createInvalidExpiryError(commandName: string): ClientError {
  return new ClientError(`ERR invalid expire time in '${commandName}' command`);
}

function formatTimePlaceholder(unitMs: bigint, base: TimeBase): string {
  return (base === 'relative' ? '' : 'unix-time-') + (unitMs === SECOND_MS ? 'seconds' : 'milliseconds');
}

function createExpireCommand(name: string, unitMs: bigint, base: TimeBase): Command {
  const handleExpire = (request: Request, context: CommandContext): void => {
    const { store, reply } = context;
    const conditions = parseConditions(request);
    const atMs = computeDeadline(request.getInt64(2), unitMs, base === 'relative' ? store.nowMs : 0, name);
    const key = findKey(context, request.getText(1));
    const applies = key && conditions.every((option) => CONDITIONS.get(option)?.(atMs, key.expiresAtMs));
    if (applies) store.commit(atMs <= store.nowMs ? { kind: 'removeKey', key } : { kind: 'setExpiry', key, atMs });
    reply.writeInteger(applies ? 1 : 0);
  };
  const help = [`<key> <${formatTimePlaceholder(unitMs, base)}> [NX|XX|GT|LT]`, 'Set when a key expires.'] as const;
  return defineCommand(name, -3, ['write', 'fast'], handleExpire, {
    keys: FIRST_KEY,
    help,
    costModel: EXPIRY_COST_MODEL,
  });
}

function createTtlCommand(name: string, unitMs: bigint, base: TimeBase): Command {
  const handleTtl = (request: Request, context: CommandContext): void => {
    const key = findKey(context, request.getText(1));
    if (key?.expiresAtMs === undefined) {
      context.reply.writeInteger(key ? -1 : -2);
      return;
    }
    const ms = BigInt(key.expiresAtMs) - BigInt(base === 'relative' ? context.store.nowMs : 0);
    context.reply.writeInteger(toInt64((ms + unitMs / 2n) / unitMs));
  };
  const help = ['<key>', `Return the expiry of a key in ${formatTimePlaceholder(unitMs, base)}.`] as const;
  return defineCommand(name, 2, ['readonly', 'fast'], handleTtl, { keys: FIRST_KEY, help });
}

function handlePersist(request: Request, context: CommandContext): void {
  const key = findKey(context, request.getText(1));
  const expires = key?.expiresAtMs !== undefined;
  if (expires) context.store.commit({ kind: 'setExpiry', key, atMs: null });
  context.reply.writeInteger(expires ? 1 : 0);
}

export const EXPIRY_COMMANDS: Command[] = [
  createExpireCommand('expire', SECOND_MS, 'relative'),
  createExpireCommand('pexpire', MILLISECOND, 'relative'),
  createExpireCommand('expireat', SECOND_MS, 'absolute'),
  createExpireCommand('pexpireat', MILLISECOND, 'absolute'),
  createTtlCommand('ttl', SECOND_MS, 'relative'),
  createTtlCommand('pttl', MILLISECOND, 'relative'),
  createTtlCommand('expiretime', SECOND_MS, 'absolute'),
  createTtlCommand('pexpiretime', MILLISECOND, 'absolute'),
  defineCommand('persist', 2, ['write', 'fast'], handlePersist, {
    keys: FIRST_KEY,
    help: ['<key>', 'Remove the expiry of a key.'],
    costModel: EXPIRY_COST_MODEL,
  }),
];
