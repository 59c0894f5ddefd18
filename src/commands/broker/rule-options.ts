// Parses the options of MR.RETAIN and MR.POLICY, from a command or the configuration. An empty list means no rule.
import { ClientError } from '../../base/errors.ts';
import { quoteText } from '../../execution/errors.ts';
import type { Policy, Retention } from '../../types/stream/rules.ts';

export const RETENTION_USAGE = '[MAXLEN <count>] [MAXBYTES <bytes>] [MAXAGE <ms>] [ACKED] [WHENFULL DROP|REFUSE]';
export const POLICY_USAGE =
  '[ACKWAIT <ms>] [BACKOFF <ms,ms,...>] [MAXDELIVER <count> DEADLETTER <key>] [MAXPENDING <count>] [CONSUMERTTL <ms>]';

/** About 30 years. The limit is needed because a pending row's timestamp overflows in 2109. */
const MAX_DURATION_MS = 1e12;
const MAX_BACKOFF_COUNT = 100;

export function parseRetention(args: readonly string[]): Retention | undefined {
  const options = parseOptions(args, ['MAXLEN', 'MAXBYTES', 'MAXAGE', 'WHENFULL'], 'ACKED');
  const whenFull = options.get('WHENFULL')?.toUpperCase() ?? 'DROP';
  if (whenFull !== 'DROP' && whenFull !== 'REFUSE') throw new ClientError('ERR WHENFULL must be DROP or REFUSE');
  if (options.has('WHENFULL') && !options.has('MAXLEN') && !options.has('MAXBYTES')) {
    throw new ClientError('ERR WHENFULL needs MAXLEN or MAXBYTES');
  }
  if (options.size === 0) return undefined;
  return {
    maxLength: parseLimit(options, 'MAXLEN'),
    maxBytes: parseLimit(options, 'MAXBYTES'),
    maxAgeMs: parseLimit(options, 'MAXAGE'),
    removesAcked: options.has('ACKED'),
    rejectsWhenFull: whenFull === 'REFUSE',
  };
}

export function parsePolicy(args: readonly string[]): Policy | undefined {
  const options = parseOptions(args, ['ACKWAIT', 'BACKOFF', 'MAXDELIVER', 'DEADLETTER', 'MAXPENDING', 'CONSUMERTTL']);
  if (options.has('MAXDELIVER') !== options.has('DEADLETTER')) {
    throw new ClientError('ERR MAXDELIVER and DEADLETTER must be set together');
  }
  const backoffs = options.get('BACKOFF')?.split(',', MAX_BACKOFF_COUNT + 1) ?? [];
  if (backoffs.length > MAX_BACKOFF_COUNT)
    throw new ClientError(`ERR BACKOFF may have at most ${MAX_BACKOFF_COUNT} durations`);
  if (options.size === 0) return undefined;
  return {
    ackWaitMs: parseLimit(options, 'ACKWAIT', MAX_DURATION_MS),
    backoffMs: backoffs.map((text) =>
      parseBoundedInteger(text, 'each BACKOFF duration', Number(!options.has('ACKWAIT')), MAX_DURATION_MS),
    ),
    maxDeliveries: parseLimit(options, 'MAXDELIVER'),
    deadLetterKey: options.get('DEADLETTER') ?? null,
    maxPending: parseLimit(options, 'MAXPENDING'),
    consumerTtlMs: parseLimit(options, 'CONSUMERTTL', MAX_DURATION_MS),
  };
}

function parseOptions(args: readonly string[], valueOptions: readonly string[], flag?: string): Map<string, string> {
  const options = new Map<string, string>();
  for (let index = 0; index < args.length; index++) {
    const name = args[index].toUpperCase();
    if (name !== flag && !valueOptions.includes(name)) {
      throw new ClientError(`ERR syntax error, ${quoteText(args[index], 64)} is not an option`);
    }
    if (options.has(name)) throw new ClientError(`ERR syntax error, ${name} is specified twice`);
    const value = name === flag ? '' : args[++index];
    if (value === undefined) throw new ClientError(`ERR syntax error, ${name} needs a value`);
    options.set(name, value);
  }
  return options;
}

/** Parses option `name` as an integer from 1 to `max`. A limit of 0 could mean "unlimited" or "keep nothing". */
function parseLimit(options: Map<string, string>, name: string, max = Number.MAX_SAFE_INTEGER): number | null {
  const text = options.get(name);
  return text === undefined ? null : parseBoundedInteger(text, name, 1, max);
}

function parseBoundedInteger(text: string, name: string, min: number, max: number): number {
  if (/^\d{1,16}$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw new ClientError(`ERR ${name} must be an integer from ${min} to ${max}`);
}
