import { xxh3 } from '@node-rs/xxhash';
import { ClientError } from '../../base/errors.ts';
import type { Int64 } from '../../base/int64.ts';
import { createLinearModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY, type KeyAccess } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import { createKey, findKey } from '../../execution/lookup.ts';
import { replyWithOptionalString } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import type { Key } from '../../keyspace/key.ts';
import { StringKey } from '../../types/string/string-key.ts';
import { computeDeadline, createInvalidExpiryError, MILLISECOND, SECOND_MS, type TimeBase } from '../keys/expiry.ts';
import { estimateSet } from './costs.ts';
import { findValue } from './strings.ts';

const DIGEST_DIGITS = 16;

const EXPIRIES = new Map<string, [unitMs: bigint, base: TimeBase]>([
  ['ex', [SECOND_MS, 'relative']],
  ['px', [MILLISECOND, 'relative']],
  ['exat', [SECOND_MS, 'absolute']],
  ['pxat', [MILLISECOND, 'absolute']],
]);

/** The predicates of SET's comparison options. For a missing key, IFEQ and IFDEQ are false. */
const COMPARISONS = new Map<string, (current: string | undefined, operand: string) => boolean>([
  ['ifeq', (current, operand) => current === operand],
  ['ifne', (current, operand) => current !== operand],
  ['ifdeq', hasDigest],
  ['ifdne', (current, operand) => !hasDigest(current, operand)],
]);

function hasDigest(value: string | undefined, digest: string): boolean {
  if (value === undefined) return false;
  if (digest.length !== DIGEST_DIGITS)
    throw new ClientError(`ERR must be exactly ${DIGEST_DIGITS} hexadecimal characters`);
  return xxh3.xxh64(Buffer.from(value, 'latin1')).toString(16).padStart(DIGEST_DIGITS, '0') === digest.toLowerCase();
}

/** The options of SET. An option may be repeated, but conflicting options are a syntax error. */
class SetOptions {
  returnsOldValue = false;
  existence: 'nx' | 'xx' | undefined = undefined;
  comparison: string | undefined = undefined;
  comparedWith = '';
  /** The lowercase name of the expiry option: KEEPTTL, EX, PX, EXAT or PXAT. */
  expiry: string | undefined = undefined;
  atMs: Int64 | undefined = undefined;

  constructor(request: Request, nowMs: number) {
    let timeIndex = 0;
    for (let index = 3; index < request.count; index++) {
      const option = request.getKeyword(index);
      const hasValue = index + 1 < request.count;
      if (option === 'get') {
        this.returnsOldValue = true;
      } else if (option === 'nx' || option === 'xx') {
        this.existence = requireSameOption(option, this.existence);
      } else if (option === 'keepttl' || (EXPIRIES.has(option) && hasValue)) {
        this.expiry = requireSameOption(option, this.expiry);
        if (option !== 'keepttl') timeIndex = ++index;
      } else if (COMPARISONS.has(option) && hasValue && !this.existence) {
        this.comparison = requireSameOption(option, this.comparison);
        this.comparedWith = request.getText(++index);
      } else {
        throw createSyntaxError();
      }
    }
    const timeUnit = this.expiry && EXPIRIES.get(this.expiry);
    if (!timeUnit) return;
    const operand = request.getInt64(timeIndex);
    if (operand <= 0) throw createInvalidExpiryError('set');
    const [unitMs, base] = timeUnit;
    this.atMs = computeDeadline(operand, unitMs, base === 'relative' ? nowMs : 0, 'set');
  }
}

function requireSameOption<T extends string>(option: T, earlier: T | undefined): T {
  if (earlier !== undefined && earlier !== option) throw createSyntaxError();
  return option;
}

function handleSet(request: Request, context: CommandContext): void {
  const { store, reply } = context;
  const options = new SetOptions(request, store.nowMs);
  const name = request.getText(1);
  const old = findKey(context, name);
  const compareValue = options.comparison && COMPARISONS.get(options.comparison);
  const oldValue = options.returnsOldValue ? findValue(context, name) : undefined;
  const applies =
    options.existence !== (old ? 'nx' : 'xx') &&
    (!compareValue || compareValue(findValue(context, name), options.comparedWith));
  const atMs = options.expiry === 'keepttl' ? old?.expiresAtMs : options.atMs;
  if (applies) replaceValue(context, name, old, request.getText(2), atMs);
  if (options.returnsOldValue) replyWithOptionalString(reply, oldValue);
  else if (applies) reply.writeStatus('OK');
  else reply.writeNil();
}

function replaceValue(
  context: CommandContext,
  name: string,
  old: Key | undefined,
  value: string,
  atMs: Int64 | undefined,
): void {
  const { store } = context;
  const isExpired = atMs !== undefined && atMs !== old?.expiresAtMs && atMs <= store.nowMs;
  if (old && (isExpired || !(old instanceof StringKey))) store.commit({ kind: 'removeKey', key: old });
  if (isExpired) return;
  const key = old instanceof StringKey ? old : createKey<StringKey>('string', context, name);
  store.commit({ kind: 'setValue', key, value });
  if (atMs !== key.expiresAtMs) store.commit({ kind: 'setExpiry', key, atMs: atMs ?? null });
}

/** GET and the comparison options reveal the old value, so they require read access. */
function getSetKeyAccess(request: Request): KeyAccess {
  for (let index = 3; index < request.count; index++) {
    if (request.getKeyword(index) === 'get' || COMPARISONS.has(request.getKeyword(index))) return 'read and write';
  }
  return 'write';
}

export const SET_COMMANDS: Command[] = [
  defineCommand('set', -3, ['write', 'denyoom'], handleSet, {
    keys: FIRST_KEY,
    keyAccess: getSetKeyAccess,
    help: [
      '<key> <value> [NX | XX | IFEQ <value> | IFNE <value> | IFDEQ <digest> | IFDNE <digest>] [GET] ' +
        '[EX <seconds> | PX <ms> | EXAT <unix-time-seconds> | PXAT <unix-time-ms> | KEEPTTL]',
      'Set a string, replacing a key of any type.',
    ],
    isSpaceNeutral: (request, context) => {
      const old = findKey(context, request.getText(1));
      return old instanceof StringKey && request.getLength(2) <= old.value.length;
    },
    costModel: createLinearModel(estimateSet),
  }),
];
