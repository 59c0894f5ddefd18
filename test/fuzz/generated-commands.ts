// Generates commands from the usage strings in the command table, so a new command is fuzzed automatically.

import type { SeededRandom } from '../../src/base/random.ts';
import type { Argument } from '../../src/client/encoder.ts';
import { createCommandTable } from '../../src/commands/registry.ts';
import { parseUsage, type Argument as Usage } from '../../src/commands/server/usage-parser.ts';

const { FUZZ_SEED = 1, FUZZ_SCALE = 1 } = process.env;
/** With FUZZ_SCALE=100, each fuzz test runs on a hundred seeds. */
export const FUZZ_SEEDS = Array.from({ length: Number(FUZZ_SCALE) }, (_, index) => Number(FUZZ_SEED) + index);

export const TABLE = createCommandTable().all;

/** Commands that would stop the daemon or reset its statistics. The generator adds an argument to make them invalid. */
const ALWAYS_INVALID = ['shutdown', 'config|resetstat'];

const MAX_UINT64 = '18446744073709551615';
const EDGE_CASE_VALUES: Argument[] = [
  ...[
    '',
    ' ',
    '\0',
    '\r\n',
    '-',
    '+',
    '*',
    '$',
    '>',
    '~',
    '=',
    '(',
    '[',
    '\\',
    '(-',
    '-0',
    '00',
    '1.5',
    '1e400',
    'nan',
  ],
  ...['inf', '-inf', '-1', '2147483647', '2147483648', '4294967296', '9007199254740993', '4611686018427387904'],
  ...['9223372036854775807', '9223372036854775808', '-9223372036854775808', MAX_UINT64, '18446744073709551616'],
  ...['0-0', '0-*', `${MAX_UINT64}-*`, `${MAX_UINT64}-${MAX_UINT64}`, `(${MAX_UINT64}`, `1-${MAX_UINT64}`, '1-1-1'],
  ...['__proto__', 'constructor', '%s%n', '9'.repeat(400), '*a'.repeat(400), 'n'.repeat(65_537)],
  Buffer.from([0xff, 0xfe, 0x80]),
];

/** Maps a pattern of argument names to the valid values for those arguments. */
const VALID_VALUES: [name: RegExp, values: string[]][] = [
  [/group/, ['g', 'g', 'h']],
  [/^num(?:ids|fields)$/, ['1']],
  [/^ms,/, ['1', '0,2', '1,2,100']],
  [/^(?:id|start|end)$/, ['0', '1', '2', '3', '4-1', '9', '>', '$', '-', '+']],
  [/pattern/, ['*', 's*', '[a-z]']],
  [/unix-time/, ['1', '5000000000', '5000000000000']],
  [/^/, ['0', '1', '1', '2', '3', '100']],
];
const KEY_BY_FAMILY = { stream: 's', string: 'v', sortedset: 'z' };
const KEYS = [...Object.values(KEY_BY_FAMILY), 'other'];

/** Populates the keys in `KEY_BY_FAMILY`. */
export const SETUP = [
  ...['XGROUP CREATE s g 0 MKSTREAM', 'XADD s 1 k v', 'XADD s 2 k v', 'XADD s 3 k v'],
  ...['XREADGROUP GROUP g 1 COUNT 2 STREAMS s >', 'INCR v', 'ZADD z 1 1 2 2'],
].map((line) => line.split(' '));

function generateArguments(usage: Usage, defaultKey: string | undefined, random: SeededRandom): Argument[] {
  const { type, name, children = [], isOptional, isMultiple } = usage;
  const generateOccurrence = (): Argument[] => {
    if (type === 'oneof') return generateArguments(random.pickOne(children), defaultKey, random);
    if (type === 'block') return children.flatMap((child) => generateArguments(child, defaultKey, random));
    if (type === 'pure-token') return [name];
    if (random.nextInt(6) === 0) return [random.pickOne(EDGE_CASE_VALUES)];
    if (type === 'key') return [defaultKey && random.nextInt(6) > 0 ? defaultKey : random.pickOne(KEYS)];
    return [random.pickOne(VALID_VALUES.find(([pattern]) => pattern.test(name))?.[1] ?? [])];
  };
  if (isOptional && random.nextInt(2) === 0) return [];
  return Array.from({ length: isMultiple ? random.pickOne([1, 1, 1, 2, 5]) : 1 }, generateOccurrence).flat();
}

export function generateCommand(random: SeededRandom): Argument[] {
  const { command, family } = random.pickOne(TABLE);
  const args = parseUsage(command.help?.[0] ?? '').flatMap((usage) =>
    generateArguments(usage, KEY_BY_FAMILY[family.category], random),
  );
  while (random.nextInt(5) === 0) {
    const extraArgs = random.pickOne([[], [random.pickOne(EDGE_CASE_VALUES)], args.slice(random.nextInt(args.length))]);
    args.splice(random.nextInt(args.length + 1), random.nextInt(2), ...extraArgs);
  }
  if (ALWAYS_INVALID.includes(command.name)) args.push('extra');
  return [...command.name.split('|'), ...args];
}
